"""The kNN algorithms match brute force, and each is chosen for the inputs that suit it.

Kernels check no bounds. After changing one, also run this directory with NUMBA_BOUNDSCHECK=1 and
an empty directory as NUMBA_CACHE_DIR.
"""

from itertools import combinations

import numpy as np
import pytest

from first_py._data.subsets import get_factor_columns
from first_py._neighbors.algorithms import Algorithm, Task, choose_algorithms, run_task
from first_py._neighbors.queries import Shard
from first_py._neighbors.sample import make_scoring_sample
from first_py._neighbors.scorer import NeighborScorer
from first_py._neighbors.search import find_neighbor_rows
from first_py._neighbors.sorted_search import can_sort
from tests.neighbors.samples import (
    KINDS,
    UNLIMITED_SECONDS,
    assert_totals_match,
    compute_expected_totals,
    count_columns,
    draw_neighbor_count,
    make_random_sample,
    make_sample,
    make_task,
)
from tests.support.tables import make_table


def assert_algorithms_match_oracle(sample, k, base_size, checked_count=2):
    """Check each algorithm that applies, on the first extension and `checked_count` - 1 late ones.

    Returns the scores of the tree algorithm.
    """
    task = make_task(sample, min(base_size, count_columns(sample) - 1), k)
    base, extensions = task.base, task.extensions
    tree_scores = run_task(sample, task)
    if base:
        scan_scores = run_task(sample, task._replace(algorithm=Algorithm.SCAN))
    for index in {0, *range(max(len(extensions) - checked_count, 0), len(extensions) - 1)}:
        columns = base + extensions[index]
        scores = {"tree": tree_scores[index]}
        if base:
            scores["scan"] = scan_scores[index]
        elif can_sort(sample, columns):
            scores["sort"] = score_sortable_columns(sample, k)[columns]
        expected = compute_expected_totals(sample, columns, k)
        for name, totals in scores.items():
            assert_totals_match(totals, expected, f"{name} on columns {columns} with k={k}")
    return tree_scores


def score_sortable_columns(sample, k):
    subsets = [(column,) for column in range(count_columns(sample)) if can_sort(sample, [column])]
    scores = run_task(sample, Task((), tuple(subsets), k, Algorithm.SORT))
    return dict(zip(subsets, scores, strict=True))


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("row_count", [15, 16, 17, 256, 257])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_match_oracle_at_leaf_and_node_boundaries(kind, row_count, grouped):
    rng = np.random.default_rng([KINDS.index(kind), grouped, row_count])
    for base_size in 0, 1, int(rng.integers(2, 5)):
        sample = make_random_sample(
            rng, kind, row_count, grouped=grouped, query_count=rng.choice([0, 40])
        )
        assert_algorithms_match_oracle(sample, draw_neighbor_count(rng, sample), base_size, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_match_oracle_in_three_level_tree(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for base_size, grouped in (0, False), (1, False), (2, True), (3, False):
        sample = make_random_sample(rng, kind, 4200, grouped=grouped, query_count=80)
        assert_algorithms_match_oracle(sample, draw_neighbor_count(rng, sample), base_size, 1)


@pytest.mark.parametrize("base_size", [0, 2])
def test_scores_match_oracle_with_all_rows_as_queries(base_size):
    rng = np.random.default_rng(base_size)
    assert_algorithms_match_oracle(make_random_sample(rng, "continuous", 4200), 8, base_size, 1)


@pytest.mark.parametrize("k", range(1, 10))
def test_scores_match_oracle_for_small_k(k):
    rng = np.random.default_rng(k)
    for base_size in 0, 1:
        assert_algorithms_match_oracle(make_random_sample(rng, "tied", 60), k, base_size, 1)


@pytest.mark.parametrize("base_size", [0, 1])
@pytest.mark.parametrize("k", [17, 39])
def test_scores_match_oracle_for_k_from_leaf_size_to_row_count(k, base_size):
    rng = np.random.default_rng(k)
    for kind in "continuous", "tied", "rare levels":
        sample = make_random_sample(rng, kind, 40)
        assert_algorithms_match_oracle(sample, draw_neighbor_count(rng, sample, k), base_size)


@pytest.mark.parametrize("extension_count", [1, 15, 16, 17, 40])
def test_scores_match_oracle_across_extension_blocks(extension_count):
    rng = np.random.default_rng(extension_count)
    sample = make_random_sample(rng, "mixed", 150, extension_count + 1, query_count=25)
    assert_algorithms_match_oracle(sample, draw_neighbor_count(rng, sample), 2, extension_count + 1)


@pytest.mark.parametrize("seed", range(100))
def test_scores_match_oracle_for_random_shapes(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count = int(3 * 1500 ** (rng.random() ** 1.5)), int(36 ** rng.random())
    kind, grouped = rng.choice(KINDS), rng.random() < 0.3
    sample = make_random_sample(rng, kind, row_count, column_count, grouped, query_count=20)
    k = draw_neighbor_count(rng, sample, int(40 ** rng.random()))
    assert_algorithms_match_oracle(sample, k, int(rng.integers(6)))
    columns = range(min(count_columns(sample), int(rng.integers(1, 5))))
    neighbors = find_neighbor_rows(sample, columns, k)
    assert 0 <= neighbors.min() <= neighbors.max() < sample.table.row_count
    assert (np.arange(sample.table.row_count) != neighbors.T).all()


@pytest.mark.parametrize("base_size", [0, 2])
def test_scores_match_oracle_when_groups_are_intervals_of_a_column(base_size):
    rng = np.random.default_rng(base_size)
    X = rng.random((4200, 4))
    table = make_table(X, rng.random(4200), seed=rng, groups=(3 * X[:, 0]).astype(int))
    sample = make_scoring_sample(table, table.target.values, 1.0 * (rng.random(4200) < 0.02))
    assert_algorithms_match_oracle(sample, 4, base_size)


@pytest.mark.parametrize("kind", ["continuous", "heavy-tailed", "tied"])
def test_scores_match_oracle_for_few_queries_in_long_column(kind):
    rng = np.random.default_rng(0)
    sample = make_random_sample(rng, kind, 20_000, column_count=2, query_count=40)
    assert_algorithms_match_oracle(sample, draw_neighbor_count(rng, sample), 0, 3)


@pytest.mark.parametrize("kind", ["continuous", "tied"])
def test_scores_match_oracle_in_four_level_tree(kind):
    rng = np.random.default_rng(0)
    sample = make_random_sample(rng, kind, 140_000, column_count=2, query_count=20)
    expected = assert_algorithms_match_oracle(sample, 2, 1, 1)[0]
    # With every row as a query, continuous data use the leaf search instead of the row search.
    table = sample.table
    all_queries = make_scoring_sample(table, table.target.values, sample.rows.weights + 1e-30)
    scores = run_task(all_queries, Task((0,), ((1,),), 2, Algorithm.TREE))
    np.testing.assert_allclose(scores[0], expected, atol=1e-12)


@pytest.mark.parametrize("algorithm", [Algorithm.TREE, Algorithm.SCAN])
@pytest.mark.parametrize("kind", ["continuous", "duplicated", "skewed levels"])
def test_shards_sum_to_identical_score(kind, algorithm):
    rng = np.random.default_rng(0)
    for grouped in False, True:
        sample = make_random_sample(rng, kind, 700, grouped=grouped)
        k = draw_neighbor_count(rng, sample)
        task = Task((0,), ((1,), (2,), (3,)), k, algorithm, UNLIMITED_SECONDS)
        shard_scores = [
            run_task(sample, task._replace(shard=Shard(index, 3))) for index in range(3)
        ]
        np.testing.assert_array_equal(sum(shard_scores), run_task(sample, task))


@pytest.mark.parametrize("kind", ["continuous", "heavy-tailed", "mixed", "duplicated"])
def test_scorer_returns_each_subset_its_score(kind):
    rng = np.random.default_rng(1)
    sample = make_random_sample(rng, kind, 400, query_count=30)
    factors, k = sample.table.features.usable_factors, draw_neighbor_count(rng, sample)
    subsets = [subset for size in (3, 1, 2) for subset in combinations(factors, size)]
    scorer = NeighborScorer(sample, k, sample.compute_variance())
    extension_scores = scorer.score_extensions((1,), [5, 0, 3, 2])
    scores = dict(zip(subsets, scorer.score_subsets(subsets), strict=True))
    expected_order = [(1, 5), (0, 1), (1, 3), (1, 2)]
    np.testing.assert_array_equal(extension_scores, [scores[subset] for subset in expected_order])
    for subset, totals in scores.items():
        expected = compute_expected_totals(sample, get_factor_columns(sample.table, subset), k)
        assert_totals_match(totals, expected, f"subset {subset}")


@pytest.mark.parametrize(
    ("query_step", "base", "extension_count", "allow_scan", "expected"),
    [
        (1, (), 3, True, Algorithm.SORT),
        (200, (0,), 3, True, Algorithm.PREFILTER),
        (200, (0,), 39, True, Algorithm.SCAN),
        (200, (0,), 39, False, Algorithm.PREFILTER),
        (4, (0,), 3, True, Algorithm.SCAN),
        (4, (0,), 3, False, Algorithm.TREE),
        (4, (0,), 1, True, Algorithm.TREE),
    ],
)
def test_algorithm_choice_follows_query_and_extension_counts(
    query_step, base, extension_count, allow_scan, expected
):
    rng = np.random.default_rng(0)
    sample = make_sample(rng.random((10_000, 40)), rng, query_step)
    extensions = [(column,) for column in range(1, extension_count + 1)]
    algorithms = choose_algorithms(sample, base, extensions, 1, allow_scan=allow_scan)
    assert algorithms == [expected] * extension_count
