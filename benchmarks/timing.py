"""The timer, and cases that time several functions on one core."""

import time
import tracemalloc
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cases import Case
from first_py._api.warm_up import compile_kernels

MAX_REPEATS = 9
TIME_BUDGET_SECONDS = 2.0  # A call is not repeated once its total time reaches this.
WARM_UP_ROWS, WARM_UP_COLUMNS = 300, 10


@dataclass(frozen=True)
class Timing:
    result: object
    seconds: float
    cpu_seconds: float  # of this process, over all its threads


def time_call(function, *arguments):
    """Call `function(*arguments)` once, and return its `Timing`."""
    cpu_start = time.process_time()
    start = time.perf_counter()
    result = function(*arguments)
    return Timing(result, time.perf_counter() - start, time.process_time() - cpu_start)


def time_calls(calls, *, quick=False, describe=None):
    """Return a record for each of `calls`: its median time, and the fields of `describe(result)`.

    The calls are interleaved, so that background load affects them equally. Warm them up first:
    threadpoolctl limits only loaded libraries, such as the OpenMP of Faiss and pykdtree.
    """
    durations = {name: [] for name in calls}
    cpu_seconds = dict.fromkeys(calls, 0.0)
    results = {}
    with threadpool_limits(1):
        for _ in range(1 if quick else MAX_REPEATS):
            for name, call in calls.items():
                if sum(durations[name]) < TIME_BUDGET_SECONDS:
                    timing = time_call(call)
                    results[name] = timing.result
                    durations[name].append(timing.seconds)
                    cpu_seconds[name] += timing.cpu_seconds
    return {
        name: {
            "seconds": median(durations[name]),
            "fastest": min(durations[name]),
            "repeats": len(durations[name]),
            # Above 1, the call used several cores. Well below 1, the machine was busy.
            "cores": round(cpu_seconds[name] / sum(durations[name]), 2),
            **(describe(results[name]) if describe else {}),
        }
        for name in calls
    }


def measure_peak_allocation(call):
    """Return the peak MB that Python, NumPy and Numba allocate in `call`, which tracing slows."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def warm_up(function, X, y):
    """Call `function` on the leading rows and columns of X and y, to import and compile it."""
    compile_kernels()  # A small table does not reach every kernel.
    X_head = getattr(X, "iloc", X)[:WARM_UP_ROWS, :WARM_UP_COLUMNS]
    function(X_head.copy() if isinstance(X_head, np.ndarray) else X_head, y[:WARM_UP_ROWS])


def make_timed_case(make_data, functions, *, describe=None, traced=(), exact_functions=None):
    """Return a case that times each of `functions` on the `(X, y)` of `make_data()`.

    `describe(result)` adds fields to a record. For a method in `exact_functions`, it describes an
    untimed call of that function. The methods in `traced` also record their peak allocation.
    """

    def run(methods, settings):
        X, y = make_data()
        for method in methods:
            warm_up(functions[method], X, y)
        calls = {method: partial(functions[method], X, y) for method in methods}
        records = time_calls(calls, quick=settings.quick, describe=describe)
        for method in methods:
            if method in traced:
                records[method]["peak_mb"] = measure_peak_allocation(calls[method])
            if exact_functions and method in exact_functions:
                records[method] |= describe(exact_functions[method](X, y))
        return records

    return Case(functions, run)
