"""Clusters of selected factors that mask each other.

Two factors are similar if their ranks are correlated, or if one predicts the first-order effect of
the other. A connected set of similar factors is a cluster if dropping it whole loses much more than
the importances of its parts add up to. The tightest sets are tried first. Then each
masked factor that is left may join the similar factor or cluster whose importance it hides.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.sample_sizes import PILOT_SAMPLE_SIZE
from first_py._data.subsets import Subset
from first_py._inference.selection_model import SelectionModel
from first_py._sobol.explained_variance import ExplainedVariances
from first_py._sobol.first_order import Histograms
from first_py._sobol.importance import compute_lost_fractions

# A factor or a cluster is masked if what it explains exceeds this multiple of its total indices,
# and exceeds them by this fraction of the signal.
_MIN_MASKING_RATIO, _MIN_MASKED_FRACTION = 2.0, 0.05
# A factor joins a cluster or a factor if together they lose this fraction more. A proxy that hides
# so much would otherwise move an importance by more than its error, whenever it is selected.
_MIN_HIDDEN_FRACTION = 0.1
# The similarities, as fractions of variance, at which connected sets are tried.
_SIMILARITY_THRESHOLDS = 0.85, 0.7, 0.55, 0.4
# The whole selection has an importance of 1 by definition, so it is a cluster only at this one.
_MIN_WHOLE_SELECTION_SIMILARITY = 0.7
# Each masked factor costs a pass over the selected columns, so only the most masked have one.
_MAX_MASKED_COUNT = 16


class FactorCluster(NamedTuple):
    """The members of a cluster, the most important first, and their joint total index."""

    factors: Subset
    importance: float
    std_error: float


def find_clusters(
    model: SelectionModel, variances: ExplainedVariances, first_order: NDArray
) -> list[FactorCluster]:
    """Return the clusters among the factors of `model`, the most important first.

    `first_order` has an entry for every factor of the table.
    """
    selected = np.array(variances.full_set, np.intp)
    if len(selected) < 2 or model.has_independent_columns:
        return []
    totals = compute_lost_fractions(variances, [(factor,) for factor in variances.full_set])[0]
    similarities = _compute_squared_correlations(model, selected)
    most_masked = np.argsort(totals - first_order[selected], kind="stable")[:_MAX_MASKED_COUNT]
    is_masked = first_order[selected] >= _compute_masking_limit(totals)
    masked = most_masked[is_masked[most_masked]]
    redundancies = _compute_redundancies(model, selected, masked)
    similarities[masked] = np.maximum(similarities[masked], redundancies)
    partition = _Partition(model, variances, totals)
    for threshold in _SIMILARITY_THRESHOLDS:
        for members in _find_components(similarities >= threshold):
            if len(members) < len(selected) or threshold >= _MIN_WHOLE_SELECTION_SIMILARITY:
                partition.try_merge(members, _compute_masking_limit(partition.sum_parts(members)))
    # A connected set can fail for one member that cancels the others, and yet contain a cluster.
    is_similar = np.maximum(similarities, similarities.T) >= _SIMILARITY_THRESHOLDS[-1]
    np.fill_diagonal(is_similar, False)
    for index in masked:
        if is_similar[index].any() and len(partition.get_members(index)) == 1:
            partner = np.where(is_similar[index], first_order[selected], -1).argmax()
            members = np.append(partition.get_members(partner), index)
            if len(members) < len(selected):
                partition.try_merge(members, partition.sum_parts(members) + _MIN_HIDDEN_FRACTION)
    return sorted(partition.clusters.values(), key=lambda cluster: -cluster.importance)


class _Partition:
    """The selected factors, by their index in `totals`, as they merge into clusters.

    Attributes
    ----------
    clusters
        Each cluster, by the index of its first member.
    """

    def __init__(
        self, model: SelectionModel, variances: ExplainedVariances, totals: NDArray
    ) -> None:
        self._model, self._variances, self._totals = model, variances, totals
        self._leaders, self.clusters = np.arange(len(totals)), dict[int, FactorCluster]()

    def get_members(self, index: int | np.intp) -> NDArray[np.intp]:
        """Return the indices in the part that contains `index`."""
        return np.flatnonzero(self._leaders == self._leaders[index])

    def sum_parts(self, members: NDArray) -> float:
        """Return the sum of the importances of the clusters and single factors among `members`."""
        return sum(
            self.clusters[leader].importance if leader in self.clusters else self._totals[leader]
            for leader in np.unique(self._leaders[members]).tolist()
        )

    def try_merge(self, members: NDArray, min_importance: float) -> None:
        """Make `members` one cluster, if dropping them together loses `min_importance`."""
        members = members[np.argsort(-self._totals[members], kind="stable")]
        factors = tuple(self._variances.full_set[index] for index in members)
        if min_importance > 1 or self._bound_importance(factors) < min_importance:
            return
        (importance,), (std_error,) = compute_lost_fractions(self._variances, [factors])
        if importance >= min_importance:
            self.clusters = {i: c for i, c in self.clusters.items() if i not in members}
            self.clusters[int(members[0])] = FactorCluster(
                factors, float(importance), float(std_error)
            )
            self._leaders[members] = members[0]

    def _bound_importance(self, factors: Subset) -> float:
        """Return what is lost without `factors` and any smoother, which a refit can only reduce."""
        model, dataset = self._model, self._model.dataset
        signal_variance = self._variances.signal_totals.sum() + 1e-300
        columns = dataset.get_columns(f for f in model.factors if f not in factors)
        lost_variance = dataset.compute_variance(model.regression.compute_lost_fit(columns)[0])
        if model.smoothers:
            lost_variance += max(signal_variance - dataset.compute_variance(model.fitted_values), 0)
        return float(lost_variance / signal_variance)


def _compute_masking_limit(totals: NDArray | float) -> Any:
    """Return what factors whose total indices add up to `totals` must explain to be masked."""
    return np.maximum(_MIN_MASKING_RATIO * totals, totals + _MIN_MASKED_FRACTION)


def _compute_squared_correlations(model: SelectionModel, selected: NDArray) -> NDArray[np.float32]:
    """Return, for each pair of `selected`, the largest squared rank correlation of its columns."""
    dataset = model.dataset
    columns = np.array(dataset.get_columns(selected.tolist()))
    columns = columns[dataset.bins.is_ordered[columns]]
    stride = max(dataset.table.row_count // PILOT_SAMPLE_SIZE, 1)
    ranks = dataset.bins.binned_values[columns, ::stride].astype(np.float32)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + np.float32(1e-20)
    indices = np.searchsorted(selected, dataset.factor_of_column[columns])
    squares = np.zeros((len(selected), len(selected)), np.float32)
    np.maximum.at(squares, np.ix_(indices, indices), np.square(ranks @ ranks.T))
    return squares


def _compute_redundancies(model: SelectionModel, selected: NDArray, masked: NDArray) -> NDArray:
    """Return the fraction of each effect in ``selected[masked]`` that each factor explains."""
    dataset, redundancies = model.dataset, np.zeros((len(masked), len(selected)))
    if not len(masked):
        return redundancies
    columns = np.array(dataset.get_columns(selected.tolist()))
    indices = np.searchsorted(selected, dataset.factor_of_column[columns])
    histograms = Histograms(dataset, columns)
    for row, index in zip(redundancies, masked, strict=True):
        own_columns = np.flatnonzero(indices == index).tolist()
        means = [histograms.compute_conditional_means(model.fitted_values, c) for c in own_columns]
        effect = np.sum(means, axis=0)
        explained = histograms.estimate_variances(effect).variances
        np.maximum.at(row, indices, explained / (histograms.compute_variance(effect) + 1e-300))
    return redundancies


def _find_components(links: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """Return the connected components of the square matrix `links` that have several members."""
    labels = np.arange(len(links))
    for first, second in np.argwhere(np.triu(links | links.T, 1)):
        labels[labels == labels[second]] = labels[first]
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
