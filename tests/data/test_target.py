"""Reading, validating and standardizing y."""

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import assert_tables_equal, draw_normal, encode_table
from tests.support.tables import make_table

ROW_INDICES = np.arange(90.0)[:, None]
CLASSES = np.repeat([0, 1, 2], [50, 30, 10])


def get_target_in_input_order(table):
    """Return the target values of `table`, whose X must be `ROW_INDICES`, in input row order."""
    return table.target.values[np.argsort(table.features.values[0])]


@pytest.mark.parametrize(("scale", "offset"), [(3, 0), (1, 1e9), (1e-12, 0), (1e150, 0)])
def test_numeric_target_is_standardized(scale, offset):
    y = draw_normal(90)
    table = encode_table(ROW_INDICES, y * scale + offset)
    expected = (y - y.mean()) / y.std(ddof=1)
    np.testing.assert_allclose(get_target_in_input_order(table)[:, 0], expected, atol=1e-6)
    np.testing.assert_array_equal(
        table.features.values, encode_table(ROW_INDICES, y).features.values
    )
    assert table.target.variance == pytest.approx(y.var(ddof=1) * scale**2, rel=1e-6, abs=0)
    assert abs(table.target.values.mean()) < 1e-15
    assert not table.target.is_binary


def test_outputs_have_equal_variances():
    y = np.column_stack(
        [1e200 * draw_normal(90), 1e-200 * draw_normal(90, seed=1), draw_normal(90) > 0]
    )
    table = encode_table(ROW_INDICES, y)
    np.testing.assert_allclose(table.target.values.var(axis=0, ddof=1), [1 / 3] * 3)


def test_binary_target_is_invariant_to_its_labels():
    is_high = draw_normal(90) > 0.5
    table = encode_table(ROW_INDICES, is_high)
    assert table.target.is_binary
    assert table.target.values.shape == (90, 1)
    assert table.target.variance == pytest.approx(is_high.var(ddof=1))
    for pair in [("Yes", "No"), ("No", "Yes"), (0, 1), ("1", "0")]:
        assert_tables_equal(encode_table(ROW_INDICES, np.where(is_high, *pair)), table)
    assert encode_table(ROW_INDICES, 5 * is_high).target.variance == pytest.approx(
        25 * is_high.var(ddof=1)
    )


def test_classes_are_encoded_as_centered_indicators():
    table = encode_table(ROW_INDICES, CLASSES, task="classification")
    indicators = np.eye(3)[CLASSES] - np.eye(3)[CLASSES].mean(axis=0)
    variance = indicators.var(axis=0, ddof=1).sum()
    values = get_target_in_input_order(table)
    np.testing.assert_allclose(values @ values.T, indicators @ indicators.T / variance)
    assert table.target.variance == pytest.approx(variance)
    assert_tables_equal(encode_table(ROW_INDICES, np.array(["z", "a", "m"])[CLASSES]), table)
    ordered = pd.Series(pd.Categorical(CLASSES, ordered=True))
    assert_tables_equal(encode_table(ROW_INDICES, ordered), table)
    assert_tables_equal(
        encode_table(ROW_INDICES, ordered, task="regression"), encode_table(ROW_INDICES, CLASSES)
    )
    assert encode_table(ROW_INDICES, CLASSES).target.values.shape == (90, 1)


def test_missing_y_is_dropped_only_on_request():
    X = pd.DataFrame({"x": draw_normal(90), "label": ["dropped"] * 4 + ["a", "b"] * 43})
    y = np.where(np.arange(90) < 4, np.nan, draw_normal(90, seed=1))
    groups = np.arange(90) // 4
    with pytest.raises(ValueError, match=r"4 of 90 rows.*drop_missing_y"):
        encode_table(X, y)
    table = encode_table(X, y, drop_missing_y=True, groups=groups)
    assert table.rows.source_row_count == 86
    assert_tables_equal(table, encode_table(X[4:], y[4:], groups=groups[4:]))
    with pytest.raises(ValueError, match=r"At least 87 rows.* 86"):
        encode_table(X, y, drop_missing_y=True, n_knn=87)


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        ([0.1] * 6, "auto", "y is constant"),
        ([0.3, 0.1 + 0.2] * 3, "auto", "y is constant"),
        (["a"] * 6, "auto", "y is constant"),
        ([1, 2, np.inf], "auto", "y holds infinity"),
        (["a", "b", "c"], "auto", "each class once"),
        (["a", "b", "c"] * 2, "regression", "needs numbers"),
        (["1.5", "2", "3"] * 2, "auto", "numbers as text"),
        (list(range(1001)) * 2, "classification", "limit is 1,000"),
        (draw_normal(5, 10_001), "auto", "10001 columns"),
        (pd.DataFrame({"a": [1, 1, 1], "b": 0}), "auto", "y is constant"),
        (pd.DataFrame({"a": range(6), "b": list("xyz") * 2}), "auto", "'b' of y holds more"),
        ([1, 2, 3], "classify", "task must be"),
    ],
)
def test_invalid_targets_are_rejected(y, task, message):
    with pytest.raises(ValueError, match=message):
        encode_table(draw_normal(len(y), 2), y, task=task)


def test_dominant_row_warning_names_the_row_and_the_caller():
    y = draw_normal(90)
    y[[3, 17]] = np.nan, 100
    with pytest.warns(UserWarning, match=r"Row 17 holds 9\d%") as warnings:
        encode_table(ROW_INDICES, y, drop_missing_y=True)
    assert warnings[0].filename == make_table.__code__.co_filename
    with pytest.warns(UserWarning, match="index 1017 holds"):
        encode_table(ROW_INDICES, pd.Series(y, range(1000, 1090)), drop_missing_y=True)


@pytest.mark.filterwarnings("error")
def test_no_dominant_row_warning_for_small_tables_or_classes():
    assert encode_table(draw_normal(5, 2), [1, 2, 3, 4, 100]).row_count == 5
    assert encode_table(ROW_INDICES, np.arange(90) == 0).target.is_binary
