"""The peer "loop": the published method, with one pykdtree search for each subset of columns.

It takes numeric columns only. Among tied neighbors it uses whichever the tree returns.
"""

from functools import cache

import numpy as np
lazy from pykdtree.kdtree import KDTree

FORWARD_PASS_COUNT = 2


def standardize_columns(X):
    """Scale the columns of X to unit variance, and binary columns to -1 and 1."""
    std = X.std(axis=0)
    scaled = (X - X.mean(axis=0)) / np.where(std > 0, std, 1)
    return np.where(((X == 0) | (X == 1)).all(axis=0), 2 * X - 1, scaled)


def query_pykdtree(points, k):
    return KDTree(points).query(points, k=k, sqr_dists=True)[1]


def estimate_conditional_variance(y, neighbors):
    """Return the mean variance of y over `neighbors`, of shape (row_count, k)."""
    # Among duplicates, the tree may omit the query row itself.
    omitted_rows = np.flatnonzero((neighbors != np.arange(len(y))[:, None]).all(axis=1))
    neighbors[omitted_rows, -1] = omitted_rows
    return y[neighbors].var(axis=1, ddof=1).mean()


def run_forward_pass(score, selected, column_count):
    """Extend `selected` greedily, dropping each candidate that does not increase `score`."""
    candidates = [j for j in range(column_count) if j not in selected]
    while candidates := [j for j in candidates if score(selected | {j}) > score(selected)]:
        best = max(candidates, key=lambda j: score(selected | {j}))
        selected |= {best}
        candidates.remove(best)
    return selected


def run_backward_pass(score, selected):
    """Remove columns from `selected` while that does not decrease `score`."""
    while selected:
        weakest = max(sorted(selected), key=lambda j: score(selected - {j}))
        if score(selected - {weakest}) < score(selected):
            break
        selected -= {weakest}
    return selected


def compute_importances(X, y, find_neighbors=query_pykdtree):
    """Return each column's importance. `find_neighbors(points, k)` returns row indices."""
    scaled = np.asfortranarray(standardize_columns(X))
    variance = y.var(ddof=1)
    k = 3 if len(np.unique(y)) == 2 else 2

    @cache
    def compute_loss(subset):
        if not subset:
            return variance
        points = np.ascontiguousarray(scaled[:, sorted(subset)])
        return estimate_conditional_variance(y, find_neighbors(points, k))

    def compute_score(subset):
        return max(variance - compute_loss(subset), 0.0)

    selected = frozenset()
    for _ in range(FORWARD_PASS_COUNT):  # After a pass that adds nothing, the next hits the cache.
        selected = run_forward_pass(compute_score, selected, X.shape[1])
    selected = run_backward_pass(compute_score, selected)
    importances = np.zeros(X.shape[1])
    for j in selected:
        importances[j] = (compute_loss(selected - {j}) - compute_loss(selected)) / compute_score(
            selected
        )
    return importances
