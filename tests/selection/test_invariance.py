"""The default method is invariant to monotone transforms, and to row orders that are not time."""

import numpy as np
import pytest
from scipy.stats import qmc

from first_py import datasets, first
from tests.support.simulation import draw_features_and_target
from workloads.scenarios import BASIC_SCENARIOS, EXTENDED_SCENARIOS

INPUT_COUNT = 6


@pytest.mark.parametrize(
    "name", ["friedman_rho_0.5", "binary", "replicated_runs", "discrete", "missing_values"]
)
def test_result_is_bit_identical_under_reruns_permutations_and_increasing_transforms(name):
    X, y = draw_features_and_target((BASIC_SCENARIOS | EXTENDED_SCENARIOS)[name])
    expected = first(X, y)
    assert first(X, y) == expected
    order = np.random.default_rng(0).permutation(len(y))
    assert first(X[order], y[order]) == expected
    transformed = X.copy()
    transformed[:, ::2] = np.exp(9 * X[:, ::2])
    transformed[:, 1] = 1e6 * X[:, 1] ** 3 - 5
    assert first(transformed, y) == expected


def test_affine_transform_of_y_only_rescales_noise_variance():
    data = datasets.friedman(500, 10)
    expected, result = first(data.X, data.y), first(data.X, 1e9 - 1e3 * data.y)
    assert result.importance == pytest.approx(expected.importance, abs=1e-5)
    assert result.noise_variance == pytest.approx(1e6 * expected.noise_variance, rel=1e-4)


SORT_KEYS = {
    "y": lambda X, y: [y],
    "descending y": lambda X, y: [-y],
    "x0": lambda X, y: [X[:, 0]],
    "x3": lambda X, y: [X[:, 3]],
    "x7": lambda X, y: [X[:, 7]],
    "binned x0, then x1": lambda X, y: [X[:, 1], X[:, 0] // 0.25],
}


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("get_sort_keys", SORT_KEYS.values(), ids=SORT_KEYS)
def test_sorted_rows_are_not_inferred_as_time(get_sort_keys, noise):
    data = datasets.friedman(1500, 8, noise=noise, correlation=0.8)
    order = np.lexsort(get_sort_keys(data.X, data.y))
    assert first(data.X[order], data.y[order]) == first(data.X, data.y, time=False)


def test_expanded_contingency_table_is_not_inferred_as_time():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(20_000, 4))
    y = X[:, 0] + 0.5 * X[:, 1] + rng.normal(size=20_000) > 1.5
    order = np.lexsort([y, *X.T[::-1]])
    assert first(X[order], y[order]) == first(X, y)


def draw_morris_design(rng):
    """Return 80 trajectories, in which each step changes one input."""
    starts = rng.integers(2, size=(80, 1, INPUT_COUNT)) / 3
    trajectory = np.tri(INPUT_COUNT + 1, INPUT_COUNT, -1)
    steps = np.array([trajectory[:, rng.permutation(INPUT_COUNT)] for _ in starts])
    return (starts + steps * 2 / 3).reshape(-1, INPUT_COUNT)


def draw_saltelli_design(rng):
    """Return the interleaved rows of A, of A with each column in turn from B, and of B."""
    A, B = np.hsplit(qmc.Sobol(2 * INPUT_COUNT, seed=rng).random(128), 2)
    mixed = [np.where(np.arange(INPUT_COUNT) == column, B, A) for column in range(INPUT_COUNT)]
    return np.stack([A, *mixed, B], axis=1).reshape(-1, INPUT_COUNT)


DESIGNS = {
    "grid": lambda rng: np.indices((4, 4, 4, 3, 2, 2)).reshape(INPUT_COUNT, -1).T / 3,
    "sobol": lambda rng: qmc.Sobol(INPUT_COUNT, seed=rng).random(1024),
    "halton": lambda rng: qmc.Halton(INPUT_COUNT, scramble=False).random(1000),
    "morris": draw_morris_design,
    "saltelli": draw_saltelli_design,
}


@pytest.mark.parametrize("draw_design", DESIGNS.values(), ids=DESIGNS)
def test_experimental_design_is_not_inferred_as_time(draw_design):
    X = draw_design(np.random.default_rng(0))
    y = np.abs(np.exp(4j * X[:, :4].cumsum(axis=1)).sum(axis=1))
    assert first(X, y) == first(X[::-1], y[::-1], time=False)
