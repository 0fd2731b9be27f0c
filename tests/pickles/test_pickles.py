"""Objects pickled by a release load completely, and print and predict as they did then.

Each subdirectory is named for the commit with which `record.py` wrote it: 5b9a18f has format
version 1, and cdc94b7 has version 2. The calibrated method is never refitted here, so its results
are free to change.
"""

import json
import pickle
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.base import clone

from first_py.results.effects import plot_effects
from tests.pickles.cases import make_new_rows, make_table
from tests.pickles.usage import call_methods

RECORDS = [
    {"directory": path.parent, **json.loads(line)}
    for path in sorted(Path(__file__).parent.glob("*/records.jsonl"))
    for line in path.read_text().splitlines()
]

pytestmark = pytest.mark.filterwarnings("ignore:Only .* rows have every candidate")


@pytest.fixture(autouse=True)
def use_headless_backend():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def parametrize_records(*prefixes, commit=None):
    """Parametrize over the records whose names start with one of `prefixes`, or over all."""
    records = [
        record
        for record in RECORDS
        if record["name"].startswith(prefixes or "") and commit in (None, record["directory"].name)
    ]
    assert records
    ids = [f"{record['directory'].name}-{record['name']}" for record in records]
    return pytest.mark.parametrize("record", records, ids=ids)


def get_pickle_path(record):
    return record["directory"] / f"{record['name']}.pickle"


def load_result(record):
    pickled = get_pickle_path(record).read_bytes()
    recorded_versions = json.loads((record["directory"] / "versions.json").read_text())
    try:
        return pickle.loads(pickled)
    except Exception:
        # A least-squares fit holds the columns of its frame, in the format of the frame's library.
        library = record["kind"]
        has_frame_columns = record["name"].startswith("lm-") and library in recorded_versions
        if has_frame_columns and version(library) != recorded_versions[library]:
            pytest.skip(f"{library} cannot read columns from version {recorded_versions[library]}.")
        raise


def assert_matches_record(actual, expected, path):
    """Compare `actual` recursively with the JSON value `expected`; `path` locates a mismatch.

    Fields that were added after the record must exist, and may have any value.
    """
    if is_dataclass(actual):
        assert [field.name for field in fields(actual) if not hasattr(actual, field.name)] == []
    if isinstance(expected, dict):
        for name, expected_item in expected.items():
            actual_item = actual[name] if isinstance(actual, dict) else getattr(actual, name)
            assert_matches_record(actual_item, expected_item, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_matches_record(actual_item, expected_item, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-11, nan_ok=True), path
    elif isinstance(actual, np.datetime64):
        assert actual == np.datetime64(expected), path  # Dates were recorded with `str`.
    else:
        assert actual == expected, path


def assert_panel_shows_effect(ax, effect):
    """Check that `ax` has the name of `effect`, and a line with the means of its first output."""
    assert ax.get_xlabel().startswith(effect.name)
    means = effect.mean.reshape(len(effect.x), -1)[:, 0]
    if effect.x.dtype.kind == "f" and not effect.are_levels:
        means = means[~np.isnan(effect.x)]
    if effect.are_levels:
        means = np.sort(means)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), means)


def test_every_stored_pickle_has_a_record():
    pickle_paths = set(Path(__file__).parent.glob("*/*.pickle"))
    assert pickle_paths
    assert pickle_paths == set(map(get_pickle_path, RECORDS))


@parametrize_records()
@pytest.mark.parametrize("is_repickled", [False, True], ids=["stored", "repickled"])
def test_attributes_and_method_outputs_match_record(record, is_repickled):
    result = load_result(record)
    if is_repickled:
        result = pickle.loads(pickle.dumps(result))
    assert_matches_record(result, record["attributes"], "attributes")
    outputs = call_methods(result, make_new_rows(record["kind"]))
    assert_matches_record(outputs, record["use"], "use")


@parametrize_records(
    "first",
    "total",
    "shapley",
    "sensitivity",
    "rank",
    "substitutes",
    "stability",
    "compare",
    "ridge",
)
def test_loaded_result_plots(record):
    ax = Figure().subplots()
    assert load_result(record).plot(ax) is ax
    assert ax.has_data()


@parametrize_records("first-")
def test_loaded_selection_plots_its_path(record):
    result = load_result(record)
    ax = result.plot_path()
    assert ax.lines[0].get_xdata()[-1] == result.steps[-1].explained_variance


@parametrize_records(
    "first-calibrated",
    "first-classes",
    "first-predict",
    "first-relevant",
    "sensitivity-calibrated",
    "sensitivity-outputs",
    commit="cdc94b7",
)
def test_loaded_result_plots_its_effects(record):
    result = load_result(record)
    panels = [ax for ax in result.plot_effects().axes if ax.get_visible()]
    assert panels
    for ax, effect in zip(panels, result.effects.values(), strict=True):
        assert_panel_shows_effect(ax, effect)


@parametrize_records("effect")
def test_loaded_effect_plots(record):
    effect = load_result(record)
    (ax,) = plot_effects({effect.name: effect}, None, "calibrated").axes
    assert_panel_shows_effect(ax, effect)


@parametrize_records("sensitivity-outputs")
def test_loaded_sensitivity_plots_its_interactions(record):
    result = load_result(record)
    (image,) = result.plot_interactions().images
    assert image.get_array().shape == result.second_order.shape
    assert image.get_array().max() == result.second_order.max() > 0


@parametrize_records("total_sobol-outputs")
def test_loaded_indices_plot_by_output(record):
    result = load_result(record)
    lines = [line.get_ydata().tolist() for line in result.plot_outputs().lines]
    assert sorted(lines) == sorted(result.by_output.T.tolist())


@parametrize_records("selector-published")
def test_loaded_selector_can_be_cloned_and_refitted(record):
    selector = load_result(record)
    refitted = clone(selector).fit(*make_table(record["kind"], 150))
    np.testing.assert_array_equal(refitted.get_support(), selector.get_support())


@parametrize_records("selector", commit="5b9a18f")
def test_version_1_selector_gets_the_defaults_of_its_release(record):
    expected = {"goal": "needed", "time": "auto", "output_weights": "equal"}
    selector = load_result(record)
    for estimator in selector, clone(selector), pickle.loads(pickle.dumps(selector)):
        assert estimator.get_params().items() >= expected.items()
    assert "goal='relevant'" in repr(selector.set_params(goal="relevant"))
