"""The leaf scan, the row scan and separate searches give bit-identical scores."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from first_py._neighbors.algorithms import Algorithm, Task, run_task
from first_py._neighbors.queries import ALL_QUERIES, Shard
from first_py._neighbors.sample import make_scoring_sample
from first_py._neighbors.scan import build_scan, run_row_scan, try_leaf_scan
from tests.neighbors.samples import (
    KINDS,
    count_columns,
    draw_neighbor_count,
    make_near_tie_sample,
    make_random_sample,
    make_sample,
    make_task,
)


def score_by_row_scan(sample, base_size, k):
    extensions = range(base_size, count_columns(sample))
    scan = build_scan(sample, range(base_size), extensions, k)
    return run_row_scan(sample, scan, len(extensions), ALL_QUERIES)


def score_by_leaf_scan(sample, base_size, k, shard=ALL_QUERIES):
    extensions = range(base_size, count_columns(sample))
    scan = build_scan(sample, range(base_size), extensions, k)
    return try_leaf_scan(sample, scan, len(extensions), np.inf, shard)


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("row_count", [3, 17, 63, 257, 4200])
@pytest.mark.parametrize("kind", KINDS)
def test_leaf_scan_equals_row_scan(kind, row_count, grouped):
    rng = np.random.default_rng([KINDS.index(kind), row_count])
    for max_base_size, column_count, max_k in (1, 3, 1), (2, 19, 2), (4, 5, None):
        sample = make_random_sample(rng, kind, row_count, column_count, grouped)
        base_size = min(max_base_size, count_columns(sample) - 1)
        k = draw_neighbor_count(rng, sample, max_k)
        if base_size:
            expected = score_by_row_scan(sample, base_size, k)
            assert_array_equal(score_by_leaf_scan(sample, base_size, k), expected)


def test_leaf_scan_equals_row_scan_when_tags_overflow():
    rng = np.random.default_rng(0)
    sample = make_sample(rng.random((6000, 4)), rng)
    # With negligible weights in the base, the traversal prunes nothing and visits every point.
    weights = sample.table.features.distance_weights * np.float32([1e-9, 1e-9, 1, 1])
    sample = replace(sample, table=sample.table.replace_features(distance_weights=weights))
    assert_array_equal(score_by_leaf_scan(sample, 2, 1), score_by_row_scan(sample, 2, 1))


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
def test_scans_and_separate_searches_break_near_ties_identically(grouped):
    sample = make_near_tie_sample(np.random.default_rng(0))
    if grouped:
        row_count = sample.table.row_count
        table = sample.table.replace_row_structure(groups=np.arange(row_count, dtype=np.int32) // 3)
        sample = make_scoring_sample(table, table.target.values, np.ones(row_count))
    expected = run_task(sample, make_task(sample, 2, 1, Algorithm.TREE))
    assert_array_equal(score_by_row_scan(sample, 2, 1), expected)
    assert_array_equal(score_by_leaf_scan(sample, 2, 1), expected)


def test_leaf_scan_shards_sum_to_identical_score():
    sample = make_random_sample(np.random.default_rng(0), "continuous", 700)
    shard_scores = [score_by_leaf_scan(sample, 2, 2, Shard(index, 3)) for index in range(3)]
    assert_array_equal(sum(shard_scores), score_by_leaf_scan(sample, 2, 2))


def test_scan_is_rejected_if_slower_than_separate_searches():
    sample = make_random_sample(np.random.default_rng(0), "continuous", 300)
    task = Task((0,), ((1,), (2,)), 8, Algorithm.SCAN, separate_seconds=2e-6)
    assert run_task(sample, task) is None
