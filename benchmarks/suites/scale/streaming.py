"""Time and memory on tables so noisy that the default streams every row, each in a new process."""

import hashlib
from functools import partial

lazy import dask.dataframe as dd
lazy import polars as pl

from benchmarks.cases import Case, make_case
from benchmarks.isolation import run_in_subprocess, set_memory_baseline
from benchmarks.markdown import (
    format_boolean,
    format_duration,
    format_number,
    format_shape,
    format_speedup,
)
from benchmarks.suites.scale.files import time_with_peak_rss
from benchmarks.suites.scale.resources import open_backend, open_parquet_directory
from benchmarks.timing import time_call, warm_up
from first_py import first
from workloads.timing_tables import make_weak_factors

COLUMN_COUNT, ACTIVE_COUNT = 10, 8
# The standard deviation of the noise over that of the signal. The signal in the files has about 5.
NOISE_RATIO = 20
PARQUET_NOISE = 5 * NOISE_RATIO
THREAD_COUNTS = {"1 thread": 1, "2 threads": 2}
WORKER_COUNTS = {"Dask, 1 worker": 1, "Dask, 2 workers": 2, "polars": 2}


def describe_result(result):
    return {
        "size": format_shape(result.n_rows, COLUMN_COUNT),
        "rows_searched": result.n_rows_searched,
        "digest": hashlib.sha256(result.importance.tobytes()).hexdigest()[:16],
    }


def measure_in_memory(row_count, method):
    X, y = make_weak_factors(row_count, COLUMN_COUNT, ACTIVE_COUNT, noise=NOISE_RATIO)
    warm_up(first, X, y)
    set_memory_baseline()
    call = partial(first, X, y, n_jobs=THREAD_COUNTS[method], backend="threads")
    timing = min((time_call(call) for _ in range(3)), key=lambda timing: timing.seconds)
    return {"seconds": timing.seconds, **describe_result(timing.result)}


def measure_parquet(directory, method):
    is_dask, worker_count = method.startswith("Dask"), WORKER_COUNTS[method]
    table = dd.read_parquet(directory) if is_dask else pl.scan_parquet(directory)
    with open_backend("dask" if is_dask else "threads", worker_count) as backend:
        call = partial(first, table, "y", n_jobs=worker_count, backend=backend)
        _, peak_mb = time_with_peak_rss(call)  # This also loads the kernels in every process.
        timing = time_call(call)
    return {"seconds": timing.seconds, "peak_mb": peak_mb, **describe_result(timing.result)}


def measure_readers(file_count, rows_per_file, methods, settings):
    with open_parquet_directory(
        file_count, rows_per_file, COLUMN_COUNT, PARQUET_NOISE
    ) as directory:
        return {
            method: run_in_subprocess(measure_parquet, directory=directory, method=method)
            for method in methods
        }


def make_cases(quick):
    def measure_threads(method, settings):
        row_count = 2000 if quick else 3_000_000
        return run_in_subprocess(measure_in_memory, row_count=row_count, method=method)

    if quick:
        return {"in memory": make_case(["2 threads"], measure_threads)}
    return {
        "in memory": make_case(THREAD_COUNTS, measure_threads),
        "Parquet": Case(WORKER_COUNTS, partial(measure_readers, 40, 500_000)),
    }


def tabulate_calls(records):
    for name, case in records.items():
        (baseline, reference), *_ = case.items()
        for method, record in case.items():
            yield {
                "table": f"{record['size']}, {name}",
                "on": method,
                "rows used": f"{record['rows_searched']:,}",
                "time": format_duration(record["seconds"]),
                "speedup": format_speedup(case, method, baseline),
                "added memory": format_number(record.get("added_mb"), ",.0f", " MB"),
                "largest process": format_number(record.get("peak_mb"), ",.0f", " MB"),
                "identical": format_boolean(record["digest"] == reference["digest"]),
            }


TABLES = {"streaming": tabulate_calls}
