"""Detection of replicated runs, which would be each other's nearest neighbors in any column.

The cells of a factorial design also contain identical rows, but those are true neighbors and are
not merged. The two cases differ in whether the distinct rows are sparse in the grid of their
columns' values. A factorial with very many cells is merged anyway: it loses little power, and it
may contain copied rows.

A *point* is a distinct row of X, and a *record* is a distinct row of X and y. The *match count* of
a column is the mean number of other rows that have the same value as a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import SMALL_BLOCK_VALUES, split_into_blocks
from first_py._data.encoding import EncodedColumns
from first_py._data.hashing import hash_rows
from first_py._data.target import RawTarget
from first_py._kernels.sorting import argsort_stable, compute_dense_ranks, sort_with_ties

type Codes = NDArray[np.int64]

# Points are sparse if their columns' grid has this many effective cells per point.
MIN_GRID_SPARSITY = 16
# Fewer merged rows could not estimate the variance of a test statistic.
_MIN_MERGED_ROW_COUNT = 20
# Sparse points are merged from this count on. Unmerged, any one column would identify them, and so
# seem to explain y.
_MIN_SPARSE_POINT_COUNT = 10
# With more points the tests keep enough units, so chance matches need not be told from copies.
_LARGE_DESIGN_POINT_COUNT = 200
# Such a design is merged only if this many points are repeated, so that merging matters.
_MIN_REPEATED_POINT_COUNT = 20
# A column with a lower match count nearly identifies the rows.
_IDENTIFIER_MATCH_COUNT = 0.5
# An indicator is rare if it is set in fewer points than both this count and 1 / this ratio of all.
_RARE_INDICATOR_COUNT = 20
_RARE_INDICATOR_RATIO = 20
# Rare indicators are a one-hot identifier if they cover more than this fraction of the points.
_ONE_HOT_COVERAGE = 0.85
# A column is tested for functional dependence on at most this many others, to bound the cost.
_MAX_PARENT_COLUMNS = 8
# So many points usually suffice to refute such a dependence.
_PREFIX_POINT_COUNT = 512
# y is not rounded if its median gap exceeds this multiple of its gap at the quantile below.
_MIN_CONTINUOUS_GAP_RATIO = 4
_SMALL_GAP_QUANTILE = 0.05
# A counter is related to y if rows that are adjacent in it have errors with this correlation, at
# this z score. Where two sets follow each other twice, their pairs are not independent.
_MIN_COUNTER_CORRELATION, _MIN_COUNTER_Z_SCORE = 0.1, 5


@dataclass(frozen=True)
class Replicates:
    """A partition of the rows into sets that are each merged into one row.

    Attributes
    ----------
    set_indices
        Shape (rows,). The set of each row, from 0.
    representative_rows
        Shape (sets,), increasing. The row that supplies the X of each set.
    is_exact
        Whether the rows of each set also have the same y.
    """

    set_indices: Codes
    representative_rows: Codes
    is_exact: bool


class _Partition(NamedTuple):
    """The set of each row, and the increasing first rows of the sets."""

    indices: Codes
    first_rows: Codes


def find_replicates(encoded: EncodedColumns, target: RawTarget) -> Replicates | None:
    """Find replicated runs or exact copies of rows in `encoded` and `target`; None if neither."""
    metadata = encoded.metadata
    columns = np.flatnonzero(~metadata["is_dense_id"])
    if not len(columns) or metadata["is_unique"][columns].any():
        return None
    # The canonical order needs the hashes of the ordered columns too, and hashes are additive.
    hashes = encoded.ordered_hashes + hash_rows(
        encoded.values, np.flatnonzero(metadata["level_count"])
    )
    hashes -= hash_rows(encoded.values, np.flatnonzero(metadata["is_dense_id"]))
    points = _partition_rows(hashes, encoded)
    point_count = len(points.first_rows)
    if point_count == len(hashes):
        return None
    record_count = point_count + _count_further_records(points, target)
    if record_count < _MIN_MERGED_ROW_COUNT:
        return None

    is_exact = bool(record_count == point_count)
    is_sparse, has_identifier = _classify_design(encoded, columns, points.first_rows)
    # A label that identifies the points is a factor with noisy cells, or the ID of copied rows.
    if is_sparse and (is_exact or not has_identifier):
        return Replicates(*points, is_exact)
    if len(columns) > 1 and not has_identifier and _is_large_replicated_design(points.indices):
        return Replicates(*points, is_exact)
    target_codes = _factorize_target(target)
    target_count = target_codes.max() + 1
    if is_exact and (has_identifier or 2 * target_count <= record_count):
        return None  # This is a factorial design with a noise-free y.
    record_codes = compute_dense_ranks(points.indices * target_count + target_codes)
    copy_codes = _find_copied_rows(record_codes, target_codes, target, encoded)
    if copy_codes is None:
        return None
    return Replicates(*_partition_rows(copy_codes, encoded), is_exact=True)


def is_related_to_counter(
    replicates: Replicates, encoded: EncodedColumns, target: RawTarget
) -> bool:
    """Return whether a row counter in `encoded` explains how y varies within sets of `replicates`.

    The counter is then a date, or a trace of a sort by y. A merged row could not represent it.
    """
    counters = np.flatnonzero(encoded.metadata["is_dense_id"])
    if replicates.is_exact or not len(counters):
        return False
    sets, sizes = replicates.set_indices, np.bincount(replicates.set_indices)
    y = target.numbers[0] if target.classes is None else target.classes
    ranks = compute_dense_ranks(y).astype(np.float64)
    errors = ranks - (np.bincount(sets, ranks) / sizes)[sets]
    for counter in counters:
        order = argsort_stable(encoded.values[counter])
        order = order[sizes[sets[order]] > 1]
        # The errors of one set add up to 0, which correlates them.
        is_pair = sets[order[1:]] != sets[order[:-1]]
        left, right = errors[order[:-1][is_pair]], errors[order[1:][is_pair]]
        threshold = max(_MIN_COUNTER_CORRELATION, _MIN_COUNTER_Z_SCORE / max(len(left), 1) ** 0.5)
        if left @ right > threshold * np.sqrt((left @ left) * (right @ right)):
            return True
    return False


def average_replicates(
    values: NDArray[np.float64], set_indices: Codes, weights: NDArray[np.float64] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
    """Average `values`, of shape (rows, outputs), within the sets that `set_indices` assigns.

    Returns
    -------
    means
        Shape (sets, outputs), weighted by `weights`.
    counts
        The number of rows in each set.
    within_variance
        The variance of `values` about `means`, summed over outputs.
    """
    weights = np.ones(len(set_indices)) if weights is None else weights
    counts = np.bincount(set_indices).astype(np.float64)
    total_weights = np.bincount(set_indices, weights)
    means = np.column_stack(
        [np.bincount(set_indices, weights * output) / total_weights for output in values.T]
    )
    squares = np.square(values - means[set_indices]) * weights[:, None]
    # Sorting makes the rounding of the sum independent of the order of the rows.
    return means, counts, float(np.sort(squares, axis=None).sum() / (len(set_indices) - 1))


def _factorize_target(target: RawTarget) -> Codes:
    """Return a code from 0 for each row, which is equal where `target` is."""
    if target.classes is not None:
        return target.classes.astype(np.int64)
    return _factorize_outputs(target.numbers)


def _factorize_outputs(outputs: NDArray) -> Codes:
    """Return a code from 0 for each row of `outputs`, of shape (outputs, rows)."""
    codes = compute_dense_ranks(outputs[0])
    for output in outputs[1:]:
        codes = compute_dense_ranks(codes * len(codes) + compute_dense_ranks(output))
    return codes


def _find_example_rows(values: NDArray, rows: Codes) -> Codes:
    """Return, for each of `rows`, one of them that represents its entry of `values`."""
    codes = compute_dense_ranks(values[rows])
    examples = np.empty(codes.max() + 1, np.int64)
    examples[codes] = rows
    return examples[codes]


def _sort_by_code_and_id(codes: Codes, encoded: EncodedColumns) -> tuple[Codes, NDArray[np.bool_]]:
    """Return `sort_with_ties` of `codes`, with ties ordered by the ID column of `encoded`, if any.

    Rows with equal codes can differ only in that column.
    """
    id_columns = np.flatnonzero(encoded.metadata["is_dense_id"])
    if not len(id_columns):
        return sort_with_ties(codes)
    id_order = argsort_stable(encoded.values[id_columns[0]])
    order, is_tied = sort_with_ties(codes[id_order])
    return id_order[order], is_tied


def _partition_rows(codes: NDArray, encoded: EncodedColumns) -> _Partition:
    """Return the sets of rows with equal `codes`, numbered in the order of their first rows."""
    order, is_tied = _sort_by_code_and_id(codes, encoded)
    if not is_tied.any():
        return _Partition(*[np.arange(len(codes))] * 2)
    first_rows, is_first = order[~is_tied], np.zeros(len(codes), bool)
    is_first[first_rows] = True
    indices = np.empty_like(order)
    indices[order] = (np.cumsum(is_first) - 1)[first_rows][np.cumsum(~is_tied) - 1]
    return _Partition(indices, np.flatnonzero(is_first))


def _count_further_records(points: _Partition, target: RawTarget) -> int:
    """Return the number of records, less that of `points`, whose first rows each hold one."""
    outputs = target.numbers if target.classes is None else target.classes[None]
    first_outputs = outputs.take(points.first_rows[points.indices], axis=1)
    (rows,) = (outputs != first_outputs).any(axis=0).nonzero()
    if not len(rows):
        return 0
    codes = points.indices[rows] * len(rows) + _factorize_outputs(outputs[:, rows])
    return int(compute_dense_ranks(codes).max()) + 1


def _is_large_replicated_design(point_codes: Codes) -> bool:
    """Return whether `point_codes` has very many points, and enough of them are repeated."""
    row_counts = np.bincount(point_codes)
    return bool(
        len(row_counts) > _LARGE_DESIGN_POINT_COUNT
        and np.count_nonzero(row_counts > 1) >= _MIN_REPEATED_POINT_COUNT
        and _compute_match_counts(point_codes[None])[0] > _IDENTIFIER_MATCH_COUNT
    )


def _classify_design(
    encoded: EncodedColumns, columns: NDArray[np.intp], point_rows: Codes
) -> tuple[bool, bool]:
    """Classify the points of `encoded`, of which `point_rows` has one row each, by `columns`.

    Returns
    -------
    is_sparse
        Whether the points are sparse in the grid of the columns that are not identifiers.
    has_identifier
        Whether an unordered column, or a set of one-hot columns, nearly identifies the points.
    """
    point_count = len(point_rows)
    is_binary = encoded.metadata["level_count"][columns] == 2
    match_counts, indicators = np.empty(len(columns)), columns[is_binary]
    set_counts = _reduce_columns(lambda b: b.sum(1, np.float64), encoded, indicators, point_rows)
    pair_counts = sum(count * (count - 1.0) for count in (set_counts, point_count - set_counts))
    match_counts[is_binary] = pair_counts / point_count
    match_counts[~is_binary] = _reduce_columns(
        _compute_match_counts, encoded, columns[~is_binary], point_rows
    )
    is_unordered = encoded.metadata["level_count"][columns] > 0
    is_identifier = is_unordered & (match_counts < _IDENTIFIER_MATCH_COUNT)
    finest_first = np.argsort(match_counts, kind="stable")
    finest_first = finest_first[~is_identifier[finest_first]]
    is_sparse = point_count >= _MIN_SPARSE_POINT_COUNT and _is_sparse_grid(
        encoded.values,
        point_rows,
        columns[finest_first],
        match_counts[finest_first] / (point_count - 1),
    )
    return is_sparse, bool(is_identifier.any()) or _has_one_hot_id(
        encoded, indicators, set_counts, point_rows
    )


def _reduce_columns(
    reduce_block: Callable[[NDArray], NDArray],
    encoded: EncodedColumns,
    columns: NDArray[np.intp],
    rows: Codes,
) -> NDArray[np.float64]:
    """Apply `reduce_block` to `rows` of `columns` in blocks, for one number per column."""
    results = np.empty(len(columns))
    for block in split_into_blocks(len(columns), encoded.values.shape[1], SMALL_BLOCK_VALUES):
        results[block] = reduce_block(encoded.values[columns[block]].take(rows, axis=1))
    return results


def _has_one_hot_id(
    encoded: EncodedColumns, indicators: NDArray[np.intp], set_counts: NDArray, point_rows: Codes
) -> bool:
    """Return whether nearly all of `point_rows` have the rare level of one of `indicators`.

    `set_counts` is the number of those rows in which each indicator is 1.
    """
    point_count = len(point_rows)
    rare_levels = 2 * set_counts <= point_count
    rare_counts = np.minimum(set_counts, point_count - set_counts)
    is_rare = rare_counts < min(_RARE_INDICATOR_COUNT, point_count / _RARE_INDICATOR_RATIO)
    if rare_counts[is_rare].sum() <= _ONE_HOT_COVERAGE * point_count:
        return False
    indicators, rare_levels = indicators[is_rare], rare_levels[is_rare, None]
    is_covered = np.zeros(encoded.values.shape[1], bool)
    for block in split_into_blocks(len(indicators), len(is_covered)):
        is_covered |= (encoded.values[indicators[block]] == rare_levels[block]).any(axis=0)
    return bool(is_covered[point_rows].mean() > _ONE_HOT_COVERAGE)


def _compute_match_counts(block: NDArray) -> NDArray[np.float64]:
    """Return the match count of each column of `block`, of shape (columns, rows)."""
    row_count = block.shape[1]
    block = np.sort(block)
    is_run_start = np.ones(block.shape, bool)
    is_run_start[:, 1:] = block[:, 1:] != block[:, :-1]
    run_starts = np.flatnonzero(is_run_start)
    run_lengths = np.diff(run_starts, append=block.size)
    return np.bincount(run_starts // row_count, run_lengths * (run_lengths - 1.0)) / row_count


def _is_sparse_grid(
    values: NDArray[np.floating],
    point_rows: Codes,
    columns: NDArray[np.intp],
    match_probabilities: NDArray,
) -> bool:
    """Return whether `point_rows` would rarely collide if `columns` were independent.

    `match_probabilities` is, for each column, the probability that two points are equal in it.
    """
    if all(np.array_equal(values[columns[0]], values[other]) for other in columns[1:]):
        return False  # A single factor is a full factorial.
    threshold = 1 / (MIN_GRID_SPARSITY * len(point_rows))
    if match_probabilities.prod() > threshold:
        return False
    collision_probability = 1.0
    parents: list[int] = []
    prefix = point_rows[:_PREFIX_POINT_COUNT]
    examples = np.empty((0, len(prefix)), np.int64)
    for column, probability in zip(columns, match_probabilities, strict=True):
        # A function of an earlier column, such as a copy or a coarser version, adds no cells.
        child = values[column]
        if any(
            len(prefix) == len(point_rows)
            or (child[_find_example_rows(values[parent], point_rows)] == child[point_rows]).all()
            for parent in compress(parents, (child[examples] == child[prefix]).all(axis=1))
        ):
            continue
        collision_probability *= probability
        if collision_probability <= threshold:
            return True
        if len(parents) < _MAX_PARENT_COLUMNS:
            parents.append(column)
            examples = np.vstack([examples, _find_example_rows(values[column], prefix)])
    return False


def _find_copied_rows(
    record_codes: Codes, target_codes: Codes, target: RawTarget, encoded: EncodedColumns
) -> Codes | None:
    """Return codes that are equal for copies, or None if `record_codes` may repeat by chance."""
    counts = np.bincount(record_codes)
    if counts.max() == 1:
        return None
    if (repeat_count := np.gcd.reduce(counts)) > 1:
        # The entire table was repeated. Rows that were equal by chance before that stay separate.
        order, _ = _sort_by_code_and_id(record_codes, encoded)
        copy_codes = np.empty_like(record_codes)
        copy_codes[order] = np.arange(len(record_codes)) // repeat_count
        return copy_codes
    if target.classes is None and target_codes.max() == record_codes.max():
        # If a rounded y ties by chance, most gaps between its values are one rounding step.
        gaps = np.diff(np.unique(target.numbers[0] / 2))  # Halving prevents overflow.
        small_gap, median_gap = np.quantile(gaps, [_SMALL_GAP_QUANTILE, 0.5])
        if median_gap > _MIN_CONTINUOUS_GAP_RATIO * small_gap:
            return record_codes
    return None
