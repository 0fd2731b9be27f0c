"""Equivalents that take a factor's place only together with other selected factors.

Of a total and its parts, or of shares that add up to 1, any one follows from the rest. No y can
then show which of them matter, though no two need be correlated.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._inference.equivalence import Comparison
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    EQUIVALENT_SCREENING_ROWS,
    MAX_UNDETERMINED_FRACTION,
    MIN_ROWS_PER_PARAMETER,
    REJECTION_Z_SCORE,
)
from first_py._model.raw_values import ValueReader, evaluate_on_rows
from first_py._selection.value_terms import (
    get_value_term,
    has_dependent_columns,
    list_numeric_columns,
)

# A smaller fraction of a column's variance is rounding error.
_RIDGE = 1e-10
# Quartiles only set a scale, so this many rows suffice.
_QUARTILE_ROW_COUNT = 128


def add_linear_equivalents(
    equivalents: dict[int, list[Comparison]], model: SelectionModel, read_values: ValueReader
) -> dict[int, list[Comparison]]:
    """Return `equivalents` with each column that, with the other factors, determines a factor."""
    dataset, row_count = model.dataset, model.dataset.table.row_count
    if len(model.factors) < 2 or not has_dependent_columns(model):
        return equivalents
    unselected = [f for f in dataset.table.features.usable_factors if f not in model.factors]
    columns = list_numeric_columns(model, unselected)
    selected_count = len(set(columns) & set(model.columns))
    rows = np.arange(0, row_count, -(-row_count // EQUIVALENT_SCREENING_ROWS))
    if not 1 < selected_count < min(len(columns), len(rows) // MIN_ROWS_PER_PARAMETER):
        return equivalents
    terms = [get_value_term(dataset.bins, column) for column in columns]
    values = evaluate_on_rows(dataset, read_values, terms, rows).astype(np.float64)
    factors = dataset.factor_of_column[columns].tolist()
    # The part of a factor that stays undetermined must also be too small for a test to show.
    gains = np.array([model.factor_gains[factor] for factor in factors[:selected_count]])
    limits = np.minimum(REJECTION_Z_SCORE**2 / (2 * gains + 1), MAX_UNDETERMINED_FRACTION)
    extended = dict(equivalents)
    for index, other in _find_determining_pairs(values, limits):
        factor, candidate = factors[index], factors[other]
        listed = extended.get(factor, [])
        is_new = all(comparison.candidate != candidate for comparison in listed)
        if is_new and dataset.factor_widths[columns[index]] == 1:
            extended[factor] = [*listed, Comparison(0.0, candidate)]
    return extended


def _find_determining_pairs(values: NDArray, limits: NDArray) -> list[tuple[int, int]]:
    """Return pairs of a selected and a candidate series of `values` that determine each other.

    The selected series come first, and have `limits` on 1 - r², given the other selected ones.
    """
    selected, candidates = np.split(_limit_leverage(values), [1 + len(limits)])
    gram = selected @ selected.T
    inverse = np.linalg.inv(gram + _RIDGE * np.diag(gram.diagonal() + _RIDGE))
    slopes = inverse @ (selected @ candidates.T)
    residuals = candidates - slopes.T @ selected
    remaining = np.vecdot(residuals, residuals) + _RIDGE * np.vecdot(candidates, candidates)
    explained = slopes**2 / inverse.diagonal()[:, None]
    pairs = np.argwhere(remaining < limits[:, None] * explained[1:])
    return [(index, len(limits) + other) for index, other in pairs.tolist()]


def _limit_leverage(values: NDArray) -> NDArray[np.float64]:
    """Return an intercept and `values`, with each row shrunk to within one interquartile range.

    That keeps a linear identity, and keeps a shared outlier from imitating one.
    """
    sample = np.sort(values[:, :_QUARTILE_ROW_COUNT], axis=1)
    low, median, high = sample[:, np.arange(1, 4) * sample.shape[1] // 4].T[:, :, None]
    scaled = (values - median) / np.where(high > low, high - low, 1)
    scaled = np.vstack([np.ones(values.shape[1]), scaled])
    return scaled / np.abs(scaled).max(axis=0)
