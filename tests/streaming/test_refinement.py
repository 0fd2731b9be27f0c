"""A table that is too noisy for its sample gets the answer of all its rows, in passes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from first_py import first
from first_py._api.common import run_calibrated_search
from first_py._data import sampling
from first_py._selection import sample_size
from first_py._streaming import refinement
from first_py.options import Options
from workloads.noisy_tables import NOISY_TABLES, draw_additive

SAMPLE_SIZE, ROW_COUNT = 1 << 15, 200_000


@pytest.fixture(autouse=True, scope="module")
def shrink_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "MIN_DRAW_SIZE", SAMPLE_SIZE)
        patch.setattr(sample_size, "MIN_DRAW_SIZE", SAMPLE_SIZE)
        yield


@pytest.fixture(scope="module")
def additive_table():
    return draw_additive(np.random.default_rng(0), ROW_COUNT)


@pytest.fixture(scope="module")
def additive_result(additive_table):
    return first(additive_table.X, additive_table.y, n_jobs=1)


@pytest.mark.parametrize("name", NOISY_TABLES)
def test_factors_that_only_all_rows_show_are_selected(name):
    table = NOISY_TABLES[name](np.random.default_rng(0), ROW_COUNT)
    result = first(table.X, table.y, sample_weight=table.weights)
    assert set(np.flatnonzero(result.support).tolist()) == table.active
    assert result.n_rows_searched == ROW_COUNT


def test_coefficients_are_those_of_all_rows_and_only_a_sample_is_loaded():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 3))
    X[:, 0], weights = X[:, 0] > 0, rng.uniform(0.2, 2, ROW_COUNT)
    y = 0.1 * X[:, 0] + rng.normal(size=ROW_COUNT)
    run = run_calibrated_search(X, y, Options(sample_weight=weights), may_stream=True)
    assert run.fit.table.row_count < 1.1 * SAMPLE_SIZE
    difference = np.ptp(run.fit.model.fitted_values) * run.source.outputs.standard_deviations[0]
    means = [np.average(y, weights=weights * (X[:, 0] == level)) for level in (0, 1)]
    # The sample alone would err by 0.012.
    assert difference == pytest.approx(means[1] - means[0], abs=1e-5)


def test_result_agrees_with_a_search_that_loads_all_rows(
    additive_table, additive_result, monkeypatch
):
    monkeypatch.setattr(sample_size, "can_stream", lambda *arguments: False)
    loaded = first(additive_table.X, additive_table.y)
    assert_array_equal(additive_result.support, loaded.support)
    assert_allclose(additive_result.importance, loaded.importance, atol=0.015)
    assert_allclose(additive_result.std_error, loaded.std_error, rtol=0.35)
    assert additive_result.explained_variance == pytest.approx(loaded.explained_variance, rel=0.05)
    assert_allclose(*np.log([r.p_values[2:5] for r in (additive_result, loaded)]), rtol=0.2)


def test_threads_give_identical_results(additive_table, additive_result):
    result = first(additive_table.X, additive_table.y, n_jobs=2, backend="threads")
    assert_array_equal(result.importance, additive_result.importance)
    assert_array_equal(result.p_values, additive_result.p_values)


@pytest.mark.parametrize(
    "convert",
    [lambda frame: pl.from_pandas(frame).lazy(), lambda frame: dd.from_pandas(frame, 7)],
    ids=["polars", "Dask"],
)
def test_lazy_tables_give_the_same_result(convert, additive_table, additive_result):
    frame = pd.DataFrame(additive_table.X).add_prefix("x").assign(y=additive_table.y)
    result = first(convert(frame), "y")
    assert_array_equal(result.support, additive_result.support)
    assert_allclose(result.importance, additive_result.importance, atol=1e-6)


def test_stream_has_only_the_rows_that_the_noise_requires():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600_000, 3))
    result = first(X, X[:, 0] + rng.normal(size=len(X)))
    assert result.selected == ["x0"]
    assert 120_000 < result.n_rows_searched < 240_000


def test_many_weak_levels_are_found_in_all_rows():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(2000, size=ROW_COUNT), rng.normal(size=ROW_COUNT)
    y = 0.15 * x + 0.06 * rng.normal(size=2000)[codes] + rng.normal(size=ROW_COUNT)
    result = first(pd.DataFrame({"x": x, "shop": pd.Categorical(codes)}), y)
    assert sorted(result.selected) == ["shop", "x"]


def test_copies_of_a_rare_class_are_not_streamed_as_independent_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 4))
    y = rng.random(ROW_COUNT) < 0.02 * np.exp(0.3 * X[:, 0])
    result = first(np.vstack([X, X[y]]), np.append(y, y[y]))
    assert result.selected == ["x0"]


def test_rows_are_loaded_if_the_pool_cannot_hold_all_terms(additive_table, monkeypatch):
    monkeypatch.setattr(refinement, "MAX_POOL_SIZE", 6)
    run = run_calibrated_search(additive_table.X, additive_table.y, Options(), may_stream=True)
    assert run.fit.table.row_count == ROW_COUNT
    assert set(run.fit.selected) == additive_table.active


def test_best_subset_keeps_the_p_values_of_all_rows(additive_table):
    result = first(additive_table.X, additive_table.y, max_factors=4)
    assert len(result.selected) == 4
    assert result.p_values[result.support].max() < 1e-6
