"""The canonical row order, and its invariance to input order, labels and threads."""

import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from first_py._data import blocks, take_rows
from first_py._data.inputs import Inputs
from first_py._parallel import Executor
from tests.data.helpers import assert_tables_equal, draw_normal, encode_table, parametrize_encodings

COLUMN_GENERATORS = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "float32": lambda rng, size: rng.lognormal(size=size).astype("f4"),
    "rounded": lambda rng, size: rng.normal(size=size).round(),
    "with missing": lambda rng, size: np.where(
        rng.random(size) < 0.3, np.nan, rng.normal(size=size).round(2)
    ),
    "flag": lambda rng, size: rng.random(size) < 0.3,
    "label": lambda rng, size: rng.choice(np.array(["a", "b", "c", None]), size),
    "many labels": lambda rng, size: np.char.add("v", rng.integers(0, size, size).astype(str)),
    "date": lambda rng, size: rng.integers(0, 50, size).astype("datetime64[D]"),
    "counter": lambda rng, size: rng.permutation(size),
    "constant": lambda rng, size: np.ones(size),
}
TARGET_GENERATORS = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "tied": lambda rng, size: rng.permutation(size) % 4,
    "classes": lambda rng, size: np.array(list("pqr"))[rng.permutation(size) % 3],
    "binary": lambda rng, size: rng.permutation(size) % 2,
    "multi-output": lambda rng, size: np.column_stack(
        [rng.permutation(size) % 3, rng.normal(size=size)]
    ),
}


def assert_table_is_valid(table):
    assert table.features.values.shape == (len(table.features.distance_weights), table.row_count)
    assert table.features.values.flags.c_contiguous
    assert table.target.values.flags.c_contiguous
    assert np.isfinite(table.features.values).all()
    assert (
        (table.features.distance_weights > 0) & np.isfinite(table.features.distance_weights)
    ).all()
    assert [column for columns in table.features.factor_columns for column in columns] == list(
        range(len(table.features.values))
    )
    for values, level_count in zip(table.features.values, table.features.level_counts, strict=True):
        assert not level_count or np.array_equal(np.unique(values), np.arange(level_count))
    counts = (
        np.ones(table.row_count)
        if table.rows.replicate_counts is None
        else table.rows.replicate_counts
    )
    between_variance = (counts @ table.target.values**2).sum() / (table.rows.source_row_count - 1)
    assert between_variance + table.target.replicate_variance == pytest.approx(1)


@settings(max_examples=300)
@given(
    column_kinds=st.lists(st.sampled_from(list(COLUMN_GENERATORS)), min_size=1, max_size=5),
    target_kind=st.sampled_from(list(TARGET_GENERATORS)),
    size=st.integers(4, 80),
    copy_count=st.sampled_from([1, 1, 3]),
    is_exact=st.booleans(),
    has_groups=st.booleans(),
    method=st.sampled_from(["calibrated", "published"]),
    rescale=st.booleans(),
    seed=st.integers(0, 1000),
)
@example(
    column_kinds=["continuous"] * 2,
    target_kind="tied",
    size=11,
    copy_count=3,
    is_exact=False,
    has_groups=False,
    method="calibrated",
    rescale=False,
    seed=0,
)
def test_table_is_valid_and_invariant_to_row_order(
    column_kinds, target_kind, size, copy_count, is_exact, has_groups, method, rescale, seed
):
    rng = np.random.default_rng(seed)
    source_rows = np.tile(np.arange(size), copy_count)
    X = pd.DataFrame(
        {j: COLUMN_GENERATORS[kind](rng, size)[source_rows] for j, kind in enumerate(column_kinds)}
    )
    generate_target = TARGET_GENERATORS[target_kind]
    y = generate_target(rng, size)[source_rows] if is_exact else generate_target(rng, len(X))
    groups = rng.permutation(len(X)) // 2

    def encode_in_order(order):
        options = {"method": method, "rescale": rescale}
        return encode_table(
            X.iloc[order], y[order], groups=groups[order] if has_groups else None, **options
        )

    table = encode_in_order(np.arange(len(X)))
    assert_table_is_valid(table)
    assert_tables_equal(encode_in_order(rng.permutation(len(X))), table)


@parametrize_encodings
@pytest.mark.parametrize("target_kind", ["continuous", "tied", "classes", "binary"])
def test_table_is_invariant_to_relabeling(options, target_kind):
    rng = np.random.default_rng(1)
    # Balanced, so that counts alone cannot order the levels.
    codes = np.column_stack([rng.permutation(120) % count for count in (2, 3, 30, 20)])
    y = TARGET_GENERATORS[target_kind](rng, 120)

    def encode_relabeled():
        words = np.char.add("v", rng.permutation(30).astype(str))
        has_classes = target_kind in ("classes", "binary")
        labels = words[np.unique(y, return_inverse=True)[1]] if has_classes else y
        return encode_table(words[codes[:, :3]], labels, groups=words[codes[:, 3]], **options)

    table = encode_relabeled()
    for _ in range(5):
        assert_tables_equal(encode_relabeled(), table)


def test_leading_rows_are_a_seeded_random_sample():
    first, second = (
        encode_table(draw_normal(2000, 1), seed=seed).target.values[:, 0] for seed in (0, 1)
    )
    assert abs(first[:200].mean()) < 0.25
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def test_groups_are_contiguous_and_shuffled():
    subject = np.tile(np.arange(20), 5)
    table = encode_table(subject[:, None], groups=[("site", label) for label in subject])
    np.testing.assert_array_equal(table.rows.groups, np.repeat(np.arange(20), 5))
    by_group = table.features.values.reshape(20, 5)
    assert (by_group == by_group[:, :1]).all()
    assert (
        encode_table(subject[:, None], groups=subject, seed=1).features.values
        != table.features.values
    ).any()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2, None, np.nan], "missing in 2 rows"),
        (["a"] * 4, "At least 2 groups"),
        ([1, 2], "groups has 2"),
        (draw_normal(4, 2), "2 columns"),
        ("x0", "names a column, so X must be a data frame"),
    ],
)
def test_invalid_groups_are_rejected(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encode_table(draw_normal(4, 2), groups=groups)


@parametrize_encodings
def test_table_is_invariant_to_block_size_and_threads(options, monkeypatch):
    X, y = draw_normal(200, 9).round(2), draw_normal(200) > 0
    X[:, 2], X[::5, 4], X[:, 6] = X[:, 2] > 0, np.nan, 1
    expected = encode_table(X, y, **options)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 64)
    monkeypatch.setattr(blocks, "_SECONDS_PER_VALUE", 1.0)
    read_block, thread_ids, worker_has_run = Inputs.read_block, set(), threading.Event()

    def read_block_after_worker_starts(*arguments):
        thread_ids.add(threading.get_ident())
        if len(thread_ids) > 1:
            worker_has_run.set()
        assert worker_has_run.wait(timeout=30)
        return read_block(*arguments)

    monkeypatch.setattr(Inputs, "read_block", read_block_after_worker_starts)
    with Executor(n_jobs=2, backend="threads"):
        assert_tables_equal(encode_table(X, y, **options), expected)
    assert len(thread_ids) == 2


def test_take_rows_selects_rows_and_renumbers_groups():
    table = encode_table(draw_normal(12, 2), groups=np.arange(12) // 3)
    assert np.shares_memory(take_rows(table, slice(6)).features.values, table.features.values)
    rows = np.array([3, 4, 10])
    subset = take_rows(table, rows)
    assert subset.features.values.flags.c_contiguous
    assert subset.rows.groups.tolist() == [0, 0, 1]
    assert subset.rows.source_row_count == 3
    np.testing.assert_array_equal(subset.features.values, table.features.values[:, rows])
    np.testing.assert_array_equal(subset.target.values, table.target.values[rows])
