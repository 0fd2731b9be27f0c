"""Scenarios that are held out from development. Do not tune on them.

They have the interface of `workloads.scenarios`. The columns of each draw are in a random order.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

from workloads.functions import HELD_OUT_FUNCTIONS
from workloads.scenarios import draw_gaussian, draw_uniform, make_regression, shuffle_columns


def draw_beta(rng, row_count, column_count, rho):
    return rng.beta(2, 4, size=(row_count, column_count))


def draw_equicorrelated(rng, row_count, column_count, rho):
    common = np.sqrt(rho) * rng.normal(size=(row_count, 1))
    return common + np.sqrt(1 - rho) * rng.normal(size=(row_count, column_count))


def draw_student_t(rng, row_count, column_count, rho):
    return rng.standard_t(3, size=(row_count, column_count))


def draw_bimodal(rng, row_count, column_count, rho):
    shape = row_count, column_count
    return rng.choice([-1.0, 1.0], size=shape) + 0.5 * rng.normal(size=shape)


def draw_latin_hypercube(rng, row_count, column_count, rho):
    return qmc.LatinHypercube(column_count, seed=rng).random(row_count)


def draw_bernoulli(rng, row_count, column_count, rho):
    return (rng.random((row_count, column_count)) < 0.4) * 1.0


def draw_ratings(rng, row_count, column_count, rho):
    return np.clip(np.round(3 + 1.2 * draw_gaussian(rng, row_count, column_count, rho)), 1, 5)


def draw_poisson_response(rng):
    z = draw_gaussian(rng, 1200, 18, 0.4)
    rate = np.exp(1 + 0.5 * np.tanh(z[:, 0]) + 0.5 * np.cos(2 * z[:, 1]) - 0.3 * z[:, 2])
    return z, rng.poisson(rate) * 1.0, {0, 1, 2}


def draw_circular_boundary(rng):
    z = draw_gaussian(rng, 1500, 16)
    probability = expit(1.5 * (z[:, 0] ** 2 + z[:, 1] ** 2 - 2) + 1.5 * z[:, 2])
    return z, (rng.random(1500) < probability) * 1.0, {0, 1, 2}


def draw_heavy_tailed_errors(rng):
    u = draw_uniform(rng, 900, 35, 0.6)
    signal = 3 * np.abs(2 * u[:, 0] - 1) + 3 * np.sqrt(u[:, 5]) + 2 * (u[:, 10] > 0.6)
    return u, signal + 0.7 * rng.standard_t(3, size=900), {0, 5, 10}


def draw_triplicates(rng):
    u = np.tile(draw_latin_hypercube(rng, 250, 12, 0.0), (3, 1))
    signal = np.exp(2 * u[:, 0] * u[:, 1]) + np.cos(7 * u[:, 2])
    return u, signal + 0.5 * rng.normal(size=750), {0, 1, 2}


UNSHUFFLED_SCENARIOS = {
    "impedance": make_regression(*HELD_OUT_FUNCTIONS["impedance"], (500, 15), noise=30),
    "sobol_g": make_regression(
        *HELD_OUT_FUNCTIONS["sobol_g_4"], (1500, 24), noise=0.25, features=draw_latin_hypercube
    ),
    "steps": make_regression(
        lambda x: 2 * (x[:, 0] > 0.3) + 2 * (x[:, 1] > 0.25) * (x[:, 2] < 0.35),
        active_count=3,
        shape=(800, 50),
        noise=0.8,
        features=draw_beta,
    ),
    "common_cause": make_regression(
        lambda x: x[:, 0] - x[:, 1] + 1.5 * np.sin(2 * x[:, 2]) + np.maximum(2 * x[:, 3], 0),
        active_count=4,
        shape=(1200, 25),
        rho=0.6,
        features=draw_equicorrelated,
    ),
    "saturating": make_regression(
        lambda x: 2 * np.tanh(x[:, 0] + x[:, 1]) + 3 / (1 + x[:, 2] ** 2),
        active_count=3,
        shape=(600, 20),
        features=draw_student_t,
    ),
    "product_beside_main_effect": make_regression(
        lambda x: x[:, 0] * x[:, 1] + x[:, 2], 3, (700, 14), noise=0.7, features=draw_bimodal
    ),
    "switches": make_regression(
        lambda x: x[:, 0] + 1.5 * x[:, 1] * x[:, 2] - x[:, 3] * (1 - x[:, 0] / 2),
        active_count=4,
        shape=(600, 25),
        noise=0.6,
        features=draw_bernoulli,
    ),
    "ratings": make_regression(
        lambda x: np.minimum(x[:, 0], x[:, 1]) + 0.4 * (x[:, 2] - 3) ** 2,
        active_count=3,
        shape=(900, 22),
        rho=0.4,
        noise=0.8,
        features=draw_ratings,
    ),
    "150_rows": make_regression(
        lambda x: np.exp(2 * x[:, 0]) + 2 * np.sin(5 * x[:, 1]), 2, (150, 20), rho=0.2, noise=0.7
    ),
    "counts": draw_poisson_response,
    "ring": draw_circular_boundary,
    "outlying_errors": draw_heavy_tailed_errors,
    "triplicates": draw_triplicates,
}
HELD_OUT_SCENARIOS = {
    name: shuffle_columns(scenario) for name, scenario in UNSHUFFLED_SCENARIOS.items()
}
