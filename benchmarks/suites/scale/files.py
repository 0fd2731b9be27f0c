"""Selection on Parquet files through polars, Arrow and Dask, beside the time to read them."""

import os
import signal
import threading
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
lazy import dask.dataframe as dd
lazy import polars as pl
lazy import pyarrow.dataset as ds

from benchmarks.cases import Case
from benchmarks.isolation import POLL_INTERVAL_SECONDS, run_in_subprocess
from benchmarks.markdown import (
    format_boolean,
    format_duration,
    format_number,
    format_ratio,
    format_shape,
)
from benchmarks.suites.scale.resources import (
    ACTIVE_COLUMNS,
    COLUMN_COUNT,
    open_backend,
    open_parquet_directory,
)
from benchmarks.timing import time_call
from first_py import first
from workloads.timing_tables import make_friedman

WARM_UP_ROWS = 100_000  # enough for the default to sample rows
WORKER_MEMORY_LIMIT = "1.5GB"
KILLED_WORKER = "Dask, one killed"


def scan_with_polars(directory, backend):
    table = pl.scan_parquet(directory)
    return table, lambda: sum(map(len, table.collect_batches()))


def scan_with_arrow(directory, backend):
    table = ds.dataset(directory)
    # The default readahead holds several gigabytes.
    return table, lambda: sum(map(len, table.to_batches(batch_readahead=2, fragment_readahead=1)))


def scan_with_dask(directory, backend):
    table = dd.read_parquet(directory)
    return table, lambda: table.map_partitions(np.size).compute(scheduler=backend)


# Each returns a lazy table, and a function that decodes all of it.
SCANNERS = {
    "polars": scan_with_polars,
    "Arrow": scan_with_arrow,
    "Dask, 2 workers": scan_with_dask,
    KILLED_WORKER: scan_with_dask,
}


def time_with_peak_rss(call):
    """Return the `Timing` of `call`, and the peak resident MB of this process or any child."""
    process = psutil.Process()
    is_finished = threading.Event()
    peak_bytes = 0

    def poll_memory():
        nonlocal peak_bytes
        while not is_finished.wait(POLL_INTERVAL_SECONDS):
            for member in process, *process.children():
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(peak_bytes, member.memory_info().rss)

    monitor = threading.Thread(target=poll_memory)
    monitor.start()
    try:
        timing = time_call(call)
    finally:
        is_finished.set()
        monitor.join()
    return timing, peak_bytes / 1e6


def measure_selection(directory, method):
    first(*make_friedman(WARM_UP_ROWS, COLUMN_COUNT))
    backend_name = "dask" if method.startswith("Dask") else "auto"
    with open_backend(backend_name, 2, memory_limit=WORKER_MEMORY_LIMIT) as backend:
        table, read_table = SCANNERS[method](directory, backend)
        select = partial(first, table, "y", backend=backend)
        if method == KILLED_WORKER:
            reading, _ = time_with_peak_rss(read_table)
            worker_pid = min(backend.run(os.getpid).values())
            kill_timer = threading.Timer(reading.seconds / 2, os.kill, [worker_pid, signal.SIGKILL])
            kill_timer.start()
            selection, peak_mb = time_with_peak_rss(select)
            kill_timer.join()
        else:
            # Memory is measured first, before a read leaves any allocated. Both timed calls then
            # follow a full pass, so the page cache is in the same state for each.
            _, peak_mb = time_with_peak_rss(select)
            reading, _ = time_with_peak_rss(read_table)
            selection, _ = time_with_peak_rss(select)
    result = selection.result
    return {
        "size": format_shape(result.n_rows, COLUMN_COUNT),
        "seconds": selection.seconds,
        "read_seconds": reading.seconds,
        "peak_mb": peak_mb,
        "correct": sorted(result.selected) == ACTIVE_COLUMNS,
        "importance": result.importance.tolist(),
    }


def measure_readers(file_count, rows_per_file, methods, settings):
    with open_parquet_directory(file_count, rows_per_file) as directory:
        return {
            method: run_in_subprocess(measure_selection, directory=directory, method=method)
            for method in methods
        }


def make_cases(quick):
    if quick:
        return {
            "Parquet": Case(
                ["polars", "Arrow", "Dask, 2 workers"], partial(measure_readers, 2, 2000)
            )
        }
    return {"Parquet": Case(SCANNERS, partial(measure_readers, 100, 1_000_000))}


def tabulate_readers(records):
    for case in records.values():
        reference = next(iter(case.values()))
        for method, record in case.items():
            yield {
                "table": record["size"],
                "read by": method,
                "reading alone": format_duration(record["read_seconds"]),
                "selection": format_duration(record["seconds"]),
                "selection / reading": format_ratio(record["seconds"], record["read_seconds"]),
                "largest process": format_number(record["peak_mb"], ",.0f", " MB"),
                "correct": format_boolean(record["correct"]),
                "identical": format_boolean(record["importance"] == reference["importance"]),
            }


TABLES = {"files": tabulate_readers}
