"""Patterns in a table that the call did not declare: subjects, codes, outliers and exposures."""

import numpy as np
import pytest

from first_py import first, total_sobol
from workloads.row_orders import load_table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (("survival", "colon", "status", "time"), "same 'id' also share.*groups='id'"),
        (("Ecdat", "DoctorContacts", "mdu", ""), "share.*each subject"),
    ],
)
def test_repeated_subjects_get_a_warning(table, message):
    with pytest.warns(UserWarning, match=message):
        first(*load_table(*table))


@pytest.mark.filterwarnings("error")
def test_subjects_get_no_warning_if_declared_or_if_their_noise_is_independent():
    first(*load_table("survival", "colon", "status", "time"), groups="id")
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(200, 4)).repeat(5, axis=0), rng.normal(size=1000)])
    first(X, X[:, 0] + X[:, 4] + rng.normal(size=1000))


def draw_coded_table(effects, seed=0):
    rng = np.random.default_rng(seed)
    X, codes = rng.normal(size=(3000, 4)), rng.integers(len(effects), size=3000)
    X[:, 0] = codes
    return X, effects[codes] / effects.std() * X[:, 1] + X[:, 2]


def test_integer_codes_in_arbitrary_order_are_read_as_categories():
    X, y = draw_coded_table(np.random.default_rng(1).normal(size=100))
    indices = total_sobol(X, y)
    assert indices.values == pytest.approx([0.5, 0.5, 0.5, 0], abs=0.04)
    assert indices.inferred_categorical == ("x0",)
    assert "Read as categories: x0." in repr(indices)
    result = first(X, y)
    assert result.importance.tolist() == first(X, y, categorical=[0]).importance.tolist()
    assert result.model.score(X, y) > 0.9


def test_integers_with_a_smooth_effect_keep_their_order():
    assert not first(*draw_coded_table(np.sin(np.arange(100) / 4))).inferred_categorical


@pytest.mark.parametrize("count", [2, 5, 20])
def test_several_outliers_are_named(count):
    rng = np.random.default_rng(count)
    X = rng.normal(size=(1000, 4))
    y = X[:, 0] + X[:, 1] + 0.4 * rng.normal(size=1000)
    rows = np.flatnonzero(np.abs(y) > 1)[:count]
    y[rows] *= 100
    rows = rows[np.argsort(-np.abs(y[rows] - y.mean()))]
    with pytest.warns(UserWarning, match=f"Rows {', '.join(map(str, rows[:10]))} .*hold "):
        first(X, y)


@pytest.mark.filterwarnings("error")
def test_long_tail_is_not_reported_as_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    first(X, np.exp(X[:, 0] + 0.5 * rng.normal(size=2000)))


@pytest.mark.filterwarnings("ignore:Row")
def test_exposure_of_an_unweighted_rate_is_not_selected():
    supports = []
    for seed in range(1000, 1030):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 4))
        exposure = np.exp(2 * X[:, 1])
        y = rng.poisson(0.5 * exposure * np.exp(0.5 * X[:, 0])) / exposure
        supports.append(first(X, y).support)
    counts = np.sum(supports, axis=0)
    assert counts[0] >= 27
    assert counts[1] <= 1


@pytest.mark.parametrize("seed", range(4))
def test_subjects_whose_noise_the_fit_absorbs_get_a_warning(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(600) % 60
    X = np.column_stack([rng.normal(size=(60, 3))[subjects], rng.normal(size=600)])
    with pytest.warns(UserWarning, match="as repeated records of one subject"):
        first(X, rng.normal(size=60)[subjects] + rng.normal(size=600))
