"""The speedup from a second worker on each backend, each in a new process."""

import hashlib
from functools import partial

from benchmarks.cases import make_case
from benchmarks.isolation import run_in_subprocess
from benchmarks.markdown import (
    format_boolean,
    format_duration,
    format_ratio,
    format_shape,
    format_speedup,
)
from benchmarks.methods import IMPORTANCE_FUNCTIONS
from benchmarks.records import get_field
from benchmarks.suites.scale.resources import open_backend
from benchmarks.timing import time_call, time_calls, warm_up
from workloads.timing_tables import make_friedman

# The shape and the method of each case.
JOBS = {
    "tiny": ((200, 6), "default"),
    "short": ((5000, 30), "default"),
    "long": ((200_000, 20), "published"),
    "forty columns": ((60_000, 40), "published"),
    "wide": ((2000, 20_000), "default"),
}
BACKENDS = "threads", "processes", "auto", "dask"
POOLS = [f"{backend}_{worker_count}" for backend in BACKENDS for worker_count in (1, 2)]
QUICK_POOLS = "threads_2", "dask_1"


def time_pool(shape, method, pool, quick):
    backend_name, _, suffix = pool.partition("_")
    worker_count = int(suffix)
    X, y = make_friedman(*shape)
    warm_up(IMPORTANCE_FUNCTIONS[method], X, y)
    with open_backend(backend_name, worker_count) as backend:
        call = partial(IMPORTANCE_FUNCTIONS[method], X, y, n_jobs=worker_count, backend=backend)
        first_call = time_call(call)
        record = time_calls({pool: call}, quick=quick)[pool]
    return record | {
        "first_call": first_call.seconds,
        "digest": hashlib.sha256(first_call.result.tobytes()).hexdigest()[:16],
        "job": f"{method}, {format_shape(*shape)}",
    }


def time_in_subprocess(shape, method, pool, settings):
    return run_in_subprocess(time_pool, shape=shape, method=method, pool=pool, quick=settings.quick)


def make_cases(quick):
    return {
        name: make_case(QUICK_POOLS if quick else POOLS, partial(time_in_subprocess, *JOBS[name]))
        for name in (["tiny"] if quick else JOBS)
    }


def tabulate_backends(job_names, records):
    for name, case in records.items():
        if name not in job_names:
            continue
        best_seconds = min(record["seconds"] for record in case.values())
        reference = next(iter(case.values()))
        for backend in BACKENDS:
            serial, parallel = f"{backend}_1", f"{backend}_2"
            digests = {case[pool]["digest"] for pool in (serial, parallel) if pool in case}
            if digests:
                yield {
                    "job": f"{name}: {reference['job']}",
                    "backend": backend,
                    "1 worker": format_duration(get_field(case, serial)),
                    "2 workers": format_duration(get_field(case, parallel)),
                    "speedup": format_speedup(case, parallel, serial),
                    "2 workers / best": format_ratio(get_field(case, parallel), best_seconds),
                    "first call on 2": format_duration(get_field(case, parallel, "first_call")),
                    "identical": format_boolean(digests == {reference["digest"]}),
                }


TABLES = {
    "workers": partial(tabulate_backends, ["tiny", "short", "long"]),
    "two-workers": partial(tabulate_backends, ["forty columns", "wide"]),
}
