"""Histogram-based screening scores, against direct inner products.

A score is a term's log-likelihood gain plus the logarithm of its Bonferroni weight.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py._kernels.histogram import BIN_SUBDIVISIONS
from first_py._model import binning
from first_py._model.basis import LINEAR, get_basis_dictionary
from first_py._model.screening import screen_terms
from tests.support.binned_datasets import make_binned_dataset

COLUMNS = np.array([1, 2])


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    return make_binned_dataset(X, (X[:, 1] - 0.5) * X[:, 2] + 0.2 * rng.normal(size=3000))


@pytest.fixture(scope="module")
def residuals(dataset):
    return (dataset.response - dataset.response.mean()) / dataset.response.std()


def find_best_term(screen, bins, residuals):
    """Return the term with the highest score in `screen`, and that score computed directly."""
    best_index = np.unravel_index(screen.scores.argmax(), screen.scores.shape)
    [term], _ = screen.get_terms(bins, *np.array(best_index)[:, None])
    [values] = bins.evaluate_terms([term])
    gain = (values @ residuals[0]) ** 2 / (2 * values @ values)
    alpha_weight = bins.get_alpha_weight(COLUMNS[best_index[0]], screen.basis_indices[best_index])
    return term, gain + np.log(alpha_weight)


def test_best_univariate_score_matches_direct_computation(dataset, residuals):
    screen = screen_terms(dataset.bins, residuals, COLUMNS)
    _, expected = find_best_term(screen, dataset.bins, residuals)
    assert screen.scores.max() == pytest.approx(expected, rel=0.02)


def test_best_product_score_matches_direct_computation(dataset, residuals):
    parent_terms = [((0, LINEAR),), ((1, LINEAR),)]
    screen = screen_terms(dataset.bins, residuals, COLUMNS, parent_terms)
    screen.scores[:, : -len(parent_terms)] = -np.inf
    term, expected = find_best_term(screen, dataset.bins, residuals)
    assert screen.scores.max() == pytest.approx(expected, rel=0.1)  # Products use coarse bins.
    assert [column for column, _ in term] == [1, 2]


def compute_family_score(bins, column, family, residuals):
    """Return the best score of `family`'s basis functions in `column`, or -inf if none applies."""
    dictionary = get_basis_dictionary()
    ordered = slice(dictionary.ordered_count)
    is_applicable = dictionary.resolutions[ordered] <= bins.max_resolutions[column]
    bin_indices = bins.binned_values[column] // BIN_SUBDIVISIONS
    best_score = -np.inf
    for basis_index in np.flatnonzero(is_applicable & (dictionary.families[ordered] == family)):
        values = dictionary.midpoint_values[basis_index, bin_indices].astype(float)
        if values.var() > 1e-9:
            gain = np.sum((residuals @ values) ** 2) / (2 * bins.row_count * values.var())
            best_score = max(best_score, gain + np.log(bins.get_alpha_weight(column, basis_index)))
    return best_score


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 3))
def test_every_family_score_matches_direct_computation(seed, column_count, output_count):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(600, column_count)) * rng.choice([1, 5, 1000], column_count))
    X[rng.random(X.shape) < rng.choice([0, 0.2], column_count)] = np.nan
    bins = make_binned_dataset(X, rng.normal(size=600)).bins
    residuals = rng.normal(size=(output_count, bins.row_count))
    residuals -= residuals.mean(axis=1, keepdims=True)
    screen = screen_terms(bins, residuals, np.arange(len(bins.binned_values)))
    for (column, family), score in np.ndenumerate(screen.scores):
        expected = compute_family_score(bins, column, family, residuals)
        assert score == pytest.approx(expected - (output_count - 1) / 2, abs=0.01)


@pytest.mark.parametrize("row_count", [700, 5000])
def test_product_scores_do_not_depend_on_omitting_the_modal_bin(row_count, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 5)) * (rng.random((5000, 5)) < [1, 1, 0.3, 0.02, 0.1])
    X[:, 4] = X[:, 4] != 0
    signals, scores = rng.normal(size=(2, row_count)), []
    for min_frequency, omitted_count in (0.6, 3), (1, 0):
        monkeypatch.setattr(binning, "_MIN_MODAL_FREQUENCY", min_frequency)
        bins = make_binned_dataset(X, np.arange(5000.0) % 7).bins
        assert np.count_nonzero(bins.row_lists.modal_bins >= 0) == omitted_count
        parents = [((0, LINEAR),), ((2, LINEAR),)]
        scores.append(screen_terms(bins, signals, np.arange(5), parents).scores)
    np.testing.assert_allclose(*scores, atol=1e-3)
