"""Simulations whose contributions, interactions or false discoveries are known.

Seeds from 5,000 up are for tuning. The benchmarks start at 0.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit, ndtr

from workloads.families.problem import Problem, draw_log_uniform
from workloads.seeding import make_rng

COLUMN_COUNT, ACTIVE_COUNT = 10, 6
# The rows on which each term is standardized, and its means are estimated.
POPULATION_SIZE = 50_000
# Functions of a standard normal variable.
SHAPES = [
    lambda z: z,
    lambda z: z**2,
    lambda z: np.sin(2 * z),
    lambda z: np.tanh(2 * z),
    lambda z: np.maximum(z, 0),
    lambda z: (z > 0.3).astype(float),
    np.abs,
    lambda z: np.exp(z / 2),
]
# How X shows a normal variable: as it is, as uniform, or skewed.
MARGINALS = [lambda z: z, ndtr, lambda z: np.exp(0.7 * z)]


@dataclass
class SumOfProducts:
    """A sum of main effects and products of two centered functions, in equicorrelated inputs.

    Each of `terms` is a coefficient, and a mapping from a column to the index of its shape.
    """

    correlation: float
    marginals: np.ndarray
    terms: list[tuple[float, dict[int, int]]]
    population: np.ndarray | None = None

    @property
    def pairs(self):
        return {tuple(sorted(parts)) for _, parts in self.terms if len(parts) == 2}

    def draw_latent(self, rng, row_count):
        common, own = rng.normal(size=(row_count, 1)), rng.normal(size=(row_count, COLUMN_COUNT))
        return np.sqrt(self.correlation) * common + np.sqrt(1 - self.correlation) * own

    def convert_to_inputs(self, latent):
        return np.column_stack(
            [MARGINALS[m](z) for m, z in zip(self.marginals, latent.T, strict=True)]
        )

    def compute_contributions(self, latent):
        """Return the exact interventional Shapley values, of shape (rows, columns)."""
        contributions = np.zeros(latent.shape)
        for coefficient, parts in self.terms:
            values, reference = np.ones(len(latent)), np.ones(POPULATION_SIZE)
            for column, shape in parts.items():
                sample = SHAPES[shape](self.population[:, column])
                values *= SHAPES[shape](latent[:, column]) - sample.mean()
                reference *= sample - sample.mean()
            values = coefficient * (values - reference.mean()) / reference.std()
            contributions[:, list(parts)] += values[:, None] / len(parts)
        return contributions


def draw_function(seed, correlation, pair_count, response="number"):
    """Return a random `SumOfProducts` with `pair_count` pairs, and a noisy sample X, y of it.

    `response` is "number", "positive" for one that is shifted above 0, or "class" for a flag whose
    log-odds are the function.
    """
    rng = make_rng(f"explanations {correlation} {pair_count} {response}", seed)
    all_pairs = list(combinations(range(ACTIVE_COUNT), 2))
    column_sets = [(column,) for column in range(ACTIVE_COUNT)]
    column_sets += [all_pairs[index] for index in rng.permutation(len(all_pairs))[:pair_count]]
    terms = [
        (rng.choice([-1, 1]) * rng.uniform(0.6, 1.4), {c: rng.integers(len(SHAPES)) for c in cs})
        for cs in column_sets
    ]
    function = SumOfProducts(correlation, rng.integers(len(MARGINALS), size=COLUMN_COUNT), terms)
    function.population = function.draw_latent(rng, POPULATION_SIZE)
    rows = (3000, 10_000) if response == "class" else (500, 5000)
    latent = function.draw_latent(rng, draw_log_uniform(rng, *rows))
    signal = function.compute_contributions(latent).sum(axis=1)
    if response == "class":
        y = rng.random(len(signal)) < expit(signal)
    else:
        r_squared = rng.uniform(0.6, 0.97)
        y = signal + signal.std() * np.sqrt(1 / r_squared - 1) * rng.normal(size=len(signal))
        y -= y.min() if response == "positive" else 0
    return function, function.convert_to_inputs(latent), y


def draw_weak_factors(seed, row_count=500, column_count=500, active_count=20):
    """Return a problem with equal linear effects of normal inputs, and an R² of 0.5."""
    rng = make_rng("weak factors", seed)
    X = rng.normal(size=(row_count, column_count))
    y = X[:, :active_count].sum(axis=1) / np.sqrt(active_count) + rng.normal(size=row_count)
    return Problem(X, y, set(range(active_count)), set(range(active_count)))
