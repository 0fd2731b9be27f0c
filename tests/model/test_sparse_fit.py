"""`SparseSearch`, against least squares on the terms that it returns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py._inference.selection_model import ModelSpecification, SelectionModel
from first_py._model.basis import RAW_VALUE
from first_py._model.raw_values import attach_raw_values
from first_py._model.regression import BasisRegression
from first_py._model.sparse_fit import SparseSearch
from tests.support.binned_datasets import make_binned_dataset


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_linear_terms_replace_those_that_imitate_them(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(500, 3))
    dataset = make_binned_dataset(X, X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=500))
    terms = [((column, RAW_VALUE),) for column in range(3)]
    model = SelectionModel.from_specification(dataset, ModelSpecification((0, 1)))
    bins = attach_raw_values(dataset, lambda column, rows: X[rows, column], terms).bins
    old = model.regression.replace_bins(bins).replace_response(dataset.response)
    search = SparseSearch(old, 12, terms, np.full(3, 12))
    fit, old_fit = search.select_terms(), search.select_old_terms()
    assert fit.terms == terms[:2]
    assert set(old_fit.terms) <= set(old.terms)
    assert fit.loss < old_fit.loss
    for each in fit, old_fit:
        refit = BasisRegression.fit_terms(bins, old.whitener, dataset.response, each.terms)
        expected = np.sum(refit.residuals**2) / np.sum(old.residuals**2)
        assert each.rss_ratio == pytest.approx(expected, rel=1e-4)
