"""Basis functions evaluated on binned columns, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, rankdata

from first_py._model.basis import LINEAR, QUADRATIC
from tests.support.binned_datasets import make_binned_dataset

NORMAL_SCORE = 0  # its index in the basis dictionary


@pytest.mark.parametrize("rescale", [True, False])
def test_basis_functions_match_closed_forms_in_the_quantile(rescale):
    rng = np.random.default_rng(0)
    dataset = make_binned_dataset(rng.lognormal(size=(5000, 1)), rng.random(5000), rescale=rescale)
    quantiles = (rankdata(dataset.table.features.values[0]) - 0.5) / 5000
    terms = [((0, basis_index),) for basis_index in (NORMAL_SCORE, LINEAR, QUADRATIC)]
    normal_scores, linear, quadratic = dataset.bins.evaluate_terms(terms)
    assert_allclose(normal_scores, norm.ppf(quantiles), atol=0.03)
    assert_allclose(linear, quantiles - 0.5, atol=1e-3)
    assert_allclose(quadratic, (quantiles - 0.5) ** 2 - 1 / 12, atol=1e-3)


def test_interaction_term_is_the_product_of_a_basis_function_and_a_centered_indicator():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600), "c": rng.choice(list("abc"), 600, p=[0.2, 0.7, 0.1])})
    bins = make_binned_dataset(X, rng.random(600)).bins
    linear, indicator = (0, LINEAR), (1, bins.get_level_indicator(0))  # of the most frequent level
    linear_values, indicator_values, product_values = bins.evaluate_terms(
        [(linear,), (indicator,), (linear, indicator)]
    )
    assert_allclose(product_values, linear_values * indicator_values)
    frequency = np.mean(X["c"] == "b")
    assert_allclose(np.unique(indicator_values), [-frequency, 1 - frequency], atol=1e-6)
