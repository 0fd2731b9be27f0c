"""Columns that rise or fall in nearly every row, as a random walk with a strong drift does.

Their ranks are those of a sort key, so only the differences of their values show what they are.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.encoding import EncodedColumns
from first_py._data.inputs import Inputs, RowIndices, convert_to_input_indices

# The leading rows in which a column is judged, and the most columns that are compared.
_MAX_TESTED_ROWS, _MAX_COMPARED_COLUMNS = 2048, 16
# About this many of those rows, evenly spaced, reject nearly every column.
_SCREENED_ROW_COUNT = 32
# A column trends if more than this fraction of its changes have one direction, which takes a drift
# of about 0.8 standard deviations a step.
_MIN_DIRECTED_FRACTION = 0.8
# It changes in at least this fraction of the rows, as a running total of rare events may.
_MIN_CHANGE_FRACTION = 0.1
# With fewer changes it may be the first key of a sort, whose later keys look like walks. It is then
# compared only with series that trend too.
_MIN_SOLE_KEY_CHANGE_FRACTION = 0.85
# Within a window of about this many steps, a smooth function of a sorted column is nearly linear.
_WINDOW_LENGTH = 16
# The autocorrelation of n steps of independent noise has the mean (1 / n - 1) / 2, and this
# standard deviation over √n. That of a random walk has the mean -1 / n.
_AUTOCORRELATION_DEVIATION = 0.76
# A walk exceeds the first mean by this many standard errors, and by this margin however long it is.
_MIN_Z_SCORE, _MIN_AUTOCORRELATION_EXCESS = 3.0, 0.15
# Independent steps turn in two thirds of the rows, and less often where they tie.
_MIN_TURN_FRACTION = 1 / 3
# The steps of a smooth curve, such as a logarithmic grid, have an autocorrelation of 0.8.
_MAX_AUTOCORRELATION = 0.7
# Steps whose variance is below this fraction of their mean square are equal, but for rounding.
_MIN_RELATIVE_VARIANCE = 1e-6
# This fraction of the steps of a cyclic counter are equal, or reset it.
_MIN_COUNTER_FRACTION = 0.95
# A series is a function of another if that leaves less than this fraction of its steps' variance.
_MIN_UNEXPLAINED_FRACTION = 0.1
# It is a curve if a changing slope leaves less than this. An unrelated walk leaves 0.7 or more.
_MAX_CURVE_RESIDUAL_FRACTION = 0.25
# Quantiles are smoothed over this fraction of the rows, which is far more than a filter's lags.
_SMOOTHING_FRACTION = 1 / 2


class Trends(NamedTuple):
    """The columns of a table that are trending random walks, or the key that it was sorted by.

    A sorted column is a random walk too, since its spacings are independent. But a sort leaves
    every other series a smooth function of its key, plus independent noise.

    Attributes
    ----------
    columns
        Their indices among the encoded columns. Row counters and evenly spaced times are omitted.
    distinct_columns
        Those given which y is still a random walk, so that they are no transform of it.
    has_distinct_walks
        Whether y or another of `columns` is a random walk given one of them, as no sort makes it.
    """

    columns: tuple[int, ...] = ()
    distinct_columns: tuple[int, ...] = ()
    has_distinct_walks: bool = False


def find_trends(
    encoded: EncodedColumns,
    inputs: Inputs,
    row_indices: RowIndices,
    y: NDArray,
    order: NDArray[np.int64],
) -> Trends:
    """Find the columns that trend along `order`, a permutation of the rows of `encoded` and `y`.

    `encoded` holds the `row_indices` of `inputs`.
    """
    metadata, rows = encoded.metadata, order[:_MAX_TESTED_ROWS]
    if len(rows) <= _WINDOW_LENGTH:
        return Trends()
    screened_rows = rows[:: max(len(rows) // _SCREENED_ROW_COUNT, 1)]
    columns = np.flatnonzero(_is_trending(encoded.values.take(screened_rows, axis=1)))
    if not len(columns):
        return Trends()
    is_omitted = (metadata["level_count"] > 0) | metadata["has_missing"] | metadata["is_dense_id"]
    columns = columns[~is_omitted[columns] & _is_trending(encoded.values[np.ix_(columns, rows)])]
    if not len(columns):
        return Trends()
    input_rows = convert_to_input_indices(rows, row_indices)
    steps = _split_steps(inputs.read_block(metadata["input_index"][columns], input_rows))
    is_walk = _is_random_walk(steps) & ~_is_cyclic_counter(steps)
    if not is_walk.any():
        return Trends()
    columns, steps = columns[is_walk], steps[is_walk]
    y_steps = _split_steps(y[None, rows].astype(np.float64))
    is_distinct = _is_distinct_walk(y_steps, steps)
    if not _is_trending(y[None, screened_rows])[0]:
        is_distinct &= np.mean(steps != 0, axis=(1, 2)) >= _MIN_SOLE_KEY_CHANGE_FRACTION
    compared = steps[:_MAX_COMPARED_COLUMNS]
    has_distinct_walks = (
        is_distinct[: len(compared)] & ~_is_curve_of_key(y_steps, compared)
    ).any() or (
        _is_distinct_walk(compared[1:], compared[:1])
        & ~_is_curve_of_key(compared[1:], compared[:1])
    ).any()
    return Trends(
        tuple(columns.tolist()), tuple(columns[is_distinct].tolist()), bool(has_distinct_walks)
    )


def smooth_ranks(
    encoded: EncodedColumns, inputs: Inputs, row_indices: RowIndices, columns: Sequence[int]
) -> None:
    """Replace the ranks of `columns` by a smooth increasing function of the values.

    Ranks of a trending column all but count the rows, which hides the steps that the tests need.
    """
    metadata, row_count = encoded.metadata, encoded.values.shape[1]
    half_width = max(int(_SMOOTHING_FRACTION * row_count / 2), 1)
    ranks = np.arange(1.0 - row_count, row_count, 2)
    for index in filter(metadata["ranked_count"].item, columns):
        (values,) = inputs.read_block(metadata["input_index"][[index]], row_indices)
        values = _scale_to_unit_range(values)
        # An odd reflection keeps the smallest and the largest value in place.
        padded = np.pad(np.sort(values), half_width, "reflect", reflect_type="odd")
        sums = np.append(0, padded.cumsum())
        quantiles = (sums[2 * half_width + 1 :] - sums[:row_count]) / (2 * half_width + 1)
        encoded.values[index] = np.interp(values, quantiles, ranks)


def _is_trending(series: NDArray) -> NDArray[np.bool_]:
    """Return which `series`, of shape (series, rows), change often and mostly in one direction."""
    rise_counts = np.count_nonzero(series[:, 1:] > series[:, :-1], axis=1)
    fall_counts = np.count_nonzero(series[:, 1:] < series[:, :-1], axis=1)
    change_counts = rise_counts + fall_counts
    is_directed = np.maximum(rise_counts, fall_counts) > _MIN_DIRECTED_FRACTION * change_counts
    return is_directed & (change_counts >= _MIN_CHANGE_FRACTION * series.shape[1])


def _scale_to_unit_range(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map the last axis of `values` onto 0 to 1, so that no square overflows or underflows."""
    values = values / 2 - values.min(axis=-1, keepdims=True) / 2
    return values / np.maximum(values.max(axis=-1, keepdims=True), np.finfo(float).tiny)


def _split_steps(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the differences of `values` (series, rows), as (series, windows, steps)."""
    steps = np.diff(_scale_to_unit_range(values))
    window_count = steps.shape[1] // _WINDOW_LENGTH
    step_count = steps.shape[1] // window_count * window_count
    return steps[:, :step_count].reshape(len(values), window_count, -1)


def _center_steps(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Subtract each window's mean from `steps`, and return zeros where only rounding is left."""
    centered = steps - steps.mean(axis=-1, keepdims=True)
    centered[np.vecdot(centered, centered) <= _MIN_RELATIVE_VARIANCE * np.vecdot(steps, steps)] = 0
    return centered


def _is_distinct_walk(steps: NDArray, key_steps: NDArray) -> NDArray[np.bool_]:
    """Return which series are random walks once `steps` are regressed on `key_steps` by window."""
    # Without a drift of its own, a short series is as likely to be noise about a curve.
    may_be_short = _has_irregular_steps(steps) & _is_trending(
        steps.reshape(len(steps), prod(steps.shape[1:])).cumsum(axis=1)
    )
    steps, key_steps = _center_steps(steps), _center_steps(key_steps)
    slopes = np.vecdot(steps, key_steps) / (np.vecdot(key_steps, key_steps) + 1e-300)
    residuals = steps - slopes[..., None] * key_steps
    thresholds = _MIN_UNEXPLAINED_FRACTION * np.vecdot(steps, steps)
    residuals[np.vecdot(residuals, residuals) <= thresholds] = 0
    return _is_random_walk(residuals, may_be_short)


def _is_curve_of_key(steps: NDArray, key_steps: NDArray) -> NDArray[np.bool_]:
    """Return which series have `steps` that are `key_steps` times a slope that changes smoothly.

    In the tails of a sorted column, or in a short one, no function is linear within a window.
    """
    ends = key_steps.cumsum(axis=-1)
    midpoints = _scale_to_unit_range(ends - key_steps / 2)
    times = np.broadcast_to(np.linspace(0, 1, key_steps.shape[-1]), key_steps.shape)
    slopes = np.stack([times**0, times, times**2, midpoints, midpoints**2], axis=-1)
    basis = np.linalg.qr(slopes * key_steps[..., None]).Q
    residuals = steps - np.matvec(basis, np.vecmat(steps, basis))
    centered = _center_steps(steps)
    residual_sums, sums = (np.sum(values**2, axis=(1, 2)) for values in (residuals, centered))
    # Without noise the slope is smooth even near a pole, which no polynomial follows.
    has_smooth_slope = ~_has_irregular_steps(steps / np.where(key_steps == 0, 1, key_steps))
    has_smooth_slope &= _has_irregular_steps(steps)
    return has_smooth_slope | (residual_sums < _MAX_CURVE_RESIDUAL_FRACTION * sums)


def _is_cyclic_counter(steps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which series mostly take one step other than 0, as months or a Halton sequence do."""
    steps = steps.reshape(len(steps), -1)
    medians = np.median(steps, axis=1, keepdims=True)
    is_repeated = np.abs(steps - medians) < _MIN_RELATIVE_VARIANCE * np.abs(medians)
    is_reversed = steps * medians < 0
    return (np.mean(is_repeated | is_reversed, axis=1) > _MIN_COUNTER_FRACTION) & is_reversed.any(
        axis=1
    )


def _has_irregular_steps(steps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which `steps` often turn from growing to shrinking, unlike a curve or a few jumps."""
    changes = np.diff(steps)
    return np.mean(changes[..., 1:] * changes[..., :-1] < 0, axis=(1, 2)) > _MIN_TURN_FRACTION


def _is_random_walk(steps: NDArray, may_be_short: NDArray | bool = True) -> NDArray[np.bool_]:
    """Return which series accumulate their `steps`, unlike a smooth curve with or without noise.

    Each window counts equally, so the wide spacings in a sorted column's tails do not dominate.
    """
    centered = _center_steps(steps)
    squares = np.vecdot(centered, centered)
    correlations = np.vecdot(centered[..., 1:], centered[..., :-1]) / (squares + 1e-300)
    is_rough = (squares > 0) & (correlations < _MAX_AUTOCORRELATION)
    window_count, length = steps.shape[1:]
    excess = np.mean((correlations - (1 / length - 1) / 2) * is_rough, axis=-1)
    threshold = _MIN_Z_SCORE * _AUTOCORRELATION_DEVIATION / np.sqrt(window_count * length)
    # A short walk would fall below that, so it needs only to be likelier than noise. Taking a sort
    # for time costs a second search, and the reverse gives false factors.
    thresholds = np.where(
        _has_irregular_steps(steps) & may_be_short, min(threshold, (1 - 3 / length) / 4), threshold
    )
    return excess > np.maximum(thresholds, _MIN_AUTOCORRELATION_EXCESS)
