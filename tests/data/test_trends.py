"""Telling trending random walks from the key of a sort, and keeping their steps."""

import numpy as np
import pytest

from tests.support.tables import make_table

ROW_COUNT = 400


def is_time_inferred(X, y):
    return make_table(X, y, time="auto").rows.is_time_inferred


def draw_sorted_values(seed):
    return np.sort(np.random.default_rng(seed).lognormal(size=ROW_COUNT))


@pytest.mark.parametrize("column_count", [1, 4])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e100])
def test_monotone_walks_are_a_time_order(column_count, scale):
    series = np.random.default_rng(0).exponential(size=(ROW_COUNT, column_count + 1)).cumsum(0)
    assert is_time_inferred(scale * series[:, 1:], series[:, 0])


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-3, 1e-2, 1])
@pytest.mark.parametrize(
    "key",
    [draw_sorted_values(0), np.linspace(1, 5, ROW_COUNT), np.geomspace(0.1, 9, ROW_COUNT)],
    ids=["random", "linear_grid", "logarithmic_grid"],
)
def test_functions_of_a_sorted_column_are_no_time_order(key, noise):
    errors = noise * np.random.default_rng(1).normal(size=(2, ROW_COUNT))
    X = np.column_stack([key, np.log(key) + errors[0]])
    assert not is_time_inferred(X, np.sqrt(key) + errors[1])


def test_row_counter_beside_a_sorted_target_is_no_time_order():
    rng = np.random.default_rng(0)
    counter = np.sort(rng.choice(600, ROW_COUNT, replace=False))
    X = np.column_stack([counter, rng.normal(size=ROW_COUNT)])
    assert not is_time_inferred(X, draw_sorted_values(1))


def test_sort_by_a_discrete_column_and_then_by_the_target_is_no_time_order():
    rng = np.random.default_rng(0)
    key, other, y = rng.integers(80, size=ROW_COUNT), *rng.normal(size=(2, ROW_COUNT))
    order = np.lexsort([y, key])
    assert not is_time_inferred(np.column_stack([7 * key, other])[order], y[order])


def test_encoding_keeps_the_steps_of_a_monotone_series():
    rng = np.random.default_rng(0)
    steps = rng.exponential(size=ROW_COUNT)
    table = make_table(steps.cumsum()[:, None], rng.normal(size=ROW_COUNT), time=range(ROW_COUNT))
    encoded = table.features.values[0, np.argsort(table.rows.source_indices)]
    assert np.corrcoef(np.diff(encoded), steps[1:])[0, 1] > 0.99
    assert encoded[[0, -1]] == pytest.approx([1 - ROW_COUNT, ROW_COUNT - 1])


@pytest.mark.parametrize("row_count", [30, 60, 150])
@pytest.mark.parametrize("function", [np.log, np.square, np.tanh, np.sin])
def test_curve_of_a_short_sorted_column_is_no_time_order(row_count, function):
    for rng in map(np.random.default_rng, range(4)):
        key = np.sort(5 * rng.random(row_count))
        assert not is_time_inferred(key[:, None], function(key))
