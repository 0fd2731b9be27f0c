"""The bounding-box prefilter discards most rows and changes no score."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from first_py._neighbors.algorithms import Algorithm, Task, run_task
from first_py._neighbors.prefilter import find_candidate_rows, score_by_prefilter
from tests.neighbors.samples import (
    KINDS,
    assert_totals_match,
    compute_expected_totals,
    draw_neighbor_count,
    make_random_sample,
    make_task,
)


def assert_prefilter_equals_tree(sample, tree_task):
    scores = run_task(sample, tree_task._replace(algorithm=Algorithm.PREFILTER))
    assert_array_equal(scores, run_task(sample, tree_task))


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("kind", KINDS)
def test_prefilter_equals_tree_search(kind, grouped):
    rng = np.random.default_rng([KINDS.index(kind), grouped])
    sample = make_random_sample(rng, kind, 40_000, grouped=grouped, query_count=70)
    for base_size in 1, 3, 2:
        task = make_task(sample, base_size, draw_neighbor_count(rng, sample))
        assert_prefilter_equals_tree(sample, task)


def test_prefilter_keeps_few_rows_with_several_query_blocks():
    rng = np.random.default_rng(0)
    sample = make_random_sample(rng, "continuous", 150_000, column_count=2, query_count=2100)
    assert 2100 < len(find_candidate_rows(sample, (0, 1, 2), 1)) < 30_000
    assert_prefilter_equals_tree(sample, Task((0,), ((1,), (1, 2)), 1, Algorithm.TREE))


def test_prefilter_matches_oracle():
    sample = make_random_sample(np.random.default_rng(0), "continuous", 5000, query_count=30)
    totals = score_by_prefilter(sample, (0, 1, 2), 2)
    assert totals is not None
    assert_totals_match(totals, compute_expected_totals(sample, (0, 1, 2), 2), "the prefilter")


@pytest.mark.parametrize(("kind", "column_count"), [("binary", 2), ("continuous", 30)])
def test_prefilter_aborts_on_many_ties_or_columns(kind, column_count):
    sample = make_random_sample(np.random.default_rng(0), kind, 5000, column_count, query_count=30)
    assert find_candidate_rows(sample, range(column_count), 1) is None
