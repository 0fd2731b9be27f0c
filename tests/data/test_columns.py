"""Reading each column type, from each data frame library."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.data.helpers import (
    assert_tables_equal,
    draw_normal,
    encode_column,
    encode_table,
    get_values_in_input_order,
    parametrize_methods,
)

COUNTS = [3, 1, None, 4, 1, 5, 9, None, 2, 6]
NUMBERS = np.array(COUNTS, float)


def convert_counts(convert):
    """Apply `convert` to the non-null `COUNTS`."""
    return [None if count is None else convert(count) for count in COUNTS]


def generate_containers(items):
    """Yield a table with the single column `items`, in each supported container."""
    yield pd.DataFrame({"x0": items})
    yield pd.DataFrame({"x0": pd.Series(items, dtype=object)})
    yield pa.table({"x0": items}).to_pandas(types_mapper=pd.ArrowDtype)
    yield pl.DataFrame({"x0": items})
    yield pa.table({"x0": items})
    yield [[item] for item in items]


@parametrize_methods
@pytest.mark.parametrize(
    "convert",
    [
        int,
        float,
        lambda count: Decimal(count) / 10,
        lambda count: dt.date(2020, 1, count),
        lambda count: dt.datetime(2020, 1, 1, count),
        lambda count: dt.datetime(2020, 1, 1, count, tzinfo=dt.UTC),
        lambda count: dt.timedelta(milliseconds=count),
        lambda count: dt.time(count),
    ],
    ids=["int", "float", "decimal", "date", "datetime", "zoned", "duration", "time"],
)
def test_nullable_numbers_and_times_match_floats(convert, method):
    expected = encode_column(NUMBERS, method=method)
    for frame in generate_containers(convert_counts(convert)):
        assert_tables_equal(encode_table(frame, method=method), expected)


def test_extension_dtypes_and_large_integers_match_floats():
    large_integers = convert_counts(lambda count: 2**60 + count)
    zoned_times = convert_counts(
        lambda c: dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-c)))
    )
    for X in [
        pd.DataFrame({"x0": pd.array(large_integers, "Int64")}),
        pd.DataFrame({"x0": pd.array(COUNTS, "Float64")}),
        pd.DataFrame({"x0": pd.arrays.SparseArray(NUMBERS)}),
        pd.DataFrame({"x0": convert_counts(lambda count: pd.Period(f"2020-01-0{count}"))}),
        pl.DataFrame({"x0": large_integers}),
        pl.DataFrame({"x0": pl.Series(large_integers, dtype=pl.Int128)}),
        pa.table({"x0": large_integers}),
        np.ma.masked_equal(np.nan_to_num(NUMBERS).astype(int), 0)[:, None],
        np.array(COUNTS, "datetime64[M]")[:, None],
        [[time] for time in zoned_times],
    ]:
        assert_tables_equal(encode_table(X), encode_column(NUMBERS))


@pytest.mark.parametrize(
    ("convert", "level_count"),
    [("level {}".format, 8), (lambda count: count > 3, 3), (lambda _: None, 0)],
)
def test_null_is_a_level_of_an_unordered_column(convert, level_count):
    first, *others = (encode_table(frame) for frame in generate_containers(convert_counts(convert)))
    assert first.features.level_counts.sum() == level_count
    for table in others:
        assert_tables_equal(table, first)


def test_categoricals_match_text_labels_without_unused_levels():
    words = convert_counts("level {}".format)
    expected = encode_column(words)
    for X in [
        pd.DataFrame({"x0": pd.Categorical(COUNTS, categories=range(20))}),
        pl.DataFrame({"x0": pl.Series(words, dtype=pl.Categorical)}),
        pa.table({"x0": pa.array(words).dictionary_encode()}),
    ]:
        assert_tables_equal(encode_table(X), expected)
    assert_tables_equal(encode_column(NUMBERS, categorical="x0"), expected)
    assert_tables_equal(encode_column(convert_counts(str), categorical=[np.int8(0)]), expected)


@parametrize_methods
def test_ordered_categoricals_use_their_order(method):
    order = ["low", "unused", "middle", "high"]
    words = ["high", "low", None, "middle", "low", "high"]
    frame = pd.DataFrame({"x0": pd.Categorical(words, order, ordered=True)})
    arrow = pa.Table.from_pandas(frame)
    for X in [
        frame,
        arrow,
        pa.concat_tables([arrow[:2], arrow[2:]]),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"x0": pl.Series(words, dtype=pl.Enum(order))}),
    ]:
        expected = encode_column([2, 0, np.nan, 1, 0, 2], method=method)
        assert_tables_equal(encode_table(X, method=method), expected)


def test_times_are_in_seconds():
    seconds = np.array([0, 5, 7, 30])
    frame = pd.DataFrame({"t": (1000 * seconds).astype("timedelta64[ms]"), "s": seconds})
    table = encode_table(frame, rescale=False)
    np.testing.assert_array_equal(*get_values_in_input_order(table))
    assert table.features.distance_weights[0] == table.features.distance_weights[1]


def make_frame(items):
    return pd.DataFrame({"valid": draw_normal(len(items)), "invalid": items})


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (make_frame([1, np.inf, 2, np.nan]), ValueError, "'invalid' of X holds infinity"),
        (make_frame(["1.5", "2", "n/a", None]), ValueError, "'invalid'.* as text.*categorical"),
        (make_frame(["1,5", "2,5", "1,5", " 3"]), ValueError, "'invalid'.* as text"),
        (make_frame(["a", "b"] * 200 + [3]), ValueError, "'invalid'.* mixed with text"),
        (make_frame([1j, 2, 3, 4]), TypeError, "'invalid' of X holds complex"),
        (make_frame([[1], [2], [3], [4]]), TypeError, "'invalid' of X holds nested"),
        (make_frame(["a", "b"] * 200 + [[3]]), TypeError, "'invalid' of X holds nested"),
        (make_frame([(1,), (2,), (3,), (3,)]), TypeError, "nested"),
        (make_frame([dt.date(2020, 1, 1), dt.timedelta(1)] * 2), TypeError, "'invalid' of X mixes"),
        (make_frame([dt.date(2020, 1, 1), "soon"] * 2), TypeError, "'invalid' of X mixes"),
        (pl.DataFrame({"invalid": [[1], [2], [3]]}), TypeError, "nested"),
    ],
)
def test_invalid_columns_are_rejected_by_name(X, error, message):
    with pytest.raises(error, match=message):
        encode_table(X)


@parametrize_methods
def test_input_data_is_not_modified(method):
    X = pd.DataFrame({"x": NUMBERS, "code": np.arange(10, dtype="i4") % 3})
    y, groups = np.arange(10, dtype="i4") % 2, np.arange(10, dtype="i4") // 2
    originals = [X.copy(), y.copy(), groups.copy()]
    encode_table(X, y, groups=groups, categorical="code", method=method)
    encode_table(X[["x"]], X["code"], method=method)
    for data, original in zip([X, y, groups], originals, strict=True):
        np.testing.assert_array_equal(data, original)
