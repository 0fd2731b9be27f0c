"""Encoded values, distance weights and missing-value sentinels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from first_py._data import blocks
from tests.data.helpers import (
    assert_tables_equal,
    draw_normal,
    encode_column,
    encode_table,
    get_values_in_input_order,
    parametrize_encodings,
    parametrize_methods,
)


def compute_squared_distances(table, column=0):
    """Return the squared distances in `column` between consecutive input rows of `table`."""
    values = get_values_in_input_order(table)[column].astype(float)
    return table.features.distance_weights[column] * np.diff(values) ** 2


def test_ranks_are_centered_doubled_mid_ranks():
    X = np.column_stack(
        [draw_normal(300), draw_normal(300).round(1), np.sign(draw_normal(300).round())]
    )
    table = encode_table(X)
    expected = 2 * rankdata(X, axis=0).T - 301
    np.testing.assert_array_equal(
        get_values_in_input_order(table), expected.astype(np.float32), strict=True
    )
    np.testing.assert_allclose(table.features.distance_weights, 1 / expected.var(axis=1), rtol=1e-6)


def test_ranks_are_invariant_to_increasing_transforms():
    X, y = draw_normal(200, 3).round(2), draw_normal(200) > 0
    assert_tables_equal(encode_table(X, y), encode_table(np.exp(5 * X), y))


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1, 1e9), (1e-12, 0), (1e200, 0), (1e-200, 0), (4e307, 0)]
)
def test_published_distances_are_standardized(scale, offset):
    x = draw_normal(200)
    table = encode_column(x * scale + offset, method="published")
    assert table.features.values.dtype == np.float64
    assert 1 <= np.abs(table.features.values).max() <= 4
    np.testing.assert_allclose(
        compute_squared_distances(table), np.diff(x) ** 2 / x.var(), atol=1e-5
    )


def test_float32_input_stays_float32():
    X = draw_normal(50, 2)
    assert encode_table(X.astype("f4"), method="published").features.values.dtype == np.float32
    assert encode_table(X, rescale=False).features.values.dtype == np.float32


@pytest.mark.parametrize("outlier", [1e12, -1e12])
def test_outlier_does_not_reduce_precision_of_other_values(outlier):
    x = np.append(draw_normal(100), outlier)
    gaps = np.diff(get_values_in_input_order(encode_column(x, rescale=False))[0, :-1])
    np.testing.assert_allclose(gaps / gaps[0], np.diff(x[:-1]) / (x[1] - x[0]), atol=1e-5)


GRIDS = {
    "integers": (np.arange(-40, 60), 1),
    "rounded": (np.rint(draw_normal(500) * 10), 0.1),
    "sparse cents": (np.rint(draw_normal(500) * 300), 0.01),
    "three levels": (np.tile([1, 2, 3], 30), 0.1),
    "thirds": (np.tile([0, 1, 2, 3], 30), 1 / 3),
    "no gap of one step": (np.tile([0, 2, 5, 7], 30), 0.1),
    "with an outlier": (np.append(np.tile(np.arange(10), 9), 999), 1),
    "latin hypercube": (np.arange(5000), 1 / 5000),
}
TRANSFORMS = {
    "identity": lambda x: x,
    "offset": lambda x: x + 1e9,
    "tiny": lambda x: x * 1e-12,
    "huge": lambda x: x * 1e12,
    "float32": lambda x: x.astype("f4"),
    "widened": lambda x: x.astype("f4").astype("f8"),
    "standardized": lambda x: (x + 50 - np.mean(x + 50)) / x.std(),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("grid", GRIDS)
def test_grid_values_are_encoded_as_integers(grid, transform):
    multiples, step = GRIDS[grid]
    table = encode_column(TRANSFORMS[transform](multiples * step), method="published")
    np.testing.assert_array_equal(
        get_values_in_input_order(table)[0], multiples - np.sort(multiples)[len(multiples) // 2]
    )
    np.testing.assert_allclose(table.features.distance_weights, 1 / multiples.var(), rtol=1e-6)


@pytest.mark.parametrize(
    "x",
    [
        np.append(np.arange(100.0), np.pi),
        np.append(np.arange(10.0), 1e20),
        np.cumsum(np.repeat([1 - 1e-12, 1 + 1e-12], 500)),
    ],
    ids=["one value off the grid", "outlier", "drift"],
)
def test_off_grid_values_are_not_rounded(x):
    values = get_values_in_input_order(encode_column(x, method="published"))[0]
    centered = x - np.sort(x)[len(x) // 2]
    np.testing.assert_array_equal(values / values[0], centered / centered[0])


@pytest.mark.parametrize(
    ("pair", "published_weight"),
    [((False, True), 4), ((0.0, 1.0), 4), (("a", "b"), 2), ((7.5, np.nan), 2), (("a", None), 2)],
)
def test_binary_columns_are_encoded_as_two_levels(pair, published_weight):
    x = np.array(pair)[np.tile([0, 0, 0, 1], 5)]
    for method, expected_weight in [("calibrated", 4), ("published", published_weight)]:
        table = encode_column(x, method=method)
        assert table.features.level_counts[0] == 2
        assert table.features.distance_weights[0] == expected_weight
        assert table.features.missing_sentinels[0] == np.inf
        np.testing.assert_array_equal(
            np.diff(get_values_in_input_order(table)[0]) != 0, np.tile([0, 0, 1, 1], 5)[:-1]
        )


def test_non_boolean_pairs_are_levels_only_under_rank_encoding():
    x = np.tile([3.0, 3.0, 3.0, 8.0], 5)
    assert encode_column(x).features.level_counts[0] == 2
    distances = compute_squared_distances(encode_column(x, method="published"))
    assert distances.max() == pytest.approx(25 / x.var())


@parametrize_methods
def test_rescale_false_preserves_distance_ratios(method):
    frame = pd.DataFrame(
        {
            "wide": 1e4 * draw_normal(60),
            "grid": draw_normal(60).round(1),
            "flag": draw_normal(60) > 0,
            "label": list("abc") * 20,
        }
    )
    table = encode_table(frame, method=method, rescale=False)
    base_weight = table.features.distance_weights[2]
    assert table.features.distance_weights[3] == 2 * base_weight
    for column, name in enumerate(["wide", "grid"]):
        expected = base_weight * np.diff(frame[name]) ** 2
        np.testing.assert_allclose(compute_squared_distances(table, column), expected, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_rescale_false_handles_extreme_scales(scale):
    table = encode_table(draw_normal(60, 2) * [scale, 1e9 * scale], rescale=False)
    weighted_variances = table.features.distance_weights * table.features.values.var(axis=1)
    assert 0.1 < weighted_variances.prod() < 10
    with pytest.raises(ValueError, match=r"'x1' spreads .* 'x0'.*rescale=True"):
        encode_table(draw_normal(60, 2) * [scale, 1e14 * scale], rescale=False)


@parametrize_encodings
@pytest.mark.parametrize("decimals", [1, 15])
def test_missing_sentinel_exceeds_the_maximum(options, decimals):
    x = draw_normal(300).round(decimals)
    x[::3] = np.nan
    table = encode_column(x, **options)
    values, is_present = get_values_in_input_order(table)[0], ~np.isnan(x)
    assert (values[~is_present] == table.features.missing_sentinels[0]).all()
    np.testing.assert_array_equal(rankdata(values[is_present]), rankdata(x[is_present]))
    gap = table.features.missing_sentinels[0] - values[is_present].max()
    assert gap**2 / values[is_present].var() == pytest.approx(2, rel=0.1)
    if decimals == 1:
        np.testing.assert_array_equal(values, np.rint(values))
    if options.get("rescale", True):
        assert table.features.distance_weights[0] * values[is_present].var() == pytest.approx(
            1, rel=1e-5
        )


@parametrize_encodings
def test_constant_and_unique_label_columns_are_dropped(options):
    frame = pd.DataFrame(
        {
            "constant": 0.1,
            "id": [f"r{i}" for i in range(30)],
            "x": draw_normal(30),
            "empty": np.nan,
            "s": "a",
        }
    )
    table = encode_table(frame, **options)
    assert table.features.factor_columns == ((), (), (0,), (), ())
    assert_tables_equal(
        table,
        encode_table(frame[["x"]], **options),
        ignored_fields=["ignored_columns", "names", "factor_columns"],
    )
    assert encode_table(frame.drop(columns="x"), **options).features.values.shape == (0, 30)


@pytest.mark.parametrize("options", [{}, {"method": "published"}])
@pytest.mark.parametrize("dtype", ["int64", "uint64", "datetime64[ns]", "object"])
def test_large_integers_keep_their_order_and_ties(options, dtype):
    x = np.array([0, 1, 2**62, 2**62 + 1, 2**62 + 1, 2**62 + 2, 2**63 - 2, 2**63 - 1])
    values = get_values_in_input_order(encode_column(x.astype(dtype), **options))[0]
    np.testing.assert_array_equal(rankdata(values), [1, 2, 3, 4.5, 4.5, 6, 7, 8])


def test_id_columns_are_detected():
    shuffled = np.random.default_rng(0).permutation(100)
    frame = pd.DataFrame(
        {
            "shuffled": shuffled + 1,
            "increasing": np.cumsum(shuffled + 1),
            "prices": shuffled**2,
            "tied": shuffled // 2 * 2,
            "fraction": np.arange(100) + 0.5,
            "date": pd.date_range("2020", periods=100, freq="s"),
        }
    )
    assert encode_table(frame).features.id_factors == {0, 1}


@parametrize_encodings
def test_float32_input_is_not_copied_to_float64(options, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**12)
    X = draw_normal(5000, 100).astype("f4")
    encode_table(X[:50], **options)  # Compiling allocates too.
    tracemalloc.start()
    try:
        encode_table(X, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.5 * X.nbytes
