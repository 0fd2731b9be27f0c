"""`RowWhitener` on autoregressive residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from first_py._model.autoregression import fit_lag_filter
from first_py._model.dataset import BinnedDataset
from first_py._model.whitener_fitting import fit_to_residuals
from first_py._model.whitening import RowWhitener
from tests.support.tables import make_table

ROW_COUNT = 3000
AR_POLYNOMIAL = [1, -1.4, 0.6]
INNOVATIONS = np.random.default_rng(0).normal(size=(1, ROW_COUNT))
AR_RESIDUALS = lfilter([1], AR_POLYNOMIAL, INNOVATIONS)


def fit_whitener(residuals):
    """Fit a whitener to `residuals` of shape (1, rows), which form a single time series."""
    table = make_table(INNOVATIONS.T, INNOVATIONS[0])
    return fit_to_residuals(RowWhitener(series=np.zeros(ROW_COUNT, int)), table, residuals)


def test_whitener_recovers_ar_order_and_coefficients():
    whitener = fit_whitener(AR_RESIDUALS)
    assert whitener.ar_order == 2
    assert_allclose(whitener.filters[0].coefficients[-1], AR_POLYNOMIAL, atol=0.04)


def test_white_noise_has_ar_order_zero():
    assert fit_whitener(INNOVATIONS).ar_order == 0


def test_apply_transpose_is_the_adjoint_of_whiten():
    whitener = fit_whitener(AR_RESIDUALS)
    u, v = np.random.default_rng(1).normal(size=(2, 1, ROW_COUNT))
    assert np.vdot(whitener.whiten(u), v) == pytest.approx(np.vdot(u, whitener.apply_transpose(v)))


def test_drift_of_a_random_walk_is_removed():
    table = make_table(INNOVATIONS.T, INNOVATIONS[0], time=range(ROW_COUNT))
    dataset, walk = BinnedDataset(table), (INNOVATIONS + 3).cumsum(axis=1)
    whitener = fit_to_residuals(dataset.whitener, dataset.table, walk)
    whitened = whitener.whiten(walk - walk.mean())
    assert np.corrcoef(whitened[0], INNOVATIONS[0])[0, 1] > 0.99
    assert abs(whitened.mean()) < 0.05
    u, v = np.random.default_rng(1).normal(size=(2, 1, ROW_COUNT))
    assert np.vdot(whitener.whiten(u), v) == pytest.approx(np.vdot(u, whitener.apply_transpose(v)))


def test_variance_ratio_allows_for_the_lag_of_a_moving_average():
    # Differences at lag 30 have an autocorrelation of -1/2 there, so the ratio is 1 + 2 / 4.
    noise = np.random.default_rng(2).normal(size=(2, ROW_COUNT + 30))
    term, errors = noise[:, 30:] - noise[:, :-30]
    terms = np.array([term, INNOVATIONS[0]])
    ratios = RowWhitener().estimate_variance_ratios(terms, np.array([errors, errors]), errors)
    assert_allclose(ratios, [1.5, 1], atol=0.06)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_random_walk", [False, True])
def test_lag_filter_of_a_weighted_panel_matches_its_transpose(dtype, is_random_walk):
    rng = np.random.default_rng(0)
    series = np.arange(1800) % 3
    order = np.argsort(series, kind="stable")
    residuals = np.empty((1, 1800))
    residuals[0, order] = lfilter([1], [1, -0.5, 0, 0, 0, -0.4], rng.normal(size=1800))
    lag_filter = fit_lag_filter(residuals, series, order, 24, is_random_walk)
    lag_filter = lag_filter.rescale(rng.uniform(0.5, 2, 1800))
    assert len(lag_filter.coefficients) > 4
    matrix = lag_filter.apply(np.eye(1800, dtype=dtype)).T
    assert matrix.dtype == dtype
    assert_allclose(matrix, lag_filter.apply_transpose(np.eye(1800)), atol=1e-5)
    assert not matrix[series[:, None] != series].any()
