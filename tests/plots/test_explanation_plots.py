"""The plots of effects, interactions, subsets and single rows."""

import io
import pickle
from xml.sax.saxutils import escape

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from first_py import Effect, first
from first_py.results.effects import plot_effects

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def use_headless_backend():
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"$x$": rng.random(2000), "<b>": rng.choice(["$a$", "_b"], 2000)})
    X["$x$"] += 0.5 * (X["<b>"] == "_b")
    X["=1+1"] = rng.integers(4, size=2000)
    y = X["$x$"] * np.where(X["<b>"] == "_b", 3, -3) + X["=1+1"] + 0.1 * rng.normal(size=2000)
    return X, y.rename("$y$")


@pytest.fixture(scope="module")
def result(table):
    return first(*table)


def make_effect(name, x, mean, row_counts, are_levels=False):
    mean = np.asarray(mean, float)
    return Effect(name, x, mean, 0.01 * np.ptp(mean) + 0 * mean, are_levels, ("y",), row_counts)


def draw_panels(*effects):
    return plot_effects({effect.name: effect for effect in effects}, None, "calibrated").axes


def test_names_stay_text_in_every_plot(result, table):
    explanation = result.model.explain_rows(table[0])
    figures = {
        result.plot().figure: ["$x$", "<b>", "=1+1"],
        result.plot_effects(): ["$x$", "<b>", "=1+1", "$a$", "Change in $y$"],
        result.plot_interaction("$x$", "<b>").figure: [
            "$x$ with <b>",
            "$a$",
            "_b",
            "Predicted $y$",
        ],
        result.plot_subset_scores().figure: ["+ =1+1", "$x$"],
        explanation.plot(0).figure: ["$x$ = ", "<b> = ", "Row 0: $y$ is"],
    }
    for figure, texts in figures.items():
        svg = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg, format="svg")
        assert [text for text in texts if escape(text) not in svg.getvalue()] == []


def test_interaction_curves_have_the_true_slopes_where_there_are_rows(result):
    lines = result.plot_interaction("$x$", "<b>").lines
    for line, slope, (low, high) in zip(lines, [-3, 3], [(0, 1), (0.5, 1.5)], strict=True):
        x, y = line.get_xydata()[~np.isnan(line.get_ydata())].T
        assert_allclose([x[0], x[-1]], [low, high], atol=0.05)
        assert_allclose(y, slope * x + 1.5, atol=0.15)
    loaded_lines = pickle.loads(pickle.dumps(result)).plot_interaction("$x$", "<b>").lines
    assert_array_equal(loaded_lines[0].get_xydata(), lines[0].get_xydata())
    assert len(result.plot_interaction("<b>", "=1+1").lines) == 4


def test_interaction_plot_needs_two_selected_factors(result):
    with pytest.raises(ValueError, match="'z' is not a selected factor"):
        result.plot_interaction("$x$", "z")
    with pytest.raises(ValueError, match="two different factors"):
        result.plot_interaction("$x$", "$x$")


def test_subset_plot_shows_the_score_of_each_size(result):
    expected = [result.get_best_subset(size).score for size in (1, 2, 3)]
    assert result.plot_subset_scores().lines[0].get_xdata().tolist() == expected


def test_waterfall_leads_from_the_base_value_to_the_prediction(result, table):
    explanation = result.model.explain_rows(table[0][:10])
    bars = explanation.plot(7).patches
    assert bars[0].get_x() == pytest.approx(explanation.base_values[7])
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(
        result.model.predict(table[0])[7]
    )
    with pytest.raises(IndexError, match="row_index is 10, but there are 10 rows"):
        explanation.plot(10)


def test_levels_are_sorted_by_effect_and_rare_ones_pooled():
    levels = np.array(["a", "b", "c", "rare", "rarer"], object)
    (ax,) = draw_panels(make_effect("shop", levels, [1, -1, 0, 9, 5], [400, 400, 400, 3, 1], True))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["b", "c", "a", "2 others"]
    assert ax.lines[0].get_ydata().tolist() == [-1, 0, 1, 8]
    assert_allclose(
        [bar.get_height() / ax.patches[0].get_height() for bar in ax.patches], [1, 1, 1, 0.01]
    )


def test_strongest_of_100_levels_are_shown():
    levels = np.array([f"level {index}" for index in range(100)], object)
    (ax,) = draw_panels(make_effect("shop", levels, np.arange(100) - 49.5, [50] * 100, True))
    labels = [label.get_text() for label in ax.get_xticklabels()]
    assert (labels[0], *labels[-2:]) == ("level 0", "level 99", "85 others")


def test_skewed_columns_get_a_logarithmic_axis():
    skewed, line, counts = np.geomspace(1, 1e4, 41), np.linspace(-1, 1, 41), [10] * 41
    columns = {"skewed": skewed, "with zero": np.append(0, skewed[1:]), "even": line + 2}
    axes = draw_panels(*(make_effect(name, x, line, counts) for name, x in columns.items()))
    assert [ax.get_xscale() for ax in axes] == ["log", "symlog", "linear"]


def test_large_effect_does_not_flatten_the_others():
    x, counts = np.linspace(-1, 1, 41), [10] * 41
    scales = [100, 1, 0.8]
    axes = draw_panels(*(make_effect(str(scale), x, scale * x, counts) for scale in scales))
    assert all(
        2 * scale > 0.3 * np.ptp(ax.get_ylim()) for scale, ax in zip(scales, axes, strict=True)
    )
    assert axes[1].get_ylim() == axes[2].get_ylim()
    assert "y scales differ" in axes[0].figure.get_suptitle()
