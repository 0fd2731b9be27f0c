"""The sample size at which no rare value of a column can hide a large effect on y.

A uniform sample can miss a flag that is set in 50 of a million rows. A sample with probability
proportional to each row's squared z score of y cannot: any rows that hold a fraction f of the
variance of y make up about a fraction f of it. So a small sample of that kind, the audit sample,
is scanned for rare values whose rows deviate far more than those of adjacent values. The search
then uses enough rows to contain them. A table without such values costs only the scan.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import process_blocks
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._data.subsampling import has_small_units
from first_py._data.table import Table

# The audit sample has about this many rows, so 20 of any set that holds 0.05% of the variance of y.
AUDIT_SIZE = 40_000
# Squared scores are raised to this, so that rows near the mean of y are represented too.
_MIN_SQUARED_SCORE = 0.25
# The search's robust tests need about this many rows of a value to select its column.
_REQUIRED_CELL_ROWS = 32
# A cell is one value of a column, or a tail of it with at most one of these numbers of audit rows.
_TAIL_SIZES = np.array([12, 18, 27, 40, 60, 90, 135, 200, 300])
# A cell is compared with at least this many audit rows on either side.
_FLANK_SIZE = 64
# Its mean squared score must be this multiple of theirs. A tail needs more, since a smooth effect
# grows toward it too.
_MIN_SCORE_RATIO, _MIN_TAIL_SCORE_RATIO = 2, 4
# Its excess must be this fraction of the variance of y: half of what a search promises to detect.
_MIN_VARIANCE_FRACTION = 2.5e-4
# It needs this many audit rows, and this squared t statistic, which allows for a million cells.
_MIN_CELL_ROWS, _MIN_CHI_SQUARE = 10, 25


class AuditSample(NamedTuple):
    """Rows that were drawn with `compute_audit_probabilities`. Each field has shape (..., rows).

    Attributes
    ----------
    values
        The columns of X as numbers, with NaN for missing.
    squared_scores, weights
        The squared z score of y, and the row weight. Both have a mean of 1 over the table.
    probabilities, draw_probabilities
        The probability of being in this sample, and in the rows that were loaded for the search.
    units
        A number that identifies each row's group, if groups are small. Otherwise NaN.
    """

    values: NDArray[np.floating]
    squared_scores: NDArray[np.float64]
    weights: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    draw_probabilities: NDArray[np.float64]
    units: NDArray


def compute_audit_probabilities(
    squared_scores: NDArray[np.float64], weights: NDArray | None, row_count: int
) -> NDArray[np.float64]:
    """Return the uncapped inclusion probabilities of some of a table's `row_count` rows."""
    sizes = np.maximum(squared_scores, _MIN_SQUARED_SCORE)
    if weights is not None:
        sizes = np.maximum(sizes * weights, _MIN_SQUARED_SCORE)
    sizes *= AUDIT_SIZE / row_count
    return sizes


def draw_audit_sample(table: Table, columns: slice = slice(None)) -> AuditSample:
    """Draw the audit sample of `columns`. The shuffled order of `table` gives the sampling keys."""
    y, weights, row_count = table.target.values, table.rows.weights, table.row_count
    weights = np.ones(row_count) if weights is None else weights
    squared_scores = np.einsum("ij,ij->i", y, y, dtype=np.float64)
    squared_scores /= np.average(squared_scores, weights=weights) or 1
    probabilities = compute_audit_probabilities(squared_scores, weights, row_count)
    rows = np.flatnonzero(np.arange(row_count) < probabilities * row_count)
    values = table.features.values[columns].take(rows, axis=1)
    values[values >= table.features.missing_sentinels[columns, None]] = np.nan
    probabilities, groups = np.minimum(probabilities[rows], 1), table.rows.groups
    units = np.full(len(rows), np.nan)
    if groups is not None and has_small_units(groups):
        units[:] = groups[rows]
    return AuditSample(
        values, squared_scores[rows], weights[rows], probabilities, np.ones(len(rows)), units
    )


def count_required_rows(audit: AuditSample, loaded_row_count: float) -> int:
    """Return the sample size that holds enough rows of each deviant cell in `audit`, or 0.

    `loaded_row_count` is the number of rows that `audit.draw_probabilities` describe.
    """
    masses = audit.weights / audit.probabilities
    masses /= masses.sum()
    fractions = np.zeros(len(audit.values))

    def scan_block(columns: slice) -> None:
        for column in range(columns.start, columns.stop):
            cells = _find_deviant_cells(audit.values[column], audit, masses)
            fractions[column] = max(
                (_compute_required_fraction(audit, c) for c in cells), default=0
            )

    process_blocks(scan_block, *audit.values.shape)
    required_count = fractions.max(initial=0) * loaded_row_count
    # A power of two does not depend on the rounding of sums, and so on the order of the rows.
    return 0 if required_count <= MIN_SAMPLE_SIZE else 2 ** int(np.ceil(np.log2(required_count)))


def _compute_required_fraction(audit: AuditSample, rows: NDArray[np.intp]) -> float:
    """Return the multiple of the loaded rows that has enough of the cell with the audit `rows`."""
    represented_counts = 1 / audit.probabilities[rows]
    loaded_count = represented_counts @ audit.draw_probabilities[rows]
    required_count = _REQUIRED_CELL_ROWS * len(rows) / _count_units(audit, rows)
    return float(min(required_count, represented_counts.sum()) / loaded_count)


def _find_deviant_cells(
    values: NDArray, audit: AuditSample, masses: NDArray
) -> list[NDArray[np.intp]]:
    """Return the rows of each rare cell of the column `values` of `audit` with large scores.

    `masses` are the fractions of the table that the rows represent.
    """
    sorted_values = np.sort(values)
    present_count = int(np.searchsorted(sorted_values, np.nan))
    is_change = sorted_values[1:present_count] != sorted_values[: max(present_count - 1, 0)]
    extent = _TAIL_SIZES[-1] + _FLANK_SIZE
    if present_count == len(values) > 2 * extent and not _has_long_tie(sorted_values):
        # Only the tails are cells, so the other rows need no argsort.
        rows = np.flatnonzero(
            (values <= sorted_values[extent]) | (values >= sorted_values[~extent])
        )
        order = rows[np.argsort(values[rows])]
        present_count, is_change = len(order), np.diff(values[order]) != 0
    else:
        order = np.argsort(values)
    bounds = np.concatenate([[0], np.flatnonzero(is_change) + 1, [present_count]])
    starts, stops = _list_cells(bounds, len(order))
    if not len(starts):
        return []

    cumulative = np.zeros((2, len(order) + 1))
    cumulative[:, 1:] = masses[order], masses[order] * audit.squared_scores[order]
    cumulative = cumulative.cumsum(axis=1)
    flank_starts = bounds[np.searchsorted(bounds, (starts - _FLANK_SIZE).clip(0), "right") - 1]
    flank_stops = bounds[np.searchsorted(bounds, stops + _FLANK_SIZE).clip(None, len(bounds) - 1)]
    cell_masses, cell_totals = cell_sums = cumulative[:, stops] - cumulative[:, starts]
    flank_masses, flank_totals = (
        cumulative[:, flank_stops] - cumulative[:, flank_starts] - cell_sums
    )
    # Missing values have no adjacent ones, so they are compared with the whole table.
    has_flanks = (starts < present_count) & (flank_masses > 0)
    baselines = np.divide(flank_totals, flank_masses, out=np.ones(len(starts)), where=has_flanks)
    expected_totals = np.maximum(baselines, 1) * cell_masses
    is_tail = (starts < present_count) & (values[order[starts]] != values[order[stops - 1]])
    min_ratios = np.where(is_tail, _MIN_TAIL_SCORE_RATIO, _MIN_SCORE_RATIO)
    is_candidate = (
        (cell_masses < _REQUIRED_CELL_ROWS / MIN_SAMPLE_SIZE)
        & (cell_totals >= min_ratios * expected_totals)
        & (cell_totals - expected_totals >= _MIN_VARIANCE_FRACTION)
    )
    cells = []
    for cell in np.flatnonzero(is_candidate):
        rows = order[starts[cell] : stops[cell]]
        flanks = order[flank_starts[cell] : starts[cell]], order[stops[cell] : flank_stops[cell]]
        reference_rows = np.concatenate(flanks) if has_flanks[cell] else slice(None)
        if _is_significantly_larger(audit, rows, reference_rows):
            cells.append(rows)
    return cells


def _is_significantly_larger(
    audit: AuditSample, cell_rows: NDArray[np.intp], reference_rows: NDArray[np.intp] | slice
) -> bool:
    """Compare the squared scores in two sets of rows of `audit` by a t test of their logarithms.

    Weighted means would be too noisy for a test, since a few rows of small score dominate them.
    The rows of a group count once, or any group with a large random effect would pass.
    """
    if (unit_count := _count_units(audit, cell_rows)) < _MIN_CELL_ROWS:
        return False
    cell, reference = (
        np.log(np.maximum(audit.squared_scores[rows], _MIN_SQUARED_SCORE))
        for rows in (cell_rows, reference_rows)
    )
    difference = cell.mean() - reference.mean()
    variance = max(cell.var(), reference.var()) * (1 / unit_count + 1 / len(reference))
    is_large = difference >= np.log(_MIN_SCORE_RATIO)
    return bool(is_large and difference**2 >= _MIN_CHI_SQUARE * variance)


def _count_units(audit: AuditSample, rows: NDArray[np.intp]) -> int:
    return len(np.unique(audit.units[rows], equal_nan=False))


def _has_long_tie(sorted_values: NDArray) -> bool:
    """Return whether one of `sorted_values` is repeated often enough to be a deviant cell."""
    offset = _MIN_CELL_ROWS - 1
    return bool((sorted_values[offset:] == sorted_values[:-offset]).any())


def _list_cells(bounds: NDArray[np.intp], row_count: int) -> tuple[NDArray, NDArray]:
    """Return the starts and stops of the cells of a sorted column of `row_count` rows.

    `bounds` are the limits of its runs of equal values. Missing values follow the last.
    """
    present_count = bounds[-1]
    lower_stops = bounds[np.searchsorted(bounds, _TAIL_SIZES, "right") - 1]
    upper_starts = bounds[np.searchsorted(bounds, present_count - _TAIL_SIZES)]
    starts = np.concatenate([bounds, np.zeros_like(lower_stops), upper_starts])
    stops = np.concatenate(
        [bounds[1:], [row_count], lower_stops, np.full_like(upper_starts, present_count)]
    )
    is_large_enough = stops - starts >= _MIN_CELL_ROWS
    return starts[is_large_enough], stops[is_large_enough]
