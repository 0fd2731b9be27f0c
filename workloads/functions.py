"""The registry of test functions for sensitivity analysis, and their true Sobol' indices.

Each function maps `u`, of shape (row_count, input_count) in the unit cube, to a response.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, sobol_indices, uniform

from first_py import datasets


class CubeFunction(NamedTuple):
    evaluate: Callable[[np.ndarray], np.ndarray]
    input_count: int


def scale_to_bounds(u, *bounds):
    """Return the columns of `u` as rows, each scaled to its (low, high) in `bounds`."""
    low, high = np.array(bounds).T
    return (low + (high - low) * u).T


def convert_to_normal(u):
    return norm.ppf(np.clip(u, 1e-9, 1 - 1e-9))


def evaluate_ishigami(u):
    a, b, c = np.pi * (2 * u[:, :3].T - 1)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def evaluate_sobol_g(u, coefficients=(0, 1, 4.5, 9, 99, 99, 99, 99)):
    a = np.array(coefficients)
    return np.prod((np.abs(4 * u[:, : len(a)] - 2) + a) / (1 + a), axis=1)


def evaluate_friedman(u):
    return (
        10 * np.sin(np.pi * u[:, 0] * u[:, 1])
        + 20 * (u[:, 2] - 0.5) ** 2
        + 10 * u[:, 3]
        + 5 * u[:, 4]
    )


def evaluate_borehole(u):
    """Return the flow of water through a borehole. The symbols are the literature's."""
    rw, r, tu, hu, tl, hl, length, kw = scale_to_bounds(
        u,
        (0.05, 0.15),
        (100, 50000),
        (63070, 115600),
        (990, 1110),
        (63.1, 116),
        (700, 820),
        (1120, 1680),
        (9855, 12045),
    )
    log_ratio = np.log(r / rw)
    resistance = log_ratio * (1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl)
    return 2 * np.pi * tu * (hu - hl) / resistance


def evaluate_piston(u):
    """Return the cycle time of a piston. The symbols are the literature's."""
    m, s, v0, k, p0, ta, t0 = scale_to_bounds(
        u,
        (30, 60),
        (0.005, 0.02),
        (0.002, 0.01),
        (1000, 5000),
        (90000, 110000),
        (290, 296),
        (340, 360),
    )
    force = p0 * s + 19.62 * m - k * v0 / s
    gas_energy = p0 * v0 * ta / t0
    volume = s / (2 * k) * (np.sqrt(force**2 + 4 * k * gas_energy) - force)
    return 2 * np.pi * np.sqrt(m / (k + s**2 * gas_energy / volume**2))


def evaluate_robot_arm(u):
    return np.abs(np.sum(u[:, 4:] * np.exp(2j * np.pi * np.cumsum(u[:, :4], axis=1)), axis=1))


def evaluate_quadratic(u):
    """Return a quadratic form in twelve inputs, in which every input and every pair is active."""
    x = 2 * u - 1
    rng = np.random.default_rng(1)
    return x @ rng.normal(size=12) + np.sum(x @ (0.5 * rng.normal(size=(12, 12))) * x, axis=1)


def evaluate_oakley_ohagan(u):
    """Return a function of Oakley and O'Hagan's form: fifteen normal inputs in three tiers."""
    x = convert_to_normal(u)
    rng = np.random.default_rng(2)
    a = rng.random((3, 15)) * np.repeat([0.1, 0.5, 1.5], 5)
    quadratic_form = np.sum(x @ (0.2 * rng.normal(size=(15, 15))) * x, axis=1)
    return x @ a[0] + np.sin(x) @ a[1] + np.cos(x) @ a[2] + quadratic_form


def evaluate_triple_product(u):
    return np.prod(2 * u[:, :3] - 1, axis=1)


def evaluate_threshold(u):
    return (u[:, 0] + 0.5 * u[:, 1] > 0.9) * (1 + u[:, 2]) + 0.5 * u[:, 3]


def evaluate_lognormal_product(u):
    return np.exp(convert_to_normal(u) @ [0.5, 0.4, 0.3, 0.2, 0.1, 0])


def evaluate_impedance(u):
    resistance = 300 * u[:, 0]
    frequency = 400 + 1200 * u[:, 1]
    return np.hypot(resistance, 0.3 * frequency * u[:, 2])


TUNING_FUNCTIONS = {
    "ishigami": CubeFunction(evaluate_ishigami, 3),
    "ishigami_inert": CubeFunction(evaluate_ishigami, 10),
    "sobol_g": CubeFunction(evaluate_sobol_g, 8),
    "friedman": CubeFunction(evaluate_friedman, 10),
    "borehole": CubeFunction(evaluate_borehole, 8),
    "piston": CubeFunction(evaluate_piston, 7),
    "robot_arm": CubeFunction(evaluate_robot_arm, 8),
    "quadratic": CubeFunction(evaluate_quadratic, 12),
    "waves": CubeFunction(evaluate_oakley_ohagan, 15),
    "triple": CubeFunction(evaluate_triple_product, 5),
    "threshold": CubeFunction(evaluate_threshold, 6),
    "lognormal_product": CubeFunction(evaluate_lognormal_product, 6),
}
HELD_OUT_FUNCTIONS = {
    "impedance": CubeFunction(evaluate_impedance, 3),
    "sobol_g_4": CubeFunction(partial(evaluate_sobol_g, coefficients=(0.0, 0.5, 1.0, 1.5)), 4),
}
FUNCTIONS = TUNING_FUNCTIONS | HELD_OUT_FUNCTIONS

# The generators of `first_py.datasets`, whose indices are exact, Shapley effects included.
ANALYTIC_DATASETS = {
    "Ishigami": datasets.ishigami,
    "Friedman": datasets.friedman,
    # Without the usual four terms at a = 99: those are nearly inert, which is a separate case.
    "Sobol' g": partial(datasets.sobol_g, a=(0, 1, 4.5, 9)),
    "correlated linear": partial(datasets.gaussian_linear, correlation=0.5),
}

UNIVARIATE_FUNCTIONS = [
    lambda v: v,
    lambda v: v**2,
    lambda v: v**3,
    lambda v: np.expm1(v) / np.expm1(1),
    lambda v: 0.5 * np.sin(2 * np.pi * v),
    lambda v: (v > 0.5) * 1.0,
    lambda v: 4 * (v - 0.5) ** 2,
    lambda v: 0.1 / (v + 0.1),
    lambda v: np.abs(v - 0.35),
]


def draw_function(seed):
    """Return a random sum of main effects, pairs and triples in 4 to 20 inputs.

    It follows Becker's metafunction (2020). Each `seed` from 100 up is for tuning.
    """
    rng = np.random.default_rng([7, seed])
    input_count = int(rng.integers(4, 21))
    transform_indices = rng.integers(len(UNIVARIATE_FUNCTIONS), size=input_count)
    transforms = [UNIVARIATE_FUNCTIONS[index] for index in transform_indices]
    interaction_orders = [2] * (input_count // 2) + [3] * (input_count // 4)
    terms = [[j] for j in range(input_count)]
    terms += [rng.choice(input_count, order, replace=False) for order in interaction_orders]
    weights = rng.normal(size=len(terms)) * np.where(rng.random(len(terms)) < 0.3, 3, 0.4)

    def evaluate(u):
        z = np.column_stack([transform(u[:, j]) for j, transform in enumerate(transforms)])
        return sum(
            weight * z[:, term].prod(axis=1) for weight, term in zip(weights, terms, strict=True)
        )

    return CubeFunction(evaluate, input_count)


def get_function(name):
    """Return `FUNCTIONS[name]`, or `draw_function(3)` if `name` is "random 3"."""
    return FUNCTIONS[name] if name in FUNCTIONS else draw_function(int(name.split()[1]))


@cache
def compute_true_indices(name, level_count=None, log2_sample_size=18):
    """Return the first-order and total indices of function `name`, by quasi-Monte Carlo.

    Inputs are uniform on [0, 1], or on `level_count` equally spaced levels.
    """
    evaluate, input_count = get_function(name)

    def discretize(u):
        return u if level_count is None else np.floor(u * level_count) / (level_count - 1)

    result = sobol_indices(
        func=lambda x: evaluate(discretize(x.T)),
        n=2**log2_sample_size,
        dists=[uniform()] * input_count,
        rng=0,
    )
    return result.first_order, result.total_order
