"""Screening for a pure interaction of more columns than the selection model's terms can have."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._data.sample_sizes import PILOT_SAMPLE_SIZE
from first_py._inference.interaction_screening import rank_by_variance_effect
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import LINEAR
from first_py._model.hyperparameters import AUXILIARY_ALPHA, MAX_INTERACTION_ORDER

# All 16,384 subsets of so many columns are scored by products of matrices with 128 rows.
_MAX_CANDIDATE_COLUMNS = 14
# Larger samples are subsampled to this size, to bound the cost of those products.
_MAX_ROW_COUNT = 2 * PILOT_SAMPLE_SIZE


def find_high_order_interactions(model: SelectionModel) -> dict[tuple[int, ...], float]:
    """Find the multilinear term that is the most significant for the residuals of `model`.

    Return its columns mapped to its fraction of Var y, or an empty dict if it is not significant.
    The columns of an interaction change the variance of the residuals, so the candidates are the
    columns with the strongest heteroscedasticity.
    """
    bins, column_count = model.dataset.bins, len(model.dataset.factor_of_column)
    if column_count <= MAX_INTERACTION_ORDER:
        return {}
    candidates = rank_by_variance_effect(model, range(column_count))[:_MAX_CANDIDATE_COLUMNS]
    rows = slice(None, None, (bins.row_count + _MAX_ROW_COUNT - 1) // _MAX_ROW_COUNT)
    linear_terms = [
        ((column, LINEAR if bins.is_ordered[column] else bins.get_level_indicator(0)),)
        for column in candidates.tolist()
    ]
    values = bins.evaluate_terms(linear_terms)[:, rows].astype(np.float32)
    # The scores do not depend on scale, and products of values within [-1, 1] cannot overflow.
    values /= np.abs(values).max(axis=1, keepdims=True) + np.float32(1e-10)
    residuals = model.regression.whitener.apply_transpose(model.residuals[:1])
    residuals = residuals[0, rows].astype(np.float32)

    z_scores = _score_subset_products(values, residuals)
    membership = (np.arange(len(z_scores))[:, None] >> np.arange(len(values))) & 1 > 0
    z_scores[membership.sum(axis=1) <= MAX_INTERACTION_ORDER] = 0
    bonferroni_threshold = -ndtri(AUXILIARY_ALPHA / 2 / len(z_scores))
    if z_scores.max() < bonferroni_threshold:
        return {}
    is_member = membership[z_scores.argmax()]
    r_squared = np.corrcoef(values[is_member].prod(axis=0), residuals)[0, 1] ** 2
    variance_fraction = float(r_squared * (1 - model.explained_fraction))
    return {tuple(candidates[is_member].tolist()): variance_fraction}


def _score_subset_products(values: NDArray, residuals: NDArray) -> NDArray:
    """Return the absolute z score of `residuals` against the product of each subset of `values`.

    `values` has shape (columns, rows), and the result is indexed by the subset's bit mask. Each
    score uses a sandwich variance, so heavy tails do not inflate it.
    """
    split = len(values) // 2
    high_bits = _compute_subset_products(values[split:]) * residuals
    low_bits = _compute_subset_products(values[:split])
    variances = high_bits**2 @ low_bits.T**2 + np.float32(1e-20)
    return np.abs(high_bits @ low_bits.T / np.sqrt(variances)).ravel()


def _compute_subset_products(values: NDArray) -> NDArray:
    """Return the product of each subset of the rows of `values`, indexed by its bit mask."""
    products = np.ones_like(values[:1])
    for row in values:
        products = np.vstack([products, products * row])
    return products
