"""The regression of residuals on each of several terms alone, for entry costs and tests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.regression import sum_univariate_fits


class UnivariateFits(NamedTuple):
    """The sums of `sum_univariate_fits`, each of shape (terms,)."""

    squared_norms: NDArray[np.float64]
    slopes: NDArray[np.float64]
    sandwich_variances: NDArray[np.float64]
    squared_leverage_sums: NDArray[np.float64]


def compute_univariate_fits(values: NDArray, residuals: NDArray) -> UnivariateFits:
    """Regress `residuals`, of one row or one for each term, on each row of `values`."""
    sums = np.empty((4, len(values)))
    sum_univariate_fits(values, residuals, sums)
    return UnivariateFits(*sums)


def combine_outputs(values: NDArray, residuals: NDArray) -> NDArray[np.float64]:
    """Return, for each row of `values`, the unit combination of `residuals` that it fits best."""
    if len(residuals) == 1:
        return residuals
    slopes = values @ residuals.T
    return slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300) @ residuals
