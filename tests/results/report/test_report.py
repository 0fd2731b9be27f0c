"""`write_report`: what the page says, and that it is self-contained."""

import pickle
import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from first_py import Effect, first, sensitivity
from first_py.results._report.directions import describe_effect
from tests.results.factories import make_result

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["<b>", "$x$", "=1+1", '"><script>名']


class Page(HTMLParser):
    """The text, tags and attributes of the report of `result`."""

    def __init__(self, result, directory, **options):
        super().__init__()
        self.text, self.tags, self.attributes = "", set(), []
        result.write_report(directory / "report.html", **options)
        self.feed((directory / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data + " "


def make_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((600, 4)), columns=NAMES)
    y = 4 * X["<b>"] - 3 * X["$x$"] + 12 * (X["=1+1"] - 0.5) * (X[NAMES[3]] - 0.5)
    return X, (y + 0.2 * rng.normal(size=600)).rename("<i>")


@pytest.mark.parametrize("function", [first, sensitivity])
def test_report_is_self_contained_and_keeps_names_as_text(function, tmp_path):
    figure_numbers = pyplot.get_fignums()
    page = Page(function(*make_table()), tmp_path)
    assert pyplot.get_fignums() == figure_numbers
    assert page.tags.isdisjoint({"b", "i", "script", "link", "a"})
    assert "url(" not in page.text
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(sources) >= 3
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    image_texts = set(ElementTree.fromstring(b64decode(sources[0].split(",")[1])).itertext())
    assert image_texts >= set(NAMES)
    for name, verb, expected_change in ("<b>", "Rises", 4), ("$x$", "Falls", 3):
        change = re.search(rf"{re.escape(name)} [\d%. to]+ {verb} by ([\d.]+) as", page.text)[1]
        assert float(change) == pytest.approx(expected_change, abs=0.4)
    assert "What was assumed" in page.text
    assert "act together" in page.text
    assert "Possible leak" not in page.text


def test_selection_report_has_the_held_out_score_also_after_pickling(tmp_path):
    X, y = make_table()
    result = first(X.assign(constant=1), y)
    page = Page(result, tmp_path, title="Q3 <review>")
    assert "Q3 <review>" in page.text
    assert f"the model explains {result.held_out_scores.r_squared:.0%}" in page.text
    assert re.search(r"Left out of the analysis \(.*\): constant\.", page.text)
    loaded_page = Page(pickle.loads(pickle.dumps(result)), tmp_path, title="Q3 <review>")
    assert (loaded_page.text, loaded_page.attributes) == (page.text, page.attributes)


@pytest.mark.parametrize("function", [first, sensitivity])
def test_report_warns_of_a_column_that_explains_nearly_all_of_y(function, tmp_path):
    X, y = make_table()
    X["invoice"] = np.exp(y + 0.1 * np.random.default_rng(1).normal(size=600))
    assert "Possible leak.  invoice alone explains 9" in Page(function(X, y), tmp_path).text


def test_report_of_an_empty_selection_says_so(tmp_path):
    X, y = make_table()
    assert "none was shown to matter" in Page(first(X, y.to_numpy()[::-1]), tmp_path).text


def test_published_and_stored_results_have_reports(tmp_path):
    assert "published FIRST" in Page(first(*make_table(), method="published"), tmp_path).text
    stored = Path(__file__).parents[2] / "pickles" / "cdc94b7" / "first-classes.pickle"
    assert "no score on held-out rows" in Page(pickle.loads(stored.read_bytes()), tmp_path).text
    assert {"table", "img"} <= Page(make_result("stability"), tmp_path).tags


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ([0, 1, 2, 3], "Rises by 3 as this goes from 10 to 40."),
        ([3, 2, 1, 0], "Falls by 3 as this goes from 10 to 40."),
        ([0, 3, 2, 1], "Rises, then falls: 3 higher at 20 than at 10."),
        ([2, 0, 3, 1], "Varies: 3 higher at 30 than at 20."),
        ([0, 0.1, 0, 0.1], "No clear direction of its own."),
    ],
)
def test_direction_describes_the_curve(mean, expected):
    effect = Effect("x", [10, 20, 30, 40], mean, [0.1] * 4, False, ("y",), [25] * 4)
    assert describe_effect(effect) == expected


def test_close_values_are_told_apart():
    effect = Effect("year", [2016.6, 2016.9, 2017.2], [0, 1, 2], [0.1] * 3, False, ("y",))
    assert describe_effect(effect) == "Rises by 2 as this goes from 2,016.6 to 2,017.2."
