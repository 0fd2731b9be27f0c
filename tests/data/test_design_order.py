"""Telling the order of a design from that of series which rarely change."""

from itertools import product

import numpy as np
import pytest

from tests.support.tables import make_table
from workloads.designs import draw_design


def is_time_inferred(X, y):
    return make_table(X, y, time="auto").rows.is_time_inferred


def draw_saltelli_design(rng, input_count):
    return draw_design("saltelli", 32 * (input_count + 2), input_count, rng)


def draw_morris_design(rng, input_count):
    """Return 32 trajectories on four levels, which move each input once, by two levels."""
    starts = rng.integers(4, size=(32, 1, input_count))
    move_steps = rng.random(starts.shape).argsort()
    has_moved = move_steps < np.arange(input_count + 1)[:, None]
    return np.where(has_moved, (starts + 2) % 4, starts).reshape(-1, input_count) / 3


@pytest.mark.parametrize("draw_rows", [draw_saltelli_design, draw_morris_design])
@pytest.mark.parametrize("input_count", [3, 8, 20])
@pytest.mark.parametrize("failed_fraction", [0, 0.1])
def test_design_is_no_time_order(draw_rows, input_count, failed_fraction):
    for rng in map(np.random.default_rng, range(4)):
        X = draw_rows(rng, input_count)
        X = X[rng.random(len(X)) >= failed_fraction]
        assert not is_time_inferred(X, np.sin(3 * X[:, 0]) + X[:, 1] * X[:, -1])


def test_grid_with_missing_cells_is_no_time_order():
    rng = np.random.default_rng(0)
    X = np.array(list(product(*map(range, (2, 3, 2, 4, 2, 3)))), float)
    X = X[rng.random(len(X)) < 0.7]
    assert not is_time_inferred(X, X[:, 0] * X[:, 3] + rng.normal(size=len(X)))


@pytest.mark.parametrize("column_count", [2, 6])
@pytest.mark.parametrize("has_memory", [False, True])
def test_columns_that_change_at_random_times_are_a_time_order(column_count, has_memory):
    for rng in map(np.random.default_rng, range(4)):
        levels = rng.normal(size=(1000, column_count))
        change_counts = (rng.random(levels.shape) < 0.05).cumsum(axis=0)
        X = np.take_along_axis(levels.cumsum(0) if has_memory else levels, change_counts, 0)
        assert is_time_inferred(X, rng.normal(size=1000).cumsum())
