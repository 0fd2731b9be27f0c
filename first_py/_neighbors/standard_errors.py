"""Standard errors by the method of batch means."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

# Batches treat rows as independent, but two neighbors each appear in the other's loss. This allows
# for 1.5 times the variance; the benchmarks measure the resulting coverage.
_DEPENDENCE_INFLATION = sqrt(1.5)
# Avoids a division by zero if one batch has all the weight.
_MIN_BIAS_CORRECTION = 1e-12
# A smaller total, in units of the variance of y, is rounding error.
_MIN_DENOMINATOR = 1e-14


def compute_standard_error(totals: NDArray, batch_weights: NDArray) -> NDArray[np.float64]:
    """Return the standard error of the sum of `totals` over its last axis, that of the batches.

    `batch_weights` is the fraction of the rows' total weight in each batch.
    """
    deviations = totals - totals.sum(axis=-1, keepdims=True) * batch_weights
    bias_correction = max(1 - batch_weights @ batch_weights, _MIN_BIAS_CORRECTION)
    return np.sqrt(np.sum(deviations**2, axis=-1) / bias_correction)


def estimate_ratios(
    numerators: NDArray, denominator: NDArray, batch_weights: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return ratios of sums over batches, and their standard errors by the delta method.

    `numerators` has shape (ratios, batches). If `denominator`, of shape (batches,), sums to zero,
    both results are 0.
    """
    total = denominator.sum()
    if total <= _MIN_DENOMINATOR:
        return np.zeros(len(numerators)), np.zeros(len(numerators))
    ratios = numerators.sum(axis=-1) / total
    errors = compute_standard_error(numerators - ratios[:, None] * denominator, batch_weights)
    # Few groups give few batches. This series is the ratio of the 97.5% quantiles of Student's t
    # and of the normal distribution.
    inverse_df = 1 / max(int(np.count_nonzero(batch_weights)) - 1, 1)
    t_inflation = 1 + 1.21 * inverse_df + 1.44 * inverse_df**2 + 2.8 * inverse_df**4
    return ratios, np.minimum(errors * (_DEPENDENCE_INFLATION * t_inflation / total), 1)
