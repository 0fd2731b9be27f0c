"""The plots of results."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from first_py.results import Indices, Step, Substitutes
from tests.results.factories import RESULT_TYPES, make_result, make_selection

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def use_headless_backend():
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


def plot_result(result_type, names, ax=None):
    if result_type == "path":
        steps = tuple(Step("add", (name,), "helps", 0.5) for name in names)
        return make_selection(names, np.ones(len(names)), steps=steps).plot_path(ax)
    return make_result(result_type, names).plot(ax)


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("result_type", [*RESULT_TYPES, "path"])
def test_names_are_drawn_literally_on_the_passed_axes(result_type):
    names = ("$a_$", "<b>x</b>", "$x$")
    ax = Figure().subplots()
    assert plot_result(result_type, names, ax) is ax
    assert pyplot.get_fignums() == []
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    for text in ("$a_$<", "&lt;b&gt;x&lt;/b&gt;<", "$x$<"):
        assert text in svg.getvalue()


@pytest.mark.parametrize("result_type", ["selection", "ranking", "substitutes", "path"])
def test_200_long_names_fit_without_overlap(result_type):
    ax = plot_result(result_type, tuple(f"{'a_long_name_' * 9}{index}" for index in range(200)))
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_position().width > 0.4
    if result_type == "path":
        assert len(ax.lines[0].get_xdata()) == 200
    else:
        assert "first 30 of 200" in ax.get_title("left")


@pytest.mark.parametrize(
    "result",
    [
        make_selection(("a", "b", "c"), [0.2, 0, 0.7]),
        Indices(("a", "c"), [0.2, 0.7], [0.02, 0.07], "total", "published", 1.0, 99),
    ],
)
def test_bars_and_intervals_align_with_their_labels(result):
    ax = result.plot()
    assert get_row_labels(ax) == ["c", "a"]
    assert ax.yaxis_inverted()
    assert [bar.get_width() for bar in ax.patches] == [0.7, 0.2]
    np.testing.assert_allclose(
        ax.collections[0].get_segments(),
        [[[0.5628, 0], [0.8372, 0]], [[0.1608, 1], [0.2392, 1]]],
        atol=1e-4,
    )


def test_path_marks_dropped_candidates():
    steps = (
        Step("add", ("b",), "helps", 0.5, ("a", "b", "c"), [0.2, 0.5, 0.0], ("c",)),
        Step("stop", ("a",), "no gain", 0.5, ("a",), [0.4], ("a",)),
        Step("keep", ("b",), "needed", 0.5),
    )
    ax = make_selection(("a", "b", "c"), [0, 1, 0], steps=steps).plot_path()
    assert get_row_labels(ax) == ["add b", "stop before a", "keep b"]
    assert {line.get_label(): line.get_xydata().tolist() for line in ax.lines} == {
        "after the step": [[0.5, 0], [0.5, 1], [0.5, 2]],
        "candidate": [[0.2, 0], [0.5, 0]],
        "dropped": [[0.0, 0], [0.4, 1]],
    }


def test_long_path_merges_steps_between_additions_of_selected_factors():
    rejected_names = tuple(f"x{index}" for index in range(10))
    steps = (
        Step("add", ("a",), "helps", 0.3),
        Step("add", ("b",), "helps", 0.6),
        *(Step("add", (name,), "helps", 0.7) for name in rejected_names),
        *(Step("remove", (name,), "no gain", 0.65) for name in rejected_names),
    )
    ax = make_selection(("a", "b", *rejected_names), [0.5, 0.5] + [0] * 10, steps=steps).plot_path()
    assert get_row_labels(ax) == ["add a", "add b", "(try 10, remove 10)"]
    assert ax.lines[0].get_xdata().tolist() == [0.3, 0.6, 0.65]


def test_empty_selection_is_stated_in_title():
    empty = make_selection(("a", "b"), [0, 0], steps=())
    for ax in (empty.plot(), empty.plot_path(), Substitutes((), 0.0, "calibrated").plot()):
        ax.figure.canvas.draw()
        assert "No factor selected" in ax.get_title("left")


def test_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        make_result("indices").plot()


def test_optional_libraries_are_not_loaded_on_import():
    code = "import sys, first_py.results; print({'matplotlib', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
