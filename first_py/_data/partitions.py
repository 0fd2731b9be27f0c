"""One map-reduce interface over the batches of in-memory and lazy tables.

Each pass over a lazy table runs its query again, and a join or a group-by returns its rows in a
different order each time. So passes may share values and statistics, but never row indices.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from first_py._data.arguments import (
    DataArguments,
    assign_columns,
    extract_named_columns,
    get_named_columns,
    split_frame,
)
from first_py._data.batches import Batch, read_batch
from first_py._data.blocks import split_into_blocks
from first_py._data.containers import Container, open_container, wrap_native
from first_py._data.factors import resolve_indices
from first_py._data.inputs import open_inputs
from first_py._data.labels import factorize_labels
from first_py._data.lazy_tables import LazyTable, Merger, find_table_type, make_unrepeatable_error
from first_py._data.levels import (
    LevelDictionary,
    declare_levels,
    is_ordered_categorical,
    list_level_orders,
    merge_level_orders,
)
from first_py._data.reader import ReadOptions
from first_py._parallel import LOCAL_ONLY, parallel_map
from first_py.options import Options

type Visitor[T] = Callable[[Batch], T]

# The estimated time of a visit, from which `parallel_map` chooses a thread count.
_SECONDS_PER_VALUE = 1e-9
# In-memory batches are sized so that this many temporary columns fit the CPU cache.
_CACHED_VALUES_PER_ROW = 4
# Their results are merged this many at a time, which bounds their memory.
_MAX_PENDING_RESULTS = 128
# Two passes agree if their sums of y differ by at most this fraction of the sum of magnitudes.
# It allows for a y that the query itself sums in float32, in a varying order.
_CHECKSUM_TOLERANCE = 1e-6


class Partitions(ABC):
    """The rows of a call's data, as batches.

    Attributes
    ----------
    names
        The names of the columns of X.
    """

    names: tuple[str, ...]

    @abstractmethod
    def fold[T](
        self,
        visit: Visitor[T],
        merge: Merger[T],
        names: Sequence[str],
        *,
        needs_row_indices: bool = False,
    ) -> T:
        """Make one pass: call `visit` on every batch, and `merge` the results in row order.

        Parameters
        ----------
        visit, merge
            Picklable functions. `merge` may receive the results of earlier merges.
        names
            The columns of X that `visit` needs. A batch may have more.
        needs_row_indices
            Whether `Batch.start` must count from the start of the table, which can cost a pass.
        """


class InMemoryPartitions(Partitions):
    """Arrays and eager frames. They are read once, and threads visit slices of their rows."""

    def __init__(self, arguments: DataArguments, options: Options) -> None:
        self.arguments, self._options = arguments, options
        # Opening X can copy it, which a table too small to sample does not need here.
        shape: Sequence[int] = getattr(arguments.X, "shape", ())
        self.row_count: int = shape[0] if len(shape) == 2 else self._X.row_count

    @cached_property
    def _X(self) -> Container:
        return open_inputs(self.arguments.X)

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """The names of the columns of X."""
        return self._X.names

    @cached_property
    def full_batch(self) -> Batch:
        """All rows, as one batch."""
        return read_batch(self._X, self.arguments, _build_read_options(self._options, self.names))

    def fold[T](
        self,
        visit: Visitor[T],
        merge: Merger[T],
        names: Sequence[str],
        *,
        needs_row_indices: bool = False,
    ) -> T:
        """Run `visit` in this process, since sending a batch would cost more than visiting it."""
        batch, merged = self.full_batch, list[T]()
        blocks = split_into_blocks(len(batch), _CACHED_VALUES_PER_ROW)
        for group in batched(blocks, _MAX_PENDING_RESULTS, strict=False):
            results = parallel_map(
                lambda _, rows: visit(batch.slice_rows(rows, with_inputs=bool(names))),
                None,
                group,
                seconds=_SECONDS_PER_VALUE * (group[-1].stop - group[0].start) * (len(names) + 1),
                min_remote_seconds=LOCAL_ONLY,
            )
            merged = [merge(merged + results)]
        return merged[0] if merged else merge([])


@dataclass(frozen=True)
class _ChunkReader:
    """Converts an eager chunk of a lazy table to a `Batch`.

    `column_labels` maps each argument other than X, such as "y", to the labels of its columns.
    """

    column_labels: Mapping[str, Sequence[Any]]
    options: ReadOptions

    def read_chunk(self, chunk: Any, start: int) -> Batch:
        """Read the native frame `chunk`, whose first row has the index `start`."""
        frame = wrap_native(chunk, "X")
        excluded = {label for labels in self.column_labels.values() for label in labels}
        columns = [column for column in frame.iter_columns() if column.name not in excluded]
        names = tuple(str(column.name) for column in columns)
        X = Container(columns, names, len(frame), nw.maybe_get_index(frame))
        arguments = split_frame(frame, self.column_labels, DataArguments(None, None, {}))
        try:
            batch = read_batch(X, arguments, self.options, self.column_labels)
        except ValueError as error:
            error.add_note(f"That was found in one batch of the table, of {len(frame):,} rows.")
            raise
        return replace(batch, start=start, frame=frame)


class _PassChecksum(NamedTuple):
    """An order-independent summary of some batches: their row count, and sums of an output."""

    row_count: int
    total: float
    absolute_total: float

    def check_matches(self, previous: _PassChecksum) -> None:
        """Raise ValueError if this pass did not read the same rows as the `previous` one."""
        if self.row_count != previous.row_count:
            raise make_unrepeatable_error(
                f"{previous.row_count:,} rows and then {self.row_count:,}"
            )
        # If the sums overflowed, this comparison is false.
        if abs(self.total - previous.total) > _CHECKSUM_TOLERANCE * self.absolute_total:
            raise make_unrepeatable_error("different values of y")


def _visit_chunk[T](
    reader: _ChunkReader, visit: Visitor[T], chunk: Any, start: int
) -> tuple[T, _PassChecksum]:
    batch = reader.read_chunk(chunk, start)
    y = batch.outputs[0][batch.used_rows].astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        checksum = _PassChecksum(len(batch), float(y.sum()), float(np.abs(y).sum()))
    return visit(batch), checksum


def _merge_visits[T](
    merge: Merger[T], parts: list[tuple[T, _PassChecksum]]
) -> tuple[T, _PassChecksum]:
    results, checksums = zip(*parts, strict=True)
    return merge(list(results)), _PassChecksum(*map(sum, zip(*checksums, strict=True)))


# For each column: the orders of levels that chunks declare, and the levels that occur.
type _LevelSummary = list[tuple[list[tuple[Any, ...]], set[Any]]]


def _summarize_levels(chunk: Any, start: int) -> _LevelSummary:
    return [
        (list_level_orders(series) if len(series) else [], set(factorize_labels(series, "X")[1]))
        for series in wrap_native(chunk, "X").iter_columns()
    ]


def _merge_level_summaries(summaries: list[_LevelSummary]) -> _LevelSummary:
    return [
        (
            list(dict.fromkeys(order for orders, _ in parts for order in orders)),
            set().union(*(used_levels for _, used_levels in parts)),
        )
        for parts in zip(*summaries, strict=True)
    ]


class LazyPartitions(Partitions):
    """A lazy `table`, of whose columns `y` and the per-row `options` name some."""

    def __init__(self, table: LazyTable, y: Any, options: Options) -> None:
        row_data = DataArguments.from_options(None, y, options).row_data
        named_columns = get_named_columns(y, row_data)
        for argument in "y", *row_data:
            if argument not in named_columns:
                raise TypeError(
                    f"X is a lazy table, so {argument} must be the name of one of its columns."
                )
        self._table, self._options, self._empty_frame = table, options, table.get_empty_frame()
        schema = open_container(self._empty_frame, "X", "x")
        self._column_labels = {
            argument: [schema.labels[index] for index in indices]
            for argument, indices in assign_columns(schema.names, named_columns).items()
        }
        self._input_labels = {str(label): label for label in self._column_labels.pop("X")}
        self.names = tuple(self._input_labels)
        self._previous_checksum: _PassChecksum | None = None
        self._previous_row_count = 0

    @cached_property
    def _reader(self) -> _ChunkReader:
        options = _build_read_options(self._options, self.names)
        options = replace(options, level_dictionaries=self._read_level_dictionaries())
        return _ChunkReader(self._column_labels, options)

    def fold[T](
        self,
        visit: Visitor[T],
        merge: Merger[T],
        names: Sequence[str],
        *,
        needs_row_indices: bool = False,
    ) -> T:
        """Make one pass, and raise ValueError if it read other rows than the previous one."""
        other_labels = (label for labels in self._column_labels.values() for label in labels)
        result, checksum = self._table.fold_chunks(
            partial(_visit_chunk, self._reader, visit),
            partial(_merge_visits, merge),
            [*(self._input_labels[name] for name in names), *dict.fromkeys(other_labels)],
            may_fuse_partitions=not names,
            needs_row_indices=needs_row_indices,
        )
        if self._previous_row_count and not checksum.row_count:
            raise make_unrepeatable_error("its rows only once")
        self._previous_row_count = checksum.row_count
        # A pass without X only sets the sampling rates, so it need not agree with the others.
        if names:
            if self._previous_checksum is not None:
                checksum.check_matches(self._previous_checksum)
            self._previous_checksum = checksum
        return result

    def split_frame(self, frame: nw.DataFrame) -> DataArguments:
        """Split `frame`, which has rows from a pass over all columns, into a call's arguments."""
        frame = declare_levels(frame, self._reader.options.level_dictionaries)
        column_labels = {"X": list(self._input_labels.values()), **self._column_labels}
        return split_frame(frame, column_labels, DataArguments(None, None, {}))

    def read_frame(self, frame: nw.DataFrame) -> Batch:
        """Read `frame`, which has rows from a pass over all columns, as any batch is read."""
        return self._reader.read_chunk(frame.to_native(), 0)

    def require_dates(self, names: Sequence[str]) -> None:
        """Make later batches read the columns `names` of X as dates, even if they hold text."""
        options = replace(self._reader.options, date_names=frozenset(names))
        self._reader = replace(self._reader, options=options)

    def _read_level_dictionaries(self) -> dict[str, LevelDictionary]:
        """Return the levels of each ordered categorical column, from one pass over only those."""
        columns = wrap_native(self._empty_frame, "X").iter_columns()
        labels = [series.name for series in columns if is_ordered_categorical(series)]
        if not labels:
            return {}
        summaries = self._table.fold_chunks(
            _summarize_levels, _merge_level_summaries, labels, may_fuse_partitions=False
        )
        dictionaries = {}
        for label, (orders, used_levels) in zip(labels, summaries, strict=True):
            declared = merge_level_orders(orders, f"Column {str(label)!r} of X")
            used = [level for level in declared if level in used_levels]
            positions = {level: position for position, level in enumerate(used)}
            dictionaries[str(label)] = LevelDictionary(declared, positions)
        return dictionaries


def _build_read_options(options: Options, names: tuple[str, ...]) -> ReadOptions:
    """Return the `ReadOptions` of the batches of an X whose columns have `names`."""
    indices = resolve_indices(names, options.categorical, "categorical")
    categorical_names = frozenset(names[index] for index in indices)
    return replace(ReadOptions.from_options(options), categorical_names=categorical_names)


def is_lazy(X: Any) -> bool:
    """Return whether `X` is one of the lazy tables that `lazy_tables` reads."""
    return find_table_type(X) is not None


def open_partitions(X: Any, y: Any, options: Options) -> InMemoryPartitions | LazyPartitions:
    """Return the partitions of `X`, `y` and the per-row `options`, without reading any rows."""
    if (table_type := find_table_type(X)) is not None:
        return LazyPartitions(table_type(X, options), y, options)
    arguments = extract_named_columns(DataArguments.from_options(X, y, options))
    return InMemoryPartitions(arguments, options)
