"""Synthetic tables for timing. Each maps `(row_count, column_count)` to a fixed `(X, y)`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm, t

from workloads.functions import evaluate_friedman
from workloads.scenarios import draw_gaussian, draw_uniform

WEAK_COLUMN = 5
WEAK_VARIANCE_FRACTION = 0.002


def make_friedman(row_count, column_count, rho=0.0):
    rng = np.random.default_rng(0)
    shape = row_count, column_count
    u = draw_uniform(rng, *shape, rho) if rho else rng.random(shape)
    return u, evaluate_friedman(u) + rng.normal(size=row_count)


def make_weak_factor(row_count, column_count):
    """Return Friedman's problem plus a linear term with `WEAK_VARIANCE_FRACTION` of Var(y)."""
    u, y = make_friedman(row_count, column_count)
    slope = np.sqrt(12 * y.var() * WEAK_VARIANCE_FRACTION / (1 - WEAK_VARIANCE_FRACTION))
    return u, y + slope * u[:, WEAK_COLUMN]


def make_transformed_friedman(transform, row_count, column_count, rho=0.0):
    """Return Friedman's problem with `transform` of its uniform inputs as X."""
    u, y = make_friedman(row_count, column_count, rho)
    return transform(u), y


def discretize_odd_columns(u):
    """Round every second column of `u` to 2, 3, 5 or 10 levels."""
    X = u.copy()
    X[:, 1::2] = np.floor(u[:, 1::2] * np.resize([2, 3, 5, 10], u.shape[1] // 2))
    return X


def convert_to_categorical(column, level_count):
    names = [f"level {level}" for level in range(level_count)]
    return pd.Categorical.from_codes((column * level_count).astype(int), names)


def convert_to_frame(u):
    return pd.DataFrame(u).add_prefix("x")


def categorize_columns(u):
    """Return a frame in which four of every five columns of `u` have 3 to 8 levels."""
    indices = [j for j in range(u.shape[1]) if j % 5 != 3]
    categoricals = {f"x{j}": convert_to_categorical(u[:, j], 3 + j % 6) for j in indices}
    return convert_to_frame(u).assign(**categoricals)


def add_high_cardinality_column(u):
    return convert_to_frame(u).assign(x5=convert_to_categorical(u[:, 5], 5000))


def add_missing_values(u):
    return np.where(np.random.default_rng(1).random(u.shape) < 0.1, np.nan, u)


def make_clusters(row_count, column_count):
    rng = np.random.default_rng(0)
    centers = rng.random((20, column_count))
    X = centers[rng.integers(20, size=row_count)] + 0.03 * rng.normal(
        size=(row_count, column_count)
    )
    return X, evaluate_friedman(X) + 0.3 * rng.normal(size=row_count)


def make_additive(row_count, column_count, active_count):
    rng = np.random.default_rng(0)
    u = rng.random((row_count, column_count))
    return u, u[:, :active_count].sum(axis=1) + 0.1 * rng.normal(size=row_count)


def make_classes(row_count, column_count, class_count):
    u, y = make_friedman(row_count, column_count)
    return u, convert_to_categorical((y.argsort().argsort() + 0.5) / row_count, class_count)


def make_noisy_event(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    log_odds = 0.4 * (X[:, :6].sum(axis=1) + X[:, 0] * X[:, 1]) - 2
    return X, (rng.logistic(size=row_count) < log_odds).astype(float)


def make_pure_noise(row_count, column_count):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, column_count)), rng.normal(size=row_count)


def make_weak_factors(row_count, column_count, active_count, noise=3):
    """Return a sum of `active_count` uniform columns, plus `noise` times its standard deviation."""
    rng = np.random.default_rng(0)
    X = rng.random((row_count, column_count))
    signal = X[:, :active_count].sum(axis=1)
    return X, signal + noise * signal.std() * rng.normal(size=row_count)


def make_noisy_categories(row_count, column_count):
    """Return categories of 20 levels, whose effects together explain 7% of Var(y)."""
    rng = np.random.default_rng(0)
    u = rng.random((column_count, row_count))
    X = pd.DataFrame({f"x{j}": convert_to_categorical(column, 20) for j, column in enumerate(u)})
    signal = sum(rng.normal(size=20)[X[name].cat.codes] for name in X)
    return X, signal + (0.93 / 0.07) ** 0.5 * signal.std() * rng.normal(size=row_count)


def make_linear(row_count, column_count):
    """Return Gaussian columns with pairwise correlation 0.2, of which the first ten are active."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, column_count))
    X += 0.5 * rng.standard_normal((row_count, 1))
    return X, X[:, :10] @ np.linspace(1.0, 0.1, 10) + rng.standard_normal(row_count)


def make_correlated_linear(row_count, column_count, active_count):
    """Return Gaussian columns whose neighbors have correlation 0.5, and random active slopes."""
    rng = np.random.default_rng(0)
    X = draw_gaussian(rng, row_count, column_count, 0.5)
    active = rng.permutation(column_count)[:active_count]
    return X, X[:, active] @ draw_slopes(rng, active_count) + rng.normal(size=row_count)


def make_sparse_linear(row_count, column_count, active_count):
    """Return a matrix with 2% of its values stored, whose first columns are active."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((row_count, column_count), density=0.02, rng=rng, format="csr")
    signal = X[:, :active_count] @ draw_slopes(rng, active_count)
    return X, signal + 0.1 * signal.std() * rng.normal(size=row_count)


def draw_slopes(rng, count):
    return rng.uniform(0.7, 1.3, count) * rng.choice([-1, 1], count)


def make_softmax_classes(row_count, column_count, class_count):
    """Return Gaussian columns, and labels whose log odds are linear in the first five."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    log_odds = X[:, :5] @ rng.normal(0, 1.5, (5, class_count))
    return X, pd.Categorical((log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1))


TUNING_INPUTS = {
    "Gaussian": partial(make_transformed_friedman, norm.ppf),
    "correlated": partial(make_transformed_friedman, norm.ppf, rho=0.8),
    "log-normal": partial(make_transformed_friedman, lambda u: np.exp(norm.ppf(u))),
    "mixed discrete": partial(make_transformed_friedman, discretize_odd_columns),
    "tied": partial(make_transformed_friedman, lambda u: np.floor(5 * u)),
}
# The neighbor search was not tuned on these.
HELD_OUT_INPUTS = {
    "heavy tails": partial(make_transformed_friedman, t(2).ppf),
    "clusters": make_clusters,
    "15 active factors": partial(make_additive, active_count=15),
    "mostly categorical": partial(make_transformed_friedman, categorize_columns),
    "missing values": partial(make_transformed_friedman, add_missing_values),
    "10 classes": partial(make_classes, class_count=10),
    "5,000 levels": partial(make_transformed_friedman, add_high_cardinality_column),
}
