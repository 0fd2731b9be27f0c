"""The published method finds the same neighbors in a partitioned table as in memory."""

import os
import threading
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from first_py import Options, first
from first_py._data import sampling
from first_py._neighbors import builders, partitioned
from first_py._neighbors.builders import load_scorer
from first_py._neighbors.partitioned import PartitionScorer

ROW_COUNT = 3000
rng = np.random.default_rng(0)
INPUTS = pd.DataFrame(
    {
        "a": rng.normal(size=ROW_COUNT),
        "missing": np.where(rng.random(ROW_COUNT) < 0.2, np.nan, 9 * rng.random(ROW_COUNT)),
        "grid": rng.integers(40, size=ROW_COUNT) / 10,
        "flag": rng.random(ROW_COUNT) < 0.3,
        "text": rng.choice([*"abcd", None], ROW_COUNT),
        "row": np.arange(ROW_COUNT),
    }
)
Y = INPUTS.a + INPUTS.grid + (INPUTS.text == "a") + 0.3 * rng.normal(size=ROW_COUNT)
SUBSETS = [subset for size in (1, 2, 4) for subset in combinations(range(5), size)]
# Name: added columns, options.
CASES = {
    "numeric": ({"y": Y}, {}),
    "two classes": ({"y": Y > 2}, {}),
    "four classes": ({"y": np.array(list("pqrs"))[np.digitize(Y, [0, 2, 3])]}, {"n_knn": 5}),
    "groups": ({"y": Y, "site": rng.integers(200, size=ROW_COUNT)}, {"groups": "site"}),
    "unscaled": ({"y": Y}, {"rescale": False, "categorical": "grid"}),
    "missing y": ({"y": Y.where(INPUTS.row % 5 > 0)}, {"drop_missing_y": True}),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Keep these small tables from being read into memory whole."""
    monkeypatch.setattr(sampling, "MIN_DRAW_SIZE", 600)


@pytest.mark.parametrize("case", CASES)
def test_scores_equal_in_memory_scores_on_same_queries(case, monkeypatch):
    columns, keywords = CASES[case]
    frame, options = INPUTS.assign(**columns), Options(method="published", n_mc=30, **keywords)
    lazy_data, lazy_scorer, _ = load_scorer(
        ds.dataset(pa.table(frame).to_batches(700)), "y", options
    )
    assert isinstance(lazy_scorer, PartitionScorer)
    sample_indices = lazy_scorer.sample.table.rows.source_indices
    query_rows = lazy_data.source.get_raw_values(INPUTS.columns.get_loc("row"), sample_indices)
    assert len(query_rows) == 30

    def select_same_queries(table, *arguments):
        return np.isin(table.rows.source_indices, query_rows) * 1.0

    monkeypatch.setattr(builders, "draw_outer_weights", select_same_queries)
    data, scorer, _ = load_scorer(frame, "y", options)
    expected = scorer.score_subsets(SUBSETS).sum(axis=1)
    assert lazy_scorer.score_subsets(SUBSETS).sum(axis=1) == pytest.approx(expected, rel=1e-9)
    assert lazy_data.table.target.variance == pytest.approx(data.table.target.variance)


def test_values_below_float32_resolution_are_distinguished():
    values = np.append(1 + rng.permutation(ROW_COUNT - 1) * 1e-11, -1000)
    frame = pl.LazyFrame({"x": values, "y": np.sin(values * 1e9)})
    assert first(frame, "y", method="published", n_mc=100).explained_variance > 0.999


def test_results_are_bit_identical_across_backends(dask_client, tmp_path, monkeypatch):
    def record_and_search(*arguments):
        (tmp_path / f"{os.getpid()}-{threading.get_ident()}").touch()
        return search_batch(*arguments)

    def run_and_list_workers(**backend_options):
        result = first(frame, "y", method="published", n_mc=250, n_forward=1, **backend_options)
        workers = {tuple(map(int, path.name.split("-"))) for path in tmp_path.iterdir()}
        for path in tmp_path.iterdir():
            path.unlink()
        return result, workers

    search_batch = partitioned._search_batch
    monkeypatch.setattr(partitioned, "_search_batch", record_and_search)
    frame = dd.from_pandas(INPUTS.assign(y=Y).drop(columns="row"), npartitions=3)
    expected, _ = run_and_list_workers(n_jobs=1)
    assert {"a", "grid", "text"} <= set(expected.selected)
    assert expected.n_rows == expected.n_rows_searched == ROW_COUNT

    result, workers = run_and_list_workers(backend=dask_client)
    assert result == expected
    assert {pid for pid, _ in workers} - {os.getpid()}

    result, workers = run_and_list_workers(n_jobs=2)
    assert result == expected
    assert workers - {(os.getpid(), threading.get_ident())}
