"""The rows of the outer average: `n_mc` and `twin_mc`."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import datasets, first, total_sobol
from first_py._neighbors import builders
from first_py._neighbors.subsampling import draw_outer_weights
from tests.support import oracle
from tests.support.tables import make_table

both_samplers = pytest.mark.parametrize("twin_mc", [False, True], ids=["random", "twinning"])
both_methods = pytest.mark.parametrize("method", ["published", "calibrated"])


def compute_error_ratio(table, series):
    """Return the RMSE of the means of `series` in 200 twinned rows, over that in random rows."""
    standardized = (series.T - series.mean(axis=1)) / series.std(axis=1)

    def compute_rmse(twin_mc):
        samples = [draw_outer_weights(table, 200, twin_mc, seed) for seed in range(8)]
        return np.sqrt(np.mean(np.square(np.array(samples) @ standardized / 200)))

    return compute_rmse(True) / compute_rmse(False)


@both_samplers
@pytest.mark.parametrize(
    ("row_count", "sizes"),
    [(3, [1, 2, 3, 4]), (9, range(1, 11)), (1001, [1, 2, 7, 333, 500, 501]), (40_000, [1, 16_001])],
)
def test_sample_has_exactly_n_mc_rows(row_count, sizes, twin_mc):
    rng = np.random.default_rng(0)
    table = make_table(rng.random((row_count, 2)), rng.random(row_count), method="published")
    for n_mc in sizes:
        weights = draw_outer_weights(table, n_mc, twin_mc, seed=0)
        assert np.count_nonzero(weights) == weights.sum() == min(n_mc, row_count)


@both_samplers
def test_sampled_queries_take_neighbors_from_all_rows(twin_mc, monkeypatch):
    def record_draw(table, *arguments):
        weights = draw_outer_weights(table, *arguments)
        draws.append((table, weights))
        return weights

    draws, data = [], datasets.ishigami(300)
    monkeypatch.setattr(builders, "draw_outer_weights", record_draw)
    result = total_sobol(data.X, data.y, method="published", n_mc=60, twin_mc=twin_mc)
    [(table, weights)] = draws  # One draw for the call, not one for each subset.
    assert weights.sum() == 60

    y = table.target.values * np.sqrt(table.target.variance)
    columns = oracle.scale_columns(table.features.values.T)
    noise = oracle.compute_score(columns, y, 1, weights=weights)
    drop_one_scores = np.array(
        [
            oracle.compute_score(columns[:j] + columns[j + 1 :], y, 1, weights=weights)
            for j in range(3)
        ]
    )
    expected = np.maximum(drop_one_scores - noise, 0) / (data.y.var(ddof=1) - noise)
    assert_allclose(result.values, expected)


@both_methods
@both_samplers
def test_sample_depends_on_seed_but_not_row_order(method, twin_mc):
    data, options = datasets.ishigami(2000, 6), {"method": method, "n_mc": 500, "twin_mc": twin_mc}
    result = first(data.X, data.y, **options)
    assert sorted(result.selected) == ["x0", "x1", "x2"]
    assert first(data.X[::-1], data.y[::-1], **options) == result
    reseeded = first(data.X, data.y, random_state=1, **options)
    assert np.abs(reseeded.importance - result.importance).max() > 1e-4


@both_methods
@both_samplers
def test_n_mc_is_capped_at_row_count(method, twin_mc):
    data = datasets.ishigami(300)
    capped = first(data.X, data.y, method=method, n_mc=10**9, twin_mc=twin_mc)
    assert capped == first(data.X, data.y, method=method)


def test_twinning_halves_error_of_means_on_wide_table():
    data = datasets.friedman(3000, 60)
    table = make_table(data.X, data.y, method="published")
    series = np.vstack([table.target.values.T, table.features.values[[0, 1, 3]]])
    assert compute_error_ratio(table, series) < 0.5


def test_twinning_halves_error_of_level_frequencies():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=3000), rng.random(3000)])
    table = make_table(X, X[:, 1] + rng.normal(size=3000), method="published", categorical=[0])
    indicators = 1.0 * (table.features.values[0] == np.arange(4)[:, None])
    assert compute_error_ratio(table, indicators) < 0.5


@both_methods
@pytest.mark.parametrize("row_count", [11, 12, 400])
def test_twinning_accepts_constant_columns_and_few_rows(row_count, method):
    """The twinning library itself crashes the process on constant columns."""
    flag = np.arange(row_count) % 2
    options = {"method": method, "n_mc": max(row_count // 2, 10), "twin_mc": True}
    assert first(np.ones((row_count, 2)), flag, **options).selected == []
    result = first(np.column_stack([np.ones(row_count), flag]), flag, **options)
    assert result.selected == ["x1"] or (row_count < 400 and result.selected == [])


@both_methods
def test_library_load_failure_affects_only_twinning(method, monkeypatch):
    def raise_load_error(path):
        raise OSError("wrong ELF class")

    data = datasets.ishigami(1000)
    expected = first(data.X, data.y, method=method, n_mc=300)
    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", raise_load_error)
    with pytest.raises(RuntimeError, match=r"wrong ELF class.*twin_mc=False"):
        first(data.X, data.y, method=method, n_mc=300, twin_mc=True)
    assert first(data.X, data.y, method=method, n_mc=300) == expected
