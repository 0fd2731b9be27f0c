"""One table gives one result in every library, eager or lazy, and in any partitioning."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from first_py import FirstRegressor, FirstSelector, compare, first, total_sobol
from tests.support.large_table import limit_sample_size
from tests.support.public_functions import raise_on_warnings

pytestmark = raise_on_warnings

ROW_COUNT = 900
LEVELS = ["low", "unused", "middle", "high"]
EPOCH = np.datetime64("2020-01-01", "us")

# Each maps integers from 0 to 11 to a column. Rows are sorted by those, so partitions differ.
COLUMN_BUILDERS = {
    "float": lambda codes: pd.Series(codes / 7),
    "integer": lambda codes: pd.Series(codes, dtype="Int64"),
    "huge integer": lambda codes: pd.Series(codes + 2**60, dtype="Int64"),
    "boolean": lambda codes: pd.Series(codes > 5, dtype="boolean"),
    "text": lambda codes: pd.Series([f"level {code}" for code in codes]),
    "category": lambda codes: pd.Series([f"level {code}" for code in codes], dtype="category"),
    "ordinal": lambda codes: pd.Series(
        pd.Categorical.from_codes(np.array([0, 2, 3])[codes // 4], LEVELS, ordered=True)
    ),
    "timestamp": lambda codes: pd.Series(EPOCH + codes * 10**9),
    "iso text": lambda codes: pd.Series((EPOCH + codes * 10**9).astype(str)),
}
TARGET_BUILDERS = {
    "number": lambda y: y,
    "boolean": lambda y: y > 0,
    "class": lambda y: pd.cut(y, [-99, -1, 1, 99], labels=list("bca")).astype(str),
}


def make_frame(seed, column_types, target_type, row_argument, has_missing):
    rng = np.random.default_rng(seed)
    codes = rng.integers(12, size=(len(column_types), ROW_COUNT))
    codes[0].sort()
    frame = pd.DataFrame(
        {name: COLUMN_BUILDERS[name](row) for name, row in zip(column_types, codes, strict=True)}
    )
    if has_missing:  # Only some partitions have missing values.
        frame = frame.apply(lambda c: c.mask((c.index < 200) & (rng.random(ROW_COUNT) < 0.2)))
    frame["noise"] = rng.normal(size=ROW_COUNT)
    y = pd.Series((codes - 5.5).sum(axis=0) / 4 + 0.5 * rng.normal(size=ROW_COUNT))
    frame["y"] = TARGET_BUILDERS[target_type](y)
    row_values = {
        "groups": [f"site {site}" for site in rng.integers(300, size=ROW_COUNT)],
        "time": EPOCH + rng.permutation(ROW_COUNT) * 10**9,
        "sample_weight": rng.integers(4, size=ROW_COUNT),
    }
    if row_argument is None:
        return frame, {"time": False}
    options = {"time": False, row_argument: "extra"}
    return frame.assign(extra=row_values[row_argument]), options


def generate_forms(frame, split_indices):
    """Yield the name and the table of each form of `frame`, in parts cut at `split_indices`."""
    bounds = list(pairwise([0, *sorted(split_indices), len(frame)]))
    arrow = pa.Table.from_pandas(frame, preserve_index=False)
    polars = pl.from_pandas(frame)
    if "ordinal" in frame:
        polars = polars.with_columns(pl.col("ordinal").cast(pl.String).cast(pl.Enum(LEVELS)))
    arrow_parts = [arrow[start:stop] for start, stop in bounds]
    yield "polars", polars
    yield "arrow", pa.concat_tables(arrow_parts)
    yield "arrow views", pa.table(polars)
    yield "arrow-backed pandas", arrow.to_pandas(types_mapper=pd.ArrowDtype)
    yield "lazy polars", pl.concat([polars[start:stop].lazy() for start, stop in bounds])
    yield "dataset", ds.dataset(arrow_parts)
    yield "dataset of views", ds.dataset([pa.table(polars[start:stop]) for start, stop in bounds])
    yield "scanner", ds.dataset(arrow_parts).scanner(batch_size=257)
    parts = [frame[start:stop] for start, stop in bounds]
    if "category" in frame:  # Each partition has its own levels, as after astype("category").
        parts = [p.assign(category=p["category"].cat.remove_unused_categories()) for p in parts]
    yield "dask", dd.from_delayed(list(map(dask.delayed, parts)), frame[:0], verify_meta=False)
    if "ordinal" not in frame:  # DuckDB exports no ordered levels.
        yield "duckdb", duckdb.connect().from_arrow(pa.concat_tables(arrow_parts))


@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**31),
    column_types=st.lists(
        st.sampled_from(list(COLUMN_BUILDERS)), min_size=1, max_size=3, unique=True
    ),
    target_type=st.sampled_from(list(TARGET_BUILDERS)),
    row_argument=st.sampled_from([None, "groups", "time", "sample_weight"]),
    has_missing=st.booleans(),
    sample_size=st.sampled_from([300, 10_000]),
    split_indices=st.lists(st.integers(0, ROW_COUNT), max_size=3),
)
@example(0, list(COLUMN_BUILDERS), "number", "groups", True, 300, [1, 1, 450])
@example(1, [t for t in COLUMN_BUILDERS if t != "ordinal"], "class", "time", True, 300, [1, 300])
def test_result_is_invariant_to_library_and_partitioning(
    seed, column_types, target_type, row_argument, has_missing, sample_size, split_indices
):
    frame, options = make_frame(seed, column_types, target_type, row_argument, has_missing)
    with limit_sample_size(sample_size), dask.config.set(scheduler="synchronous"):
        expected = first(frame, "y", **options)
        assert expected.selected
        assert (expected.n_rows_searched < expected.n_rows) == (sample_size == 300)
        for name, table in generate_forms(frame, split_indices):
            assert first(table, "y", **options) == expected, name


@pytest.mark.parametrize("sample_size", [300, 10_000])
@pytest.mark.parametrize("column", ["code", "y"])
def test_dask_categories_of_integers_stay_categorical(column, sample_size):
    rng = np.random.default_rng(0)
    codes, x = np.sort(rng.integers(6, size=ROW_COUNT)), rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame({"code": codes, "x": x, "y": codes // 2 + (x > 0) * (codes % 2)})
    lazy_table = dd.from_pandas(frame, npartitions=4).astype({column: "category"})
    with limit_sample_size(sample_size):
        actual = total_sobol(lazy_table, "y", time=False)
        assert actual == total_sobol(lazy_table.compute(), "y", time=False)
        assert actual != total_sobol(frame, "y", time=False, task="regression")


def write_ordinal_files(directory, file_levels):
    """Write files whose column "size" declares only `file_levels`, and return all their rows."""
    rng, parts = np.random.default_rng(0), []
    order = ["S", "M", "L", "XL"]
    for index, levels in enumerate(file_levels):
        sizes = pd.Categorical(rng.choice(levels, 400), levels, ordered=True)
        x = rng.normal(size=400)
        y = np.array([order.index(size) for size in sizes]) + x + 0.1 * rng.normal(size=400)
        parts.append(pd.DataFrame({"size": sizes, "x": x, "y": y}))
        parts[-1].to_parquet(directory / f"{index}.parquet", index=False)
    return pd.concat(parts, ignore_index=True).astype({"size": pd.CategoricalDtype(order, True)})


@pytest.mark.parametrize("scan", [ds.dataset, dd.read_parquet, pq.read_table])
def test_ordered_levels_are_merged_across_files(scan, tmp_path):
    frame = write_ordinal_files(tmp_path, [["L", "XL"], ["S", "M"], ["M", "L"]])
    assert first(scan(tmp_path), "y", time=False) == first(frame, "y", time=False)
    published = {"method": "published", "n_mc": 200}
    expected = total_sobol(frame, "y", method="published").values
    with limit_sample_size(400):
        assert first(scan(tmp_path), "y", time=False) == first(frame, "y", time=False)
        actual = total_sobol(scan(tmp_path), "y", **published)
        if scan is not pq.read_table:  # An eager table draws other rows.
            declared = total_sobol(ds.dataset(pa.table(frame)), "y", **published)
            np.testing.assert_allclose(actual.values, declared.values)
    np.testing.assert_allclose(actual.values, expected, atol=0.15)


@pytest.mark.parametrize("scan", [ds.dataset, dd.read_parquet, pq.read_table])
@pytest.mark.parametrize("file_levels", [[["S", "M"], ["L"]], [["S", "M", "L"], ["M", "S"]]])
def test_undetermined_order_of_levels_gives_a_warning(scan, file_levels, tmp_path):
    write_ordinal_files(tmp_path, file_levels)
    with pytest.warns(UserWarning, match="'size' of X is an ordered .* 'S' < 'M' < 'L'"):
        first(scan(tmp_path), "y", time=False)


def test_published_method_reads_iso_text_of_a_lazy_table_as_dates():
    frame, _ = make_frame(0, ["timestamp"], "number", None, has_missing=True)
    text_frame = frame.assign(timestamp=frame["timestamp"].astype(str))
    with limit_sample_size(300):
        actual, expected = (
            total_sobol(pl.from_pandas(table).lazy(), "y", method="published", n_mc=100)
            for table in (text_frame, frame)
        )
    assert actual == expected


def test_view_types_work_in_estimators_predictions_and_compare():
    frame, _ = make_frame(0, ["text", "category"], "number", None, has_missing=True)
    X, y = frame.drop(columns="y")[::4], frame["y"].to_numpy()[::4]
    views = pa.table(pl.from_pandas(X))
    assert pa.types.is_string_view(views["text"].type)
    expected = FirstRegressor().fit(X, y).predict(X)
    np.testing.assert_array_equal(FirstRegressor().fit(views, y).predict(views), expected)
    assert FirstSelector().fit_transform(views, y).num_rows == len(y)
    np.testing.assert_array_equal(compare(views, y, cv=2).error, compare(X, y, cv=2).error)


SCANNERS = {
    "dask": dd.read_parquet,
    "polars": pl.scan_parquet,
    "eager polars": lambda path: pl.scan_parquet(path).collect(),
    "arrow": lambda path: ds.dataset(path, partitioning="hive"),
    "duckdb": lambda path: duckdb.connect().read_parquet(
        f"{path}/**/*.parquet", hive_partitioning=True
    ),
}


@pytest.mark.parametrize(
    "key", [lambda k: k + 8, lambda k: f"2020-01-0{k + 1}"], ids=["int", "date"]
)
@pytest.mark.parametrize("options", [{"time": False}, {"time": "key"}], ids=["factor", "time"])
def test_hive_keys_and_stored_index_are_read_alike_by_every_library(key, options, tmp_path):
    rng = np.random.default_rng(0)
    codes, x = np.arange(400) // 50, rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": x + codes / 3 + rng.normal(size=400)})
    frame = frame.assign(key=list(map(key, codes))).set_axis(rng.permutation(400))
    frame.to_parquet(tmp_path, partition_cols="key")
    frame = frame.sort_values("key", key=lambda keys: keys.astype(str), kind="stable")
    expected = first(frame, "y", **options)
    for name, scan in SCANNERS.items():
        assert first(scan(tmp_path), "y", **options) == expected, name
    if options["time"]:
        assert first(pd.read_parquet(tmp_path), "y", **options) == expected


@pytest.mark.parametrize("sample_size", [300, 10_000])
def test_stored_index_of_dates_supplies_times(sample_size, tmp_path):
    frame, _ = make_frame(0, ["float"], "number", "time", has_missing=False)
    frame = frame.set_index("extra").rename_axis(None)
    frame.to_parquet(tmp_path / "table.parquet")
    with limit_sample_size(sample_size):
        expected = first(frame, "y")
        assert expected.row_dependence == ("time",)
        for name, scan in SCANNERS.items():
            assert first(scan(tmp_path), "y") == expected, name


def test_selector_never_selects_a_stored_index():
    frame, _ = make_frame(0, ["float"], "number", None, has_missing=False)
    table = pa.table(frame.drop(columns="y").set_axis(np.arange(ROW_COUNT) ** 2))
    selector = FirstSelector(goal="needed", time=False).fit(table, frame["y"])
    assert table.column_names[-1] == "__index_level_0__"
    assert selector.support_.tolist() == [True, False, False]


def test_duckdb_types_and_names_are_read():
    relation = duckdb.connect().sql(
        """select (i % 97 / 8)::decimal(9, 3) as "unit ""price"".net", (i % 7)::hugeint as total,
        to_hours(i * i % 11) as delay, i % 97 / 8 + i % 7 + i * i % 11 + sin(i) as y
        from range(500) as numbers(i)"""
    )
    frame = relation.df().astype({"total": int})
    assert first(relation, "y", time=False) == first(frame, "y", time=False)
    assert sorted(first(relation, "y").selected) == ["delay", "total", 'unit "price".net']


def test_streams_that_can_be_read_once_are_rejected():
    table = pa.table(make_frame(0, ["float"], "number", None, has_missing=False)[0])
    with pytest.raises(TypeError, match="X is a stream"):
        first(table.to_reader(), "y")
    with pytest.raises(ValueError, match="returned its rows only once"):
        first(ds.Scanner.from_batches(table.to_reader()), "y")


@pytest.mark.parametrize("name", ["", "^x.*$", "*"])
def test_polars_column_keeps_an_unusual_name(name):
    frame, _ = make_frame(0, ["float"], "number", None, has_missing=False)
    columns = {name: frame["float"], "noise": frame["noise"], "y": frame["y"]}
    table = pl.DataFrame({key: column.to_numpy() for key, column in columns.items()})
    for X in table, table.lazy():
        assert first(X, "y", time=False).columns == [name]
