"""The searches of one subset's own tree: the leaf search, the row search and neighbor lists."""

import numpy as np
import pytest

from first_py._kernels.knn_leaf_search import LeafSearch
from first_py._kernels.knn_row_search import RowSearch
from first_py._neighbors import search
from first_py._neighbors.sample import make_scoring_sample
from first_py._neighbors.search import build_search, find_neighbor_rows, score_by_tree
from tests.neighbors.samples import (
    DISTINCT_TOLERANCE,
    KINDS,
    draw_neighbor_count,
    make_near_tie_sample,
    make_oracle_columns,
    make_random_sample,
)
from tests.support import oracle
from tests.support.tables import make_table


def assert_neighbors_match_oracle(sample, columns, k, rows):
    neighbors = find_neighbor_rows(sample, columns, k)
    assert neighbors.shape == (sample.table.row_count, k)
    oracle_columns = make_oracle_columns(sample.table, columns)
    for row in rows:
        distances = oracle.compute_distances(row, oracle_columns, sample.table.rows.groups)
        assert len(set(neighbors[row])) == k
        actual = np.sort(distances[neighbors[row]])
        np.testing.assert_allclose(actual, np.sort(distances)[:k], DISTINCT_TOLERANCE)


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbor_lists_match_oracle(kind, grouped):
    rng = np.random.default_rng([KINDS.index(kind), grouped])
    for row_count, column_count in (17, 2), (257, 1), (257, 3), (4200, 2):
        sample = make_random_sample(rng, kind, row_count, grouped=grouped)
        rows = rng.permutation(sample.table.row_count)[:40]
        k = draw_neighbor_count(rng, sample)
        assert_neighbors_match_oracle(sample, range(column_count), k, rows)


def test_row_with_same_rare_level_is_listed_once():
    X, y = np.arange(80)[:, None] // 2, np.random.default_rng(0).random(80)
    table = make_table(X, y, method="published", categorical=[0])
    sample = make_scoring_sample(table, table.target.values, np.ones(80))
    assert_neighbors_match_oracle(sample, [0], 8, range(80))


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
def test_leaf_search_and_row_search_break_near_ties_identically(monkeypatch, grouped, k):
    sample, columns = make_near_tie_sample(np.random.default_rng(0)), (0, 1, 2)
    if grouped:
        row_count = sample.table.row_count
        table = sample.table.replace_row_structure(groups=np.arange(row_count, dtype=np.int32) // 3)
        sample = make_scoring_sample(table, table.target.values, np.ones(row_count))
    assert isinstance(build_search(sample, columns, k), LeafSearch)
    leaf_totals = score_by_tree(sample, columns, k)
    monkeypatch.setattr(search, "can_query_by_leaf", lambda sample: False)
    assert isinstance(build_search(sample, columns, k), RowSearch)
    np.testing.assert_array_equal(leaf_totals, score_by_tree(sample, columns, k))
