"""Multiple-testing corrections: Holm, Benjamini-Hochberg and weighted Bonferroni."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from first_py._inference.hypotheses import make_smoother_hypothesis
from first_py._inference.multiple_testing import apply_benjamini_hochberg, apply_holm
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import get_basis_dictionary
from first_py._model.hyperparameters import ALPHA_WEIGHTS
from tests.support.binned_datasets import make_binned_dataset

ROW_COUNT = 300


def make_uniform_dataset(column_count):
    rng = np.random.default_rng(0)
    return make_binned_dataset(rng.random((ROW_COUNT, column_count)), rng.random(ROW_COUNT))


def test_holm_matches_a_worked_example():
    adjusted = np.exp(apply_holm(np.log([0.04, 0.01, 0.03])))
    np.testing.assert_allclose(adjusted, [0.06, 0.03, 0.06])


def test_benjamini_hochberg_matches_scipy():
    p_values = np.random.default_rng(3).random(50) ** 4
    expected = stats.false_discovery_control(p_values) <= 0.1
    np.testing.assert_array_equal(apply_benjamini_hochberg(np.log(p_values), 0.1), expected)


def test_alpha_weights_sum_to_at_most_one():
    assert sum(ALPHA_WEIGHTS.values()) == pytest.approx(1)
    # A cost is the negative logarithm of a Bonferroni weight.
    model = SelectionModel.create_empty(make_uniform_dataset(6))
    assert np.exp(-model.column_costs).sum() == pytest.approx(1)
    subsets = [subset for size in range(1, 7) for subset in combinations(range(6), size)]
    smoother_weight = sum(
        np.exp(-make_smoother_hypothesis(model, subset).cost) for subset in subsets
    )
    assert ALPHA_WEIGHTS["smoother"] / 2 < smoother_weight <= ALPHA_WEIGHTS["smoother"]


def test_weights_of_correlated_basis_functions_control_family_wise_error():
    alpha = 0.01
    bins, dictionary = make_uniform_dataset(2).bins, get_basis_dictionary()
    basis_indices = np.flatnonzero(
        dictionary.resolutions[: dictionary.ordered_count] <= bins.max_resolutions[0]
    )
    basis_values = bins.evaluate_terms([((0, int(index)),) for index in basis_indices])
    basis_values /= np.linalg.norm(basis_values, axis=1, keepdims=True) + 1e-12
    alpha_weights = np.array([bins.get_alpha_weight(0, index) for index in basis_indices])
    critical_values = stats.norm.isf(alpha * alpha_weights / 2)
    z_scores = np.random.default_rng(0).normal(size=(40_000, ROW_COUNT)) @ basis_values.T
    family_wise_error = (np.abs(z_scores) > critical_values).any(axis=1).mean()
    assert alpha / 2 < family_wise_error <= 1.1 * alpha
