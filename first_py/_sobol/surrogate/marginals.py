"""The distribution of one input as a quadrature rule, whether it was stated or is estimated."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

# The nodes of a continuous distribution are its quantiles at these normal scores. The trapezoidal
# rule on them converges geometrically, and they reach tail probabilities of 1e-9.
_NODE_SCORES = np.linspace(-6, 6, 1025)
# A column with at most this many distinct values is discrete, if they repeat.
_MAX_DISCRETE_COUNT = 64
# A tail thins out if at least so many of its last gaps average this multiple of a central gap. A
# uniform sample does so with a probability of 0.001.
_MIN_TAIL_COUNT = 5
_MIN_TAIL_GAP_RATIO = 3
# With so many equal intervals of probability, about nine in ten lie within one node.
_GUIDE_TABLE_SIZE = 4096


class Marginal(NamedTuple):
    """A distribution on `nodes`. A *position* is a fractional index into them.

    Attributes
    ----------
    nodes, probabilities
        Shape (nodes,). The values, which do not decrease. NaN, for missing, can only be the last.
    is_continuous
        Whether the values between nodes occur too.
    is_ordered
        False if `nodes` are the codes of unordered levels.
    is_stated
        False if the distribution is estimated from the rows.
    """

    nodes: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    is_continuous: bool
    is_ordered: bool
    is_stated: bool

    def locate_values(self, values: NDArray) -> NDArray[np.float64]:
        """Return the position of each of `values`; NaN for a missing value or level without one."""
        has_missing = bool(np.isnan(self.nodes[-1]))
        nodes = self.nodes[:-1] if has_missing else self.nodes
        positions = np.interp(values, nodes, np.arange(len(nodes)))
        if not self.is_ordered:
            positions[~np.isin(values, nodes)] = np.nan
        positions[np.isnan(values)] = len(nodes) if has_missing else np.nan
        return positions

    def compute_values(self, positions: NDArray) -> NDArray[np.float64]:
        """Return the value at each of `positions`."""
        return np.interp(positions, np.arange(len(self.nodes)), self.nodes)

    def compute_scores(self) -> NDArray[np.float64]:
        """Return the normal score of each node."""
        quantiles = np.cumsum(self.probabilities) - self.probabilities / 2
        return ndtri(quantiles.clip(1e-10, 1 - 1e-10))

    def invert_cdf(self, quantiles: NDArray, probabilities: NDArray | None = None) -> NDArray:
        """Return the positions of `quantiles`, under `probabilities` if those replace its own."""
        probabilities = self.probabilities if probabilities is None else probabilities
        cumulative = np.cumsum(probabilities)
        indices = _search_quantiles(cumulative[:-1], quantiles)
        if not self.is_continuous:
            return indices.astype(np.float64)
        offsets = 0.5 - (cumulative[indices] - quantiles) / probabilities[indices]
        last_observed = len(self.nodes) - 1 - int(np.isnan(self.nodes[-1]))
        positions = (indices + offsets).clip(0, last_observed)
        return np.where(indices > last_observed, indices, positions)


def _search_quantiles(cumulative: NDArray, quantiles: NDArray) -> NDArray[np.intp]:
    """Return ``np.searchsorted(cumulative, quantiles, "right")``, by a guide table if faster."""
    if len(quantiles) < _GUIDE_TABLE_SIZE:
        return np.searchsorted(cumulative, quantiles, side="right")
    edges = np.arange(_GUIDE_TABLE_SIZE + 2) / _GUIDE_TABLE_SIZE
    guide = np.searchsorted(cumulative, edges, side="right")
    buckets = (quantiles * _GUIDE_TABLE_SIZE).astype(np.intp)
    indices = guide.take(buckets)
    ambiguous = np.flatnonzero((np.diff(guide) > 0).take(buckets))
    indices[ambiguous] = np.searchsorted(cumulative, quantiles[ambiguous], side="right")
    return indices


def tabulate_distribution(distribution: Any) -> Marginal:
    """Return the marginal of a frozen SciPy `distribution`, or of one such as `stats.Normal()`."""
    ppf = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
    nodes = np.maximum.accumulate(np.asarray(ppf(ndtr(_NODE_SCORES)), np.float64))
    if is_discrete(distribution) and len(support := np.unique(nodes)) < len(nodes) // 2:
        probabilities = np.diff(distribution.cdf(support), prepend=0)
        support, probabilities = support[probabilities > 0], probabilities[probabilities > 0]
        return Marginal(support, probabilities / probabilities.sum(), False, True, True)
    return Marginal(nodes, _compute_node_probabilities(), True, True, True)


def is_discrete(distribution: Any) -> bool:
    """Return whether the SciPy `distribution` has an atom at its median."""
    return hasattr(distribution, "pmf") and bool(distribution.pmf(distribution.median()) > 0)


def estimate_marginal(values: NDArray, is_ordered: bool) -> Marginal:
    """Return the empirical marginal of `values`, in which NaN is missing.

    That of a continuous column interpolates the sorted values, and extends a little beyond them.
    """
    distinct_values, counts = np.unique(values, return_counts=True)
    observed = np.sort(values[~np.isnan(values)])
    if not is_ordered or len(distinct_values) <= min(_MAX_DISCRETE_COUNT, len(values) / 2 + 1):
        return Marginal(distinct_values, counts / len(values), False, is_ordered, False)
    quantiles = (np.arange(len(observed)) + 0.5) / len(observed)
    nodes = np.interp(_NODE_SCORES, ndtri(quantiles), observed)
    nodes += _extend_upper_tail(observed) - _extend_upper_tail(-observed[::-1])[::-1]
    if observed[0] >= 0:
        nodes = np.maximum(nodes, observed[0] / 2)
    probabilities = _compute_node_probabilities() * len(observed) / len(values)
    if len(observed) < len(values):
        nodes = np.append(nodes, np.nan)
        probabilities = np.append(probabilities, 1 - len(observed) / len(values))
    return Marginal(nodes, probabilities, True, True, False)


def _extend_upper_tail(observed: NDArray) -> NDArray[np.float64]:
    """Return how far each node lies beyond the last of the sorted values `observed`.

    A tail in which values thin out continues as a normal one. Any other ends after half a gap.
    """
    count = len(observed)
    tail_count = min(max(int(count**0.5 / 2), _MIN_TAIL_COUNT), count - 1)
    tail_length = observed[-1] - observed[-1 - tail_count]
    central_gap = 2 * (observed[3 * count // 4] - observed[count // 4]) / count
    if tail_length > _MIN_TAIL_GAP_RATIO * tail_count * central_gap:
        inner_score, last_score = -ndtri(np.array([tail_count + 0.5, 0.5]) / count)
        return (_NODE_SCORES - last_score).clip(0) * tail_length / (last_score - inner_score)
    return (0.5 - count * ndtr(-_NODE_SCORES)).clip(0) * tail_length / tail_count


def _compute_node_probabilities() -> NDArray[np.float64]:
    densities = np.exp(-(_NODE_SCORES**2) / 2)
    return densities / densities.sum()
