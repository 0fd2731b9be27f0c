"""Passes over lazy tables: bounded batches, and row orders that differ between passes."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars.io.plugins import register_io_source

from first_py import Options, first, total_sobol
from first_py._data.partitions import open_partitions
from first_py._data.sampling import HashSampler

# Enough rows that a table is sampled, and not read into memory.
ROW_COUNT = 300_000


def make_frame(row_count=ROW_COUNT):
    """Return continuous columns x0 to x2, and a y that depends on x0 and x1."""
    rng = np.random.default_rng(0)
    X = rng.random((row_count, 3))
    y = X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=row_count)
    return pl.DataFrame(X, schema=["x0", "x1", "x2"]).with_columns(y=y)


def make_discrete_frame():
    """Return so few distinct rows that they must be sampled by index. y depends on x0."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(ROW_COUNT, 3))
    y = X[:, 0] ^ (rng.random(ROW_COUNT) < 0.2)
    return pl.DataFrame(X, schema=["x0", "x1", "x2"]).with_columns(y=y)


def make_varying_source(frame, transform):
    """Return a LazyFrame whose pass number i reads ``transform(frame, i)``."""
    pass_numbers = itertools.count()

    def read_source(columns, predicate, max_rows, batch_size):
        if max_rows == 0:
            return
        rows = transform(frame, next(pass_numbers))
        yield from rows.select(columns or frame.columns).iter_slices(50_000)

    return register_io_source(read_source, schema=frame.schema)


def shuffle_rows(frame, seed):
    return frame[np.random.default_rng(seed).permutation(len(frame))]


def collect_batch_values(X, get_value, **keywords):
    """Return ``get_value(batch)`` for each batch in one pass over `X`."""
    partitions = open_partitions(X, "y", Options())
    return partitions.fold(
        lambda batch: [get_value(batch)],
        lambda parts: list(itertools.chain.from_iterable(parts)),
        partitions.names,
        **keywords,
    )


@pytest.mark.parametrize("source", ["polars in memory", "polars row group", "arrow in memory"])
def test_batches_are_bounded_and_cover_all_rows_in_order(source, tmp_path):
    row_index = np.arange(ROW_COUNT, dtype=np.int32)
    zeros = {f"x{index}": pl.lit(0, pl.Int8) for index in range(39)}
    frame = pl.DataFrame({"y": row_index}).with_columns(**zeros).rechunk()
    if source == "polars row group":
        frame.write_parquet(tmp_path / "table.parquet", row_group_size=ROW_COUNT)
        X = pl.scan_parquet(tmp_path / "table.parquet")
    else:
        X = frame.lazy() if source == "polars in memory" else ds.dataset(pa.table(frame))

    batches = collect_batch_values(X, lambda batch: (batch.start, batch.outputs[0]))

    assert max(len(y) for _, y in batches) == 2**17
    np.testing.assert_array_equal(np.concatenate([y for _, y in batches]), row_index)
    assert all(y[0] == start for start, y in batches if len(y))


def test_empty_lazy_frame_has_one_empty_batch():
    assert collect_batch_values(make_frame(0).lazy(), len) == [0]


def test_selection_on_a_join_matches_the_collected_table():
    frame = make_frame()
    keyed = frame.with_row_index("key").lazy()
    joined = keyed.drop("x1").join(keyed.select("key", "x1"), on="key").select(frame.columns)
    actual, expected = (first(X, "y", time=False) for X in (joined, frame))
    np.testing.assert_array_equal(actual.importance, expected.importance)
    np.testing.assert_array_equal(actual.p_values, expected.p_values)


@pytest.mark.parametrize("options", [{}, {"method": "published", "n_mc": 100}])
def test_indices_are_invariant_to_the_order_of_each_pass(options):
    frame = make_frame()
    actual, expected = (
        total_sobol(X, "y", time=False, **options)
        for X in (make_varying_source(frame, shuffle_rows), frame.lazy())
    )
    # The order changes the rounding of sums over the full table.
    np.testing.assert_allclose(actual.values, expected.values, rtol=1e-9, atol=1e-12)


def test_sample_by_row_index_takes_rows_and_weights_from_one_pass():
    frame = make_discrete_frame().with_columns(weight=pl.col("x1") + 2 * pl.col("y") + 1)
    passes = []

    def shuffle_and_record(frame, pass_number):
        passes.append(shuffle_rows(frame, pass_number))
        return passes[-1]

    source = make_varying_source(frame, shuffle_and_record)
    partitions = open_partitions(source, "y", Options(sample_weight="weight"))
    sample = HashSampler(partitions, np.random.default_rng(0)).draw_sample(1)

    assert len(passes) == 4  # statistics, then the units "point", "record" and "row_index"
    expected = passes[-1][sample.row_indices]
    assert sample.arguments.X.equals(expected.select("x0", "x1", "x2"))
    np.testing.assert_array_equal(sample.arguments.y, expected["y"])
    np.testing.assert_array_equal(sample.arguments.row_data["sample_weight"], expected["weight"])
    assert len(expected) == pytest.approx(sample.rate * ROW_COUNT, rel=0.01)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda frame, index: shuffle_rows(frame, index).head(280_000), "different values of y"),
        (lambda frame, index: frame.slice(index), "299,999 rows and then 299,998"),
    ],
    ids=["limit after a shuffle", "changing row count"],
)
def test_passes_that_return_different_rows_are_rejected(transform, message):
    source = make_varying_source(make_frame(), transform)
    with pytest.raises(ValueError, match=f"X is a lazy table that returned {message}"):
        total_sobol(source, "y", method="published", n_mc=100)


def test_limit_after_a_shuffle_is_accepted_if_x_is_read_once():
    source = make_varying_source(
        make_frame(2000), lambda frame, index: shuffle_rows(frame, index).head(1000)
    )
    assert sorted(first(source, "y").selected) == ["x0", "x1"]


def test_dask_partition_that_changes_length_between_passes_is_rejected():
    frame = pd.DataFrame({"x0": np.arange(10.0), "y": np.arange(10.0)})
    lengths = iter([10, 7])
    X = dd.from_map(lambda _: frame[: next(lengths)], [0], meta=frame[:0])
    with (
        dask.config.set(scheduler="synchronous"),
        pytest.raises(ValueError, match="10 rows and then 7 for partition 0"),
    ):
        collect_batch_values(X, len, needs_row_indices=True)
