"""`DesignMatrix`: its products against NumPy's, and the sharing of its workspace."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from first_py._model.design_matrix import DesignMatrix


@pytest.mark.parametrize(
    ("term_count", "other_count", "row_count"), [(1, 1, 3), (4, 3, 1024), (7, 5, 2500)]
)
def test_products_have_double_precision(term_count, other_count, row_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2 * term_count, row_count)).astype(np.float32)
    others = rng.normal(size=(other_count, row_count)).astype(np.float32)
    indices = rng.permutation(len(values))[:term_count]
    design = DesignMatrix.from_values(values).select_terms(indices)
    dense, series = values[indices].astype(np.float64), others.astype(np.float64)
    coefficients = rng.normal(size=(term_count, other_count))
    assert_allclose(design.multiply_terms(others), dense @ series.T, atol=1e-11, rtol=0)
    assert_allclose(design.multiply_series(series), dense @ series.T, atol=1e-11, rtol=0)
    expected = series - coefficients.T @ dense
    assert_allclose(design.subtract_from(series, coefficients), expected, atol=1e-13, rtol=0)


def test_matrices_that_share_a_workspace_do_not_overwrite_each_other():
    values = np.random.default_rng(0).random((40, 5), np.float32)
    base = DesignMatrix.from_values(values[:1]).append_terms(values, np.array([1]))
    # These exceed the capacity of the first workspace.
    extensions = [base.append_terms(values, np.array([index])) for index in range(40)]
    for index, extension in enumerate(extensions):
        assert_array_equal(extension.to_array(), values[[0, 1, index]])
    assert_array_equal(pickle.loads(pickle.dumps(extensions[3])).to_array(), values[[0, 1, 3]])


@pytest.mark.parametrize(("series_count", "row_count"), [(1, 5), (3, 16), (6, 1037)])
def test_single_precision_subtraction_matches_numpy(series_count, row_count):
    rng = np.random.default_rng(0)
    terms, values = (rng.random((count, row_count), np.float32) for count in (7, series_count))
    coefficients, indices = rng.normal(size=(3, series_count)), np.array([5, 0, 2])
    design = DesignMatrix.from_values(terms).select_terms(indices)
    difference = design.subtract_from(values, coefficients)
    np.testing.assert_allclose(difference, values - coefficients.T @ terms[indices], atol=1e-5)
