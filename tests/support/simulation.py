"""Repeated draws of a simulated data set."""

import numpy as np


def draw_datasets(scenario, count):
    """Return `count` results of `scenario(rng)`, each from a fixed, independent random stream."""
    return [scenario(np.random.default_rng([77, seed])) for seed in range(count)]


def draw_features_and_target(scenario):
    """Return X and y of the first data set of `scenario`."""
    [(X, y, _)] = draw_datasets(scenario, 1)
    return X, y
