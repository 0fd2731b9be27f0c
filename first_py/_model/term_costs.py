"""The gains in log likelihood at which a stepwise sweep adds a term, or keeps one."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from first_py._model.hyperparameters import LEVERAGE_PENALTY, MIN_TERM_GAIN
from first_py._model.univariate_fits import combine_outputs, compute_univariate_fits

if TYPE_CHECKING:
    from first_py._model.regression import BasisRegression


def compute_term_costs(
    regression: BasisRegression, values: NDArray, entry_costs: NDArray | None, exit_cost: float
) -> NDArray[np.float64]:
    """Return the entry and exit cost of each term and candidate, of shape (2, all terms).

    Costs rise where chance gains more: with several outputs, heteroscedasticity or groups.
    """
    old_count = len(regression.terms)
    costs, new = np.zeros((2, old_count + len(values))), slice(old_count, None)
    costs[0] = np.inf
    if entry_costs is None:
        return costs
    costs[0, new], costs[1, 1:] = entry_costs, exit_cost
    if len(regression.standardized_residuals) < len(regression.response):
        costs[1, :old_count] *= ~_find_exact_output_terms(regression)
    if extra_dof := len(regression.standardized_residuals) - 1:
        costs += (costs > 0) * (extra_dof / 2 + np.sqrt(extra_dof * costs.clip(0)))
    residuals = combine_outputs(values, regression.standardized_residuals)
    fits = compute_univariate_fits(values, residuals)
    pooled = (
        regression.compute_remaining_squares(values, residuals, fits) / regression.bins.row_count
    )
    variance_ratios = fits.sandwich_variances / (
        pooled + regression.output_whitening.relative_floor
    )
    costs[0, new] *= np.maximum(variance_ratios, 1)
    costs[0, new] *= 1 + LEVERAGE_PENALTY * fits.squared_leverage_sums
    if regression.whitener.group_starts is not None:
        sums = regression.whitener.sum_weighted_by_group(values)
        effective_sizes = np.vecdot(sums, sums) / fits.squared_norms
        costs[0, new] *= 1 + regression.intraclass_correlation * np.maximum(effective_sizes - 1, 0)
    return costs * regression.design_effect


def _find_exact_output_terms(regression: BasisRegression) -> NDArray[np.bool_]:
    """Return which terms matter outside the components of `output_whitening`.

    An output that is fitted exactly is no component, so a sweep would remove its terms.
    """
    matrix = regression.output_whitening.matrix
    variances = 1 / np.vecdot(matrix, matrix)
    axes = matrix * np.sqrt(variances)[:, None]
    outside = regression.coefficients - regression.coefficients @ axes.T @ axes
    squares = np.vecdot(outside, outside) / regression.inverse_gram.diagonal()
    noise = max(regression.noise_variance + regression.variance_floor - variances.sum(), 0)
    return squares > 2 * MIN_TERM_GAIN * (noise + regression.variance_floor)
