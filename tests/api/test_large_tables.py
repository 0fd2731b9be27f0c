"""The public functions on tables that are large enough to be sampled."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from first_py import first, stability, total_sobol
from tests.support.large_table import (
    FRAME,
    LAZY_CONVERTERS,
    NOISE,
    ROW_COUNT,
    X,
    Y,
    assert_matches_array_result,
    select_from_arrays,
)

CONVERTERS = LAZY_CONVERTERS | {"pandas": lambda frame: frame}


def test_sample_of_a_sorted_table_gives_unbiased_importances():
    result = select_from_arrays()
    assert result.importance == pytest.approx([0.5, 0.5, 0, 0], abs=0.02)
    assert (result.n_rows, result.n_rows_searched) == (ROW_COUNT, 32_768)
    assert result.row_dependence == ()


def test_index_intervals_allow_for_effects_outside_the_sample():
    indices = total_sobol(X, X[:, 0] + X[:, 1] + 1e-3 * NOISE)
    assert indices.values[2:] == pytest.approx(0, abs=1e-6)
    assert indices.confidence_interval()[1][2:] == pytest.approx(5e-4, rel=0.01)


def test_factor_of_a_rare_class_is_selected_from_a_sample():
    y = np.random.default_rng(2).random(ROW_COUNT) < 6e-4 * X[:, 2] ** 2
    result = first(X, y)
    assert result.selected == ["x2"]
    assert result.n_rows_searched < ROW_COUNT / 2


@pytest.mark.parametrize(
    ("time", "expected_dependence"), [("auto", "order"), (np.arange(ROW_COUNT), "time")]
)
def test_autocorrelated_null_columns_are_not_selected(time, expected_dependence):
    innovations = np.random.default_rng(3).normal(size=(5, ROW_COUNT))
    series = lfilter([1], [1, -0.9999], innovations)
    result = first(np.column_stack([NOISE, *series[:4]]), 200 * NOISE + series[4], time=time)
    assert result.selected == ["x0"]
    assert result.row_dependence == (expected_dependence,)


def test_id_column_is_detected_in_a_sample():
    ids = np.random.default_rng(4).permutation(ROW_COUNT)
    with pytest.warns(UserWarning, match="'x0' was selected, but looks like an identifier"):
        first(np.column_stack([ids, X[:, 0]]), ids / ROW_COUNT + 0.1 * NOISE)


def test_default_index_of_y_aligns_rows_by_position():
    features = FRAME.drop(columns="y").set_axis(np.arange(ROW_COUNT) * 2)
    assert_matches_array_result(first(features, pd.Series(Y)))


@pytest.mark.parametrize("id_columns", [[], [np.arange(ROW_COUNT)]], ids=["no id", "id"])
def test_duplicate_rows_are_merged_in_a_sample(id_columns):
    features = np.column_stack([np.tile(X[::3], (3, 1)), *id_columns])
    result = first(features, np.tile(Y[::3], 3))
    assert sorted(result.selected) == ["x0", "x1"]
    assert result.row_dependence == ("replicates",)
    assert result.n_rows == ROW_COUNT


@pytest.mark.parametrize("library", CONVERTERS)
@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("x2", np.inf, {}, "Column 'x2' of X holds infinity"),
        ("y", -np.inf, {}, "y holds infinity"),
        ("y", np.nan, {}, "y is missing in 1 of"),
        ("x3", np.nan, {"groups": "x3"}, "groups is missing in 1 rows"),
        ("x3", np.nan, {"time": "x3"}, "time is missing or infinite in 1 rows"),
        ("x3", -1, {"sample_weight": "x3"}, "sample_weight is negative or infinite in 1 rows"),
    ],
)
def test_invalid_value_in_the_last_row_is_rejected(library, column, value, options, message):
    frame = FRAME.copy()
    frame.loc[ROW_COUNT - 1, column] = value
    with pytest.raises(ValueError, match=message):
        first(CONVERTERS[library](frame), "y", **options)


def test_validation_covers_rows_outside_the_sample():
    mixed_column = np.array([*np.arange(ROW_COUNT - 1) % 5, "five"], object)
    with pytest.raises(ValueError, match="'x2' of X holds numbers as text, or mixed"):
        first(FRAME.assign(x2=mixed_column), "y")
    with pytest.raises(ValueError, match="same labels in another order"):
        first(FRAME[["x0", "x1"]], FRAME.y[::-1])
    with pytest.raises(ValueError, match="X has 300000 rows but groups has 299999"):
        first(X, Y, groups=np.arange(ROW_COUNT - 1))
    with pytest.raises(ValueError, match="y is constant"):
        first(X, np.ones(ROW_COUNT))
    with pytest.raises(ValueError, match="sample_weight is zero in every row"):
        first(X, Y, sample_weight=np.zeros(ROW_COUNT))


def make_rare_flag_data(row_count, flagged_count, effect):
    """Return an X whose x1 is a rare flag, and a y that depends on x0 and x1."""
    x0, flag = np.random.default_rng(5).normal(size=row_count), np.zeros(row_count)
    flag[:: row_count // flagged_count] = 1
    y = x0 + effect * flag + 0.3 * NOISE[:row_count]
    return np.column_stack([x0, flag, X[:row_count, 0]]), y


@pytest.mark.parametrize("row_count", [200_000, ROW_COUNT], ids=["all loaded", "sampled"])
def test_rare_flag_with_a_large_effect_is_selected(row_count):
    result = first(*make_rare_flag_data(row_count, 20, 6), time=False)
    assert result.selected == ["x0", "x1"]
    assert result.importance[1] == pytest.approx(36 * 20 / row_count, rel=0.25)


def test_rare_flag_is_found_by_indices_and_stability():
    features, y = make_rare_flag_data(ROW_COUNT, 30, 6)
    assert total_sobol(features, y, time=False).values[1] == pytest.approx(0.0036, rel=0.25)
    result = stability(features, y, n_subsamples=2, fraction=0.9, time=False, n_jobs=1)
    assert result.frequency.tolist() == [1, 1, 0]


def test_interval_covers_an_effect_too_small_for_the_sample():
    result = first(*make_rare_flag_data(ROW_COUNT, 6, 4), time=False)
    assert result.selected == ["x0"]
    assert result.confidence_interval()[1][1] > 16 * 6 / ROW_COUNT
