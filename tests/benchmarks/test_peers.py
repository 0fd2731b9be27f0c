import numpy as np
import pytest
from scipy.spatial import KDTree

from benchmarks.peers import kd_tree_loop
from benchmarks.peers.pyfirst import call_pyfirst_exactly
from benchmarks.peers.selectors import Selector, select_encoded
from first_py import first, total_sobol
from workloads.scenarios import EXTENDED_SCENARIOS
from workloads.timing_tables import make_friedman


def test_kd_tree_loop_matches_published_importances():
    X, y = make_friedman(400, 12)
    expected = first(X, y, method="published").importance
    assert np.count_nonzero(expected) >= 3
    actual = kd_tree_loop.compute_importances(
        X, y, lambda points, k: KDTree(points).query(points, k)[1]
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_selected_level_selects_its_column():
    X, y, _ = EXTENDED_SCENARIOS["categoricals"](np.random.default_rng(0))
    indicator = (X["c3"] == "d").to_numpy()[:, None]
    support = select_encoded(lambda matrix, y: (matrix == indicator).all(axis=0), X, y)
    assert list(X.columns[support]) == ["c3"]


def test_selector_returns_the_exact_mask():
    selector = Selector(lambda X, y: [1, 0], max_draws=1, select_exactly=lambda X, y: [0, 1])
    assert selector.time_selection(None, None).result.tolist() == [False, True]


def test_exact_pyfirst_matches_published_indices_on_tied_data():
    faiss = pytest.importorskip("faiss")
    pytest.importorskip("pyfirst")
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2000, 3)).astype(float)
    y = X[:, 0] + 0.5 * X[:, 1] + 0.5 * rng.normal(size=2000)
    threshold = faiss.cvar.distance_compute_blas_threshold
    expected = total_sobol(X, y, method="published").values
    # pyfirst breaks ties at random, where first_py returns the expectation.
    np.testing.assert_allclose(call_pyfirst_exactly("total_sobol", X, y), expected, atol=0.06)
    assert faiss.cvar.distance_compute_blas_threshold == threshold
