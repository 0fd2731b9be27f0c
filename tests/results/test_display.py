"""The text and HTML representations of results."""

import dataclasses
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py.results import Comparison, Ranking, Stability, Step, Substitutes
from tests.results.factories import RESULT_TYPES, make_result, make_selection


def parse_html_rows(result):
    """Return the text of the cells in each row of the HTML table of `result`."""
    root = ElementTree.fromstring(result._repr_html_())
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def test_selection_prints_selected_factors_by_importance():
    assert str(make_selection(("depth", "table", "carat"), [0.25, 0, 0.7])) == (
        "2 of 3 factors selected (calibrated, 1,000 rows)\n"
        "factor  importance  std_error\n"
        "carat        0.700      0.070\n"
        "depth        0.250      0.025\n"
        "Explained: 0.900 of Var y. Noise variance: 2.5."
    )


def test_selection_prints_searched_row_count():
    assert "sample of 400 rows" in str(make_selection(("a",), [1], n_rows_searched=400))


def test_empty_result_prints_title_without_table():
    for result in (make_selection(("a", "b"), [0, 0]), Substitutes((), 0.0, "calibrated")):
        assert "No factor selected" in str(result)
        assert "No factor selected" in result._repr_html_()
        assert parse_html_rows(result) == []
    assert Substitutes((), 0.0, "calibrated").to_frame().shape == (0, 4)


def test_step_prints_on_one_line():
    step = Step("add", ("a", "b\nc"), "beats its shadows", 0.5, dropped=("d",), p_value=0.00123)
    assert str(step) == r"add a, b\nc: beats its shadows (p = 0.0012); explained 0.500; dropped d"
    assert str(Step("stop", (), "none left", 0.5)) == "stop: none left; explained 0.500"
    dropped_names = tuple(f"x{index}" for index in range(1000))
    assert str(Step("stop", (), "no gain", 0.0, dropped=dropped_names)).endswith("x10 and 989 more")


@pytest.mark.parametrize("result_type", RESULT_TYPES)
def test_long_table_is_truncated_in_display_but_not_in_frame(result_type):
    names = tuple(f"{'long_' * 40}{index}" for index in range(200))
    result = make_result(result_type, names)
    lines = str(result).splitlines()[1:]
    assert len(lines) < 25
    assert max(map(len, lines)) < 120
    assert "180 more rows hidden" in str(result)
    assert "180 more rows hidden" in result._repr_html_()
    assert len({row[0] for row in parse_html_rows(result)[1:]}) == 20
    assert tuple(result.to_frame().index) == names


@pytest.mark.parametrize("result_type", RESULT_TYPES)
def test_html_escapes_markup_in_names(result_type):
    names = ("<b>x</b>", "$a_$", "&amp;")
    result = make_result(result_type, names)
    root = ElementTree.fromstring(result._repr_html_())
    assert tuple(row[0] for row in parse_html_rows(result)[1:]) == names
    assert root.find(".//b") is None
    assert {"tex2jax_ignore", "mathjax_ignore"} <= set(root.get("class").split())


@settings(max_examples=50)
@given(st.text(max_size=60))
def test_arbitrary_name_occupies_one_row(name):
    result = Stability((name, "b"), [1.0, 0.5], 10, "calibrated")
    assert len(str(result).splitlines()) == 4
    assert [row[1] for row in parse_html_rows(result)] == ["frequency", "1.000", "0.500"]


def test_ranking_rows_follow_rank_order():
    result = Ranking(("a", "b", "c"), [2, 0, 1], [0.4, 0.7, 1.0], [0.1, 0.1, 0], "published", 9)
    assert result.to_frame()["explained_variance"].to_dict() == {"c": 0.4, "a": 0.7, "b": 1.0}
    assert parse_html_rows(result)[1] == ["c", "0.400", "0.100"]


@pytest.mark.filterwarnings("error")
def test_comparison_shows_mean_and_standard_error_over_folds():
    result = Comparison(("m",), (("a",),), [[1e-6, 3e-6]], [0.5], "mean squared error")
    np.testing.assert_allclose([result.error, result.std_error], [[2e-6], [1e-6]])
    assert parse_html_rows(result)[1] == ["m", "2e-06", "1e-06", "0.500", "a"]
    single_fold = dataclasses.replace(result, fold_errors=[[4.0]])
    assert parse_html_rows(single_fold)[1][1:3] == ["4", "-"]
