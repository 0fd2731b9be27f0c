"""The test of whether a function of some columns is correlated with a model's residuals r.

For a term d that is residualized on the model, the statistic is Σ d r, a generalized covariance
measure (Shah and Peters, 2020). For a kNN smoother m of the residuals it is Σ m r.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, chdtrc

from first_py._data.time_order import has_many_groups
from first_py._kernels.regression import COLLINEARITY_TOLERANCE
from first_py._model.autocorrelation import estimate_design_effects
from first_py._model.binning import Term
from first_py._model.hyperparameters import MAX_SCREENED_OUTPUTS
from first_py._model.panels import CommonTimes
from first_py._model.regression import BasisRegression
from first_py._model.smoothers import NeighborSmoother
from first_py._model.univariate_fits import combine_outputs, compute_univariate_fits
from first_py._model.whitening import RowWhitener

_MIN_P_VALUE = 1e-300
# The cluster-robust variance by time needs at least this many distinct times.
_MIN_CLUSTERED_TIME_COUNT = 4


class _VarianceEstimate(NamedTuple):
    """An estimate of the variance of each term's statistic, and its degrees of freedom."""

    variances: NDArray[np.float64]
    dof: NDArray[np.float64] | float


def residualize_terms(regression: BasisRegression, values: NDArray) -> NDArray:
    """Return the residuals of `values` on `regression`, or zeros where those are only rounding."""
    residualized = regression.residualize_series(values)
    thresholds = 10 * COLLINEARITY_TOLERANCE * np.vecdot(values, values)
    residualized[np.vecdot(residualized, residualized) <= thresholds] = 0
    return residualized


def compute_term_log_p(
    regression: BasisRegression,
    residuals: NDArray,
    values: NDArray,
    terms: Sequence[Term] | None = None,
    *,
    homoscedastic: bool = False,
) -> NDArray[np.float64]:
    """Return the unadjusted log p-value of each term: the largest under several variance estimates.

    Skewed noise invalidates the pooled variance of Σ d r in one tail and the sandwich variance in
    the other, and only the cluster-robust one allows for any dependence within groups. With weights
    the statistic is Σ w d r, and its pooled variance is Σ w d² times the mean of (w r)².

    Parameters
    ----------
    regression
        The fit in the other factors.
    residuals
        Its standardized residuals, of shape (components, rows).
    values
        The terms, whitened and residualized on `regression`, of shape (terms, rows).
    terms
        The terms whose `values` those are, if they are terms.
    homoscedastic
        Whether to assume equal noise in all rows, and omit the sandwich variance.
    """
    component_count, row_count = residuals.shape
    residuals = combine_outputs(values, residuals)
    fits = compute_univariate_fits(values, residuals)
    dof = max(regression.residual_dof - component_count, 0.5)
    divisor, pooled_dof = (dof * (d / regression.residual_dof) for d in regression.weighted_dof)
    pooled = np.maximum(regression.compute_remaining_squares(values, residuals, fits), 0) / divisor
    estimates = [_VarianceEstimate(pooled, pooled_dof)]
    is_raw = None
    if terms is not None and regression.bins.raw_values:
        is_raw = np.array([any(function < 0 for _, function in term) for term in terms])
    if not homoscedastic:
        sandwich = fits.sandwich_variances
        if is_raw is not None:
            directions = values / np.sqrt(fits.squared_norms)[:, None]
            exact = _compute_jackknife_variances(directions * residuals, directions**2)
            sandwich = np.where(is_raw, exact, sandwich)
        sandwich = sandwich * ((row_count - 2) / dof)
        estimates.append(
            _VarianceEstimate(sandwich, _estimate_dof(fits.squared_leverage_sums, dof))
        )
    if regression.whitener.group_starts is not None:
        values = values / np.sqrt(fits.squared_norms)[:, None]
        errors = residuals - fits.slopes[:, None] * values
        if (whitener := regression.whitener).ar_order:
            ratios = whitener.estimate_variance_ratios(values, errors, regression.residuals[0])
            estimates = [_VarianceEstimate(e.variances * ratios, e.dof) for e in estimates]
        if spatial_filter := whitener.spatial_filter:
            ratios, field_dof = spatial_filter.estimate_slope_variances(values)
            estimates = [
                _VarianceEstimate(e.variances * ratios, 1 / (1 / e.dof + 1 / field_dof))
                for e in estimates
            ]
        estimates += _estimate_cluster_variances(
            regression, values, residuals, errors, pooled, is_raw
        )
        if whitener.common_times is not None:
            estimates.append(
                _estimate_common_shock_variance(regression, values, errors, pooled, terms)
            )
    floor = regression.output_whitening.relative_floor
    statistics, dofs = np.empty((2, len(estimates), len(values)))
    for index, estimate in enumerate(estimates):
        statistics[index], dofs[index] = estimate
    statistics = fits.slopes**2 / (statistics + floor)
    p_values = betainc(dofs / 2, component_count / 2, dofs / (dofs + statistics)).max(axis=0)
    if p_values.min(initial=1) >= _MIN_P_VALUE:
        return np.log(p_values)
    return _take_logarithm(p_values, statistics.min(axis=0))


def _compute_jackknife_variances(products: NDArray, leverages: NDArray) -> NDArray[np.float64]:
    """Return the sandwich variance (HC3) from each row's or group's Σ d r and Σ d², if Σ d² is 1.

    Other terms take it to first order in the leverage. One raw value can have most of the leverage,
    and that approximation would then stay large even in an exact fit.
    """
    scores = products - products.sum(axis=1, keepdims=True) * leverages
    scores /= np.maximum(1 - leverages, 1e-9)
    return np.vecdot(scores, scores)


def _estimate_dof(squared_leverage_sums: NDArray, max_dof: float) -> NDArray[np.float64]:
    """Return the degrees of freedom of a sandwich variance with `squared_leverage_sums`."""
    return np.minimum(3 / (squared_leverage_sums + 1e-300), max_dof)


def _estimate_cluster_variances(
    regression: BasisRegression,
    values: NDArray,
    residuals: NDArray,
    errors: NDArray,
    pooled: NDArray,
    is_raw: NDArray[np.bool_] | None,
) -> Iterator[_VarianceEstimate]:
    """Yield the estimates that allow for dependence within groups, or within a panel's subjects."""
    if (whitener := regression.whitener).has_interleaved_subjects:
        values, residuals, errors = (a[:, whitener.order] for a in (values, residuals, errors))
        whitener, between_dof = whitener.subject_whitener, regression.between_subject_dof
    else:
        between_dof = regression.between_group_dof
    yield _estimate_random_intercept_variance(
        whitener, values, errors, pooled, between_dof, regression.residual_dof
    )
    # Within groups the other estimates allow for no dependence, such as random slopes.
    if has_many_groups(whitener.group_sizes) or whitener.subjects is not None:
        yield _estimate_cluster_robust_variance(whitener, values, residuals, is_raw)


def _estimate_common_shock_variance(
    regression: BasisRegression,
    values: NDArray,
    errors: NDArray,
    pooled: NDArray,
    terms: Sequence[Term] | None,
) -> _VarianceEstimate:
    """Return the variance if the subjects' errors share a series in time, by Bartlett's formula.

    Only the part of a term that the subjects have in common at each time meets that series.
    """
    partition, time_columns = cast(CommonTimes, regression.whitener.common_times)
    term_loadings, error_loadings = map(partition.compute_loadings, (values, errors))
    fractions = np.vecdot(term_loadings, term_loadings).clip(0, 1)
    if terms is not None:
        fractions *= [not time_columns.issuperset(dict(term)) for term in terms]
    dof = np.maximum(regression.between_time_dof - fractions, 0.5)
    effects = estimate_design_effects(term_loadings, error_loadings)
    shock_variances = effects * np.vecdot(error_loadings, error_loadings) / dof
    excess = fractions * (shock_variances - pooled).clip(0)
    if len(partition.sizes) >= _MIN_CLUSTERED_TIME_COUNT:
        # Adjacent subjects, such as the hours of a day, may share more than that.
        within = partition.subtract_means(values)
        sums = np.array([np.bincount(partition.codes, row) for row in within * errors])
        excess += (np.vecdot(sums, sums) - np.vecdot(within, within) * pooled).clip(0)
    # A term that was chosen to fit a few times may leave no shock, so those count in any case.
    time_fractions = (excess + fractions * pooled) / (pooled + excess + 1e-300)
    inverse_dof = time_fractions**2 * effects / dof + 1 / regression.residual_dof
    return _VarianceEstimate(pooled + excess, 1 / inverse_dof)


def _estimate_cluster_robust_variance(
    whitener: RowWhitener, values: NDArray, residuals: NDArray, is_raw: NDArray[np.bool_] | None
) -> _VarianceEstimate:
    """Return the sandwich variance of the groups' sums, for `values` of unit norm."""
    products, leverages = map(whitener.sum_by_group, (values * residuals, values**2))
    scores = products * (1 + leverages) - products.sum(axis=1, keepdims=True) * leverages
    dof = _estimate_dof(np.vecdot(leverages, leverages), scores.shape[1] - 1)
    variances = np.vecdot(scores, scores)
    if is_raw is not None:
        variances = np.where(is_raw, _compute_jackknife_variances(products, leverages), variances)
    return _VarianceEstimate(variances, dof)


def _estimate_random_intercept_variance(
    whitener: RowWhitener,
    values: NDArray,
    errors: NDArray,
    pooled: NDArray,
    between_dof: float,
    residual_dof: float,
) -> _VarianceEstimate:
    """Return the variance if each group has a random intercept, with Satterthwaite's dof."""
    sums = whitener.sum_weighted_by_group(values)
    between_fraction = np.sum(sums**2 / whitener.group_sizes, axis=1)  # of a term's squared norm
    group_dof = np.maximum(between_dof - between_fraction, 0.5)
    row_squares = 1 if whitener.weights is None else values**2 @ whitener.weights
    intercept_variances = whitener.estimate_intercept_variance(errors, pooled, group_dof)
    excess = intercept_variances.clip(0) * (np.sum(sums**2, axis=1) - row_squares).clip(0)
    fraction = (excess + pooled * between_fraction) / (excess + pooled + 1e-300)
    dof = 1 / (fraction**2 / group_dof + (1 - fraction) ** 2 / residual_dof)
    return _VarianceEstimate(pooled + excess, dof)


def compute_smoother_log_p(
    regression: BasisRegression,
    residuals: NDArray,
    smoother: NeighborSmoother,
    fitted_smoothers: Sequence[NeighborSmoother],
) -> float:
    """Return the unadjusted log p-value of `smoother` on `residuals`, given `fitted_smoothers`.

    The null variance of Σ m r is at most 2 Σ (w[i, l] r[i] r[l])², and its skew that of a χ².
    """
    residuals, whitener = residuals[:MAX_SCREENED_OUTPUTS], regression.whitener
    if whitener.common_times is not None and not whitener.has_interleaved_subjects:
        # Neighbors may be rows of one time, which share its shock.
        residuals = whitener.common_times.partition.subtract_means(residuals)
    remainder = residuals = whitener.apply_sqrt_weights(residuals)
    for other in fitted_smoothers:
        means = other.compute_means(remainder)
        remainder = remainder - means / other.estimate_attenuation(remainder, means)
    statistic = np.vdot(remainder, smoother.compute_means(residuals))
    inflation = np.vdot(remainder, remainder) / max(np.vdot(residuals, residuals), 1e-300)
    dof, floor = smoother.dof * len(residuals), regression.output_whitening.relative_floor
    variance = 2 * (
        max(smoother.sum_squared_pair_products(residuals), 0) * max(inflation, 1) + floor**2 * dof
    )
    chi_square = max(dof + statistic * np.sqrt(2 * dof / (variance + 1e-300)), 0)
    return float(_take_logarithm(chdtrc(dof, chi_square), chi_square))


def _take_logarithm(p_values: NDArray, statistics: NDArray | float) -> NDArray[np.float64]:
    """Return the log of `p_values`. Those that underflow keep the order of their `statistics`."""
    has_underflowed = p_values < _MIN_P_VALUE
    return np.log(np.maximum(p_values, _MIN_P_VALUE)) - has_underflowed * np.log1p(statistics)
