"""Stepwise logistic regression on a few columns, which may separate the classes exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

# The precision of a z score's coefficient. It keeps a fit finite where the classes are separated.
_RIDGE = 1e-4
_MAX_NEWTON_STEP_COUNT, _MAX_HALVING_COUNT = 30, 10
# Newton's method ends with a step that gains less log likelihood.
_TOLERANCE = 0.05
# A step fits this many changes exactly: those of the best score or Wald statistics.
_FITTED_CANDIDATE_COUNT = 3


class LogisticFit(NamedTuple):
    """A fit on the series at `indices`, and its penalized negative log likelihood."""

    indices: list[int]
    coefficients: NDArray[np.float64]
    loss: float


class LogisticSearch:
    """Fits `y`, from 0 to 1 and with `weights`, on some of `values`, of shape (series, rows).

    The series are z scores, but for the first, which is the intercept.
    """

    def __init__(self, values: NDArray, y: NDArray, weights: NDArray) -> None:
        self._values, self._y, self._weights = values, y, weights

    def fit_series(self, indices: list[int], initial: NDArray | None = None) -> LogisticFit:
        """Fit the series at `indices` by Newton's method, from 0 or any better `initial` point."""
        values, coefficients = self._values[indices], np.zeros(len(indices))
        loss = self._compute_loss(values, coefficients)
        if initial is not None and (initial_loss := self._compute_loss(values, initial)) < loss:
            coefficients, loss = initial, initial_loss
        for _ in range(_MAX_NEWTON_STEP_COUNT):
            residuals, variances = self._linearize(coefficients @ values)
            gradient = values @ residuals - _RIDGE * coefficients
            step = np.linalg.solve(_compute_hessian(values, variances), gradient)
            if step @ gradient < _TOLERANCE:
                break
            for _ in range(_MAX_HALVING_COUNT):
                if (new_loss := self._compute_loss(values, coefficients + step)) < loss:
                    coefficients, loss = coefficients + step, new_loss
                    break
                step /= 2
        return LogisticFit(indices, coefficients, loss)

    def select_series(self, fit: LogisticFit, cost: float) -> LogisticFit:
        """Continue from `fit`, until no series gains `cost` by entering, or less by staying."""
        for _ in range(2 * len(self._values)):
            extended = min(self._fit_extensions(fit), key=_get_loss, default=fit)
            if extended.loss < fit.loss - cost:
                fit = extended
                continue
            reduced = min(self._fit_reductions(fit), key=_get_loss, default=fit)
            if reduced is fit or reduced.loss > fit.loss + cost:
                break
            fit = reduced
        return fit

    def compute_probabilities(self, fit: LogisticFit) -> NDArray[np.float64]:
        """Return the fitted mean of each row."""
        return expit(fit.coefficients @ self._values[fit.indices])

    def estimate_held_out_error(self, fit: LogisticFit) -> float:
        """Return the mean squared error of leave-one-out fits, each by one Newton step."""
        values = self._values[fit.indices]
        predictor = fit.coefficients @ values
        residuals, variances = self._linearize(predictor)
        spreads = np.sum(values * (np.linalg.inv(_compute_hessian(values, variances)) @ values), 0)
        predictor -= spreads * residuals / np.maximum(1 - spreads * variances, 1e-6)
        return float(np.average(np.square(self._y - expit(predictor)), weights=self._weights))

    def _fit_extensions(self, fit: LogisticFit) -> list[LogisticFit]:
        values, others = (
            self._values[fit.indices],
            np.delete(np.arange(len(self._values)), fit.indices),
        )
        residuals, variances = self._linearize(fit.coefficients @ values)
        candidates = self._values[others]
        slopes = np.linalg.solve(
            _compute_hessian(values, variances), values * variances @ candidates.T
        )
        candidates -= slopes.T @ values
        scores = (candidates @ residuals) ** 2 / (candidates**2 @ variances + _RIDGE)
        best = others[np.argsort(-scores, kind="stable")[:_FITTED_CANDIDATE_COUNT]].tolist()
        initial = np.append(fit.coefficients, 0)
        return [self.fit_series([*fit.indices, index], initial) for index in best]

    def _fit_reductions(self, fit: LogisticFit) -> list[LogisticFit]:
        values = self._values[fit.indices]
        _, variances = self._linearize(fit.coefficients @ values)
        scores = fit.coefficients**2 / np.linalg.inv(_compute_hessian(values, variances)).diagonal()
        weakest = 1 + np.argsort(scores[1:], kind="stable")[:_FITTED_CANDIDATE_COUNT]
        return [
            self.fit_series(fit.indices[:i] + fit.indices[i + 1 :], np.delete(fit.coefficients, i))
            for i in weakest.tolist()
        ]

    def _linearize(self, predictor: NDArray) -> tuple[NDArray, NDArray]:
        """Return the weighted residuals and variances at the log odds `predictor`."""
        means = expit(predictor)
        return self._weights * (self._y - means), self._weights * means * (1 - means)

    def _compute_loss(self, values: NDArray, coefficients: NDArray) -> float:
        predictor = coefficients @ values
        losses = np.logaddexp(0, predictor) - self._y * predictor
        return float(self._weights @ losses + _RIDGE / 2 * coefficients @ coefficients)


def _compute_hessian(values: NDArray, variances: NDArray) -> NDArray[np.float64]:
    return values * variances @ values.T + _RIDGE * np.eye(len(values))


def _get_loss(fit: LogisticFit) -> float:
    return fit.loss
