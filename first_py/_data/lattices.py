"""Detecting rows that are the cells of an array, stored in row-major order.

A raster is stored line by line, and a balanced panel time by time. Either is correlated at a lag of
one line, which no autoregression reaches. A row's position in the input gives its cell in the
array, so a sample of a large table shows the same structure as all its rows.

Throughout, `series` has shape (series, rows), with mean 0 and variance 1. The first is y.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.fft import irfft, next_fast_len, rfft

from first_py._data.encoding import EncodedColumns
from first_py._data.ranks import replace_by_ranks
from first_py._data.row_structure import LatticeKind
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._data.target import RawTarget
from first_py._data.time_order import extract_series, is_sort_key
from first_py._kernels.sorting import compute_dense_ranks

# The leading positions that are searched, which bounds the time. Half of them is the longest line.
_MAX_POSITION_COUNT = 1 << 19
# About this many values of X are read, from evenly spaced columns.
_MAX_VALUE_COUNT = 1 << 22
# The rows on which the columns then confirm a line length.
_MAX_CONFIRMING_ROW_COUNT = 1 << 15
# The autocorrelation of y peaks at the line length by this much, and by a z score for all lags.
_MIN_PEAK_HEIGHT, _MIN_Z_SCORE = 0.1, 5
# A shorter line, such as the hours of a day, is left to the seasonal filter.
_MIN_SUBJECT_COUNT = 25
# The autocorrelations of unrelated subjects are within these multiples of their standard error: in
# root mean square, and in the extreme. So many series are tested for that.
_MAX_RMS_RATIO, _MAX_EXTREME_RATIO, _MAX_PATTERN_SERIES_COUNT = 1.4, 3, 4
# That error has this floor, since a long line has many lags, and a common shock moves them all.
_MIN_PATTERN_ERROR = 0.07
# A value is drawn anew if its changes have this variogram. Independent draws have 1. It is so
# in less than this fraction of the rows.
_MIN_REDRAWN_VARIOGRAM, _MAX_REDRAWN_FRACTION = 0.75, 0.8
# Adjacent subjects tie more often than others by at most this fraction.
_MAX_EXCESS_TIE_FRACTION = 0.25
# A raster has at least this many lines, and cells in a line.
_MIN_RASTER_SIZE = 8
# Its planes, such as depths or dates, are found from this many on.
_MIN_PLANE_COUNT = 3
# The squared step from the end of a line to the start of the next is this many times the usual one.
_MIN_JUMP_RATIO = 1.25
# The same among fields alone, whose variogram then rises from under a half to about 1.
_MIN_FIELD_JUMP_RATIO = 2
# The variogram of a field is at most this at 1 cell, and this many times as large at 3.
_MAX_FIELD_VARIOGRAM, _MIN_FIELD_GROWTH = 0.5, 1.5
# It is about as smooth along both axes, unlike a series that is cut into lines.
_MAX_ASPECT_RATIO = 4
# The variogram of a series grows by more than this, plus chance: a multiple of 1 / √subjects.
_MIN_SERIES_GROWTH, _MAX_CHANCE_GROWTH = 1.15, 3


class Lattice(NamedTuple):
    """The array whose cells the rows are.

    Attributes
    ----------
    kind
        "raster" if neighbors along both axes are alike, or "panel" if each line is one time.
    width
        The number of cells in a line.
    height
        The number of lines in a plane, if a raster has several planes.
    spacings
        The distances between the lines of a raster and between its planes, if cells are 1 apart.
    """

    kind: LatticeKind
    width: int
    height: int | None = None
    spacings: tuple[float, ...] = ()

    def locate_rows(self, positions: NDArray[np.integer]) -> dict[str, NDArray]:
        """Return the `Dataset.row_values` that the rows at `positions` have."""
        lines, cells = np.divmod(positions, self.width)
        if self.kind == "panel":
            return {"time": compute_dense_ranks(lines), "series": compute_dense_ranks(cells)}
        axes = [lines] if self.height is None else np.divmod(lines, self.height)[::-1]
        return {"coordinates": np.column_stack([cells, *axes]) * np.array([1, *self.spacings])}


def find_lattice(
    encoded: EncodedColumns,
    target: RawTarget,
    positions: NDArray[np.integer],
    *,
    may_be_raster: bool,
    raster_width: int | None = None,
) -> Lattice | None:
    """Return the array that y and a column of `encoded` both show, if any.

    `positions` has each row's index in the input, in increasing order. With `raster_width`, they
    are the indices of the rows' cells in one plane of that width.
    """
    positions = positions[: np.searchsorted(positions, _MAX_POSITION_COUNT)]
    if len(positions) < _MIN_RASTER_SIZE**2 or not len(encoded.values):
        return None
    y = (target.numbers[0] if target.classes is None else target.classes)[None, : len(positions)]
    # The clip keeps a pair of outliers from passing.
    y = _standardize_series(_standardize_series(y / (np.abs(y).max() + 1e-300)).clip(-3, 3))
    correlations, standard_error = _compute_autocorrelations(y[0], positions)
    threshold = max(_MIN_PEAK_HEIGHT, _MIN_Z_SCORE * standard_error)
    may_be_raster = may_be_raster and _has_second_peak(correlations, threshold)
    # A search samples a larger table, which hides the lag from the seasonal filter.
    min_width = _MIN_SUBJECT_COUNT if positions[-1] < MIN_SAMPLE_SIZE else 2
    width = None if raster_width else _find_spike_lag(correlations, threshold, min_width)
    if not may_be_raster and width is None:
        return None
    replace_by_ranks(y, np.array([len(positions)]))
    columns = slice(None, None, -(-len(encoded.values) * len(positions) // _MAX_VALUE_COUNT))
    tested = EncodedColumns(encoded.values[columns, : len(positions)], encoded.metadata[columns])
    series = extract_series(tested, np.arange(len(positions)), None)
    series = _standardize_series(np.concatenate([y, series[~is_sort_key(np.diff(series))]]))
    if may_be_raster and (raster := _find_raster(series, positions, threshold, raster_width)):
        return raster
    if width is not None and _is_panel(series, positions, width, threshold):
        return Lattice("panel", width)
    return None


def _has_second_peak(correlations: NDArray, threshold: float) -> bool:
    """Return whether `correlations` rise again by `threshold`, within the longest raster line."""
    correlations = correlations[1 : 2 * len(correlations) // _MIN_RASTER_SIZE + 2]
    return bool(np.max(correlations - np.minimum.accumulate(correlations)) >= threshold)


def _find_spike_lag(correlations: NDArray, threshold: float, min_lag: int) -> int | None:
    """Return the first lag at which `correlations` far exceed those beside it, from `min_lag`."""
    spikes = correlations[2:-1] - np.maximum(correlations[1:-2], correlations[3:])
    # The multiples of that lag have spikes too, which noise can make the highest.
    lag = 2 + int(np.argmax(spikes > spikes.max() / 2))
    return lag if spikes.max() >= threshold and lag >= min_lag else None


def _standardize_series(series: NDArray) -> NDArray[np.float64]:
    centered = series - series.mean(axis=1, keepdims=True)
    return centered / (np.sqrt(np.mean(centered**2, axis=1, keepdims=True)) + 1e-300)


def _compute_autocorrelations(y: NDArray, positions: NDArray) -> tuple[NDArray, float]:
    """Return the autocorrelations of `y` up to half its span, and their null standard error."""
    span = int(positions[-1]) + 1
    dense = np.zeros(next_fast_len(3 * span // 2 + 2, real=True), np.float32)
    dense[positions] = y
    spectrum = rfft(dense)
    sums = irfft(spectrum * spectrum.conj(), len(dense))[: span // 2 + 2]
    pair_count = len(y) ** 2 / span
    return sums / pair_count, pair_count**-0.5


def _pair_rows(positions: NDArray, lag: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of leading rows, and of the rows that are `lag` positions after them."""
    targets = positions[:_MAX_CONFIRMING_ROW_COUNT] + lag
    later = np.searchsorted(positions, targets).clip(max=len(positions) - 1)
    (earlier,) = np.nonzero(positions[later] == targets)
    return earlier, later[earlier]


def _compute_variograms(series: NDArray, positions: NDArray, lag: int) -> NDArray[np.float64]:
    """Return half the mean squared difference of each of `series` across `lag` positions."""
    earlier, later = _pair_rows(positions, lag)
    differences = series.take(later, axis=1) - series.take(earlier, axis=1)
    return np.vecdot(differences, differences) / (2 * len(earlier) + 1e-300)


def _is_panel(series: NDArray, positions: NDArray, width: int, threshold: float) -> bool:
    """Return whether `width` subjects resemble themselves in `series`, and not the next subject."""
    lags = 1, 3, width, width + 1
    at_lag_1, at_lag_3, at_width, past_width = (
        _compute_variograms(series, positions, lag) for lag in lags
    )
    max_growth = _MIN_SERIES_GROWTH + _MAX_CHANCE_GROWTH / width**0.5
    is_series = at_lag_3 > max_growth * at_lag_1
    # An exact repetition is a schedule, an axis of a grid, or a design run in several scenarios.
    is_persistent = (past_width - at_width > threshold) & (at_width > 0)
    is_persistent[is_persistent] = ~_are_redrawn(series[is_persistent], positions, width)
    persistent = series[is_persistent][:_MAX_PATTERN_SERIES_COUNT]
    return bool(
        is_persistent[0]
        and is_persistent[1:].any()
        and not is_series[0]
        and is_series[is_persistent].mean() <= 1 / 2
        and not any(_has_pattern(row, positions, width) for row in persistent)
    )


def _are_redrawn(series: NDArray, positions: NDArray, width: int) -> NDArray[np.bool_]:
    """Return which `series` have many values, and either keep one for `width` rows or draw anew.

    The columns of Saltelli's design do, if its matrices are stacked.
    """
    earlier, later = (series.take(rows, axis=1) for rows in _pair_rows(positions, width))
    change_counts = np.count_nonzero(earlier != later, axis=1)
    variograms = np.sum((later - earlier) ** 2, axis=1) / (2 * change_counts)
    is_redrawn = (variograms > _MIN_REDRAWN_VARIOGRAM) & (
        change_counts < _MAX_REDRAWN_FRACTION * earlier.shape[1]
    )
    value_counts = np.array([len(np.unique(values)) for values in earlier[is_redrawn]])
    is_redrawn[is_redrawn] = value_counts > width / 2
    return is_redrawn


def _has_pattern(values: NDArray, positions: NDArray, width: int) -> bool:
    """Return whether `values` are correlated within a line of `width` cells, as no subjects are.

    Quasi-random points are, and they recur like subjects. Saltelli's design also repeats values.
    """
    adjacent_ties, distant_ties = (np.mean(values[k:] == values[:-k]) for k in (1, width // 2))
    if adjacent_ties > distant_ties + _MAX_EXCESS_TIE_FRACTION:
        return True
    correlations, standard_error = _compute_autocorrelations(values, positions)
    # A shock that the subjects share at each time adds a straight line.
    lags, within_line = np.arange(1, width), correlations[1:width]
    within_line = within_line - np.polyval(np.polyfit(lags, within_line, min(width - 2, 1)), lags)
    null_error = max(max(width, _MIN_SUBJECT_COUNT) ** -0.5 + standard_error, _MIN_PATTERN_ERROR)
    return bool(
        within_line.std() > _MAX_RMS_RATIO * null_error
        or correlations.min() < -_MAX_EXTREME_RATIO * null_error
    )


def _find_raster(
    series: NDArray, positions: NDArray, threshold: float, known_width: int | None
) -> Lattice | None:
    """Return the raster on which y and another of `series` are fields."""
    width = known_width or _find_jump_period(np.diff(series), positions, _MIN_RASTER_SIZE)
    if width is None:
        return None
    lags = [[1, 3], [width, 3 * width]]
    variograms = np.array(
        [[_compute_variograms(series, positions, k) for k in axis] for axis in lags]
    )
    at_lag_1, at_lag_3 = variograms[:, 0], variograms[:, 1]
    is_field = ((at_lag_1 < _MAX_FIELD_VARIOGRAM) & (at_lag_3 > _MIN_FIELD_GROWTH * at_lag_1)).all(
        axis=0
    )
    is_field &= at_lag_1.max(axis=0) < _MAX_ASPECT_RATIO**2 * at_lag_1.min(axis=0)
    height = None if known_width else _find_plane_height(series, positions, width)
    # Noise hides how y grows nearby. But unlike a common season, a field fades over many lines.
    line_count = height or int(positions[-1]) // width
    distant = _compute_variograms(series[:1], positions, width * (line_count // 3))
    if not (at_lag_1[1, 0] > 0 and distant[0] - at_lag_1[1, 0] > threshold and is_field[1:].any()):
        return None
    if known_width and not _has_line_jumps(series[is_field], positions // width):
        return None
    cell_growths, line_growths = (at_lag_3 - at_lag_1)[:, is_field]
    spacings = [float(np.sqrt(np.median(line_growths / cell_growths)))]
    if height is not None:
        across_planes = _compute_variograms(series[is_field], positions, width * height)
        # Unlike a variogram, this grows without bound as the planes become unrelated.
        distances = -np.log((1 - np.array([across_planes, at_lag_1[0, is_field]])).clip(1e-3))
        spacings.append(float(np.sqrt(np.median(distances[0] / distances[1]))))
    return Lattice("raster", width, height, tuple(spacings))


def _has_line_jumps(fields: NDArray, lines: NDArray) -> bool:
    """Return whether `fields` jump where `lines` change, unlike a series of years and months."""
    squares, is_jump = np.square(np.diff(fields)), np.diff(lines) > 0
    ratios = squares[:, is_jump].mean(axis=1) / (squares[:, ~is_jump].mean(axis=1) + 1e-300)
    return bool(is_jump.sum() >= _MIN_RASTER_SIZE and np.median(ratios) > _MIN_FIELD_JUMP_RATIO)


def _find_plane_height(series: NDArray, positions: NDArray, width: int) -> int | None:
    """Return the number of lines after which a raster of `width` starts a new plane, if it does."""
    earlier, later = _pair_rows(positions, width)
    if not len(earlier):
        return None
    squares = np.square(series.take(later, axis=1) - series.take(earlier, axis=1))
    lines, starts, sizes = np.unique(
        positions[later] // width, return_index=True, return_counts=True
    )
    steps = np.sqrt(np.add.reduceat(squares, starts, axis=1) / sizes)
    return _find_jump_period(steps, np.append(lines[0] - 1, lines), _MIN_PLANE_COUNT)


def _find_jump_period(steps: NDArray, positions: NDArray, min_period_count: int) -> int | None:
    """Return the period at which the `steps` between `positions` jump, unlike a season's."""
    squares = np.square(steps)
    squares = np.sum(squares / (squares.mean(axis=1, keepdims=True) + 1e-300), axis=0)
    # The step that arrives at each position, or that passes over it in a sample.
    step_squares = np.repeat(np.append(squares.mean(), squares), np.diff(positions, prepend=-1))
    periods = np.arange(_MIN_RASTER_SIZE, len(step_squares) // min_period_count + 1)
    if not len(periods):
        return None
    counts = (len(step_squares) - 1) // periods
    starts = np.cumsum(counts) - counts
    multiples = np.arange(1, counts.sum() + 1) - np.repeat(starts, counts)
    means = np.add.reduceat(step_squares[multiples * np.repeat(periods, counts)], starts) / counts
    scores = (means - step_squares.mean()) * np.sqrt(counts)
    best = scores.argmax()
    is_jump = scores[best] > _MIN_Z_SCORE * step_squares.std()
    is_jump &= means[best] > _MIN_JUMP_RATIO * step_squares.mean()
    return int(periods[best]) if is_jump else None
