"""Tall tables whose weakest factors show only in all their rows.

Each generator takes a random generator and a row count. A weak factor has a noncentrality of
`WEAK_CHI_SQUARE` on all rows, so a tenth of them would seldom show it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

WEAK_CHI_SQUARE = 90


class NoisyTable(NamedTuple):
    """The columns of X in `active` matter. `importance` has all totals, where they are known."""

    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    active: set[int]
    importance: np.ndarray | None = None
    weights: np.ndarray | None = None


def compute_weak_slope(row_count):
    return (WEAK_CHI_SQUARE / row_count) ** 0.5


def draw_additive(rng, row_count):
    X = rng.standard_normal((row_count, 10))
    weak = compute_weak_slope(row_count)
    slopes = np.array([0.15, 0.1, weak, weak, weak])
    effects = X[:, 0], (X[:, 1] ** 2 - 1) / 2**0.5, X[:, 2], np.sign(X[:, 3]), X[:, 4]
    y = slopes @ effects + rng.standard_normal(row_count)
    return NoisyTable(X, y, set(range(5)), np.pad(slopes**2 / (slopes @ slopes), (0, 5)))


def draw_products(rng, row_count):
    """Column 1 acts only through column 0, and columns 2 and 3 only as a pair."""
    X = rng.standard_normal((row_count, 10))
    weak = 1.2 * compute_weak_slope(row_count)
    y = 0.15 * X[:, 0] + weak * (X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3])
    totals = np.array([0.15**2 + weak**2, weak**2, weak**2, weak**2]) / (0.15**2 + 2 * weak**2)
    return NoisyTable(X, y + rng.standard_normal(row_count), set(range(4)), np.pad(totals, (0, 6)))


def draw_proxies(rng, row_count):
    """Inactive columns are noisy functions of the active ones, and would absorb any misfit."""
    X = (rng.standard_normal((row_count, 10)) + rng.standard_normal((row_count, 1))) / 2**0.5
    signal = np.sin(2 * X[:, 0]) + (X[:, 1] > 0.3) * X[:, 0]
    X[:, 7] = signal + 0.5 * X[:, 7]
    X[:, 8] = X[:, 0] * X[:, 1] + 0.5 * X[:, 8]
    X[:, 9] = X[:, 0] + 0.3 * X[:, 9]
    y = 0.2 * signal + 1.5 * compute_weak_slope(row_count) * X[:, 2]
    return NoisyTable(X, y + rng.standard_normal(row_count), {0, 1, 2})


def draw_skewed_noise(rng, row_count):
    """The noise is lognormal, and column 5 changes only its variance."""
    X = rng.standard_normal((row_count, 10))
    noise = (rng.lognormal(size=row_count) - np.exp(0.5)) * np.exp(0.5 * X[:, 5])
    y = 0.15 * X[:, 0] + 1.3 * compute_weak_slope(row_count) * X[:, 1] + noise / noise.std()
    return NoisyTable(X, y, {0, 1})


def draw_rare_event(rng, row_count):
    X = rng.standard_normal((row_count, 10))
    log_odds = -4.6 + 0.5 * X[:, 0] + 10 * compute_weak_slope(row_count) * X[:, 1]
    return NoisyTable(X, (rng.random(row_count) < expit(log_odds)).astype(int), {0, 1})


def draw_mixed_frame(rng, row_count):
    """Labels, missing values and ties, with unequal weights."""
    X = pd.DataFrame(rng.standard_normal((row_count, 8))).add_prefix("x")
    codes, counts = rng.integers(12, size=row_count), rng.poisson(1, row_count)
    is_missing, weak = rng.random(row_count) < 0.2, 1.2 * compute_weak_slope(row_count)
    y = 0.15 * X["x0"].to_numpy() + weak * (3.6 * (codes == 5) + 2.5 * is_missing + counts)
    X["x1"] = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(12)])
    X["x2"], X["x3"] = X["x2"].mask(is_missing), counts
    y += rng.standard_normal(row_count)
    return NoisyTable(X, y, set(range(4)), weights=rng.uniform(0.5, 1.5, row_count))


NOISY_TABLES = {
    "additive": draw_additive,
    "products": draw_products,
    "proxies": draw_proxies,
    "skewed noise": draw_skewed_noise,
    "rare event": draw_rare_event,
    "mixed frame": draw_mixed_frame,
}
