"""Splitting arrays, lists and data frames into columns, and aligning their rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.data.helpers import (
    assert_tables_equal,
    draw_normal,
    encode_table,
    parametrize_methods,
)


@parametrize_methods
def test_table_is_invariant_to_container_type(method, tmp_path):
    X, y = draw_normal(40, 3), draw_normal(40)
    X.flags.writeable = y.flags.writeable = False
    columns = {f"x{j}": X[:, j] for j in range(3)}
    np.save(tmp_path / "X.npy", X)
    expected = encode_table(X, y, method=method)
    for data in [
        np.asfortranarray(X),
        X.astype(">f8"),
        X.astype(object),
        X.tolist(),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(columns).to_records(index=False),
        *(make(columns) for make in (pd.DataFrame, pl.DataFrame, pa.table)),
    ]:
        assert_tables_equal(encode_table(data, y, method=method), expected)
    for data in [y.tolist(), y[:, None], pd.DataFrame(y), pl.Series(y), pa.chunked_array([y])]:
        assert_tables_equal(encode_table(X, data, method=method), expected)


def test_column_labels_are_converted_to_strings():
    frame = pd.DataFrame(draw_normal(9, 3), columns=["<b>x</b>", 7, ("a", 1)])
    assert encode_table(frame).features.names == ("<b>x</b>", "7", "('a', 1)")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pl.LazyFrame({"a": [1, 2, 3]}), "lazy"),
        ({"a": [1, 2, 3]}, "data frame"),
    ],
)
def test_unsupported_containers_are_rejected(X, message):
    with pytest.raises(TypeError, match=message):
        encode_table(X, [1, 2, 3])


def test_misaligned_rows_are_rejected():
    X, y = pd.DataFrame(draw_normal(6, 2)), pd.Series(draw_normal(6))
    with pytest.raises(ValueError, match="X has 6 rows but y has 5"):
        encode_table(X, y[:5])
    with pytest.raises(ValueError, match="X and y hold the same labels in another order"):
        encode_table(X, y[::-1])
    with pytest.raises(ValueError, match="X and groups hold the same labels"):
        encode_table(X, y, groups=(y > 0)[::-1])
    assert_tables_equal(encode_table(X, y.set_axis(range(6, 12))), encode_table(X, y))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame(draw_normal(4, 2), columns=["a", "a"]), "duplicate column names"),
        (pd.DataFrame(draw_normal(4, 2), columns=[1, "1"]), "duplicate column names"),
        (pa.table([[1, 2, 3]] * 2, names=["a", "a"]), "duplicate column names"),
        ([[1, 2], [3], [4, 5]], "different lengths"),
        (draw_normal(4), "reshape"),
        (draw_normal(4, 2, 2), "3 dimensions"),
        (draw_normal(4, 0), "no columns"),
        (draw_normal(2, 2), "At least 3 rows"),
        (draw_normal(0, 2), "At least 3 rows"),
    ],
)
def test_invalid_shapes_and_duplicate_names_are_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        encode_table(X)
