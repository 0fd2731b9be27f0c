"""A large model or search either finishes quickly, or is rejected before any allocation."""

import re
import time
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from first_py import linear
from first_py.linear import subset_search
from tests.linear.support import make_arrays, make_noise_frame

MAX_CPU_SECONDS = 3
MAX_PEAK_BYTES = 50e6


def make_categorical_data(row_count, column_count, level_count):
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(level_count, size=(row_count, column_count))).add_prefix("f")
    return codes.astype("category"), rng.normal(size=row_count)


def make_full_factorial_formula(column_count):
    return "y ~ " + " * ".join(f"x{index}" for index in range(column_count))


@contextmanager
def assert_within_budget():
    """Limit peak memory and thread CPU time. Unlike wall time, that ignores machine load."""
    linear.lm("y ~ poly(x0, 2)", make_noise_frame(9, 1))  # excludes imports from the measurement
    tracemalloc.start()
    start_time = time.thread_time()
    try:
        yield
        cpu_seconds = time.thread_time() - start_time
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert cpu_seconds < MAX_CPU_SECONDS
    assert peak_bytes < MAX_PEAK_BYTES


@pytest.mark.parametrize("power", [8, 10**9])
def test_high_power_expands_to_full_factorial_within_budget(power):
    data = make_noise_frame(400, 8)
    with assert_within_budget():
        model = linear.lm(f"y ~ .^{power}", data)
    expected = linear.lm(make_full_factorial_formula(8), data)
    assert len(model.terms) == 255
    assert sorted(model.terms) == sorted(expected.terms)
    assert_allclose(model.fitted, expected.fitted)


def test_update_parses_thousands_of_terms():
    model = linear.lm("y ~ .", make_noise_frame(5, 3000))
    assert linear.update(model, ". ~ . - x0").terms == model.terms[1:]


@pytest.mark.parametrize(
    ("formula", "shape", "message"),
    [
        (make_full_factorial_formula(25), (100, 25), "limit of 100,000 terms"),
        ("y ~ .^2", (20, 1000), "limit of 100,000 terms"),
        ("y ~ .:.", (20, 1000), "limit of 100,000 terms"),
        ("y ~ .^30", (100, 30), "limit of 100,000 terms"),
        ("y ~ poly(x0, 4000)", (20_000, 1), "limit of 200"),
        ("y ~ poly(x0, 4000, raw = TRUE)", (20_000, 1), "limit of 200"),
    ],
)
def test_oversized_formula_is_rejected_within_budget(formula, shape, message):
    data = make_noise_frame(*shape)
    with assert_within_budget(), pytest.raises(ValueError, match=message):
        linear.lm(formula, data)


@pytest.mark.parametrize("row_count", [600, 50_000])
def test_subset_search_over_wide_terms_is_rejected_within_budget(row_count):
    X, y = make_categorical_data(row_count, 20, 30)
    with (
        assert_within_budget(),
        pytest.raises(ValueError, match=r"20 terms, with 580 columns.*max_terms=6"),
    ):
        linear.best_subsets(X, y)


def test_subset_count_error_suggests_max_terms():
    X, y = make_arrays(row_count=50, column_count=100)
    with pytest.raises(ValueError, match="max_terms=3"):
        linear.best_subsets(X, y)
    assert linear.best_subsets(X, y, max_terms=2).terms == ["x0", "x1"]


def test_suggested_max_terms_is_the_largest_accepted(monkeypatch):
    monkeypatch.setattr(subset_search, "MAX_SEARCH_COST", 1e8)
    X, y = make_categorical_data(300, 10, 5)
    with pytest.raises(ValueError, match="max_terms") as error:
        linear.best_subsets(X, y, include="f9")
    max_terms = int(re.search(r"max_terms=(\d+)", str(error.value))[1])
    result = linear.best_subsets(X, y, include="f9", max_terms=max_terms)
    assert result.path["size"].max() == max_terms > 1
    with pytest.raises(ValueError, match=f"max_terms={max_terms}"):
        linear.best_subsets(X, y, include="f9", max_terms=max_terms + 1)


def test_subset_search_within_limits_is_accepted():
    data = make_noise_frame(200, 20)
    assert linear.best_subsets("y ~ .", data).path["size"].tolist() == list(range(21))
    # Three of these terms have more columns than there are rows, which bounds the depth.
    assert linear.best_subsets(*make_categorical_data(60, 20, 30)).path["rank"].max() == 59
