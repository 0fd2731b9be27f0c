"""Sensitivity indices as weighted sums of the variances in an ANOVA (Hoeffding) decomposition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR, Z_95, Estimates, IndexKind

# The factor on standard errors is linear in the effective degrees of freedom per row. Both
# coefficients are those that interval coverage on simulators requires.
_BASE_INFLATION = 1.1
_INFLATION_PER_DOF_FRACTION = 0.7


def compute_inflation_factor(dof_fraction: float) -> float:
    """Return the factor on the spread of posterior draws, which treat the fitted prior as known."""
    return _BASE_INFLATION + _INFLATION_PER_DOF_FRACTION * dof_fraction


def compute_set_weights(membership: NDArray[np.bool_], kind: IndexKind) -> NDArray[np.float64]:
    """Return the weight of each set in each factor's index of `kind`; shape (factors, sets).

    `membership` has shape (sets, factors). A total index sums every set that contains the factor,
    and a first-order index takes only the singleton. Shapley effects divide each set equally among
    its members (Owen, 2014).
    """
    sizes = membership.sum(axis=1)
    weights_by_kind = {"total": sizes > 0, "first_order": sizes == 1, "shapley": 1 / sizes}
    return membership.T * weights_by_kind[kind].astype(np.float64)


@dataclass(frozen=True)
class VarianceComponents:
    """The variances of sets of factors. For independent inputs, they sum to the signal variance.

    Attributes
    ----------
    membership
        Shape (sets, factors). Whether each set contains each factor.
    variances, draws
        Shapes (sets,) and (sets, draws). The estimate for each set, and posterior draws of it.
    bias_bound
        A bound on the signal variance that was missed, or attributed to the wrong set.
    inflation_factor
        The factor on the standard deviation of the draws, which treat the fitted prior as known.
    explained_variance
        The variance of y that the fit would explain on new rows.
    """

    membership: NDArray[np.bool_]
    variances: NDArray[np.float64]
    draws: NDArray[np.float64]
    bias_bound: float
    inflation_factor: float
    explained_variance: float

    @cached_property
    def set_sizes(self) -> NDArray[np.int64]:
        """The number of factors in each set."""
        return self.membership.sum(axis=1)

    @property
    def zero_std_error(self) -> float:
        """The standard error that `bias_bound` gives every index, including an index of 0."""
        return self.bias_bound / max(self.variances.sum() + self.bias_bound, 1e-300) / Z_95

    def compute_set_weights(self, kind: IndexKind) -> NDArray[np.float64]:
        """Return the weight of each set in each factor's index of `kind`."""
        return compute_set_weights(self.membership, kind)

    def estimate_indices(self, set_weights: NDArray) -> Estimates:
        """Return ``set_weights @ variances`` as fractions of the signal variance."""
        values = set_weights @ self.variances / max(self.variances.sum(), 1e-300)
        draws = set_weights @ self.draws / np.maximum(self.draws.sum(axis=0), 1e-300)
        squared_errors = np.mean((draws - values[:, None]) ** 2, axis=1) * self.inflation_factor**2
        std_errors = np.sqrt(squared_errors + self.zero_std_error**2)
        return Estimates(values, std_errors.clip(None, UNINFORMATIVE_STD_ERROR))

    def estimate_second_order(self) -> tuple[NDArray[np.intp], Estimates]:
        """Return the sets of two factors, of shape (pairs, 2), and their indices."""
        set_indices = np.flatnonzero(self.set_sizes == 2)
        pairs = np.nonzero(self.membership[set_indices])[1].reshape(-1, 2)
        return pairs, self.estimate_indices(set_indices[:, None] == np.arange(len(self.variances)))

    def rank_factors(self) -> tuple[list[int], Estimates]:
        """Return the factors ranked by backward elimination, and each prefix's closed index."""
        set_count, factor_count = self.membership.shape
        remaining, removed = list(range(factor_count)), []
        # Before each removal, the mask of the sets that contain only remaining factors.
        set_masks = []
        is_retained = np.ones(set_count, bool)
        while remaining:
            set_masks.append(is_retained)
            losses = (self.variances * is_retained) @ self.membership[:, remaining]
            last_minimum = len(losses) - 1 - int(losses[::-1].argmin())
            removed.append(remaining.pop(last_minimum))
            is_retained = is_retained & ~self.membership[:, removed[-1]]
        set_weights = np.array(set_masks[::-1]).reshape(-1, set_count)
        return removed[::-1], self.estimate_indices(set_weights)
