"""Selection problems with a fixed size and function.

A scenario maps a NumPy generator to `(X, y, active_columns)`. Outside `BASIC_SCENARIOS`, X may be a
data frame and y may be text. The tests store reference values for draws of `BASIC_SCENARIOS`.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm

from workloads.functions import evaluate_friedman, evaluate_ishigami


def draw_gaussian(rng, row_count, column_count, rho=0.0):
    """Return standard normal columns with correlation `rho ** abs(i - j)`."""
    z = rng.normal(size=(row_count, column_count))
    for j in range(1, column_count):
        z[:, j] = rho * z[:, j - 1] + np.sqrt(1 - rho**2) * z[:, j]
    return z


def draw_uniform(rng, row_count, column_count, rho=0.0):
    return norm.cdf(draw_gaussian(rng, row_count, column_count, rho))


def draw_ternary(rng, row_count, column_count, rho):
    return rng.integers(0, 3, size=(row_count, column_count)).astype(float)


def draw_lognormal(rng, row_count, column_count, rho):
    return np.exp(draw_gaussian(rng, row_count, column_count, rho))


def make_regression(evaluate, active_count, shape, *, rho=0.0, noise=1.0, features=draw_uniform):
    """Return the scenario y = evaluate(X) + noise × N(0, 1), X = features(rng, *shape, rho)."""

    def draw_regression(rng):
        X = features(rng, *shape, rho)
        return X, evaluate(X) + noise * rng.normal(size=len(X)), set(range(active_count))

    return draw_regression


def shuffle_columns(scenario):
    """Return `scenario` with the columns of each draw in a random order."""

    def draw_shuffled(rng):
        X, y, active = scenario(rng)
        order = rng.permutation(X.shape[1])
        return X[:, order], y, {index for index, source in enumerate(order) if source in active}

    return draw_shuffled


def draw_binary_response(rng):
    u = draw_uniform(rng, 1000, 30, 0.5)
    return u, (rng.random(1000) < norm.cdf((evaluate_ishigami(u) - 3.5) / 2)) * 1.0, {0, 1, 2}


def draw_skewed_columns(rng):
    z = draw_gaussian(rng, 1000, 30, 0.3)
    y = np.sin(2 * z[:, 0]) + z[:, 1] * np.tanh(z[:, 2]) + 0.5 * rng.normal(size=1000)
    return np.exp(1.5 * z), y, {0, 1, 2}


def make_replicated_runs(point_count, replicate_count):
    """Return a scenario with `replicate_count` noisy runs at each of `point_count` points."""

    def draw_replicated_runs(rng):
        u = np.repeat(draw_uniform(rng, point_count, 10), replicate_count, axis=0)
        return u, evaluate_ishigami(u) + rng.normal(size=len(u)), {0, 1, 2}

    return draw_replicated_runs


def draw_replicated_factorial(rng):
    X = np.tile(np.indices((3, 3, 2, 2)).reshape(4, -1).T, (8, 1)).astype(float)
    return X, (X[:, 0] == 1) + X[:, 1] / 2 + 0.5 * rng.normal(size=len(X)), {0, 1}


BASIC_SCENARIOS = {
    "pure_noise": make_regression(lambda x: 0.0, 0, (1000, 30)),
    "ishigami": make_regression(evaluate_ishigami, 3, (1000, 30)),
    "ishigami_rho_0.9": make_regression(evaluate_ishigami, 3, (1000, 30), rho=0.9),
    "ishigami_noisy": make_regression(evaluate_ishigami, 3, (1000, 30), noise=4),
    "friedman": make_regression(evaluate_friedman, 5, (1000, 30)),
    "friedman_rho_0.5": make_regression(evaluate_friedman, 5, (1000, 30), rho=0.5),
    "friedman_rho_0.9": make_regression(evaluate_friedman, 5, (1000, 30), rho=0.9),
    "friedman_300_rows": make_regression(evaluate_friedman, 5, (300, 30)),
    "friedman_noisy": make_regression(evaluate_friedman, 5, (2000, 20), noise=5),
    "binary": draw_binary_response,
    "weak": make_regression(
        lambda x: np.sin(6 * x[:, 0]) + 1.5 * x[:, 1], 2, (1000, 30), noise=1.2
    ),
    "skewed": draw_skewed_columns,
    "heavy_tails": make_regression(
        lambda x: x[:, :3].sum(1), 3, (1000, 30), rho=0.3, features=draw_lognormal
    ),
    "eight_linear": make_regression(
        lambda x: x[:, :8].sum(1), 8, (1000, 20), features=draw_gaussian
    ),
    "discrete": make_regression(
        lambda x: x[:, 0] * (x[:, 1] == 1) + 0.7 * (x[:, 2] == 2),
        3,
        (1000, 20),
        features=draw_ternary,
    ),
    "80_rows": make_regression(
        lambda x: x[:, 0] + 1.5 * np.abs(x[:, 1]),
        2,
        (80, 8),
        rho=0.3,
        noise=0.5,
        features=draw_gaussian,
    ),
    "pure_interaction": make_regression(
        lambda x: (2 * x[:, 0] - 1) * (2 * x[:, 1] - 1), 2, (1000, 30), noise=0.15
    ),
    "replicated_runs": make_replicated_runs(point_count=500, replicate_count=2),
    "replicated_factorial": draw_replicated_factorial,
}


def draw_categoricals(rng):
    u = draw_uniform(rng, 1000, 10)
    codes = rng.integers(0, [2, 3, 4, 6, 12] * 2, size=(1000, 10))
    level_effects = np.array([0.0, 1.5, -1.0, 0.5, -1.5, 1.0])
    y = level_effects[codes[:, 3]] + 2 * (codes[:, 6] == 1) * u[:, 4] + 0.5 * rng.normal(size=1000)
    labels = pd.DataFrame(np.array(list("abcdefghijkl"))[codes]).add_prefix("c")
    return labels.join(pd.DataFrame(u).add_prefix("u")), y, {3, 6, 14}


def draw_missing_values(rng):
    """Return X with 10% of its values missing. Only the missingness of column 7 affects y."""
    u = draw_uniform(rng, 1000, 15)
    is_missing = rng.random(u.shape) < 0.1
    y = np.sin(6 * u[:, 2]) + 2 * u[:, 11] + 2 * is_missing[:, 7] + 0.5 * rng.normal(size=1000)
    return np.where(is_missing, np.nan, u), y, {2, 7, 11}


def draw_four_classes(rng):
    z = draw_gaussian(rng, 1000, 20, 0.3)
    utility = np.column_stack([2 * z[:, 4], -2 * z[:, 4], 2 * z[:, 9], 1.5 * z[:, 17] ** 2 - 1])
    codes = (utility + rng.gumbel(size=utility.shape)).argmax(1)
    return z, np.array(["north", "south", "east", "west"])[codes], {4, 9, 17}


def draw_heteroscedastic_noise(rng):
    u = draw_uniform(rng, 1000, 25)
    y = 3 * u[:, 20] + np.cos(5 * u[:, 6]) + (0.1 + 2 * u[:, 20] ** 2) * rng.normal(size=1000)
    return u, y, {6, 20}


EXTENDED_SCENARIOS = {
    "friedman_shuffled": shuffle_columns(make_regression(evaluate_friedman, 5, (700, 40), rho=0.5)),
    "ishigami_3000_rows": shuffle_columns(
        make_regression(evaluate_ishigami, 3, (3000, 10), noise=3)
    ),
    "categoricals": draw_categoricals,
    "missing_values": draw_missing_values,
    "four_classes": draw_four_classes,
    "heteroscedastic": draw_heteroscedastic_noise,
    "high_frequency": shuffle_columns(
        make_regression(lambda x: np.sin(40 * x[:, 0]) + 2 * x[:, 1], 2, (1000, 20), noise=0.4)
    ),
    "wide": shuffle_columns(
        make_regression(lambda x: np.sin(6 * x[:, 0]) + 2 * x[:, 1], 2, (200, 300), noise=0.3)
    ),
}


def make_null_scenario(draw_response):
    """Return a scenario in which y is `draw_response(rng, row_count)`, independent of X."""
    return lambda rng: (draw_uniform(rng, 1000, 30), draw_response(rng, 1000), set())


NULL_SCENARIOS = {
    "normal": make_null_scenario(lambda rng, row_count: rng.normal(size=row_count)),
    "heavy_tailed": make_null_scenario(lambda rng, row_count: rng.standard_t(2, size=row_count)),
    "binary": make_null_scenario(lambda rng, row_count: (rng.random(row_count) < 0.3) * 1.0),
}

# In "near_copy", the active column and its copy. Selecting either one is correct.
NEAR_COPY_COLUMNS = 1, 9


def draw_near_copy(rng):
    """Return X with a copy of an active column, plus noise of 5% of its standard deviation."""
    original, copy = NEAR_COPY_COLUMNS
    u = draw_uniform(rng, 1000, 10)
    u[:, copy] = u[:, original] + 0.05 * u[:, original].std() * rng.normal(size=1000)
    return u, evaluate_ishigami(u) + rng.normal(size=1000), {0, 1, 2}


DUPLICATE_SCENARIOS = {
    "twenty_replicates": make_replicated_runs(point_count=200, replicate_count=20),
    "replicated_factorial": draw_replicated_factorial,
    "near_copy": draw_near_copy,
}
