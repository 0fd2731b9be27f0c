"""Effect curves from `first` and `sensitivity`, and the plots of their results."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from first_py import first, sensitivity


def make_mixed_table(rng, row_count):
    """Return categorical, date, incomplete and ordinal columns, and an additive y.

    The names have characters that Matplotlib treats specially.
    """
    X = pd.DataFrame(
        {
            "$shop": rng.choice(["north", "east", "south", None], row_count),
            "day": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(365, size=row_count), "D"),
            "_dose": np.where(rng.random(row_count) < 0.1, np.nan, rng.random(row_count)),
            "size": pd.Categorical(rng.choice(list("SML"), row_count), list("SML"), ordered=True),
        }
    )
    y = X["$shop"].map({"north": 1, "east": 2, "south": 2.1}).fillna(6).astype(float)
    y += X["day"].dt.day_of_year / 100 + 2 * X["_dose"].fillna(-1) + X["size"].cat.codes
    return X, y + 0.2 * rng.normal(size=row_count)


@pytest.mark.parametrize("function", [first, sensitivity])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_effect_is_not_confounded_by_correlated_column(function, correlation):
    is_covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 1500)
        y = 50 + 10 * (np.sin(2 * X[:, 0]) + 2 * X[:, 1] + 0.5 * rng.normal(size=1500))
        effect = function(X, y).effects["x0"]
        expected = 10 * np.sin(2 * effect.x)
        assert np.isin(effect.x, X[:, 0]).all()
        assert np.abs(effect.mean - expected)[np.abs(effect.x) < 1.5].max() < 2.5
        assert np.median(effect.std_error) < 1
        low, high = effect.confidence_interval()
        is_covered.extend((low <= expected) & (expected <= high))
    assert np.mean(is_covered) > 0.85


@pytest.mark.parametrize("function", [first, sensitivity])
def test_accumulated_local_effect_includes_interaction_of_correlated_inputs(function, rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000)
    y = X.prod(axis=1) + X[:, 0] + 0.2 * rng.normal(size=5000)
    effect = function(X, y).effects["x0"]
    expected = 0.4 * (effect.x**2 - 1) + effect.x  # the centered integral of E[x1 + 1 | x0]
    is_central = np.abs(effect.x) < 2
    assert_allclose(effect.mean[is_central], expected[is_central], atol=0.15)


@pytest.mark.parametrize("function", [first, sensitivity])
def test_effects_are_evaluated_at_original_values_of_each_column_type(function, rng):
    effects = function(*make_mixed_table(rng, 2000)).effects
    shop, day, dose, size = (effects[name] for name in ("$shop", "day", "_dose", "size"))
    assert shop.x.tolist() == ["east", "north", "south", None]
    assert_allclose(shop.mean - shop.mean[1], [1, 0, 1.1, 5], atol=0.05)
    assert np.ptp(day.mean) == pytest.approx(np.ptp(day.x) / np.timedelta64(100, "D"), abs=0.1)
    assert np.isnan(dose.x[-1])
    assert_allclose(dose.mean - dose.mean[-1], 2 * np.nan_to_num(dose.x, nan=-1) + 2, atol=0.1)
    assert size.x.tolist() == list("SML")
    assert_allclose(size.mean, [-1, 0, 1], atol=0.06)
    assert list(shop.to_frame()) == ["mean", "std_error"]


@pytest.mark.parametrize("function", [first, sensitivity])
@pytest.mark.parametrize("labels", [["no", "yes"], ["c", "a", "b"]])
def test_effect_on_class_is_change_in_probability(function, labels, rng):
    X = rng.random((4000, 2))
    y = np.where(rng.random(4000) < X[:, 0], labels[-1], rng.choice(labels[:-1], 4000))
    effect = function(X, y).effects["x0"]
    assert effect.outputs == (("yes",) if len(labels) == 2 else ("a", "b", "c"))
    mean = effect.mean if len(labels) == 2 else effect.mean[:, 1]
    assert_allclose(mean, effect.x - 0.5, atol=0.07)


def test_bands_cover_the_effect_at_the_end_of_a_long_tail():
    covered_count = 0
    for seed in range(200, 220):
        rng = np.random.default_rng(seed)
        scores = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 2000)
        X = np.column_stack([np.exp(scores[:, 0]), scores[:, 1]])
        effect = sensitivity(X, X.sum(axis=1) + 0.5 * rng.normal(size=2000)).effects["x0"]
        error = effect.mean[-1] - (effect.x[-1] - np.exp(0.5))
        covered_count += abs(error) <= 1.96 * effect.std_error[-1]
    assert covered_count >= 16


def test_plots_show_result_values_and_literal_names(rng):
    X, y = make_mixed_table(rng, 500)
    result = sensitivity(X, pd.DataFrame({"_a$": y, "b$": y**2}))
    widths = sorted(bar.get_width() for bar in result.plot().patches)
    assert_allclose(widths, sorted([*result.total.values, *result.first_order.values]))
    assert result.plot_interactions().images[0].get_array().max() == result.second_order.max()
    ax = result.total.plot_outputs()
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(X)
    assert sorted(line.get_ydata()[1] for line in ax.lines) == sorted(result.total.by_output[1])
    panels = result.plot_effects().axes
    assert [panel.get_xlabel().split()[0] for panel in panels] == list(result.effects)
    assert len(first(X, y).plot_effects("day").axes) == 1
    for figure_number in plt.get_fignums():  # Rendering fails on a name that is parsed as math.
        plt.figure(figure_number).canvas.draw()
    plt.close("all")


def test_plot_effects_rejects_unknown_column_and_published_method(rng):
    X, y = make_mixed_table(rng, 500)
    result, published_result = sensitivity(X, y), first(X, y, method="published")
    with pytest.raises(ValueError, match="'dose'"):
        result.plot_effects(["dose"])
    with pytest.raises(ValueError, match="published"):
        published_result.plot_effects()
