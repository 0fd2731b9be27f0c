"""Columns that are correlated with the effects of a category's levels, or of a rough curve."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from first_py import first
from first_py._model.panels import FixedEffectsFilter, RowPartition

ROW_COUNT = 2000


def draw_shops(rng, level_count=100):
    """Return X, the effect of each row's shop, and the mean of y, in which "proxy" has no part."""
    codes = rng.integers(level_count, size=ROW_COUNT)
    effects = rng.normal(size=level_count)[codes]
    X = pd.DataFrame(
        {
            "shop": pd.Categorical(codes),
            "price": 0.5 * effects + rng.normal(size=ROW_COUNT),
            "proxy": effects + rng.normal(size=ROW_COUNT),
            "inert": rng.normal(size=ROW_COUNT),
        }
    )
    return X, effects, effects + 0.5 * X["price"].to_numpy()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "kind", ["normal", "binary", "classes", "counts", "slopes", "weights", "groups", "time"]
)
def test_proxy_of_level_effects_is_not_selected(kind, seed):
    rng = np.random.default_rng(seed)
    X, effects, mean = draw_shops(rng)
    noise, groups = rng.normal(size=ROW_COUNT), rng.integers(50, size=ROW_COUNT)
    y, options = {
        "normal": (mean + noise, {}),
        "binary": (mean + noise > 0, {}),
        "classes": (np.array(list("abc"))[np.digitize(mean + noise, [-1, 1])], {}),
        "counts": (rng.poisson(np.exp(mean / 2)), {}),
        "slopes": (mean + 0.7 * effects * X["price"] + noise, {}),
        "weights": (mean + noise, {"sample_weight": rng.lognormal(0, 0.7, ROW_COUNT)}),
        "groups": (mean + rng.normal(size=50)[groups] + noise, {"groups": groups}),
        "time": (mean + lfilter([0.6], [1, -0.5], noise), {"time": np.arange(ROW_COUNT)}),
    }[kind]
    assert set(first(X, y, **options).selected) == {"shop", "price"}


def test_proxy_of_two_crossed_categories_is_not_selected():
    rng = np.random.default_rng(0)
    X, _, mean = draw_shops(rng)
    clerks = (X["shop"].cat.codes // 3 + rng.integers(20, size=ROW_COUNT)).to_numpy()
    effects = rng.normal(size=60)[clerks]
    X = X.assign(clerk=pd.Categorical(clerks), proxy=X["proxy"] + effects)
    result = first(X, mean + effects + rng.normal(size=ROW_COUNT))
    assert set(result.selected) == {"shop", "clerk", "price"}


@pytest.mark.parametrize("seed", range(3))
def test_proxy_of_a_rough_curve_is_not_selected(seed):
    rng = np.random.default_rng(seed)
    position = rng.random(ROW_COUNT)
    effects = np.interp(position, np.linspace(0, 1, 60), rng.normal(size=60))
    X = pd.DataFrame({"position": position, "proxy": effects + rng.normal(size=ROW_COUNT)})
    assert first(X, effects + rng.normal(size=ROW_COUNT)).selected == ["position"]


@pytest.mark.parametrize("level_count", [40, 400])
def test_importances_use_the_slope_within_levels(level_count):
    rng = np.random.default_rng(0)
    X, _, mean = draw_shops(rng, level_count)
    y = mean + 0.5 * rng.normal(size=ROW_COUNT)
    result = first(X, y)
    assert result.explained_variance == pytest.approx(1 - 0.25 / y.var(), abs=0.015)
    assert result.importance[1] == pytest.approx(0.25 / mean.var(), abs=0.025)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 3), st.booleans())
def test_filter_has_its_transpose(seed, partition_count, is_weighted):
    rng = np.random.default_rng(seed)
    codes = [rng.permutation(np.arange(60, dtype=np.uint32) % 6) for _ in range(partition_count)]
    weights = rng.lognormal(size=60) if is_weighted else None
    effects = FixedEffectsFilter([RowPartition(level_codes, weights) for level_codes in codes])
    left, right = rng.normal(size=(2, 1, 60))
    assert np.vdot(effects.apply(left), right) == pytest.approx(
        np.vdot(left, effects.apply_transpose(right)), abs=1e-4
    )
