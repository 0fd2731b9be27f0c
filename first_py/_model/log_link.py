"""Quasi-likelihood under a log link, whose working response the search fits by least squares.

The noise of a count, a cost or a duration grows with its mean, and its effects multiply. Least
squares on y then rests on the few largest rows. The working response η + y / μ - 1 is
mean-independent of the same columns as y, whereas log y also responds to the variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from first_py._model.hyperparameters import LINK_OFFSET, POISSON_RANGES
from first_py._model.regression import BasisRegression

# A scoring step changes no log mean by more than the first, and the last by less than the second.
_MAX_STEP, _STEP_TOLERANCE = 2.0, 0.05
# The tests' bias is of second order in what these steps leave, so they need not converge.
_MAX_STEP_COUNT = 8


def compute_skewness(values: NDArray, weights: NDArray | None = None) -> float:
    """Return the skewness of `values` under `weights`, or 0 if they are constant."""
    deviations = values - np.average(values, weights=weights)
    squares = deviations * deviations
    variance = np.average(squares, weights=weights)
    return float(np.average(squares * deviations, weights=weights) / (variance**1.5 + 1e-300))


def compute_laplace_loss(residuals: NDArray, deviations: NDArray | float = 1.0) -> float:
    """Return the negative log likelihood of `residuals`, whose scales follow `deviations`.

    Errors are Laplace, so that a few rows do not decide.
    """
    scale = np.mean(np.abs(residuals) / deviations) + 1e-300
    return float(len(residuals) * np.log(scale) + np.sum(np.log(deviations)))


def fit_standard_deviations(residuals: NDArray, means: NDArray) -> NDArray[np.float64]:
    """Return the noise at each of `means`, up to a factor, under the likeliest of `POISSON_RANGES`.

    The tests estimate the variance row by row, so another variance function costs only power.
    """
    median = np.median(means)
    candidates = (np.sqrt(means * (means + value * median)) for value in POISSON_RANGES)
    return min(candidates, key=partial(compute_laplace_loss, residuals))


@dataclass(frozen=True)
class LogLinkFit:
    """A fit of a positive `response`. All arrays have shape (rows,).

    Attributes
    ----------
    row_weights
        The weights that the rows have in least squares on y.
    log_means
        The fitted values, on the scale of the link.
    working_weights
        The weights of `working_response`, of mean 1. Steps of `fit_log_link` keep them.
    """

    response: NDArray[np.float64]
    row_weights: NDArray[np.float64]
    log_means: NDArray[np.float64]
    working_weights: NDArray[np.float64]

    @classmethod
    def create_saturated(cls, y: NDArray, row_weights: NDArray) -> Self:
        """Return the exact fit of a skewed `y`, whose working response is its logarithm.

        The response is the distance from the end of the short tail, in median distances, plus
        `LINK_OFFSET`. So the sign, the origin and the unit of `y` make no difference.
        """
        oriented = y * np.sign(compute_skewness(y, row_weights))
        distances = oriented - oriented.min()
        response = distances / np.median(distances[distances > 0]) + LINK_OFFSET
        return cls(response, row_weights, np.log(response), row_weights / row_weights.mean())

    def replace_log_means(self, log_means: NDArray) -> Self:
        """Return the fit with `log_means` plus the constant that makes it unbiased; weight anew."""
        means, row_weights = np.exp(log_means), self.row_weights
        means *= np.average(self.response / means, weights=row_weights)
        deviations = fit_standard_deviations((self.response - means) * np.sqrt(row_weights), means)
        weights = row_weights * np.square(means / deviations)
        return replace(self, log_means=np.log(means), working_weights=weights / weights.mean())

    @cached_property
    def means(self) -> NDArray[np.float64]:
        """The fitted values of `response`."""
        return np.exp(self.log_means)

    @property
    def working_response(self) -> NDArray[np.float64]:
        """The linearization of `response` about the fit, of shape (1, rows)."""
        return (self.log_means + self.response / self.means - 1)[None]


def fit_log_link(
    regression: BasisRegression, initial: LogLinkFit
) -> tuple[LogLinkFit, BasisRegression]:
    """Fit the log mean on the terms of `regression`, by Fisher scoring from `initial`.

    Return that fit, and the regression of its working response. The weights stay those of
    `regression`, so that all steps share its Gram matrix.
    """
    fit = initial
    for step_count in range(_MAX_STEP_COUNT + 1):
        regression = regression.replace_response(regression.whitener.whiten(fit.working_response))
        step = regression.compute_fitted_values()[0] - fit.log_means
        if (size := np.abs(step).max()) < _STEP_TOLERANCE or step_count == _MAX_STEP_COUNT:
            break
        fit = replace(fit, log_means=fit.log_means + step / max(size / _MAX_STEP, 1))
    return fit, regression
