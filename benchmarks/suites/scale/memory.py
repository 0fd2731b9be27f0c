"""Time and process memory on millions of rows or thousands of columns, each in a new process."""

from functools import partial

from benchmarks.cases import make_case
from benchmarks.isolation import run_in_subprocess, set_memory_baseline
from benchmarks.markdown import (
    format_boolean,
    format_duration,
    format_number,
    format_ratio,
    format_shape,
    format_speedup,
)
from benchmarks.methods import (
    IMPORTANCE_FUNCTIONS,
    PYFIRST_APPROXIMATE_OPTIONS,
    SUBSAMPLE_OPTIONS,
    describe_importances,
)
from benchmarks.records import get_field
from benchmarks.timing import time_calls, warm_up
from workloads.timing_tables import WEAK_COLUMN, make_weak_factor

FUNCTIONS = {
    "default": IMPORTANCE_FUNCTIONS["default"],
    "default_processes": partial(IMPORTANCE_FUNCTIONS["default"], n_jobs=2, backend="processes"),
    "published": IMPORTANCE_FUNCTIONS["published"],
    "published_sampled": partial(IMPORTANCE_FUNCTIONS["published"], **SUBSAMPLE_OPTIONS),
    "pyfirst": partial(IMPORTANCE_FUNCTIONS["pyfirst"], **PYFIRST_APPROXIMATE_OPTIONS),
}
# The shape and the methods of each case.
JOBS = {
    "million": ((1_000_000, 20), ["default", "published_sampled", "pyfirst"]),
    "ten million": ((10_000_000, 20), ["default", "default_processes"]),
    "wide": ((2000, 20_000), ["default", "published"]),
}
QUICK_JOBS = {"small": ((4000, 6), ["default", "pyfirst"])}


def measure_call(shape, method, quick):
    X, y = make_weak_factor(*shape)
    # Only this process is warmed up, so the start and the memory of a pool both count.
    warm_up(FUNCTIONS[method.removesuffix("_processes")], X, y)
    set_memory_baseline()
    calls = {method: partial(FUNCTIONS[method], X, y)}
    record = time_calls(calls, quick=quick, describe=describe_importances)[method]
    return record | {"size": format_shape(*shape), "input_mb": X.nbytes / 1e6}


def measure_in_subprocess(shape, method, settings):
    return run_in_subprocess(measure_call, shape=shape, method=method, quick=settings.quick)


def make_cases(quick):
    return {
        name: make_case(methods, partial(measure_in_subprocess, shape))
        for name, (shape, methods) in (QUICK_JOBS if quick else JOBS).items()
    }


def tabulate_calls(records):
    for name, case in records.items():
        smaller_case = records.get("million", {}) if name == "ten million" else {}
        for method, record in case.items():
            yield {
                "table": record["size"],
                "call": method,
                "time": format_duration(record["seconds"]),
                "vs pyfirst": format_speedup(case, method, "pyfirst"),
                "time / time on a tenth": format_ratio(
                    record["seconds"], get_field(smaller_case, method)
                ),
                "added memory": format_number(record["added_mb"], ",.0f", " MB"),
                "added / input": format_ratio(record["added_mb"], record["input_mb"]),
                "selected": len(record["importance"]),
                "weak factor selected": format_boolean(str(WEAK_COLUMN) in record["importance"]),
            }


TABLES = {"memory": tabulate_calls}
