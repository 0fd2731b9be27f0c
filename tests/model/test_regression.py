"""`BasisRegression`: its least-squares fit, and its updates."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from first_py._model.basis import LINEAR
from tests.support.binned_datasets import fit_regression, make_binned_dataset

INTERCEPT = ()


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(40, 300), st.integers(1, 3))
def test_fit_matches_lstsq_on_a_rank_deficient_design(seed, row_count, output_count):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((row_count, 2)), rng.integers(3, size=row_count)])
    dataset = make_binned_dataset(X, rng.normal(size=(row_count, output_count)))
    # Five basis functions of a column with three values are linearly dependent.
    terms = [((2, basis_index),) for basis_index in range(5)]
    terms += [((0, i), (1, j)) for i, j in rng.integers(8, size=(4, 2)).tolist()]
    design = dataset.bins.evaluate_terms([INTERCEPT, *terms]).T
    expected = design @ np.linalg.lstsq(design, dataset.response.T, rcond=1e-6)[0]
    assert_allclose(fit_regression(dataset, terms).compute_fitted_values(), expected.T, atol=1e-5)


def test_update_adds_and_removes_terms_by_log_likelihood_thresholds():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 3))
    dataset = make_binned_dataset(X, X[:, 1] + 0.1 * rng.normal(size=1000))
    initial_term, active_term, null_term = (((column, LINEAR),) for column in range(3))
    regression, candidates = fit_regression(dataset, [initial_term]), [active_term, null_term]
    updated = regression.add_terms(candidates, entry_costs=np.full(2, 5.0), exit_cost=5.0)
    assert updated.terms == [INTERCEPT, active_term]
    assert regression.add_terms(candidates, entry_costs=np.full(2, 1e5)) is regression


def test_restricting_terms_matches_a_new_fit():
    rng = np.random.default_rng(0)
    X = rng.random((500, 1)) + 0.2 * rng.random((500, 3))
    dataset = make_binned_dataset(X, X.sum(axis=1) + rng.normal(size=500))
    terms = [((column, basis_index),) for column in range(3) for basis_index in range(4)]
    full, expected = fit_regression(dataset, terms), fit_regression(dataset, terms[:8])
    assert_allclose(full.restrict_terms([0, 1]).residuals, expected.residuals, atol=1e-9)
    rss_increase = np.sum(expected.residuals**2) - np.sum(full.residuals**2)
    assert_allclose(full.compute_partial_sum_of_squares([9, 10, 11, 12]), rss_increase)
