"""Experimental designs in the unit cube."""

from itertools import product

import numpy as np
from scipy.stats import qmc
lazy from SALib.sample import morris  # Only the `bench` extra has SALib.

DESIGNS = "random", "latin", "sobol", "sobol_plain", "halton", "saltelli", "morris"
MORRIS_LEVEL_COUNT = 4


def make_salib_problem(input_count):
    """Return SALib's description of a unit cube in `input_count` dimensions."""
    names = [f"x{j}" for j in range(input_count)]
    return {"num_vars": input_count, "names": names, "bounds": [[0, 1]] * input_count}


def draw_design(kind, row_count, input_count, rng):
    """Return about `row_count` rows of the design `kind`, which is one of `DESIGNS`."""
    match kind:
        case "random":
            return rng.random((row_count, input_count))
        case "latin":
            return qmc.LatinHypercube(input_count, rng=rng).random(row_count)
        case "sobol":
            return qmc.Sobol(input_count, rng=rng).random_base2(round(np.log2(row_count)))
        case "sobol_plain":
            points = qmc.Sobol(input_count, scramble=False).random_base2(round(np.log2(row_count)))
            return points + 0.25 / row_count
        case "halton":
            return qmc.Halton(input_count, rng=rng).random(row_count)
        case "morris":
            problem = make_salib_problem(input_count)
            trajectory_count = row_count // (input_count + 1)
            seed = int(rng.integers(2**31))
            return morris.sample(problem, trajectory_count, MORRIS_LEVEL_COUNT, seed=seed)
        case "saltelli":
            # A, B, and A with one column from B: rows that differ in a single input.
            base_row_count = max(row_count // (input_count + 2), 4)
            a, b = np.hsplit(draw_design("sobol", base_row_count, 2 * input_count, rng), 2)
            hybrids = [np.where(np.arange(input_count) == j, b, a) for j in range(input_count)]
            return np.vstack([a, b, *hybrids])
    raise ValueError(f"kind must be one of {DESIGNS}, got {kind!r}.")


def draw_fast_design(curve_length, input_count, rng):
    """Return the extended FAST design, with SALib's frequencies and one phase for each curve."""
    harmonic_count = 4
    fast_frequency = (curve_length - 1) // (2 * harmonic_count)
    max_slow_frequency = fast_frequency // (2 * harmonic_count)
    slow_frequencies = np.arange(input_count - 1) % max_slow_frequency + 1
    if max_slow_frequency >= input_count - 1:
        slow_frequencies = np.floor(np.linspace(1, max_slow_frequency, input_count - 1))
    angles = np.linspace(0, 2 * np.pi, curve_length, endpoint=False)[:, None]
    curves = [
        angles * np.insert(slow_frequencies, column, fast_frequency) + 2 * np.pi * rng.random()
        for column in range(input_count)
    ]
    return 0.5 + np.arcsin(np.sin(np.vstack(curves))) / np.pi


def make_l27_array():
    """Return Taguchi's orthogonal array of 27 rows and 13 columns, with levels 0, 1 and 2."""
    points = np.array(list(product(range(3), repeat=3)))
    generators = [point for point in points[1:] if point[np.flatnonzero(point)[0]] == 1]
    return (points @ np.array(generators).T % 3).astype(float)
