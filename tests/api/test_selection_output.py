"""The printed text and the path plot of the selections that `first` returns."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from first_py import first
from workloads.real_tables import load_frame


@pytest.fixture(scope="module")
def ames_selection():
    return first(load_frame("modeldata", "ames"), "Sale_Price")


def test_empty_selection_prints_closest_factor_and_detectable_effect():
    rng = np.random.default_rng(0)
    X = rng.random((200, 5))
    noise = rng.normal(size=200)
    noise -= np.polyval(np.polyfit(X[:, 3], noise, 1), X[:, 3])  # uncorrelated with x3
    result = first(X, 0.7 * X[:, 3] + noise)
    assert result.selected == []
    assert "No factor" in str(result)
    assert "Closest: x3" in str(result)
    assert f"up to {result.detectable:.2g} of Var y" in str(result)


def test_selection_prints_tentative_factors(ames_selection):
    assert f"Tentative: {ames_selection.tentative[0]}" in str(ames_selection)


def test_selection_prints_factors_added_by_goal():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=80)
    result = first(latent[:, None] + rng.normal(size=(80, 8)), latent, goal="predict")
    assert f"Also kept, to predict from: {result.also_kept[0]}" in str(result)


def test_selection_prints_that_time_was_inferred():
    random_walks = np.random.default_rng(0).normal(size=(1000, 5)).cumsum(axis=0)
    assert "taken as time" in str(first(random_walks[:, 1:], random_walks[:, 0]))


def test_steps_print_wording_that_matches_their_p_values(ames_selection):
    for step in ames_selection.steps:
        if step.p_value is None:
            continue
        text = str(step)
        is_tentative = "on trial" in text or "close, but" in text
        is_rejected = "no better than chance" in text or "determine it" in text
        assert is_tentative == (0.01 < step.p_value <= 0.5), text
        assert is_rejected == (step.p_value > 0.5), text
    p_values = [step.p_value for step in ames_selection.steps if step.p_value is not None]
    assert set(np.digitize(p_values, [0.01, 0.5], right=True)) == {0, 1, 2}


def test_long_path_plot_labels_every_selected_factor_without_overlap():
    selection = first(load_frame("modeldata", "ames"), "Sale_Price", alpha=0.1)
    assert len(selection.selected) >= 15
    ax = selection.plot_path(Figure(figsize=(8, 7)).subplots())
    texts = [label.get_text() for label in ax.get_yticklabels()]
    added_names = [text.removeprefix("add ") for text in texts if text.startswith("add ")]
    assert sorted(added_names) == sorted(selection.selected)
    assert len(texts) == len(ax.lines[0].get_xdata()) <= 30
    bounding_boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert all(box.count_overlaps(bounding_boxes) == 1 for box in bounding_boxes)
