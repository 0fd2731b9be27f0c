"""The univariate bases of the polynomial chaos expansion, and their products."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py._sobol.chaos_basis import assign_bins, evaluate_terms


def test_basis_functions_are_centered_and_orthonormal(bases):
    for basis in bases:
        functions = np.vstack([np.ones(len(basis.probabilities)), basis.functions])
        gram = functions * basis.probabilities @ functions.T
        assert_allclose(gram, np.eye(len(functions)), atol=1e-9)


def test_categorical_basis_has_one_function_fewer_than_levels(bases):
    assert bases[-1].functions.shape == (3, 4)


def test_merged_bins_are_ordered_and_separate_extreme_and_missing_values(rng):
    values = np.append(rng.lognormal(size=50_000), [np.nan] * 2)
    bin_indices = assign_bins(values)[np.argsort(values)]
    assert set(np.diff(bin_indices)) == {0, 1}
    assert 512 < bin_indices[-1] < 1024
    assert np.diff(bin_indices[-8:]).tolist() == [1] * 6 + [0]


def test_variance_under_product_measure_is_sum_of_squared_coefficients(bases, rng):
    terms = np.array([[1, 0, 0], [2, 1, 0], [0, 3, 2], [1, 1, 1]], np.int16)
    full_grid = np.array(list(product(*(range(len(basis.probabilities)) for basis in bases))))
    grid_bases = [
        replace(basis, bin_indices=bin_indices)
        for basis, bin_indices in zip(bases, full_grid.T, strict=True)
    ]
    probabilities = np.prod(
        [basis.probabilities[basis.bin_indices] for basis in grid_bases], axis=0
    )
    coefficients = rng.normal(size=len(terms))
    variance = probabilities @ (coefficients @ evaluate_terms(grid_bases, terms)) ** 2
    assert variance == pytest.approx(coefficients @ coefficients)
