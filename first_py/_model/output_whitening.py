"""Decorrelating the residuals of several outputs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._model.hyperparameters import MIN_ROWS_PER_PARAMETER


class OutputWhitening(NamedTuple):
    """The PCA whitening of the residuals of several outputs, the largest component first.

    Attributes
    ----------
    matrix
        Shape (components, outputs).
    relative_floor
        The mean fraction of a component's unit variance that is the variance floor.
    """

    matrix: NDArray[np.float64]
    relative_floor: float

    @classmethod
    def from_variance(cls, variance: float, variance_floor: float) -> Self:
        """Return the scaling of a single output whose residuals have `variance`."""
        floor = variance_floor + 1e-300
        variance += floor
        return cls(np.array([[variance**-0.5]]), floor / variance)

    @classmethod
    def from_covariance(cls, covariance: NDArray, variance_floor: float, residual_dof: int) -> Self:
        """Return as many components of `covariance` as `residual_dof` can estimate."""
        variances, axes = np.linalg.eigh(covariance)
        rank = int(np.count_nonzero(variances > 1e-9 * variances[-1]))
        count = max(min(rank, residual_dof // MIN_ROWS_PER_PARAMETER), 1)
        floor = variance_floor / count + 1e-300
        variances, axes = variances[::-1][:count].clip(0) + floor, axes[:, ::-1][:, :count]
        return cls(axes.T / np.sqrt(variances)[:, None], np.mean(floor / variances))
