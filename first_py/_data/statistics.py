"""Column statistics that are computed per batch and merged over a pass."""

from collections import Counter
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.batches import Batch


class ColumnStatistics(NamedTuple):
    """Statistics of a column's non-missing values. `standard_deviation` has the divisor n.

    The moments are weighted if `total_weight` is not `count_present`, and `class_counts` then holds
    the total weight of each class.
    """

    count_present: int = 0
    mean: float = 0.0
    standard_deviation: float = 0.0
    minimum: float = inf
    maximum: float = -inf
    is_binary: bool = True  # All values are 0 or 1.
    total_weight: float = 0.0
    class_counts: Counter[float] | None = None


class TableStatistics(NamedTuple):
    """Statistics of the rows in use. `times` and `weights` are empty if the call has none.

    `input_row_count` includes the rows that are not in use.
    """

    row_count: int
    input_row_count: int
    has_groups: bool
    times: ColumnStatistics
    weights: ColumnStatistics
    outputs: list[ColumnStatistics]
    inputs: list[ColumnStatistics]


def compute_statistics(batch: Batch, *, with_inputs: bool = False) -> TableStatistics:
    """Return the statistics of `batch`, including those of X if `with_inputs`."""
    rows = batch.used_rows
    times, weights = (
        ColumnStatistics() if column is None else _summarize_column(column[rows])
        for column in (batch.times, batch.weights)
    )
    row_weights = None if batch.weights is None else batch.weights[rows].astype(np.float64)
    outputs = [
        _summarize_column(output[rows], has_classes, row_weights)
        for output, has_classes in zip(batch.outputs, batch.has_classes, strict=True)
    ]
    inputs = [_summarize_column(column[rows]) for column in batch.inputs] if with_inputs else []
    row_count, has_groups = outputs[0].count_present, batch.groups is not None
    return TableStatistics(row_count, len(batch), has_groups, times, weights, outputs, inputs)


def merge_statistics(parts: list[TableStatistics]) -> TableStatistics:
    """Return the statistics of the union of the disjoint `parts`."""
    row_counts, input_counts, has_groups, times, weights, outputs, inputs = zip(*parts, strict=True)
    return TableStatistics(
        row_count=sum(row_counts),
        input_row_count=sum(input_counts),
        has_groups=any(has_groups),
        times=_merge_column(times),
        weights=_merge_column(weights),
        outputs=[_merge_column(column_parts) for column_parts in zip(*outputs, strict=True)],
        inputs=[_merge_column(column_parts) for column_parts in zip(*inputs, strict=True)],
    )


def _summarize_column(
    values: NDArray, has_classes: bool = False, weights: NDArray | None = None
) -> ColumnStatistics:
    """Return the statistics of `values`, with class counts if `has_classes`.

    With `weights`, no value may be missing.
    """
    values = values.astype(np.float64, copy=False)
    minimum, maximum = float(values.min(initial=inf)), float(values.max(initial=-inf))
    if np.isnan(minimum):
        return _summarize_column(values[~np.isnan(values)], has_classes)
    if not len(values):
        return ColumnStatistics()
    class_counts = None
    if has_classes:
        labels, counts = np.unique(values, return_counts=True)
        totals = counts if weights is None else np.bincount(labels.searchsorted(values), weights)
        class_counts = Counter(dict(zip(labels.tolist(), totals.tolist(), strict=True)))
    is_binary = {minimum, maximum} <= {0, 1} and bool(((values == 0) | (values == 1)).all())
    mean, deviation = _compute_moments(values, minimum, maximum, weights)
    total_weight = len(values) if weights is None else float(weights.sum())
    return ColumnStatistics(
        len(values), mean, deviation, minimum, maximum, is_binary, total_weight, class_counts
    )


def _compute_moments(
    values: NDArray, minimum: float, maximum: float, weights: NDArray | None = None
) -> tuple[float, float]:
    """Return the mean and standard deviation of `values` under `weights`.

    They are computed with [`minimum`, `maximum`] mapped to [-1, 1], which prevents overflow.
    """
    midpoint = minimum / 2 + maximum / 2
    half_range = maximum / 2 - minimum / 2
    if not 0 < half_range < inf:
        return midpoint, 0.0
    scaled = values - midpoint
    scaled /= half_range
    mean = np.average(scaled, weights=weights)
    scaled -= mean
    scaled *= scaled
    return midpoint + half_range * mean, half_range * np.average(scaled, weights=weights) ** 0.5


def _merge_column(parts: tuple[ColumnStatistics, ...]) -> ColumnStatistics:
    """Return the statistics of one column from those of its disjoint `parts`."""
    nonempty_parts = [part for part in parts if part.count_present]
    if not nonempty_parts:
        return ColumnStatistics()
    numeric_fields = np.array([part[:-1] for part in nonempty_parts])
    counts, means, deviations, minima, maxima, is_binary, weights = numeric_fields.T
    minimum, maximum = minima.min(), maxima.max()
    # Two points, one standard deviation either side of a part's mean, have its mean and variance.
    points = np.concatenate([means - deviations, means + deviations])
    mean, deviation = _compute_moments(points, minimum, maximum, np.tile(weights, 2))
    counters = [part.class_counts for part in nonempty_parts if part.class_counts]
    class_counts = sum(counters, Counter[float]()) if counters else None
    return ColumnStatistics(
        int(counts.sum()),
        mean,
        deviation,
        minimum,
        maximum,
        is_binary.all(),
        weights.sum(),
        class_counts,
    )
