"""Families that share no effect function with `copula`: networks, rules and formulas."""

import numpy as np
import pandas as pd
from scipy.special import expit

from workloads.families.problem import Problem, draw_log_uniform, draw_sizes

# Normal, gamma-like, beta-like, count, rounded and zero-inflated.
MARGINAL_TRANSFORMS = [
    lambda z: z,
    lambda z: (1 + z / 3).clip(0) ** 3,
    lambda z: 4 * expit(1.5 * z) - 2,
    lambda z: np.floor(np.exp(0.8 + 0.5 * z)) / 1.5,
    lambda z: np.round(2 * z) / 2,
    lambda z: 1.6 * np.maximum(z + 0.3, 0),
]
FORMULAS = [
    lambda a, b, c, d: (a + 3) * (b + 3) / (1 + np.exp(c)) + np.sqrt(np.abs(d)),
    lambda a, b, c, d: np.maximum(a, b) - np.minimum(c, -d),
    lambda a, b, c, d: np.hypot(a - b, c + d),
    lambda a, b, c, d: np.arctan2(a, b) + np.log(0.2 + (c - d) ** 2),
    lambda a, b, c, d: np.where(a > b, c, d),
]
# A column is detectable if its permutation sum of squares exceeds this many noise variances.
MIN_NONCENTRALITY = 200


def draw_features(rng, row_count, column_count):
    """Return centered columns with mixed marginals and one common latent factor."""
    rho = rng.choice([0, 0.3, 0.6])
    common = np.sqrt(rho) * rng.normal(size=(row_count, 1))
    z = common + np.sqrt(1 - rho) * rng.normal(size=(row_count, column_count))
    X = np.column_stack(
        [MARGINAL_TRANSFORMS[rng.integers(len(MARGINAL_TRANSFORMS))](column) for column in z.T]
    )
    return X - X.mean(axis=0)


def draw_noisy_problem(rng, X, evaluate, active_count):
    """Return `evaluate(X)` plus Laplace noise. The first `active_count` columns are active."""
    signal = evaluate(X)
    noise_variance = signal.var() * (1 / rng.uniform(0.5, 0.98) - 1)
    detectable = set()
    for j in range(active_count):
        permuted = np.where(np.arange(X.shape[1]) == j, rng.permutation(X), X)
        if np.sum((evaluate(permuted) - signal) ** 2) / 2 > MIN_NONCENTRALITY * noise_variance:
            detectable.add(j)
    y = signal + np.sqrt(noise_variance / 2) * rng.laplace(size=len(X))
    return Problem(X, y, set(range(active_count)), detectable)


def draw_relu_network(rng):
    row_count, column_count, active_count = draw_sizes(rng, rows=(500, 8000), active=(3, 8))
    hidden_weights = rng.normal(size=(active_count, 6))
    biases = rng.normal(size=6)
    output_weights = rng.normal(size=6)

    def evaluate(X):
        return (X[:, :active_count] @ hidden_weights + biases).clip(0) @ output_weights

    return draw_noisy_problem(
        rng, draw_features(rng, row_count, column_count), evaluate, active_count
    )


def draw_rule_ensemble(rng):
    """Return a sum of conjunctions of two to four thresholds."""
    row_count, column_count, active_count = draw_sizes(rng, rows=(500, 8000), active=(4, 8))
    X = draw_features(rng, row_count, column_count)
    rules = np.array_split(np.arange(active_count), rng.integers(2, active_count // 2 + 1))
    thresholds = rng.uniform(-0.3, 0.3, active_count)
    signs = rng.choice([-1, 1], active_count)

    def evaluate(X):
        is_satisfied = (X[:, :active_count] - thresholds) * signs > 0
        return sum(is_satisfied[:, rule].all(axis=1) * (-1.2) ** i for i, rule in enumerate(rules))

    return draw_noisy_problem(rng, X, evaluate, active_count)


def draw_formula(rng):
    row_count, column_count, _ = draw_sizes(rng, rows=(300, 8000))
    formula = FORMULAS[rng.integers(len(FORMULAS))]
    X = draw_features(rng, row_count, column_count)
    return draw_noisy_problem(rng, X, lambda X: formula(*X[:, :4].T), active_count=4)


def draw_noiseless_response(rng):
    """Return a deterministic y, so that the whole residual is approximation error."""
    row_count, column_count, active_count = draw_sizes(
        rng, rows=(200, 5000), columns=(8, 20), active=(2, 5)
    )
    X = draw_features(rng, row_count, column_count)
    slopes = rng.uniform(0.4, 1, (2, active_count))
    alternating_slopes = slopes[1] * (-1) ** np.arange(active_count)
    y = np.sin(X[:, :active_count] @ slopes[0]) + np.abs(X[:, :active_count] @ alternating_slopes)
    return Problem(X, y, set(range(active_count)), set(range(active_count)))


def draw_phase_shift(rng):
    """Return two linear effects and a wave in three columns. The third only shifts its phase."""
    row_count, column_count, _ = draw_sizes(rng, rows=(3000, 8000), columns=(6, 25))
    u = rng.random((row_count, column_count))
    wave = np.sin(
        rng.uniform(12, 19) * u[:, 0] + rng.uniform(12, 19) * u[:, 1] + 4 * np.pi * u[:, 2]
    )
    y = u[:, 0] + u[:, 1] + wave + 0.3 * rng.normal(size=row_count)
    return Problem(u, y, {0, 1, 2}, {0, 1, 2})


def draw_weak_moderator(rng):
    """Return a wide table in which column 1 changes the slope of column 0.

    The interaction is too weak to show in the conditional variance.
    """
    row_count, column_count, _ = draw_sizes(rng, rows=(1000, 3000), columns=(500, 1500))
    X = rng.normal(size=(row_count, column_count))
    y = X[:, 0] * (1 + np.sqrt(100 / row_count) * X[:, 1]) + rng.normal(size=row_count)
    return Problem(X, y, {0, 1}, {0, 1})


def draw_weak_levels(rng):
    """Return a categorical with hundreds of individually weak levels, beside missing values."""
    row_count = draw_log_uniform(rng, 2000, 8000)
    level_count = draw_log_uniform(rng, 100, 600)
    numeric = draw_features(rng, row_count, 8)
    codes = rng.integers(level_count, size=(2, row_count))
    level_effects = np.sqrt(20 * np.sqrt(level_count) / row_count) * rng.normal(size=level_count)
    y = numeric[:, 0] + level_effects[codes[0]] + rng.normal(size=row_count)
    is_missing = rng.random(numeric.shape) < 0.05 * (np.arange(8) > 0)
    X = pd.DataFrame(np.where(is_missing, np.nan, numeric)).rename(columns=str)
    X = X.assign(shop=pd.Categorical(codes[0]), clerk=pd.Categorical(codes[1]))
    return Problem(X, y, {0, 8}, {0, 8})


def draw_mixture(rng):
    """Return a smooth function of columns that form clusters, so that each tells of the others."""
    row_count, column_count, active_count = draw_sizes(rng, rows=(400, 4000), columns=(8, 20))
    centers, spread = (
        rng.random((draw_log_uniform(rng, 3, 50), column_count)),
        rng.uniform(0.02, 0.1),
    )
    X = rng.choice(centers, row_count) + spread * rng.normal(size=(row_count, column_count))
    slopes = rng.uniform(0.5, 1.5, active_count)
    signal = X[:, :active_count] @ slopes + np.sin(np.pi * X[:, 0] * X[:, 1])
    noise = signal.std() * rng.uniform(0.05, 0.4)
    # Only the variation within clusters tells a column from the others.
    is_detectable = row_count * (slopes * spread / noise) ** 2 > MIN_NONCENTRALITY
    y = signal + noise * rng.normal(size=row_count)
    return Problem(X, y, set(range(active_count)), set(np.flatnonzero(is_detectable).tolist()))


def draw_level_proxies(rng):
    """Return a categorical, and columns that are correlated with the effects of its levels."""
    level_count = draw_log_uniform(rng, 10, 400)
    row_count = max(level_count * draw_log_uniform(rng, 8, 30), 500)
    codes = rng.choice(level_count, row_count, p=rng.dirichlet(np.full(level_count, 2.0)))
    effects = rng.normal(size=level_count)[codes]
    numeric = rng.normal(size=(row_count, 6))
    numeric[:, :3] += rng.uniform(0.3, 1.2, 3) * effects[:, None]
    signal = effects + rng.uniform(0.5, 1) * np.tanh(numeric[:, 0])
    y = signal + rng.uniform(0.2, 0.8) * rng.normal(size=row_count)
    X = pd.DataFrame(numeric).rename(columns=str).assign(shop=pd.Categorical(codes))
    return Problem(X, y, {0, 6}, {0, 6})


STRUCTURED_FAMILIES = {
    "network": draw_relu_network,
    "rules": draw_rule_ensemble,
    "formula": draw_formula,
    "exact": draw_noiseless_response,
    "phase": draw_phase_shift,
    "moderated": draw_weak_moderator,
    "weak_levels": draw_weak_levels,
    "mixture": draw_mixture,
    "level_proxies": draw_level_proxies,
}
