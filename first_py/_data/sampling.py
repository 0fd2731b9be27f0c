"""Poisson sampling of any table by row hashes, with inverse-probability weights."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments
from first_py._data.batches import Batch
from first_py._data.containers import select_rows
from first_py._data.index_times import read_index_times
from first_py._data.lazy_tables import Merger
from first_py._data.levels import concatenate_frames
from first_py._data.partitions import InMemoryPartitions, LazyPartitions, Visitor
from first_py._data.rare_values import AuditSample, compute_audit_probabilities, count_required_rows
from first_py._data.sample_sizes import MAX_SAMPLE_SIZE, MAX_UNIT_SIZE, MIN_SAMPLE_SIZE
from first_py._data.sampling_keys import (
    SamplingUnit,
    compute_oversampling_factors,
    compute_relative_weights,
    compute_row_scores,
    compute_sampling_keys,
)
from first_py._data.sparse import is_sparse
from first_py._data.statistics import TableStatistics, compute_statistics, merge_statistics

# The minimum row count of a draw. It also covers the search's next sample, which is 4 times larger.
MIN_DRAW_SIZE = 4 * MIN_SAMPLE_SIZE
# A safety factor on the estimated unit size, whose error is about 2%.
_UNIT_SIZE_MARGIN = 1.1
# Above this fraction of the rows, choosing among them takes longer than streaming them all.
_MAX_STREAM_RATE = 0.4


class RowSample(NamedTuple):
    """A sample of rows, in input order.

    Attributes
    ----------
    arguments
        The sampled data. Its `sample_weight` also corrects for unequal inclusion probabilities.
    rate
        The inclusion probability of a row that is not oversampled; 1 for the full table.
    row_indices
        Each row's index in the pass that drew it. None for a full in-memory table.
    inclusion_probabilities, is_ordinary
        If `rate` is below 1, each row's probability, and whether it would be drawn at `rate`.
    time_block_keys
        If time blocks were drawn, each row's key as in `RowStructure.time_block_keys`.
    frame
        The rows as they were read, if they are a sample of a lazy table.
    """

    arguments: DataArguments
    rate: float = 1.0
    row_indices: NDArray[np.intp] | None = None
    inclusion_probabilities: NDArray[np.float64] | None = None
    is_ordinary: NDArray[np.bool_] | None = None
    time_block_keys: NDArray[np.float64] | None = None
    frame: nw.DataFrame | None = None


class _PartialSample(NamedTuple):
    """The rows drawn from some batches.

    Attributes
    ----------
    bucket_counts
        The number of rows in each hash bucket, whether drawn or not.
    row_count, input_row_count
        The number of rows drawn, and of all rows in those batches.
    row_fields
        Arrays of shape (4, rows): index among all those rows, inclusion probability, weight and
        sampling key.
    frames
        The drawn rows of a lazy table as one frame; otherwise empty.
    audits
        The audit sample of each batch, if the pass draws one.
    """

    bucket_counts: NDArray[np.int64]
    row_count: int
    input_row_count: int
    row_fields: list[NDArray]
    frames: list[nw.DataFrame]
    audits: list[AuditSample]


@dataclass(frozen=True)
class _SamplingPass:
    """The picklable map and reduce functions of one draw."""

    statistics: TableStatistics
    unit: SamplingUnit
    rate: float
    seed: int
    max_row_count: float
    draws_audit: bool

    def sample_batch(self, batch: Batch) -> _PartialSample:
        """Draw the rows of `batch` whose sampling key is below their inclusion probability."""
        keys, bucket_counts = compute_sampling_keys(batch, self.unit, self.statistics, self.seed)
        scores, relative_weights = compute_row_scores(batch, self.statistics)
        thresholds = self.rate * compute_oversampling_factors(scores, relative_weights)
        drawn, rows = _select_below(batch, keys, thresholds)
        probabilities = _take_probabilities(thresholds, drawn)
        weights = self.rate / probabilities * (1 if batch.weights is None else batch.weights[rows])
        row_fields = np.array([rows, probabilities, weights, keys[drawn]])
        frames = [] if batch.frame is None else [batch.frame[rows]]
        sample = _PartialSample(bucket_counts, len(rows), len(batch), [row_fields], frames, [])
        if self.draws_audit:
            row_count = self.statistics.row_count
            audit_thresholds = compute_audit_probabilities(scores, relative_weights, row_count)
            drawn, rows = _select_below(batch, keys, audit_thresholds)
            audit = AuditSample(
                values=_take_input_rows(batch, rows),
                squared_scores=scores[drawn],
                weights=np.ones(len(rows)) if relative_weights is None else relative_weights[drawn],
                probabilities=_take_probabilities(audit_thresholds, drawn),
                draw_probabilities=_take_probabilities(thresholds, drawn),
                units=keys[drawn] if self.unit == "group" else np.full(len(rows), np.nan),
            )
            sample.audits.append(audit)
        return sample

    def merge_samples(self, parts: list[_PartialSample]) -> _PartialSample:
        """Concatenate `parts`. If they exceed `max_row_count` rows, keep only their counts."""
        bucket_counts = np.sum([part.bucket_counts for part in parts], 0)
        row_count = sum(part.row_count for part in parts)
        kept_parts = parts if row_count <= self.max_row_count else []
        # A Dask partition does not know where it starts, so the indices are shifted only here.
        *starts, input_row_count = accumulate((part.input_row_count for part in parts), initial=0)
        row_fields = [
            fields + np.c_[[start, 0, 0, 0]] if start else fields
            for part, start in zip(kept_parts, starts, strict=False)
            for fields in part.row_fields
        ]
        frames = _concatenate_frames([part.frames for part in kept_parts])
        audits = [audit for part in kept_parts for audit in part.audits]
        return _PartialSample(bucket_counts, row_count, input_row_count, row_fields, frames, audits)


@dataclass(frozen=True)
class RowStream:
    """A larger sample than the last one drawn, which a pass visits without loading it.

    It has all rows if `rate` is 1.
    """

    statistics: TableStatistics
    unit: SamplingUnit
    rate: float
    seed: int

    @property
    def row_count(self) -> float:
        """About the number of rows."""
        return self.rate * self.statistics.row_count

    def select_rows(self, batch: Batch) -> tuple[NDArray[np.intp] | slice, NDArray | None]:
        """Return the rows of `batch` that are in the stream, and their weights unless all are 1."""
        if self.rate == 1:
            return batch.used_rows, compute_relative_weights(batch, self.statistics)
        keys, _ = compute_sampling_keys(batch, self.unit, self.statistics, self.seed)
        scores, weights = compute_row_scores(batch, self.statistics)
        thresholds = self.rate * compute_oversampling_factors(scores, weights)
        drawn, rows = _select_below(batch, keys, thresholds)
        inverse_probabilities = self.rate / _take_probabilities(thresholds, drawn)
        return rows, inverse_probabilities * (1 if weights is None else weights[drawn])


def _select_below(
    batch: Batch, keys: NDArray, thresholds: NDArray | float
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of the `keys` below `thresholds`, and of those rows in `batch`."""
    drawn = np.flatnonzero(keys < thresholds)
    return drawn, drawn if isinstance(batch.used_rows, slice) else batch.used_rows[drawn]


def _take_probabilities(thresholds: NDArray | float, indices: NDArray) -> NDArray[np.float64]:
    if isinstance(thresholds, np.ndarray):
        return np.minimum(thresholds[indices], 1)
    return np.full(len(indices), min(thresholds, 1.0))


def _take_input_rows(batch: Batch, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the columns of X in `rows` of `batch`, with shape (columns, rows)."""
    if isinstance(batch.inputs, np.ndarray):
        return batch.inputs.T[rows].T.astype(np.float64, order="C")
    return np.array([column[rows] for column in batch.inputs], np.float64)


class HashSampler:
    """Draws nested samples of `partitions`, each in one pass once the sampling unit is known.

    The rows of a unit have the same sampling key, so they are drawn together. If units are too
    large for a representative sample, as with a few large groups or few distinct rows, the next
    finer unit is used.

    With the unit "row_index", a lazy table whose order varies between passes gives samples that
    are not nested. Each is still a valid Poisson sample, because one pass both assigns the indices
    and collects the rows.

    Attributes
    ----------
    required_row_count
        If `draws_audit` and a sample has been drawn, the size at which a sample hides no rare value
        with a large effect. Otherwise None.
    """

    def __init__(
        self,
        partitions: InMemoryPartitions | LazyPartitions,
        rng: np.random.Generator,
        *,
        draws_audit: bool = False,
    ) -> None:
        self.required_row_count: int | None = None
        self._draws_audit = draws_audit
        self.partitions, self._rng = partitions, rng
        self._unit_size = 1.0
        self._last_draw_size = 0.0

    @cached_property
    def statistics(self) -> TableStatistics:
        """The statistics of y, times and weights, from a pass that reads no column of X."""
        return self.partitions.fold(compute_statistics, merge_statistics, ())

    def has_units(self, unit_count: float) -> bool:
        """Return whether the last sample has `unit_count` units, or has the maximum size."""
        return self._last_draw_size >= self._compute_draw_size(unit_count)

    def draw_sample(self, unit_count: float, max_row_count: float = MAX_SAMPLE_SIZE) -> RowSample:
        """Return a sample of about `unit_count` units, and at most about `max_row_count` rows."""
        partitions = self.partitions
        if isinstance(partitions, InMemoryPartitions) and (
            partitions.row_count <= 2 * MIN_DRAW_SIZE or is_sparse(partitions.arguments.X)
        ):
            return self._read_all_rows()
        while True:
            draw_size = self._compute_draw_size(unit_count, max_row_count)
            if self.statistics.row_count <= min(2 * draw_size, max_row_count):
                return self._read_all_rows()
            unit = self._candidate_units[0]
            rate = draw_size / self.statistics.row_count
            sampling_pass = _SamplingPass(
                self.statistics,
                unit,
                rate,
                self._seed,
                # A larger draw shows that the unit is too coarse, which a single row cannot be.
                max_row_count=np.inf if unit == "row_index" else 2 * draw_size,
                draws_audit=self._draws_audit and self.required_row_count is None,
            )
            sample = partitions.fold(
                sampling_pass.sample_batch,
                sampling_pass.merge_samples,
                partitions.names,
                needs_row_indices=unit == "row_index",
            )
            # The dispersion of the bucket counts estimates the size of a random row's unit.
            unit_size = float(sample.bucket_counts.var() / sample.bucket_counts.mean())
            max_size = {"record": _UNIT_SIZE_MARGIN, "row_index": np.inf}.get(unit, MAX_UNIT_SIZE)
            if unit_size > max_size or not sample.row_fields:
                self._candidate_units.pop(0)
                continue
            if sample.audits:
                fields = zip(*sample.audits, strict=True)
                audit = AuditSample(*(np.concatenate(parts, axis=-1) for parts in fields))
                self.required_row_count = count_required_rows(audit, draw_size)
            has_larger_units = unit_size > _UNIT_SIZE_MARGIN
            self._unit_size = unit_size * _UNIT_SIZE_MARGIN if has_larger_units else 1.0
            if self._compute_draw_size(unit_count, max_row_count) <= draw_size:
                self._last_draw_size = draw_size
                return self._assemble_sample(sample, rate, unit)

    def create_stream(self, row_count: float) -> RowStream:
        """Return a stream of at least about `row_count` rows, which contains the last sample."""
        rate = row_count / self.statistics.row_count
        rate = 1.0 if rate > _MAX_STREAM_RATE else rate
        return RowStream(self.statistics, self._candidate_units[0], rate, self._seed)

    def fold_stream[T](self, stream: RowStream, visit: Visitor[T], merge: Merger[T]) -> T:
        """Make one pass over all columns, for a `visit` that selects the rows of `stream`."""
        needs_row_indices = stream.rate < 1 and stream.unit == "row_index"
        names = self.partitions.names
        return self.partitions.fold(visit, merge, names, needs_row_indices=needs_row_indices)

    def read_as_batch(self, sample: RowSample) -> Batch:
        """Return the rows of a `sample` that was drawn, as a pass reads them."""
        if isinstance(self.partitions, InMemoryPartitions):
            return self.partitions.full_batch.take_rows(np.asarray(sample.row_indices))
        return self.partitions.read_frame(cast(nw.DataFrame, sample.frame))

    def _compute_draw_size(
        self, unit_count: float, max_row_count: float = MAX_SAMPLE_SIZE
    ) -> float:
        """Return the number of rows to draw for `unit_count` units, up to `max_row_count`."""
        return min(max(unit_count * self._unit_size, MIN_DRAW_SIZE), max_row_count)

    @cached_property
    def _seed(self) -> int:
        return int(self._rng.integers(2**63))

    @cached_property
    def _candidate_units(self) -> list[SamplingUnit]:
        """The units that have not been rejected, from coarsest to finest."""
        units: list[SamplingUnit] = []
        if self.statistics.has_groups:
            units.append("group")
        if self.statistics.times.minimum < self.statistics.times.maximum:
            units.append("time_block")
        return [*units, "point", "record", "row_index"]

    def _assemble_sample(
        self, sample: _PartialSample, rate: float, unit: SamplingUnit
    ) -> RowSample:
        """Convert the merged `sample` of a pass at `rate` by `unit` to the arguments of a call."""
        indices, probabilities, weights, keys = np.concatenate(sample.row_fields, axis=1)
        row_indices = indices.astype(np.intp)
        if isinstance(self.partitions, InMemoryPartitions):
            arguments = _select_aligned_rows(self.partitions.arguments, row_indices)
        else:
            arguments = self.partitions.split_frame(sample.frames[0])
        return RowSample(
            arguments=arguments.replace_row_data(sample_weight=weights),
            rate=rate,
            row_indices=row_indices,
            inclusion_probabilities=probabilities,
            is_ordinary=keys < rate,
            time_block_keys=keys / probabilities if unit == "time_block" else None,
            frame=sample.frames[0] if sample.frames else None,
        )

    def _read_all_rows(self) -> RowSample:
        """Return the full table as a sample with a rate of 1."""
        self._last_draw_size = np.inf
        partitions = self.partitions
        if isinstance(partitions, InMemoryPartitions):
            return RowSample(partitions.arguments)
        # Rows that are not in use affect errors and levels, so they are kept unless they are many.
        collect = partial(_collect_rows, self.statistics.input_row_count <= 2 * MIN_DRAW_SIZE)
        is_collected, [frame] = partitions.fold(collect, _concatenate_rows, partitions.names)
        return RowSample(partitions.split_frame(frame), row_indices=np.flatnonzero(is_collected))


def _select_aligned_rows(arguments: DataArguments, row_indices: NDArray[np.intp]) -> DataArguments:
    """Select `row_indices` from each of `arguments`, and give all pandas objects one index.

    The full arguments passed `check_row_alignment`, but subsets of different indexes might not.
    """
    all_data = arguments.X, arguments.y, *arguments.row_data.values()
    subsets = [select_rows(data, row_indices) for data in all_data]
    indexes = [_get_pandas_index(subset) for subset in subsets]
    x_index, y_index = indexes[:2]
    # An index of dates supplies the times. Any other index only names a row in a warning.
    prefers_x = y_index is None or read_index_times(x_index, is_batch=True) is not None
    common_index = x_index if prefers_x else y_index
    X, y, *row_data = (
        subset if index is None or common_index is None else subset.set_axis(common_index)
        for subset, index in zip(subsets, indexes, strict=True)
    )
    return DataArguments(X, y, dict(zip(arguments.row_data, row_data, strict=True)))


def _get_pandas_index(data: Any) -> Any:
    """Return the index of `data`, or None if it is not a pandas object."""
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    return nw.maybe_get_index(wrapped) if isinstance(wrapped, nw.DataFrame | nw.Series) else None


# Which rows of some batches were collected, and a frame of those.
type _CollectedRows = tuple[NDArray[np.bool_], list[nw.DataFrame]]


def _collect_rows(keeps_unused: bool, batch: Batch) -> _CollectedRows:
    """Collect all rows of `batch`, or only those in use."""
    rows = slice(None) if keeps_unused else batch.used_rows
    is_collected = np.zeros(len(batch), bool)
    is_collected[rows] = True
    return is_collected, [] if batch.frame is None else [batch.frame[rows]]


def _concatenate_rows(parts: list[_CollectedRows]) -> _CollectedRows:
    is_collected = np.concatenate([mask for mask, _ in parts])
    return is_collected, _concatenate_frames([frames for _, frames in parts])


def _concatenate_frames(parts: list[list[nw.DataFrame]]) -> list[nw.DataFrame]:
    """Return a list of one frame with the rows of all `parts`, or an empty list if none has any."""
    frames = [frame for part in parts for frame in part]
    return [concatenate_frames(frames)] if frames else []
