"""Detecting integer columns that are labels, such as shop numbers, in an arbitrary order."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import is_integer
from first_py._data.source import Source
from first_py._inference.selection_model import SelectionModel

# Steps and hat functions fit fewer values exactly, in any order.
_MIN_LEVEL_COUNT = 12
# Fewer rows for each level cannot estimate an effect of its own.
_MIN_ROWS_PER_LEVEL = 8
# A level may change the slope of one of this many leading columns.
_MAX_PARTNER_COUNT = 6
# Effects by level must explain this fraction of the variance of y beyond the fit, at this z score.
_MIN_GAIN, _MIN_Z_SCORE = 0.02, 6
# The effects of adjacent labels have a lower correlation than this.
_MAX_ADJACENT_CORRELATION = 0.3
# This many rows show whether a column is integer, and this many for each bin suffice for the test.
_PREFIX_ROW_COUNT, _TESTED_ROWS_PER_BIN = 64, 64


def find_unordered_codes(model: SelectionModel, source: Source) -> list[int]:
    """Return the integer columns of `model` that it fits badly, and would fit as categories."""
    bins, table = model.dataset.bins, model.dataset.table
    rows = table.rows.source_indices[:_PREFIX_ROW_COUNT]
    max_level_count = table.row_count / _MIN_ROWS_PER_LEVEL
    return [
        column
        for column in model.columns
        if bins.is_ordered[column]
        and _MIN_LEVEL_COUNT <= bins.occupied_bin_counts[column] <= max_level_count
        and source.is_plain_number(column)
        and is_integer(np.nan_to_num(source.get_numeric_values(column, rows))).all()
        and _has_unordered_effects(model, column)
    ]


def _has_unordered_effects(model: SelectionModel, column: int) -> bool:
    """Return whether the levels of `column` have unrelated means or slopes that `model` misses."""
    dataset = model.dataset
    rows = slice(_TESTED_ROWS_PER_BIN * int(dataset.bins.occupied_bin_counts[column]))
    levels, codes = np.unique(dataset.table.features.values[column, rows], return_inverse=True)
    if len(levels) * _MIN_ROWS_PER_LEVEL > len(codes):
        return False
    others = [other for other in model.columns if other != column]
    partners = dataset.bins.evaluate_ranks(others[:_MAX_PARTNER_COUNT], len(codes))
    weights = np.ones(len(codes)) if (w := dataset.table.rows.weights) is None else w[rows]
    residuals = (dataset.response[0] - model.fitted_values[0])[rows]
    min_gain = _MIN_GAIN * dataset.compute_variance(dataset.response) * weights.sum()
    for partner in np.ones(len(codes)), *partners:
        weighted = partner * weights
        products, norms = weighted * residuals, np.bincount(codes, weighted * partner) + 1e-300
        null_gains = np.bincount(codes, products**2) / norms
        gain = np.sum(np.bincount(codes, products) ** 2 / norms - null_gains)
        if gain > max(min_gain, _MIN_Z_SCORE * np.sqrt(2 * null_gains @ null_gains)):
            partial_residuals = residuals + model.regression.compute_lost_fit(others)[0][0, rows]
            scores = np.bincount(codes, weighted * partial_residuals) / np.sqrt(norms)
            return _correlate_adjacent(scores) < _MAX_ADJACENT_CORRELATION
    return False


def _correlate_adjacent(values: NDArray) -> float:
    centered = values - values.mean()
    return abs(float(centered[1:] @ centered[:-1] / (centered @ centered + 1e-300)))
