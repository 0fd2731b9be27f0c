"""The explained variance V(S) = Var E[y | S] of subsets, and its conversion to indices.

Variances are arrays of batch totals, as in `SubsetScorer`. Their sum over the last axis is the
estimate, and their variation gives its standard error.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset
from first_py._neighbors.scorer import SubsetScorer
from first_py._neighbors.standard_errors import estimate_ratios
from first_py._sobol.estimates import Z_95, Estimates

# The projection onto a subset is fitted to noise-free values, so it misses less than a fit to y.
# Its bias bound counts with this weight.
_PROJECTION_BIAS_WEIGHT = 0.25
# A smaller index is rounding error, and is reported as 0.
_ZERO_TOLERANCE = 1e-13


def shift_to_nonnegative(totals: NDArray) -> NDArray[np.float64]:
    """Shift batch `totals` whose sum is negative to a sum of 0, which keeps their variation."""
    return totals - np.minimum(totals.mean(axis=-1, keepdims=True), 0)


class ExplainedVariances:
    """V(S) from `scorer`, where the factors of `full_set` explain all but the noise.

    If `noise` is False, they explain the whole variance of y.

    Attributes
    ----------
    noise_totals, signal_totals
        The batch totals of the noise variance and of the signal variance, which sum to Var y.
    """

    def __init__(self, scorer: SubsetScorer, full_set: Subset, *, noise: bool) -> None:
        self.scorer, self.full_set = scorer, full_set
        if noise:
            self.noise_totals = shift_to_nonnegative(scorer.score_subset(full_set))
        else:
            self.noise_totals = 0 * scorer.variance
        self.signal_totals = scorer.variance - self.noise_totals

    def compute_explained_fraction(self) -> float:
        """Return the signal variance as a fraction of Var y."""
        fraction = self.signal_totals.sum() / max(self.scorer.variance.sum(), 1e-300)
        return float(np.clip(fraction, 0, 1))

    def compute_explained_totals(
        self, subsets: Iterable[Subset], scorer: SubsetScorer | None = None
    ) -> NDArray[np.float64]:
        """Return V(S) for each of `subsets`, of shape (subsets, batches), by any `scorer`."""
        subsets, full_set = list(subsets), set(self.full_set)
        # A superset of the full set explains the signal variance by definition.
        indices = [index for index, subset in enumerate(subsets) if not full_set.issubset(subset)]
        totals = np.tile(self.signal_totals, (len(subsets), 1))
        scores = (scorer or self.scorer).score_subsets(subsets[index] for index in indices)
        totals[indices] = shift_to_nonnegative(self.scorer.variance - scores)
        return totals

    def normalize_totals(self, totals: NDArray, lost_totals: NDArray | None = None) -> Estimates:
        """Divide `totals`, of shape (indices, batches), by the signal variance.

        The standard errors include two bias bounds. The fit of y can leave signal in the noise,
        and the projection onto a subset can leave some in `lost_totals`, the signal variance that
        the subset does not explain. That defaults to `totals`.
        """
        scorer, sample = self.scorer, self.scorer.sample
        values, std_errors = estimate_ratios(totals, self.signal_totals, sample.sum_by_batch(1.0))
        std_errors = std_errors * np.sqrt(scorer.design_effect)
        noise_bias = scorer.estimate_bias_bound(sample.sum_by_batch(self.noise_totals.sum()))
        projection_bias = scorer.estimate_bias_bound(totals if lost_totals is None else lost_totals)
        bias_bound = noise_bias + projection_bias * _PROJECTION_BIAS_WEIGHT
        return Estimates(
            np.where(np.abs(values) < _ZERO_TOLERANCE, 0.0, values),
            np.hypot(std_errors, self._convert_to_std_error(bias_bound)),
        )

    def compute_detectable_fraction(self) -> float:
        """Return the largest fraction of Var y that could be undetected signal."""
        bias_bound = self.scorer.estimate_bias_bound(self.noise_totals)
        return float(bias_bound / max(self.scorer.variance.sum(), 1e-300))

    def compute_zero_std_error(self) -> float:
        """Return the standard error of an index of 0, whose interval covers undetected signal."""
        bias_bound = self.scorer.estimate_bias_bound(self.scorer.score_subset(self.full_set))
        return float(self._convert_to_std_error(bias_bound))

    def _convert_to_std_error(self, bias_bound: NDArray) -> NDArray[np.float64]:
        """Return the standard error of an index whose 95% half-width is `bias_bound`."""
        return bias_bound / np.maximum(self.signal_totals.sum(), bias_bound + 1e-300) / Z_95
