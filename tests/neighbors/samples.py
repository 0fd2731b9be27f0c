"""Random scoring samples for the kNN tests, and their scores according to the oracle."""

from dataclasses import replace

import numpy as np

from first_py._neighbors.algorithms import Algorithm, Task
from first_py._neighbors.sample import BATCH_COUNT, make_scoring_sample
from tests.support import oracle
from tests.support.tables import make_table

# As `Task.separate_seconds`, so long that a scan is never rejected.
UNLIMITED_SECONDS = 1e6

# Kernels use float32. Distances within the first relative tolerance must be treated as tied, and
# those beyond the second must not. A loss that depends on a gap between the two is ambiguous.
TIED_TOLERANCE = 1.3e-7
DISTINCT_TOLERANCE = 1.5e-6

COLUMN_FACTORIES = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "tied": lambda rng, size: rng.normal(size=size).round(1),
    "gridded": lambda rng, size: rng.permutation(size) % 7 * 0.1,
    "counter": lambda rng, size: rng.permutation(size) * 0.3,
    "binary": lambda rng, size: rng.permutation(size) % 3 == 0,
    "mostly zero": lambda rng, size: np.where(rng.random(size) < 0.7, 0, rng.random(size)),
    "heavy-tailed": lambda rng, size: rng.standard_cauchy(size) ** 3,
    "missing": lambda rng, size: np.where(rng.random(size) < 0.2, np.nan, rng.normal(size=size)),
    "few levels": lambda rng, size: rng.integers(5, size=size),
    "rare levels": lambda rng, size: rng.integers(size // 3 + 2, size=size),
    "skewed levels": lambda rng, size: (size ** rng.random(size)).astype(int),
}
KINDS = [*COLUMN_FACTORIES, "duplicated", "mixed"]


def make_random_sample(rng, kind, row_count, column_count=5, grouped=False, query_count=None):
    """Encode a random table of `kind` by either method, with one to three outputs."""
    if kind in COLUMN_FACTORIES:
        column_kinds = [kind] * column_count
    else:
        column_kinds = rng.choice(list(COLUMN_FACTORIES), column_count)
    X = np.column_stack([COLUMN_FACTORIES[name](rng, row_count) for name in column_kinds])
    X = np.column_stack([X, rng.random(row_count)])  # So that some column is always usable.
    if kind == "duplicated":
        X = X[np.append([0, 1], rng.integers(row_count // 3 + 1, size=row_count - 2))]
    y = rng.normal(size=(row_count, rng.choice([1, 1, 2, 3])))
    groups = np.append([0, 1], rng.integers(row_count // 4 + 2, size=row_count - 2))
    is_calibrated = kind not in ("heavy-tailed", "duplicated") and rng.random() < 0.4
    table = make_table(
        X,
        y,
        seed=rng,
        method="calibrated" if is_calibrated else "published",
        categorical=[index for index, name in enumerate(column_kinds) if "levels" in name],
        groups=groups if grouped else None,
    )
    values = table.features.values
    table = table.replace_features(values=values.astype(np.float32).astype(values.dtype))
    weights = rng.random(table.row_count) + 0.5 if rng.random() < 0.5 else np.ones(table.row_count)
    if query_count:
        weights[rng.permutation(table.row_count)[query_count:]] = 0
    return make_scoring_sample(table, table.target.values, weights)


def make_sample(X, rng, query_step=1):
    """Encode `X` with a random y, and make every `query_step`-th row a query."""
    table = make_table(X, rng.normal(size=len(X)), seed=rng, method="published")
    weights = 1.0 * (np.arange(len(X)) % query_step == 0)
    return make_scoring_sample(table, table.target.values, weights)


def make_near_tie_sample(rng, row_count=3000):
    """Return a lattice that is perturbed so little that rounding decides which distances tie."""
    lattice = np.array(np.unravel_index(rng.permutation(15**3)[:row_count], (15, 15, 15))).T - 7.0
    X = np.column_stack([lattice, lattice[:, 2]])
    sample = make_sample(X, rng)
    table = sample.table.replace_features(
        values=sample.table.features.values * 0.7 + rng.normal(size=X.T.shape) * 3e-7,
        distance_weights=np.full(4, 0.37, np.float32),
    )
    return replace(sample, table=table)


def count_columns(sample):
    return len(sample.table.features.values)


def draw_neighbor_count(rng, sample, k=None):
    """Return `k`, or a random number below 10, limited to what `sample` has available."""
    return min(k or int(rng.integers(1, 10)), sample.available_neighbor_count)


def make_task(sample, base_size, k, algorithm=Algorithm.TREE):
    """Return the task that extends the first `base_size` columns by each later column."""
    extensions = tuple((column,) for column in range(base_size, count_columns(sample)))
    return Task(tuple(range(base_size)), extensions, k, algorithm, UNLIMITED_SECONDS)


def make_oracle_columns(table, columns):
    features = table.features
    return [
        oracle.Column(
            features.values[column].astype(float),
            float(features.distance_weights[column]),
            features.level_counts[column] > 0,
        )
        for column in columns
    ]


def compute_expected_totals(sample, columns, k):
    """Return the oracle's batch totals for `columns`, with NaN where a loss is ambiguous."""
    oracle_columns = make_oracle_columns(sample.table, columns)
    totals = np.zeros(BATCH_COUNT)
    for row in np.flatnonzero(sample.rows.weights):
        distances = oracle.compute_distances(row, oracle_columns, sample.table.rows.groups)
        loss = oracle.compute_row_loss(row, sample.response, distances, k, TIED_TOLERANCE)
        _, is_certain_tie = oracle.split_neighbors(distances, k, TIED_TOLERANCE)
        _, is_possible_tie = oracle.split_neighbors(distances, k, DISTINCT_TOLERANCE)
        if not np.array_equal(is_certain_tie, is_possible_tie):
            loss = np.nan
        totals[sample.rows.batches[row]] += sample.rows.weights[row] * loss
    return totals


def assert_totals_match(totals, expected, label):
    is_known = ~np.isnan(expected)
    assert is_known.mean() > 0.25, f"Too many batches are ambiguous for {label}."
    assert np.isfinite(totals).all(), label
    np.testing.assert_allclose(totals[is_known], expected[is_known], 1e-8, 1e-11, err_msg=label)
