"""SciPy sparse matrices as X."""

import numpy as np
import pytest
from scipy import sparse

from first_py import first, stability, total_sobol
from first_py._data.loading import load_all_rows
from first_py.options import Options
from tests.support.allocations import measure_peak_bytes


def make_one_hot_data(row_count, level_count):
    """Return two numeric columns beside a one-hot category, and a target of columns 0, 2 and 3."""
    rng = np.random.default_rng(3)
    numeric = rng.normal(size=(row_count, 2))
    codes = rng.integers(level_count, size=row_count)
    codes[:100] = np.arange(100) % 2
    indicators = sparse.csr_array((np.ones(row_count), (np.arange(row_count), codes)))
    y = 3 * numeric[:, 0] ** 2 + 2 * (codes == 0) - 2 * (codes == 1) + rng.normal(size=row_count)
    return sparse.hstack([numeric, indicators], format="csr"), y


@pytest.mark.parametrize("method", ["calibrated", "published"])
@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_and_dense_results_are_equal(method, convert):
    X, y = make_one_hot_data(500, 20)
    assert first(convert(X), y, method=method) == first(X.toarray(), y, method=method)


def test_stability_accepts_a_sparse_matrix():
    X, y = make_one_hot_data(500, 20)
    assert stability(X, y, n_subsamples=2, n_jobs=1).frequency[0] == 1


def test_source_returns_original_values_of_a_sparse_matrix():
    X, y = make_one_hot_data(500, 20)
    source = load_all_rows(X, y, Options(time=False), np.random.default_rng(0)).source
    row_indices = np.arange(5)
    expected = X.toarray()[row_indices]
    np.testing.assert_array_equal(source.get_numeric_values(1, row_indices), expected[:, 1])
    np.testing.assert_array_equal(source.get_raw_values(2, row_indices), expected[:, 2])


def test_large_sparse_matrix_is_not_densified():
    X, y = make_one_hot_data(20_000, 10_000)  # 1,500 MiB as a dense array
    result, peak_bytes = measure_peak_bytes(lambda: first(X, y, time=False, n_jobs=1))
    assert sorted(result.columns) == [0, 2, 3]
    assert peak_bytes < 150 * 2**20


def test_sparse_and_dense_forms_keep_the_same_columns_to_predict():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1000, 200), density=0.05, rng=rng, format="csr")
    y = (
        X @ (rng.normal(size=200) * np.where(np.arange(200) < 10, 3, 0.4))
        + rng.normal(size=1000) / 2
    )
    assert first(X, y, goal="predict") == first(X.toarray(), y, goal="predict")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_nearly_empty_columns_do_not_overflow():
    rng = np.random.default_rng(0)
    # The rare values share a row, where the product of their z scores exceeds single precision.
    rare = sparse.csr_array((np.ones(14), (np.zeros(14, int), np.arange(14))), shape=(4000, 14))
    x = rng.random(4000)
    result = total_sobol(sparse.hstack([x[:, None], rare]), x + 0.1 * rng.normal(size=4000))
    assert result.values[0] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("is_copied", [False, True])
def test_chance_overlaps_of_sparse_columns_are_not_dependence(is_copied):
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 30)) < 0.02) * rng.random((2000, 30))
    X[:, 0] = rng.random(2000)
    if is_copied:
        X[::2, 2] = X[::2, 1]
    result = total_sobol(sparse.csr_array(X), X.sum(axis=1) + 0.1 * rng.normal(size=2000))
    assert result.independent_inputs is not is_copied
