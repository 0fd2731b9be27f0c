"""`HashSampler`: which rows a sample holds, and their weights."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py import Options
from first_py._data.partitions import open_partitions
from first_py._data.sampling import HashSampler

ROW_COUNT = 40_000
SAMPLE_SIZE = 2000


@pytest.fixture(autouse=True, scope="module")
def reduce_min_sample_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("first_py._data.sampling.MIN_DRAW_SIZE", SAMPLE_SIZE)
        yield


def create_sampler(X, y="y", seed=0, **options):
    return HashSampler(open_partitions(X, y, Options(**options)), np.random.default_rng(seed))


def draw_sample(X, y="y", unit_count=1, **options):
    """Draw `unit_count` sampling units, or about `SAMPLE_SIZE` rows if that is more."""
    return create_sampler(X, y, **options).draw_sample(unit_count)


def get_weights_by_row(sample):
    """Map each value in the column "row" of `sample` to that row's weight."""
    row_ids = np.asarray(sample.arguments.X["row"])
    return dict(zip(row_ids, sample.arguments.row_data["sample_weight"], strict=True))


def make_mixed_frame():
    """Return a frame of several dtypes, with missing values and a heavy-tailed column "y"."""
    rng = np.random.default_rng(0)
    floats = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(size=ROW_COUNT))
    return pd.DataFrame(
        {
            "row": np.arange(ROW_COUNT),
            "number": floats,
            "count": pd.array(np.where(floats > 1, None, rng.integers(9, size=ROW_COUNT)), "Int64"),
            "flag": pd.array(np.where(floats < -1, None, floats > 0), "boolean"),
            "text": rng.choice(np.array(["a", "b", "7", None]), ROW_COUNT),
            "date": np.datetime64("2020-01-01", "us") + rng.integers(10**14, size=ROW_COUNT),
            "y": rng.lognormal(size=ROW_COUNT) ** 2,
        }
    )


HEAVY_TAILED_FRAME = make_mixed_frame()
# A bounded target has no rows to oversample.
BOUNDED_FRAME = HEAVY_TAILED_FRAME.assign(y=np.sin(HEAVY_TAILED_FRAME.row))


@settings(max_examples=5)
@given(st.integers(0, 2**31), st.lists(st.integers(0, ROW_COUNT), max_size=4))
def test_sample_is_invariant_to_row_order_container_and_partitioning(seed, split_indices):
    expected = get_weights_by_row(draw_sample(HEAVY_TAILED_FRAME, seed=seed))
    assert len(set(expected.values())) > 2
    shuffled = HEAVY_TAILED_FRAME.sample(frac=1, random_state=seed).reset_index(drop=True)
    bounds = [0, *sorted(split_indices), ROW_COUNT]
    partitions = [shuffled[start:stop] for start, stop in pairwise(bounds)]
    partition_indices = [partition.index.to_numpy() for partition in partitions]
    polars_frame, arrow_table = pl.from_pandas(shuffled), pa.Table.from_pandas(shuffled)
    for X in (
        polars_frame,
        pl.concat([polars_frame[indices] for indices in partition_indices]).lazy(),
        ds.dataset([arrow_table.take(indices) for indices in partition_indices]),
        dd.from_delayed(list(map(dask.delayed, partitions)), meta=shuffled[:0]),
    ):
        assert get_weights_by_row(draw_sample(X, seed=seed)) == expected


def test_sample_is_invariant_to_memory_layout_dtype_and_sign_of_zero():
    X = np.random.default_rng(0).integers(-30, 30, (ROW_COUNT, 6))
    y = np.arange(ROW_COUNT)
    expected = draw_sample(X, y).row_indices
    for equivalent_X in (
        X.astype(np.int8),
        np.asfortranarray(X, np.float32),
        -(0.0 - X),  # negative zeros
        X.astype(object),
        X.tolist(),
        pd.DataFrame(X),
        X.repeat(2, axis=1)[:, ::2],  # not contiguous
    ):
        assert np.array_equal(draw_sample(equivalent_X, y).row_indices, expected)


def test_samples_are_nested_and_depend_on_the_seed():
    sampler = create_sampler(HEAVY_TAILED_FRAME)
    small_indices = sampler.draw_sample(1).row_indices
    large_indices = sampler.draw_sample(8000).row_indices
    assert len(small_indices) == pytest.approx(SAMPLE_SIZE, rel=0.06)
    assert len(large_indices) == pytest.approx(8000, rel=0.06)
    assert np.isin(small_indices, large_indices).all()
    reseeded_indices = draw_sample(HEAVY_TAILED_FRAME, seed=1).row_indices
    assert np.isin(small_indices, reseeded_indices).mean() < 0.1


def test_has_units_reflects_the_last_sample():
    sampler = create_sampler(HEAVY_TAILED_FRAME)
    sampler.draw_sample(8000)
    assert sampler.has_units(8000)
    assert not sampler.has_units(9000)
    assert sampler.draw_sample(ROW_COUNT / 2).rate == 1
    assert sampler.has_units(np.inf)


@pytest.mark.parametrize(("common_label", "rare_label"), [(0.0, 1.0), ("common", "rare")])
def test_rare_class_is_oversampled_and_reweighted(common_label, rare_label):
    is_rare = np.arange(ROW_COUNT) % 2000 == 0
    sample = draw_sample(HEAVY_TAILED_FRAME.assign(y=np.where(is_rare, rare_label, common_label)))
    is_rare_in_sample = is_rare[sample.row_indices]
    assert is_rare_in_sample.sum() == is_rare.sum()
    weighted_frequency = np.average(
        is_rare_in_sample, weights=sample.arguments.row_data["sample_weight"]
    )
    assert weighted_frequency == pytest.approx(is_rare.mean(), rel=0.06)
    assert sample.is_ordinary[~is_rare_in_sample].all()
    assert sample.is_ordinary[is_rare_in_sample].sum() < 6


def test_horvitz_thompson_estimate_recovers_a_heavy_tailed_weighted_sum():
    weights = np.random.default_rng(1).lognormal(size=ROW_COUNT) * (HEAVY_TAILED_FRAME.row % 3 > 0)
    sample = draw_sample(HEAVY_TAILED_FRAME, unit_count=8000, sample_weight=weights)
    squares = HEAVY_TAILED_FRAME.y.to_numpy() ** 2
    estimate = (
        squares[sample.row_indices] @ sample.arguments.row_data["sample_weight"] / sample.rate
    )
    assert estimate == pytest.approx(squares @ weights, rel=0.03)
    assert (sample.row_indices % 3 > 0).all()


def test_rows_with_missing_target_or_zero_weight_are_ignored():
    frame, is_kept = BOUNDED_FRAME, BOUNDED_FRAME.row % 4 > 0
    expected = get_weights_by_row(draw_sample(frame[is_kept]))
    invalid = frame.assign(y=frame.y.where(is_kept), number=frame.number.where(is_kept, np.inf))
    assert get_weights_by_row(draw_sample(invalid, drop_missing_y=True)) == expected
    assert get_weights_by_row(draw_sample(invalid, sample_weight=is_kept * 1.0)) == expected


def test_small_groups_are_sampling_units():
    groups = np.random.default_rng(0).permutation(ROW_COUNT) // 5
    sample = draw_sample(BOUNDED_FRAME, unit_count=1500, groups=groups)
    group_sizes = np.unique_counts(groups[sample.row_indices]).counts
    assert set(group_sizes) == {5}
    assert 1500 <= len(group_sizes) < 1900


def test_large_groups_are_all_subsampled():
    sample = draw_sample(BOUNDED_FRAME, groups=BOUNDED_FRAME.row % 10)
    group_sizes = np.bincount(sample.arguments.row_data["groups"])
    assert group_sizes == pytest.approx([SAMPLE_SIZE / 10] * 10, rel=0.25)


@pytest.mark.parametrize("time_source", ["option", "index"])
def test_time_series_is_sampled_in_contiguous_blocks(time_source):
    times = pd.date_range("2020", periods=ROW_COUNT, freq="h")
    if time_source == "option":
        sample = draw_sample(BOUNDED_FRAME, time=times)
    else:
        sample = draw_sample(BOUNDED_FRAME.set_index(times))
    assert np.mean(np.diff(sample.row_indices) == 1) > 0.9
    counts_by_quarter, _ = np.histogram(sample.row_indices, 4, (0, ROW_COUNT))
    assert counts_by_quarter.min() > SAMPLE_SIZE / 8


def test_replicates_of_a_design_point_are_sampled_together():
    point_indices = np.arange(ROW_COUNT) % (ROW_COUNT // 4)
    X = np.random.default_rng(0).random((ROW_COUNT, 3))[point_indices]
    row_indices = draw_sample(X, BOUNDED_FRAME.y).row_indices
    assert set(np.unique_counts(point_indices[row_indices]).counts) == {4}


@pytest.mark.parametrize("target_type", ["continuous", "binary"])
@pytest.mark.parametrize("feature_type", ["binary", "continuous"])
def test_frequent_duplicate_rows_are_sampled_proportionally(feature_type, target_type):
    rng = np.random.default_rng(0)
    shape = ROW_COUNT, 3
    X = rng.integers(2, size=shape) if feature_type == "binary" else rng.random(shape)
    X[rng.random(ROW_COUNT) < 0.5] = 0
    y = rng.integers(2, size=ROW_COUNT) if target_type == "binary" else rng.random(ROW_COUNT)
    row_indices = draw_sample(X, y).row_indices
    assert len(row_indices) == pytest.approx(SAMPLE_SIZE, rel=0.1)
    is_nonzero = X.any(axis=1)
    assert is_nonzero[row_indices].mean() == pytest.approx(is_nonzero.mean(), abs=0.04)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for lazy_table in (
        dd.from_pandas(frame, npartitions=7),
        ds.dataset(pa.table(frame).to_batches(999)),
    ):
        assert np.array_equal(draw_sample(lazy_table).arguments.y, y[row_indices])


@pytest.mark.parametrize("labels", [(0, 1), ("common", "rare")])
def test_class_with_balancing_weights_does_not_inflate_the_sample(labels):
    is_rare = np.arange(ROW_COUNT) % 100 == 0
    frame = BOUNDED_FRAME.assign(y=np.array(labels)[is_rare.astype(int)])
    sample = draw_sample(frame, sample_weight=np.where(is_rare, 99, 1), unit_count=1)
    assert len(sample.row_indices) == pytest.approx(SAMPLE_SIZE, rel=0.06)


def test_balancing_weights_can_be_sampled_at_a_low_rate(monkeypatch):
    monkeypatch.setattr("first_py._data.sampling.MIN_DRAW_SIZE", 300)
    is_rare = np.arange(ROW_COUNT) % 100 == 0
    sample = draw_sample(BOUNDED_FRAME.assign(y=is_rare), sample_weight=np.where(is_rare, 99, 1))
    assert len(sample.row_indices) == pytest.approx(300, rel=0.2)
