"""Detecting and merging replicated runs and copied rows."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import assert_tables_equal, draw_normal, encode_table

FACTORIAL = np.array(list(product(range(5), repeat=3)), float)
THREE_LEVELS = np.random.default_rng(0).integers(0, 3, (1000, 20))
CITIES = np.arange(60)


def replicate_rows(X, copy_count):
    X = pd.DataFrame(X)
    return pd.concat([X] * copy_count, ignore_index=True)


def test_merged_replicates_have_the_mean_target():
    X, y = draw_normal(200, 3), draw_normal(20, 200) + draw_normal(200)
    table = encode_table(replicate_rows(X, 20), y.ravel())
    assert (table.rows.replicate_counts == 20).all()
    assert table.rows.source_row_count == 4000
    means = (y.mean(axis=0) - y.mean()) / y.std(ddof=1)
    np.testing.assert_allclose(
        table.target.values[np.argsort(table.features.values[0]), 0], means[X[:, 0].argsort()]
    )
    assert table.target.replicate_variance == pytest.approx(y.var(axis=0).mean() / y.var())


@pytest.mark.parametrize(
    ("design", "is_merged"),
    [
        (THREE_LEVELS, True),
        (np.column_stack([draw_normal(50), draw_normal(50) > 0]), True),
        (draw_normal(9, 3), False),
        (draw_normal(50, 1), False),
        (np.tile(draw_normal(50, 1), 2), False),
        (FACTORIAL, False),
        (np.hstack([FACTORIAL, FACTORIAL, (FACTORIAL - 2) ** 2]), False),
        (
            {
                "city": [f"c{city}" for city in CITIES],
                "east": draw_normal(60),
                "north": draw_normal(60, seed=1),
            },
            False,
        ),
        (
            {
                "city": [f"c{city}" for city in CITIES] * 3,
                "county": [f"k{city // 2}" for city in CITIES] * 3,
                "dose": np.repeat([1, 2, 3], 60),
            },
            False,
        ),
    ],
)
def test_only_sparse_designs_are_merged(design, is_merged):
    X = replicate_rows(design, 4)
    assert encode_table(X, draw_normal(len(X))).row_count == (len(X) // 4 if is_merged else len(X))


@pytest.mark.parametrize("options", [{"method": "published"}, {"groups": np.arange(100) % 50}])
def test_published_method_and_groups_disable_merging(options):
    assert (
        encode_table(replicate_rows(draw_normal(50, 2), 2), **options).rows.replicate_counts is None
    )


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (draw_normal(100, 3), draw_normal(100)),
        (draw_normal(100, 3), draw_normal(100) > 0),
        (
            pd.DataFrame({"id": [f"r{i}" for i in CITIES], "a": draw_normal(60), "b": CITIES}),
            CITIES % 2,
        ),
        (THREE_LEVELS, draw_normal(1000).round()),
        (FACTORIAL, draw_normal(125)),
        (replicate_rows(FACTORIAL, 4), draw_normal(500).round(1)),
        (replicate_rows(FACTORIAL, 4), draw_normal(500) > 0),
    ],
)
def test_duplicating_every_row_gives_the_same_table(X, y):
    original, duplicated = (
        encode_table(pd.DataFrame(X), y),
        encode_table(replicate_rows(X, 2), np.tile(y, 2)),
    )
    np.testing.assert_array_equal(duplicated.features.values, original.features.values)
    np.testing.assert_array_equal(
        duplicated.features.distance_weights, original.features.distance_weights
    )
    np.testing.assert_allclose(
        np.abs(duplicated.target.values), np.abs(original.target.values), rtol=0.01
    )
    assert (duplicated.rows.replicate_counts == 2).all()
    assert duplicated.target.replicate_variance == 0


def test_partly_copied_factorial_is_deduplicated():
    rows = np.r_[0:250, 0:40]
    assert encode_table(np.tile(FACTORIAL, (2, 1))[rows], draw_normal(250)[rows]).row_count == 250


def test_chance_matches_and_noise_free_cells_are_not_merged():
    X = np.tile(FACTORIAL, (8, 1))
    for y in [draw_normal(1000).round(1), np.maximum(draw_normal(1000), 0), X[:, 0] * X[:, 1]]:
        assert encode_table(X, y).rows.replicate_counts is None
    flag = draw_normal(1000, 1) > 0
    assert (
        encode_table(flag, (draw_normal(1000) + 50 * flag[:, 0]).round(1)).rows.replicate_counts
        is None
    )


def test_replicates_are_detected_despite_id_columns():
    X, y = replicate_rows(draw_normal(50, 2), 4), draw_normal(200)
    labeled = X.assign(id=[f"r{i}" for i in range(200)])
    assert_tables_equal(
        encode_table(labeled, y),
        encode_table(X, y),
        ignored_fields=["ignored_columns", "names", "factor_columns"],
    )
    table = encode_table(X.assign(row=range(200)), y)
    assert table.features.values.shape == (3, 50)
    assert table.features.id_factors == {2}


def test_too_few_merged_rows_are_rejected():
    with pytest.raises(ValueError, match=r"At least 40 rows.* 30 once replicated"):
        encode_table(replicate_rows(draw_normal(30, 2), 2), n_knn=40)
