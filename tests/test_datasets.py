"""The simulated datasets, and their true sensitivity indices."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy.stats import kstest, norm, qmc

from first_py.datasets import friedman, gaussian_linear, ishigami, sobol_g

GENERATORS = [ishigami, friedman, sobol_g, gaussian_linear]


def evaluate_ishigami(x):
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


def evaluate_friedman(x):
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def evaluate_sobol_g(x):
    return math.prod((abs(4 * x[j] - 2) + a) / (1 + a) for j, a in enumerate((0, 0.5, 3)))


# Generator, options, an independent implementation of the function, and the bounds of its inputs.
UNIFORM_CASES = [
    (ishigami, {"n_factors": 4}, evaluate_ishigami, (-np.pi, np.pi)),
    (friedman, {"n_factors": 6}, evaluate_friedman, (0, 1)),
    (sobol_g, {"n_factors": 4, "a": (0, 0.5, 3)}, evaluate_sobol_g, (0, 1)),
]


def assert_indices_match_definitions(data, compute_explained_variance, tolerance):
    """Check the indices of `data` against their definitions from Var E[y | subset]."""
    columns = range(data.X.shape[1])
    all_columns = frozenset(columns)
    subsets = itertools.chain.from_iterable(
        itertools.combinations(columns, size) for size in range(len(columns) + 1)
    )
    explained = {frozenset(subset): compute_explained_variance(list(subset)) for subset in subsets}
    permutations = list(itertools.permutations(columns))
    shapley = np.zeros(len(columns))
    for permutation, k in itertools.product(permutations, columns):
        shapley[permutation[k]] += (
            explained[frozenset(permutation[: k + 1])] - explained[frozenset(permutation[:k])]
        )
    variance = explained[all_columns]
    assert data.signal_variance == pytest.approx(variance, rel=tolerance)
    for actual, expected in (
        (data.total, [variance - explained[all_columns - {j}] for j in columns]),
        (data.first_order, [explained[frozenset([j])] for j in columns]),
        (data.shapley, shapley / len(permutations)),
    ):
        np.testing.assert_allclose(actual, np.divide(expected, variance), atol=tolerance)


@pytest.mark.parametrize(("generate", "options", "function", "bounds"), UNIFORM_CASES)
def test_true_indices_match_monte_carlo(generate, options, function, bounds):
    factor_count = options["n_factors"]
    unit_points = qmc.Sobol(2 * factor_count, seed=0).random_base2(16).T
    points = unit_points * (bounds[1] - bounds[0]) + bounds[0]
    sample, independent_sample = np.split(points, 2)
    y = function(sample)

    def compute_explained_variance(subset):
        mixed = independent_sample.copy()
        mixed[subset] = sample[subset]
        return np.cov(y, function(mixed))[0, 1]

    assert_indices_match_definitions(generate(**options), compute_explained_variance, 1e-3)


@pytest.mark.parametrize("rho", [0, 0.5, -0.7, 0.95])
@pytest.mark.parametrize("beta", [(2, -1, 0, 0.5), (1, 1, 1, 1, 1, 3)])
def test_linear_indices_match_regression_on_every_subset(rho, beta):
    data = gaussian_linear(5, 6, coefficients=beta, correlation=rho)
    sigma = float(rho) ** np.abs(np.subtract.outer(range(6), range(6)))
    covariances = sigma[:, : len(beta)] @ beta

    def compute_explained_variance(subset):
        return covariances[subset] @ np.linalg.solve(
            sigma[np.ix_(subset, subset)], covariances[subset]
        )

    assert_indices_match_definitions(data, compute_explained_variance, 1e-10)
    assert data.active == tuple(np.flatnonzero(beta)) == tuple(np.flatnonzero(data.total))


def test_linear_indices_match_a_large_sample():
    data = gaussian_linear(100_000, 6, noise=0, correlation=0.6)

    def compute_explained_variance(subset):
        x = data.X[:, subset]
        return np.var(x @ np.linalg.solve(x.T @ x, x.T @ data.y))

    assert_indices_match_definitions(data, compute_explained_variance, 0.015)


def test_shapley_effects_sum_to_one_up_to_the_factor_limit():
    assert gaussian_linear(5, 200, correlation=0.9).shapley.sum() == pytest.approx(1)
    assert sobol_g(5, a=np.zeros(1000)).shapley.sum() == pytest.approx(1)
    wide = gaussian_linear(5, 201, correlation=0.9)
    assert wide.shapley is None
    assert wide.total.shape == wide.first_order.shape == (201,)


@pytest.mark.parametrize(("generate", "options", "function", "bounds"), UNIFORM_CASES)
def test_correlated_draws_follow_gaussian_copula(generate, options, function, bounds):
    data = generate(40_000, noise=0.3, correlation=0.7, **options)
    uniform = (data.X - bounds[0]) / (bounds[1] - bounds[0])
    assert all(kstest(column, "uniform").pvalue > 1e-3 for column in uniform.T)
    columns = range(options["n_factors"])
    lags = np.abs(np.subtract.outer(columns, columns))
    np.testing.assert_allclose(np.corrcoef(norm.ppf(uniform).T), 0.7**lags, atol=0.02)
    assert kstest((data.y - function(data.X.T)) / 0.3, "norm").pvalue > 1e-3
    assert data.active == tuple(range(options["n_factors"] - 1))
    assert data.signal_variance is data.total is data.first_order is data.shapley is None


@pytest.mark.parametrize(("generate", "n_factors"), [*zip(GENERATORS, [3, 5, 8, 4], strict=True)])
def test_default_shape_and_reproducible_seed(generate, n_factors):
    data = generate()
    assert data.X.shape == (1000, n_factors)
    np.testing.assert_array_equal(data.y, generate(random_state=np.random.default_rng(0)).y)
    assert not np.array_equal(data.y, generate(random_state=1).y)


@pytest.mark.parametrize("generate", GENERATORS)
def test_peak_memory_is_close_to_data_size(generate):
    generate(correlation=0.5)  # Keeps lazy imports out of the measurement.
    tracemalloc.start()
    try:
        data = generate(200_000, 20, correlation=0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.X.nbytes + 4 * data.y.nbytes


@pytest.mark.parametrize(
    ("generate", "name", "value", "error"),
    [
        (ishigami, "n_rows", 0, ValueError),
        (ishigami, "n_rows", 1e3, TypeError),
        (friedman, "n_factors", 4, ValueError),
        (friedman, "noise", -1, ValueError),
        (friedman, "noise", np.nan, ValueError),
        (friedman, "noise", "1", TypeError),
        (ishigami, "correlation", 1, ValueError),
        (sobol_g, "a", (1, -1), ValueError),
        (sobol_g, "a", (), ValueError),
        (gaussian_linear, "coefficients", (0, 0), ValueError),
        (gaussian_linear, "coefficients", (1, np.inf), ValueError),
    ],
)
def test_invalid_option_raises_error_that_names_it(generate, name, value, error):
    with pytest.raises(error, match=f"^{name} must"):
        generate(**{name: value})
