"""Compiling the kernels before other processes start, so that those load them from the cache."""

from dataclasses import replace
from functools import cache

import numpy as np

from first_py._data import Table
from first_py._data.loading import load_all_rows
from first_py._inference.forward_tests import run_interaction_tests
from first_py._inference.hypotheses import screen_columns
from first_py._inference.selection_model import SelectionModel
from first_py._model.dataset import BinnedDataset
from first_py._neighbors.algorithms import Algorithm, Task, run_task
from first_py._neighbors.queries import ALL_QUERIES
from first_py._neighbors.sample import make_scoring_sample
from first_py._neighbors.scan import build_scan, run_row_scan, try_leaf_scan
from first_py._neighbors.search import find_neighbor_rows
from first_py.options import Options

_ROW_COUNT = 64
_NEIGHBOR_COUNT = 2


@cache
def compile_kernels() -> None:
    """Run the kernels of both methods once, on a small random table."""
    rng = np.random.default_rng(0)
    X, y = rng.random((_ROW_COUNT, 3)), rng.random(_ROW_COUNT)
    table = load_all_rows(X, y, Options(time=False), rng).table
    _run_neighbor_kernels(table)
    _run_model_kernels(table)


def _run_neighbor_kernels(table: Table) -> None:
    k = _NEIGHBOR_COUNT
    sample = make_scoring_sample(table, table.target.values, np.ones(_ROW_COUNT))
    run_task(sample, Task((), ((0,),), k, Algorithm.SORT))
    run_task(sample, Task((0,), ((1,),), k, Algorithm.TREE))
    find_neighbor_rows(sample, (0, 1), k)

    extensions = (1, 2)
    scan = build_scan(sample, (0,), extensions, k)
    run_row_scan(sample, scan, len(extensions), ALL_QUERIES)
    try_leaf_scan(sample, scan, len(extensions), np.inf, ALL_QUERIES)

    # With a single query, the tree algorithm uses the row search.
    single_query = make_scoring_sample(table, table.target.values, np.eye(_ROW_COUNT)[0])
    run_task(single_query, Task((0,), ((1,),), k, Algorithm.PREFILTER))
    run_task(single_query, Task((0,), ((1,),), k, Algorithm.TREE))


def _run_model_kernels(table: Table) -> None:
    model = replace(SelectionModel.create_empty(BinnedDataset(table)), factors=(0, 1))
    run_interaction_tests(model.select_terms(), [2])
    screen_columns(model, [2], hints=[((0, 0),)])
