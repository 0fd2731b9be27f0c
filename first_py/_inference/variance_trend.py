"""A variance estimate for terms in a region where the noise is rare and very large.

A rate with tiny exposures is 0 in nearly every row, and huge otherwise. A sample may show only the
zeros, which look like a lower mean with no noise. What shows the danger is that the noise grows
toward that region, so its variance is extrapolated along the column.
"""

from math import log

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri

from first_py._inference.covariance_test import residualize_terms
from first_py._inference.hypotheses import Hypothesis
from first_py._inference.hypothesis_tests import HypothesisResult, sort_results
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import MISSING_BIN
from first_py._model.binning import BinnedColumns
from first_py._model.log_link import compute_skewness

# Noise of less skewness, that of an exponential distribution, has no tail that a sample could miss.
_MIN_SKEWNESS = 2
# The trend counts once it gives this multiple of the variances that the test has already used.
_MIN_VARIANCE_RATIO = 1.5
# The trend is fitted to the bins with at most this multiple of the mean leverage, if so many.
_MAX_RELATIVE_LEVERAGE, _MIN_BIN_COUNT = 1.5, 4
# The quantile at which squared residuals are capped, to confirm that trend.
_CAP_QUANTILE = 0.99
# The candidate slopes of the log variance, per standard deviation of a column's normal scores.
_SLOPES = np.linspace(-3, 3, 25)


def estimate_tail_skewness(model: SelectionModel) -> float:
    """Return the skewness of the noise of `model` if a sample could miss its tail, or else 0."""
    # Classes are bounded, so they have no tail to miss.
    if len(model.residuals) > 1 or model.dataset.table.target.is_binary:
        return 0.0
    skewness = compute_skewness(model.residuals[0])
    return skewness if abs(skewness) >= _MIN_SKEWNESS else 0.0


def apply_variance_trend(
    model: SelectionModel, results: list[HypothesisResult], alpha: float
) -> list[HypothesisResult]:
    """Test the sorted `results` again with extrapolated variances, until one passes at `alpha`."""
    if not (skewness := estimate_tail_skewness(model)):
        return results
    results = results.copy()
    for index, (log_p, hypothesis) in enumerate(results):
        if hypothesis.term and log_p <= log(alpha):
            log_p = max(log_p, _compute_trend_log_p(model, hypothesis, skewness) + hypothesis.cost)
            results[index] = HypothesisResult(log_p, hypothesis)
        if log_p <= log(alpha):
            return sort_results(results[: index + 1])
    return sort_results(results)


def _compute_trend_log_p(model: SelectionModel, hypothesis: Hypothesis, skewness: float) -> float:
    """Return the unadjusted log p-value of a term, or -inf if no trend applies."""
    regression, bins, residuals = model.regression, model.dataset.bins, model.residuals[0]
    values = residualize_terms(regression, regression.evaluate_whitened([hypothesis.term]))[0]
    values /= np.linalg.norm(values) + 1e-300
    statistic, leverages = values @ residuals, np.square(values)
    if statistic * (leverages @ values) * skewness >= 0:
        return -np.inf  # Unseen values from the long tail would only add to the effect.
    squares = np.square(residuals)
    # One outlier can tilt the trend in any column, so it must also show without the largest rows.
    capped = np.minimum(squares, np.quantile(squares, _CAP_QUANTILE))
    variances = [
        _extrapolate_variance(bins, column, leverages, squares)
        for column in hypothesis.columns
        if bins.is_ordered[column] and _extrapolate_variance(bins, column, leverages, capped)
    ]
    observed_variance = max(leverages @ squares, squares.mean())
    if max(variances, default=0) < _MIN_VARIANCE_RATIO * observed_variance:
        return -np.inf
    return log(2) + float(log_ndtr(-abs(statistic) / np.sqrt(max(variances))))


def _extrapolate_variance(
    bins: BinnedColumns, column: int, leverages: NDArray, squares: NDArray
) -> float:
    """Return the mean variance under `leverages`, from the rows where those are low.

    The variance is a log-linear gamma regression of `squares` on the normal scores of `column`.
    The result is 0 unless that grows toward the rows of high leverage.
    """
    bin_leverages, sums = (bins.sum_by_bin(np.array([column]), s)[0] for s in (leverages, squares))
    frequencies = bins.bin_frequencies[column].astype(np.float64)
    frequencies[MISSING_BIN] = 0
    is_fitted = (frequencies > 0) & (bin_leverages <= _MAX_RELATIVE_LEVERAGE * frequencies)
    if np.count_nonzero(is_fitted) < _MIN_BIN_COUNT:
        return 0.0
    quantiles = (np.cumsum(frequencies) - frequencies / 2) / frequencies.sum()
    scores = np.where(frequencies > 0, ndtri(quantiles.clip(1e-9, 1 - 1e-9)), 0)
    scores -= np.average(scores, weights=frequencies * is_fitted)
    # With centered scores, the likelihood is largest where the intercept is smallest.
    scales = np.exp(-np.outer(_SLOPES, scores[is_fitted])) @ sums[is_fitted]
    variance = scales.min() * bin_leverages @ np.exp(_SLOPES[scales.argmin()] * scores)
    if variance < _MIN_VARIANCE_RATIO * sums[is_fitted].sum():
        return 0.0
    return float(variance / (frequencies[is_fitted].sum() * bins.row_count))
