"""The supported lazy tables, each as a map-reduce over its eager chunks.

To support another library, subclass `LazyTable`, or `_StreamTable` if its chunks arrive in this
process, and add it to `_TABLE_TYPES`.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

lazy from dask.dataframe.dask_expr.io.parquet import ReadParquet

from first_py._extras import import_extra
from first_py._parallel import check_cancelled, start_progress
from first_py.options import Options
lazy from first_py._parallel.dask_frames import fold_partitions

# Receives a native eager frame, and the index of its first row.
type ChunkVisitor[T] = Callable[[Any, int], T]
type Merger[T] = Callable[[list[T]], T]

# A stream merges its results whenever it has this many, which bounds their memory.
_MAX_PENDING_RESULTS = 16
# A chunk is limited to this many values (32 MB as float64), or to this many rows if that is more.
# The row count is Arrow's batch size, and amortizes the fixed cost of reading a column.
_MAX_CHUNK_VALUES = 1 << 22
_MIN_CHUNK_ROWS = 1 << 17


class LazyTable(ABC):
    """The user's lazy `table`, in a call with `options`."""

    def __init__(self, table: Any, options: Options) -> None:
        self._table, self._options = table, options

    @abstractmethod
    def get_empty_frame(self) -> Any:
        """Return a native eager frame with the table's columns and no rows."""

    @abstractmethod
    def fold_chunks[T](
        self,
        visit: ChunkVisitor[T],
        merge: Merger[T],
        labels: list[Any],
        *,
        may_fuse_partitions: bool,
        needs_row_indices: bool = False,
    ) -> T:
        """Call `visit` on at least one chunk of the columns `labels`, and `merge` in row order.

        `may_fuse_partitions` is as in `fold_partitions`, and `needs_row_indices` as in
        `Partitions.fold`.
        """


def make_unrepeatable_error(difference: str) -> ValueError:
    """Return the error for a lazy table that returned `difference` in two passes."""
    return ValueError(
        f"X is a lazy table that returned {difference} in two passes. Its query must return the "
        "same rows each time, which a limit after a join, a random filter or a stream does not. "
        "Collect X, or write it to a file first."
    )


class _StreamTable(LazyTable):
    """A lazy table whose chunks arrive sequentially in this process."""

    _previous_chunk_count = 0  # the total for the progress bar

    @abstractmethod
    def _iterate_chunks(self, labels: list[Any], max_row_count: int) -> Generator[Any]:
        """Yield eager frames of the columns `labels`, of `max_row_count` rows if it can be set."""

    def _select_empty_columns(self, labels: list[Any]) -> Any:
        return self.get_empty_frame().select(labels)

    def fold_chunks[T](
        self,
        visit: ChunkVisitor[T],
        merge: Merger[T],
        labels: list[Any],
        *,
        may_fuse_partitions: bool,
        needs_row_indices: bool = False,
    ) -> T:
        # An empty table has no chunks.
        results, row_count, chunk_count = [visit(self._select_empty_columns(labels), 0)], 0, 0
        report = start_progress("reading", self._previous_chunk_count)
        max_row_count = max(_MAX_CHUNK_VALUES // len(labels), _MIN_CHUNK_ROWS)
        with closing(self._iterate_chunks(labels, max_row_count)) as chunks:
            for chunk in chunks:
                check_cancelled()
                results.append(visit(chunk, row_count))
                row_count += len(chunk)
                chunk_count += 1
                report(self._previous_chunk_count - chunk_count)
                if len(results) == _MAX_PENDING_RESULTS:
                    results = [merge(results)]
        self._previous_chunk_count = chunk_count
        return merge(results)


class _PolarsTable(_StreamTable):
    """A polars LazyFrame, read by the streaming engine."""

    def get_empty_frame(self) -> Any:
        return self._table.clear().collect()

    def _select_empty_columns(self, labels: list[Any]) -> Any:
        return self.get_empty_frame()[labels]  # `select` would expand names such as "^a.*$".

    def _iterate_chunks(self, labels: list[Any], max_row_count: int) -> Generator[Any]:
        query = self._table.select(sys.modules["polars"].selectors.by_name(labels))
        # polars marks `collect_batches` as unstable, so this relies on none of its parameters.
        # It returns an in-memory frame or a row group as one batch. Slices of that are views,
        # whereas `chunk_size` would also join small batches, which must then be copied.
        for chunk in query.collect_batches():
            yield from chunk.iter_slices(max_row_count)


class _ArrowDataset(_StreamTable):
    """A pyarrow Dataset."""

    def get_empty_frame(self) -> Any:
        return self._table.schema.empty_table()

    def _iterate_chunks(self, labels: list[Any], max_row_count: int) -> Generator[Any]:
        # Arrow's own readahead has no backpressure, and would exhaust the memory.
        scanner = self._table.scanner(
            columns=labels, use_threads=False, batch_readahead=0, fragment_readahead=0
        )
        return _prefetch_batches(scanner.to_batches())


class _ArrowScanner(_StreamTable):
    """A pyarrow Scanner. Its projection is fixed, so every pass reads all of its columns."""

    def get_empty_frame(self) -> Any:
        return self._table.projected_schema.empty_table()

    def _iterate_chunks(self, labels: list[Any], max_row_count: int) -> Generator[Any]:
        try:
            for batch in self._table.to_batches():
                yield batch.select(labels)
        except ValueError as error:
            if "already scanned" in str(error):  # The scanner was made from a stream.
                raise make_unrepeatable_error("its rows only once") from error
            raise


class _DuckDBRelation(_StreamTable):
    """A DuckDB relation, read as a stream of Arrow batches."""

    def get_empty_frame(self) -> Any:
        import_extra("pyarrow", "sklearn")
        return self._project(range(len(self._table.columns))).limit(0).to_arrow_table()

    def _iterate_chunks(self, labels: list[Any], max_row_count: int) -> Generator[Any]:
        index_of_label = {label: index for index, label in enumerate(self._table.columns)}
        relation = self._project([index_of_label[label] for label in labels])
        with relation.to_arrow_reader(max_row_count) as reader:
            yield from reader

    def _project(self, indices: Any) -> Any:
        """Select the columns at `indices`, by position so that no name is parsed as SQL."""
        duckdb, names, types = sys.modules["duckdb"], self._table.columns, self._table.types
        # Arrow gives an interval as months, days and nanoseconds, so DuckDB converts it to seconds.
        templates = {"interval": "epoch(#{})"}
        expressions = [
            duckdb.SQLExpression(templates.get(types[i].id, "#{}").format(i + 1)).alias(names[i])
            for i in indices
        ]
        return self._table.project(*expressions)


def _prefetch_batches(batches: Iterator[Any]) -> Generator[Any]:
    """Yield `batches`, while another thread reads one ahead."""
    with ThreadPoolExecutor(1) as prefetcher:
        future = prefetcher.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = prefetcher.submit(next, batches, None)
            yield batch


class _DaskTable(LazyTable):
    """A Dask DataFrame. Each partition is visited on its worker, and only results are sent."""

    def __init__(self, table: Any, options: Options) -> None:
        dtypes = _find_hive_key_dtypes(table)
        super().__init__(table.astype(dtypes) if dtypes else table, options)

    def get_empty_frame(self) -> Any:
        return self._table._meta

    def fold_chunks[T](
        self,
        visit: ChunkVisitor[T],
        merge: Merger[T],
        labels: list[Any],
        *,
        may_fuse_partitions: bool,
        needs_row_indices: bool = False,
    ) -> T:
        run_pass = partial(
            fold_partitions,
            self._table[labels],
            self._options,
            may_fuse_partitions=may_fuse_partitions,
        )
        row_counts = run_pass(_count_rows, _concatenate_lists) if needs_row_indices else []
        return run_pass(partial(_visit_partition, visit, row_counts), merge)


def _find_hive_key_dtypes(table: Any) -> dict[Any, Any]:
    """Return the dtype of the values of each hive partition key in the Dask `table`.

    Dask reads those keys as categoricals, whereas polars, Arrow and DuckDB keep their types. They
    are the only categoricals whose levels it knows on reading.
    """
    dtypes = {}
    for source in table.expr.find_operations(ReadParquet):
        schema = source._meta.to_frame() if source._meta.ndim == 1 else source._meta
        for label, dtype in schema.select_dtypes("category").dtypes.items():
            is_unchanged = label in table.columns and table.dtypes[label] == dtype
            if is_unchanged and not dtype.ordered and table[label].cat.known:
                # The dtype is nullable, because a key may be missing.
                dtypes[label] = dtype.categories.to_series().convert_dtypes().dtype
    return dtypes


def _count_rows(partition: Any, partition_index: int) -> list[int]:
    return [len(partition)]


def _concatenate_lists(lists: list[list[int]]) -> list[int]:
    return [item for items in lists for item in items]


def _visit_partition[T](
    visit: ChunkVisitor[T], row_counts: list[int], partition: Any, partition_index: int
) -> T:
    """Call `visit` on `partition`. `row_counts` has every partition's length, or is empty."""
    # The lengths come from an earlier pass. If they have changed, row indices would overlap.
    if row_counts and len(partition) != row_counts[partition_index]:
        raise make_unrepeatable_error(
            f"{row_counts[partition_index]:,} rows and then {len(partition):,} "
            f"for partition {partition_index}"
        )
    return visit(partition, sum(row_counts[:partition_index]))


# Keyed by module and class name. If the user has such a table, its module is already imported.
_TABLE_TYPES: dict[tuple[str, str], type[LazyTable]] = {
    ("polars", "LazyFrame"): _PolarsTable,
    ("pyarrow.dataset", "Dataset"): _ArrowDataset,
    ("pyarrow.dataset", "Scanner"): _ArrowScanner,
    ("duckdb", "DuckDBPyRelation"): _DuckDBRelation,
    ("dask.dataframe", "DataFrame"): _DaskTable,
}


def find_table_type(X: Any) -> type[LazyTable] | None:
    """Return the `LazyTable` class that reads `X`, or None if `X` is not a lazy table."""
    for (module_name, class_name), table_type in _TABLE_TYPES.items():
        if isinstance(X, getattr(sys.modules.get(module_name), class_name, ())):
            return table_type
    return None
