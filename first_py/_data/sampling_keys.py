"""Each row's sampling key, a uniform number hashed from its contents, and its oversampling factor.

A row is drawn if its key is below its inclusion probability. That does not depend on other rows,
so a sample is invariant to row order and partitioning, and larger samples contain smaller ones.
The unit "row_index" is the exception: it depends on the row order.
"""

from functools import reduce
from itertools import chain
from math import pi
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from first_py._data.batches import Batch
from first_py._data.blocks import split_into_blocks
from first_py._data.columns import make_infinity_error
from first_py._data.hashing import Hashes, hash_integers
from first_py._data.inputs import describe_column
from first_py._data.sample_sizes import TIME_BLOCK_ROWS
from first_py._data.statistics import ColumnStatistics, TableStatistics
from first_py._kernels.hashing import add_column_hashes, add_matrix_hashes, convert_to_sampling_keys

# The rows that have the same key: those of a group, of a time interval, with equal X ("point"),
# with equal values in all arguments ("record"), or a single row ("row_index").
type SamplingUnit = Literal["group", "time_block", "point", "record", "row_index"]

# The counts in this many hash buckets estimate the unit size to about 2%. It is a power of two.
_BUCKET_COUNT = 4096
# A row is oversampled by the ratio of its squared z score to this value, which bounds the sample's
# kurtosis by twice the value. It is irrational so that no class frequency falls exactly on a
# threshold, where rounding would decide.
_MAX_ORDINARY_SQUARED_SCORE = 10 * pi


def compute_sampling_keys(
    batch: Batch, unit: SamplingUnit, statistics: TableStatistics, seed: int
) -> tuple[NDArray, NDArray]:
    """Return the key of each row of `batch` in use, and the row count of each hash bucket.

    Rows of one `unit` have the same key. `statistics` are those of the full table.
    """
    hashes = _hash_units(batch, unit, statistics)[batch.used_rows]
    keys = np.empty(len(hashes))
    bucket_counts = np.zeros(_BUCKET_COUNT, np.int64)
    convert_to_sampling_keys(hashes, np.uint64(seed), keys, bucket_counts)
    return keys, bucket_counts


def _hash_units(batch: Batch, unit: SamplingUnit, statistics: TableStatistics) -> Hashes:
    """Hash the `unit` of each row of `batch`. X is always hashed, which detects infinite values."""
    hashes = np.zeros(len(batch), np.uint64)
    if _add_hashes(batch.inputs, hashes):
        _check_finite(batch)
    if unit == "record":
        columns = [*batch.outputs, *chain.from_iterable(batch.row_values.values())]
        _add_hashes(columns, hashes, first_index=len(batch.inputs))
    elif unit != "point":
        unit_ids = _get_unit_ids(batch, unit, statistics)
        hashes *= np.isnan(unit_ids)  # A row that an index gives no time is drawn by its X.
        _add_hashes([unit_ids], hashes)
    return hashes


def _get_unit_ids(batch: Batch, unit: SamplingUnit, statistics: TableStatistics) -> NDArray:
    """Return the group, time block or index of each row of `batch`, according to `unit`."""
    if unit == "group":
        return np.asarray(batch.groups)
    if unit == "time_block":
        if batch.times is None:  # This partition's index has no dates at all.
            return np.full(len(batch), np.nan)
        elapsed = np.asarray(batch.times, np.float64) - statistics.times.minimum
        duration = statistics.times.maximum - statistics.times.minimum
        return np.floor(elapsed / duration * statistics.row_count / TIME_BLOCK_ROWS)
    return np.arange(len(batch)) + batch.start


def _check_finite(batch: Batch) -> None:
    """Raise ValueError if X is infinite in a row of `batch` that is in use."""
    for name, column in zip(batch.names, batch.inputs, strict=True):
        if np.isinf(column[batch.used_rows]).any():
            raise make_infinity_error(describe_column(name))


def _add_hashes(columns: list[NDArray] | NDArray, hashes: Hashes, first_index: int = 0) -> int:
    """Add the hashes of `columns` to `hashes`, and return the number of infinite values.

    Each column is salted with its index, counted from `first_index`.
    """
    salts = hash_integers(np.arange(len(columns)) + first_index)
    if isinstance(columns, np.ndarray) and columns.strides[0] < columns.strides[1]:
        return sum(
            add_matrix_hashes(_view_as_bits(columns.T[rows]), salts, hashes[rows])
            for rows in split_into_blocks(len(hashes), len(columns))
        )
    return sum(
        add_column_hashes(_view_as_bits(column), salt, hashes)
        for column, salt in zip(columns, salts, strict=True)
    )


def _view_as_bits(values: NDArray) -> Hashes:
    """Return the float64 bit patterns of `values`, C-contiguous and read-only."""
    bits = np.require(values, np.float64, ["C", "A", "E"]).view(np.uint64)
    bits.flags.writeable = False  # A frame's buffer may be read-only; this keeps one signature.
    return bits


def compute_row_scores(
    batch: Batch, statistics: TableStatistics
) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    """Return the squared z score of y and any weight, for each row of `batch` in use.

    Over the table with these `statistics`, the weights and the weighted scores have a mean of 1.
    """
    outputs = [output[batch.used_rows] for output in batch.outputs]
    scores = reduce(np.add, map(_compute_squared_scores, outputs, statistics.outputs, strict=True))
    scores = scores if len(outputs) == 1 else scores / len(outputs)
    return scores, compute_relative_weights(batch, statistics)


def compute_relative_weights(
    batch: Batch, statistics: TableStatistics
) -> NDArray[np.float64] | None:
    """Return any weights of the rows of `batch` in use, over their mean in the table."""
    if batch.weights is None:
        return None
    return batch.weights[batch.used_rows] / np.float64(statistics.weights.mean)


def compute_oversampling_factors(
    squared_scores: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> NDArray[np.float64] | float:
    """Return the power of two that multiplies the sampling rate of each row.

    It is proportional to the row's contribution to the variance of y, given the results of
    `compute_row_scores`, so that rare classes and extreme values are represented.
    """
    contributions = squared_scores if weights is None else np.maximum(squared_scores, 1) * weights
    if contributions.max(initial=0) <= _MAX_ORDINARY_SQUARED_SCORE:
        return 1.0
    factors = np.ones(len(contributions))
    extreme_rows = np.flatnonzero(contributions > _MAX_ORDINARY_SQUARED_SCORE)
    _, exponents = np.frexp(contributions[extreme_rows] / _MAX_ORDINARY_SQUARED_SCORE)
    factors[extreme_rows] = np.ldexp(0.5, exponents)
    return factors


def _compute_squared_scores(values: NDArray, statistics: ColumnStatistics) -> NDArray[np.float64]:
    """Return the squared z scores of `values`, whose mean over the table is 1.

    For classes, the scores of each class have about the same sum.
    """
    if statistics.class_counts is None:
        scale = statistics.standard_deviation or np.inf
        scores = values - np.float64(statistics.mean)
        scores /= scale
        return np.square(scores, out=scores)
    labels, counts = np.array(sorted(statistics.class_counts.items())).T
    class_scores = (statistics.total_weight / counts - 1) / max(len(counts) - 1, 1)
    return class_scores.take(np.searchsorted(labels, values), mode="clip")
