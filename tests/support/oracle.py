"""Brute-force reference implementations of the scores, the published selection and the indices.

Nothing here is imported from the package. Every row is compared with every other, in float64.
"""

from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

TIE_TOLERANCE = 1e-10  # Fractions of the variance that are closer than this are equal.


class Column(NamedTuple):
    """A column adds ``weight * gap**2`` to a distance or, if unordered, `weight` for a mismatch."""

    values: np.ndarray
    weight: float = 1.0
    is_unordered: bool = False


class Step(NamedTuple):
    """One step of the selection: its `scores` by candidate, and the candidates `dropped` early."""

    action: str
    factor: int
    scores: dict
    dropped: set


def scale_columns(X, categorical=(), rescale=True):
    """Return the published scaling of each column of `X`, or None for a constant column."""
    columns = []
    for index, values in enumerate(np.asarray(X, float).T):
        if len(set(values)) == 1:
            columns.append(None)
        elif index in categorical:
            columns.append(Column(values, 2.0, is_unordered=True))
        elif not rescale:
            columns.append(Column(values))
        elif set(values) == {0, 1}:
            columns.append(Column(2 * values - 1))
        else:
            columns.append(Column(values, 1 / values.var()))
    return columns


def compute_distances(row, columns, groups=None):
    """Return the squared distances from `row` to all rows; infinite to itself and to its group."""
    distances = np.zeros(len(columns[0].values))
    for values, weight, is_unordered in columns:
        terms = values != values[row] if is_unordered else (values - values[row]) ** 2
        distances += weight * terms
    distances[row if groups is None else groups == groups[row]] = np.inf
    return distances


def split_neighbors(distances, k, tolerance=1e-9):
    """Return masks of the rows closer than the `k`-th neighbor, and of those tied with it."""
    kth_distance = np.partition(distances, k - 1)[k - 1]
    is_tied = np.abs(distances - kth_distance) <= tolerance * kth_distance
    return (distances < kth_distance) & ~is_tied, is_tied


def _sum_pairwise_squares(y):
    """Return the sum of the squared differences over all pairs of rows of `y`."""
    return len(y) * np.sum((y - y.mean(axis=0)) ** 2)


def compute_expected_variance(query_y, closer_y, tied_y, k):
    """Return the expected sample variance of a query and `k` neighbors, with random tie-breaking.

    A sample variance is a sum over pairs, so each pair is weighted by its inclusion probability.
    """
    certain_y = np.vstack([query_y, closer_y])
    drawn_count, tied_count = k - len(closer_y), len(tied_y)
    certain_sum, tied_sum = _sum_pairwise_squares(certain_y), _sum_pairwise_squares(tied_y)
    cross_sum = _sum_pairwise_squares(np.vstack([certain_y, tied_y])) - certain_sum - tied_sum
    row_probability = drawn_count / tied_count
    pair_probability = row_probability * (drawn_count - 1) / max(tied_count - 1, 1)
    return (certain_sum + row_probability * cross_sum + pair_probability * tied_sum) / (k * (k + 1))


def enumerate_expected_variance(query_y, closer_y, tied_y, k):
    """Return the same as `compute_expected_variance`, by enumerating every tie-breaking."""
    draws = combinations(tied_y, k - len(closer_y))
    neighborhoods = [np.vstack([query_y, closer_y, *draw]) for draw in draws]
    return np.mean([y.var(axis=0, ddof=1).sum() for y in neighborhoods])


def compute_row_loss(row, y, distances, k, tolerance=1e-9, loss=compute_expected_variance):
    is_closer, is_tied = split_neighbors(distances, k, tolerance)
    return loss(y[row], y[is_closer], y[is_tied], k)


def compute_score(columns, y, k, loss=compute_expected_variance, groups=None, weights=None):
    """Return the mean under `weights` of `loss` over all rows, with `k` neighbors in `columns`."""
    y = np.reshape(y, (len(y), -1))
    losses = [
        compute_row_loss(row, y, compute_distances(row, columns, groups), k, loss=loss)
        for row in range(len(y))
    ]
    return np.average(losses, weights=weights)


class PublishedMethod:
    """The procedure of Huang and Joseph on one data set. A subset is a set of column indices."""

    def __init__(self, X, y, n_knn=None, categorical=(), rescale=True, groups=None):
        self.columns = scale_columns(X, categorical, rescale)
        self.usable_factors = {j for j, column in enumerate(self.columns) if column is not None}
        self.variance = np.var(y, axis=0, ddof=1).sum()
        k = (n_knn or (3 if len(np.unique(y)) == 2 else 2)) - 1
        self._score_subset = cache(
            lambda subset: compute_score([self.columns[j] for j in subset], y, k, groups=groups)
        )

    def compute_unexplained(self, subset):
        """Return T(S) for `subset`."""
        return self._score_subset(frozenset(subset)) if subset else self.variance

    def compute_explained(self, subset):
        """Return V(S) for `subset`, as a fraction of the variance of y."""
        return max(1 - self.compute_unexplained(subset) / self.variance, 0)

    def select_factors(self, n_forward=2):
        """Return the selected set, and the list of steps that led to it."""
        selected, steps = set(), []
        for _ in range(n_forward):
            previous, selected = selected, self._run_forward(selected, steps)
            if selected == previous:
                break
        while selected:
            factor = self._find_least_important(selected)
            remaining = selected - {factor}
            if self.compute_explained(remaining) < self.compute_explained(selected) - TIE_TOLERANCE:
                break
            selected = remaining
            steps.append(Step("remove", factor, {}, set()))
        return selected, steps

    def _run_forward(self, selected, steps):
        candidates = self.usable_factors - selected
        while candidates:
            scores = {j: self.compute_explained(selected | {j}) for j in sorted(candidates)}
            best = min(j for j in scores if scores[j] >= max(scores.values()) - TIE_TOLERANCE)
            threshold = self.compute_explained(selected) + TIE_TOLERANCE
            dropped = {j for j in scores if scores[j] <= threshold}
            steps.append(Step("stop" if best in dropped else "add", best, scores, dropped))
            if best in dropped:
                break
            selected, candidates = selected | {best}, candidates - dropped - {best}
        return selected

    def _find_least_important(self, subset):
        """Return the factor whose removal lowers V(S) least. Ties go to the highest index."""
        scores = {j: self.compute_explained(subset - {j}) for j in subset}
        return max(j for j in scores if scores[j] >= max(scores.values()) - TIE_TOLERANCE)

    def _compute_signal(self, factors, noise):
        return self.compute_explained(factors) if noise else 1.0

    def _normalize_indices(self, values, signal):
        """Return the dictionary `values` as an array by column, divided by `signal`."""
        indices = np.array([values.get(j, 0.0) for j in range(len(self.columns))])
        return indices / signal if signal > 0 else 0 * indices

    def compute_total_indices(self, factors=None, noise=True):
        factors = self.usable_factors if factors is None else factors
        noise_variance = self.compute_unexplained(factors) if noise else 0
        increases = {
            j: max(self.compute_unexplained(factors - {j}) - noise_variance, 0) / self.variance
            for j in factors
        }
        return self._normalize_indices(increases, self._compute_signal(factors, noise))

    def compute_first_order_indices(self, noise=True):
        explained = {j: self.compute_explained({j}) for j in self.usable_factors}
        return self._normalize_indices(explained, self._compute_signal(self.usable_factors, noise))

    def _compute_coalition_value(self, subset, factors, noise):
        if subset == factors:
            return self._compute_signal(factors, noise)
        return self.compute_explained(subset)

    def compute_shapley_effects(self, factors=None, noise=True):
        factors = self.usable_factors if factors is None else factors
        gains = {j: [] for j in factors}
        for order in permutations(factors):
            prefixes = [set(order[:size]) for size in range(len(order) + 1)]
            values = [self._compute_coalition_value(prefix, factors, noise) for prefix in prefixes]
            for j, gain in zip(order, np.diff(values), strict=True):
                gains[j].append(gain)
        means = {j: np.mean(gains[j]) for j in factors}
        return self._normalize_indices(means, self._compute_signal(factors, noise))

    def rank_factors(self, noise=True):
        """Return the order of the usable factors, and the fraction that each prefix explains."""
        factors, order = self.usable_factors, []
        while remaining := factors - set(order):
            order.insert(0, self._find_least_important(remaining))
        prefixes = [set(order[: size + 1]) for size in range(len(order))]
        values = [self._compute_coalition_value(prefix, factors, noise) for prefix in prefixes]
        signal = self._compute_signal(factors, noise)
        return order, np.array(values) / signal if signal > 0 else np.zeros(len(order))
