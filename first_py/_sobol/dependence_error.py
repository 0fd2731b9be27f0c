"""The error in indices from correlations between inputs that a test could not rule out.

Each correlation is 0 or, with some probability, normal. Draws from its posterior change the
contribution of the linear effects to every index, in closed form.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from first_py._inference.design import DesignDiagnostics
from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR, Estimates, IndexKind

_DRAW_COUNT = 64
# The prior standard deviation of a correlation that is not 0.
_CORRELATION_STD = 0.3
# The fraction of such pairs is estimated, as if so many further pairs had this fraction.
_PRIOR_PAIR_COUNT, _PRIOR_CORRELATED_FRACTION = 2, 0.4
_FRACTION_UPDATE_COUNT = 8
# Time is cubic in the columns, and linear in the rows.
_MAX_COLUMN_COUNT = 48
_MAX_ROW_COUNT = 20_000
# A drawn correlation matrix is shrunk until its eigenvalues are at least this.
_MIN_EIGENVALUE = 0.1


class DependenceError:
    """The uncertain correlations between `columns` of `design`, with draws from `seed`.

    There are none in a design that is independent by construction.
    """

    def __init__(self, design: DesignDiagnostics, columns: Sequence[int], seed: int) -> None:
        table, rows = design.dataset.table, slice(_MAX_ROW_COUNT)
        columns = [column for column in columns if table.features.level_counts[column] <= 2]
        self._factor_of_column = design.dataset.factor_of_column[columns]
        self._correlations: NDArray | None = None
        if not 2 <= len(columns) <= _MAX_COLUMN_COUNT or design.is_planned(columns):
            return
        values = np.array([design.get_ranks(column)[rows] for column in columns])
        response, weights = design.dataset.response[:, rows], design.weights[rows]
        covariance = np.cov(values, response, aweights=weights)
        inputs, outputs = slice(len(columns)), slice(len(columns), None)
        stds = np.sqrt(covariance.diagonal()[inputs]) + 1e-150
        correlations = covariance[inputs, inputs] / np.outer(stds, stds)
        slopes = np.linalg.lstsq(correlations, covariance[inputs, outputs] / stds[:, None])[0]
        self._slope_products = slopes @ slopes.T / np.trace(covariance[outputs, outputs])
        self._observed_cross_fraction = np.sum(correlations * self._slope_products)
        self._observed_cross_fraction -= np.trace(self._slope_products)
        row_count = design.effective_row_count * len(weights) / table.row_count
        self._correlations = _draw_correlations(correlations, row_count, seed)

    def widen_errors(
        self, estimates: Estimates, kind: IndexKind, factors: Sequence[int], explained: float
    ) -> Estimates:
        """Add this error to `estimates` of `factors`, whose fit has `explained` of Var y."""
        if self._correlations is None:
            return estimates
        correlations, products = self._correlations, self._slope_products
        # Indices are fractions of the variance under independence, which has no cross terms.
        variance = explained - self._observed_cross_fraction
        products = products / max(variance, np.trace(products), 1e-300)
        own = products.diagonal()
        cross = np.einsum("dij,ij->di", correlations, products) - own
        total = own / np.linalg.inv(correlations).diagonal(axis1=1, axis2=2) - own
        first_order = np.sum(correlations @ products * correlations, axis=2) - own
        shapley = (total + first_order) / 2
        changes = {"total": total, "first_order": first_order, "shapley": shapley}[kind]
        changes = changes @ (self._factor_of_column[:, None] == np.array(factors))
        variances = np.maximum(1 + cross.sum(axis=1, keepdims=True), _MIN_EIGENVALUE)
        errors = (estimates.values + changes) / variances - estimates.values
        # A sample that passes as independent understates its correlations, so the mean shift counts
        # as a standard error, and not as a bias.
        std_errors = np.hypot(estimates.std_errors, errors.std(axis=0))
        std_errors += np.abs(errors.mean(axis=0))
        return estimates._replace(std_errors=std_errors.clip(None, UNINFORMATIVE_STD_ERROR))


def _draw_correlations(observed: NDArray, row_count: float, seed: int) -> NDArray[np.float64]:
    """Return posterior draws of a correlation matrix that is `observed` on `row_count` rows."""
    upper = np.triu_indices(len(observed), 1)
    shrinkage = 1 / (1 + 1 / (row_count * _CORRELATION_STD**2))
    log_ratios = (row_count * shrinkage * observed[upper] ** 2 + np.log1p(-shrinkage)) / 2
    fraction = _PRIOR_CORRELATED_FRACTION
    for _ in range(_FRACTION_UPDATE_COUNT):
        probabilities = expit(log_ratios + logit(fraction))
        fraction = probabilities.sum() + _PRIOR_PAIR_COUNT * _PRIOR_CORRELATED_FRACTION
        fraction /= len(probabilities) + _PRIOR_PAIR_COUNT
    rng, shape = np.random.default_rng(seed), (_DRAW_COUNT, len(probabilities))
    values = rng.normal(shrinkage * observed[upper], np.sqrt(shrinkage / row_count), shape)
    draws = np.zeros((_DRAW_COUNT, *observed.shape))
    draws[:, *upper] = values * (rng.random(shape) < probabilities)
    draws += draws.mT
    deficits = -np.linalg.eigvalsh(draws)[:, :1, None] / (1 - _MIN_EIGENVALUE)
    return np.eye(len(observed)) + draws / np.maximum(deficits, 1)
