"""The local Dask cluster and the Parquet files that several sections share."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from distributed import Client, LocalCluster

from workloads.functions import evaluate_friedman

COLUMN_COUNT = 20
SORTED_COLUMN = 3
ACTIVE_COLUMNS = [f"x{j}" for j in range(5)]
ROW_GROUP_SIZE = 125_000


@contextmanager
def open_backend(name, worker_count, **cluster_options):
    """Yield a value for `backend=`: `name`, or for "dask" a client of a loopback cluster."""
    if name != "dask":
        yield name
        return
    loopback = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        # The scheduler serves HTTP even without a dashboard, by default on the fixed port 8787.
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(
            n_workers=worker_count, threads_per_worker=1, **loopback, **cluster_options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def write_parquet_files(directory, file_count, rows_per_file, column_count, noise):
    """Write Friedman's problem, sorted by an active column. Existing files are kept.

    `noise` is the standard deviation of the noise; that of the signal is about 5.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(file_count):
        path = directory / f"part-{index:04}.parquet"
        if path.exists():
            continue
        rng = np.random.default_rng(index)
        columns = rng.random((column_count, rows_per_file))
        columns[SORTED_COLUMN] = (index + np.sort(columns[SORTED_COLUMN])) / file_count
        y = evaluate_friedman(columns.T) + noise * rng.normal(size=rows_per_file)
        table = pa.table({f"x{j}": column for j, column in enumerate(columns)} | {"y": y})
        pq.write_table(table, path, row_group_size=ROW_GROUP_SIZE, use_dictionary=False)


@contextmanager
def open_parquet_directory(file_count, rows_per_file, column_count=COLUMN_COUNT, noise=1):
    """Yield the path of the files. They persist if $BENCHMARK_DATA names a directory."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = os.environ.get("BENCHMARK_DATA", temporary_directory)
        directory = Path(root, f"{file_count}x{rows_per_file}x{column_count}-{noise}")
        write_parquet_files(directory, file_count, rows_per_file, column_count, noise)
        yield str(directory)
