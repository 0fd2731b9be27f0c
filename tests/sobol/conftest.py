"""Fixtures for the tests of sensitivity analysis."""

import numpy as np
import pytest

from first_py._sobol.chaos_basis import build_categorical_basis, build_ordered_basis


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def bases(rng):
    """Bases of a heavy-tailed column, a column with missing values, and a column of 4 levels."""
    row_count = 30
    weights = rng.random(row_count) + 0.5
    heavy_tailed = rng.lognormal(0, 3, row_count)
    incomplete = np.where(rng.random(row_count) < 0.2, np.nan, rng.random(row_count))
    ordered_bases = []
    for values in heavy_tailed, incomplete:
        bin_indices = np.unique(values, return_inverse=True)[1]
        step_function = values > 0.5
        ordered_bases.append(build_ordered_basis(bin_indices, weights, values, [step_function]))
    return [*ordered_bases, build_categorical_basis(np.arange(row_count) % 4, weights)]
