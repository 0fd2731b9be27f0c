"""The search of a skewed y under a log link."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py import first


def uses_log_link(result):
    return any(step.reason.endswith("under a log link") for step in result.steps)


def make_counts(seed, row_count=600):
    """Return X, Poisson counts whose few largest rows hold most of the variance, and their mean."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 40))
    mean = np.exp(0.7 * np.exp(0.6 * X[:, 0]).clip(max=5) + 0.5 * X[:, 1] + 0.3 * X[:, 2])
    return X, rng.poisson(mean), mean


def make_costs(seed, row_count=500):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 8))
    return X, np.exp(1.2 * X[:, 0] + 0.4 * X[:, 1] + 0.25 * X[:, 2] + 0.6 * rng.normal(size=len(X)))


def test_weak_multiplicative_factor_is_selected_beside_a_strong_one():
    supports = np.array([first(*make_costs(seed, 200)).support for seed in range(20)])
    assert supports[:, :2].all()
    assert supports[:, 2].sum() >= 12  # Least squares on y alone finds it 4 times.
    assert supports[:, 3:].sum() <= 1


def test_counts_with_a_few_large_rows_are_explained_on_their_own_scale():
    errors = []
    for seed in range(20):
        X, y, mean = make_counts(seed)
        result = first(X, y)
        assert {"x0", "x1"} <= set(result.selected)
        assert result.noise_variance == pytest.approx(
            (1 - result.explained_variance) * y.var(), 0.01
        )
        errors.append(result.explained_variance - (1 - np.var(y - mean) / y.var()))
    assert np.median(np.abs(errors)) < 0.1


def test_column_that_changes_only_the_variance_is_not_selected():
    results = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 4))
        shape = np.exp(1 - 0.8 * X[:, 1].clip(-2, 2))
        y = np.exp(0.6 * X[:, 0]) * rng.gamma(shape, 1 / shape)
        results.append(first(X, y))
        assert first(X, np.log(y)).support[1]
    supports = [result.support for result in results]
    assert sum(map(uses_log_link, results)) >= 25
    assert np.sum(supports, axis=0)[0] == 30
    assert np.sum(supports, axis=0)[1:].sum() <= 2


def test_skewed_sum_with_constant_noise_mostly_keeps_the_identity_link():
    results = []
    for rng in map(np.random.default_rng, range(12)):
        X = rng.normal(size=(2000, 4))
        results.append(first(X, np.exp(X[:, 0]) + X[:, 1] + 0.4 * rng.normal(size=2000)))
    assert all(result.selected == ["x0", "x1"] for result in results)
    # In about one sample in ten, the link follows the tail of the exponential better.
    assert sum(map(uses_log_link, results)) <= 3


@given(st.sampled_from([-1e6, -1, 1e-6, 3]), st.integers(-1000, 1000), st.integers(0, 3))
@settings(max_examples=10)
def test_selection_is_invariant_to_the_sign_origin_and_unit_of_y(scale, offset, seed):
    X, y = make_costs(seed)
    expected, result = first(X, y), first(X, scale * (y + offset))
    assert uses_log_link(result)
    assert result.selected == expected.selected
    assert result.importance == pytest.approx(expected.importance, abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(500) % 100},
        {"sample_weight": 1 + np.arange(500) % 7 / 3},
        {"fdr": 0.05},
        {"max_factors": 2},
        {"include": ["x7"]},
        {"goal": "predict"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_apply_under_the_link(options):
    X, y = make_costs(0)
    result = first(X, y, **options)
    assert uses_log_link(result)
    assert result.selected[:2] == ["x0", "x1"]
    assert len(result.selected) <= options.get("max_factors", 5)
    assert set(options.get("include", ())) <= set(result.selected)
    assert result.model.score(*make_costs(1)) > 0.3
