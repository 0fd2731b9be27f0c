"""The default's row sampling in memory: its cost, and its recovery of a rare class."""

from functools import partial
from statistics import median

import numpy as np

from benchmarks.cases import make_case
from benchmarks.markdown import format_duration, format_shape
from benchmarks.timing import time_call, time_calls
from first_py import first
from workloads.timing_tables import make_friedman

COLUMN_COUNT = 20
BASELINE_ROWS = 100_000
WORKER_COUNTS = {"1 core": 1, "2 cores": 2}
RARE_CLASS_SIZE = 300
RARE_CLASS_COLUMN = 7
RARE_CLASS_DRAW_COUNT = 5


def time_large_table(row_count, method, settings):
    """Time `first` on `row_count` rows, beside a smaller table and one pass over the data."""
    X, y = make_friedman(row_count, COLUMN_COUNT)
    select = partial(first, n_jobs=WORKER_COUNTS[method])
    select_baseline = partial(select, *make_friedman(BASELINE_ROWS, COLUMN_COUNT))
    select_baseline()  # warm-up
    calls = {
        "baseline_seconds": select_baseline,
        "seconds": partial(select, X, y),
        "sum_seconds": X.sum,
    }
    records = time_calls(calls, quick=settings.quick)
    return {key: record["seconds"] for key, record in records.items()} | {
        "size": format_shape(*X.shape)
    }


def select_rare_class(row_count, method, settings):
    """Run `first` on a class whose probability is proportional to the square of one column."""
    X = np.random.default_rng(0).random((row_count, COLUMN_COUNT), np.float32)
    probabilities = np.square(X[:, RARE_CLASS_COLUMN], dtype=float)
    probabilities /= probabilities.sum()
    timings = []
    for seed in range(settings.limit_draws(RARE_CLASS_DRAW_COUNT)):
        rng = np.random.default_rng(seed)
        y = np.zeros(row_count, bool)
        y[rng.choice(row_count, RARE_CLASS_SIZE, replace=False, p=probabilities)] = True
        timings.append(time_call(first, X, y))
    return {
        "size": format_shape(*X.shape),
        "seconds": median(timing.seconds for timing in timings),
        "selected": [timing.result.selected for timing in timings],
    }


def make_cases(quick):
    return {
        "in memory": make_case(
            WORKER_COUNTS, partial(time_large_table, 10_000 if quick else 10_000_000)
        ),
        "rare class": make_case(
            ["default"], partial(select_rare_class, 5000 if quick else 20_000_000)
        ),
    }


def tabulate_times(records):
    for method, record in records.get("in memory", {}).items():
        yield {
            "table": record["size"],
            "on": method,
            "selection": format_duration(record["seconds"]),
            f"on {BASELINE_ROWS:,} rows": format_duration(record["baseline_seconds"]),
            "`X.sum()`": format_duration(record["sum_seconds"]),
        }


def tabulate_rare_class(records):
    active = f"x{RARE_CLASS_COLUMN}"
    for record in records.get("rare class", {}).values():
        selections = [set(selected) for selected in record["selected"]]
        yield {
            "table": record["size"],
            "rows in the class": RARE_CLASS_SIZE,
            "draws": len(selections),
            "factor selected": sum(active in selected for selected in selections),
            "with a false positive": sum(bool(selected - {active}) for selected in selections),
            "selection": format_duration(record["seconds"]),
        }


TABLES = {"in-memory": tabulate_times, "rare": tabulate_rare_class}
