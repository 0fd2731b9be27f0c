"""The public functions on polars lazy frames, Arrow data sets and Dask frames."""

import os
import signal
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from first_py import first, stability, total_sobol
from tests.support.large_table import (
    FRAME,
    LAZY_CONVERTERS,
    ROW_COUNT,
    Y,
    assert_matches_array_result,
)
from tests.support.workers import DASK_FRAME_LABEL


@pytest.mark.parametrize("scan", [pl.scan_parquet, ds.dataset, dd.read_parquet])
def test_parquet_files_and_arrays_give_equal_results(scan, tmp_path):
    shuffled = FRAME.sample(frac=1, random_state=0)
    for start, stop in (0, 10), (10, 10), (10, 200_000), (200_000, ROW_COUNT):
        shuffled[start:stop].to_parquet(tmp_path / f"{start}-{stop}.parquet", index=False)
    assert_matches_array_result(first(scan(tmp_path), "y"))


@pytest.mark.parametrize("library", LAZY_CONVERTERS)
def test_small_lazy_and_eager_tables_give_equal_results(library):
    frame = FRAME[::500].assign(site=np.arange(600) // 3, weight=1 + np.arange(600) % 2)
    options = {"groups": "site", "sample_weight": "weight"}
    lazy_table = LAZY_CONVERTERS[library](frame.reset_index(drop=True))
    assert total_sobol(lazy_table, "y", **options) == total_sobol(frame, "y", **options)


def test_stability_accepts_a_lazy_table():
    result = stability(LAZY_CONVERTERS["polars"](FRAME), "y", n_subsamples=2)
    assert result.frequency.tolist() == [1, 1, 0, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_dask_workers_read_partitions_despite_a_killed_worker(dask_client, worker_log, tmp_path):
    partition_count, client_pid = 4, os.getpid()
    killed_flag = tmp_path / "killed"

    def read_partition(index):
        assert os.getpid() != client_pid
        if index == 2 and not killed_flag.exists():
            killed_flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return pd.read_parquet(tmp_path / f"{index}.parquet")

    for index in range(partition_count):
        FRAME[index::partition_count].to_parquet(tmp_path / f"{index}.parquet", index=False)
    frame = dd.from_map(read_partition, range(partition_count), meta=FRAME[:0])
    assert_matches_array_result(first(frame, "y", backend=dask_client, time=False))
    assert killed_flag.exists()
    worker_log.assert_ran_on(backend=dask_client, label=DASK_FRAME_LABEL)


def test_reading_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("first_py._parallel.progress.DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    first(LAZY_CONVERTERS["arrow"](FRAME[:100]), "y")
    assert "reading" in capsys.readouterr().err


@pytest.mark.parametrize("library", LAZY_CONVERTERS)
def test_unsupported_arguments_are_rejected(library):
    lazy_table = LAZY_CONVERTERS[library](FRAME[:50])
    with pytest.raises(ValueError, match="needs n_mc"):
        first(lazy_table, "y", method="published")
    with pytest.raises(TypeError, match="y must be the name of one of its columns"):
        first(lazy_table, Y[:50])
    with pytest.raises(TypeError, match="groups must be the name"):
        first(lazy_table, "y", groups=np.arange(50))
    with pytest.raises(ValueError, match="y has the unknown name 'z'"):
        first(lazy_table, "z")


@pytest.mark.parametrize("library", LAZY_CONVERTERS)
def test_empty_lazy_table_is_rejected(library):
    if library == "arrow":  # An empty list of batches has no schema.
        lazy_table = ds.dataset(pa.table(FRAME[:0]))
    else:
        lazy_table = LAZY_CONVERTERS[library](FRAME[:0])
    with pytest.raises(ValueError, match="At least 3 rows are needed, but the data has 0"):
        first(lazy_table, "y")
