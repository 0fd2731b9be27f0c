"""A projection of run time on 64 workers, from measured tasks and Dask's measured overheads."""

import heapq
import time
from functools import partial
from math import ceil, log, log2
from statistics import median

import numpy as np
lazy import dask.dataframe as dd

from benchmarks.cases import make_case
from benchmarks.markdown import format_duration, format_ratio, format_shape
from benchmarks.suites.scale.resources import COLUMN_COUNT, open_backend, open_parquet_directory
from benchmarks.suites.scale.task_profiles import profile_maps, profile_passes
from benchmarks.timing import time_call, warm_up
from first_py import Options, first, stability
from first_py._parallel import Executor, parallel_map
from workloads.timing_tables import make_friedman
lazy from first_py._parallel.dask_frames import MERGE_FAN_IN, fold_partitions

WORKER_COUNT = 64
IN_MEMORY_JOBS = {
    "published": partial(first, method="published"),
    "stability, 256 subsamples": partial(stability, n_subsamples=256),
}
# The options of `first`, the number of timed partitions, and the number of projected partitions.
PARTITIONED_JOBS = {
    "default": ({}, 100, 1000),
    "published, n_mc=2000": ({"method": "published", "n_mc": 2000}, 16, 100),
}
OVERHEAD_REPEATS = 3
MAPS_PER_REPEAT = 5


def compute_makespan(durations, worker_count):
    """Return the finish time of `durations`, if each task goes to the first idle worker."""
    finish_times = [0.0] * worker_count
    for duration in durations:
        heapq.heapreplace(finish_times, finish_times[0] + duration)
    return max(finish_times)


def describe_steps(steps):
    """Return record fields for `steps`, each a list of task durations."""
    return {
        "steps": [[len(step), max(step), compute_makespan(step, WORKER_COUNT)] for step in steps],
        "median_task": median(duration for step in steps for duration in step),
    }


def profile_in_memory_job(shape, method, settings):
    X, y = make_friedman(*shape)
    warm_up(first, X, y)
    call = partial(IN_MEMORY_JOBS[method], X, y)
    profile = profile_maps(call, WORKER_COUNT)
    # Only the published method splits its work differently for many workers.
    single_core_profile = profile_maps(call, 1) if method == "published" else profile
    return describe_steps(profile.task_seconds) | {
        "seconds": single_core_profile.total_seconds,
        "serial": profile.total_seconds - sum(map(sum, profile.task_seconds)),
        "size": format_shape(*shape),
        # The table goes to the scheduler and to one worker, and then its copies double.
        "bytes": profile.max_shared_bytes * (2 + log2(WORKER_COUNT)),
    }


def profile_partitioned_job(rows_per_file, method, settings):
    options, timed_count, projected_count = PARTITIONED_JOBS[method]
    timed_count = 2 if settings.quick else timed_count
    select = partial(first, y="y", n_jobs=1, **options)
    with open_parquet_directory(timed_count, rows_per_file) as directory:
        frame = dd.read_parquet(directory)
        if not settings.quick:
            select(frame.partitions[0], max_factors=2)  # warm-up
        passes, total_seconds = profile_passes(partial(select, frame))

    scale = projected_count / timed_count
    merge_depth = ceil(log(projected_count, MERGE_FAN_IN))
    steps = []
    driver_seconds = total_seconds
    merge_seconds = merge_bytes = 0
    for profile in passes:
        if profile.task_seconds:
            steps.append(np.resize(profile.task_seconds, ceil(scale * len(profile.task_seconds))))
        driver_seconds -= sum(profile.task_seconds) + sum(profile.merge_seconds)
        # Each level of merges waits for the level below, and takes as long as the slowest merge.
        merge_seconds += merge_depth * max(profile.merge_seconds, default=0)
        merge_bytes += merge_depth * max(profile.merge_input_bytes, default=0)
    return describe_steps(steps) | {
        "seconds": driver_seconds + sum(map(sum, steps)),
        "serial": driver_seconds + merge_seconds,
        "size": f"{format_shape(projected_count * rows_per_file, COLUMN_COUNT)} in Parquet",
        "bytes": merge_bytes,
    }


def get_first_element(shared, task):
    return shared[0]


def run_trivial_maps(client, shared, map_count, task_count):
    with Executor(backend=client, progress=False):
        for _ in range(map_count):
            parallel_map(get_first_element, shared, range(task_count), seconds=task_count)


def time_trivial_pass(client, directory):
    """Return the delay until the first task of a pass, and the scheduler's CPU time after it."""
    frame = dd.read_parquet(directory)
    fold = partial(fold_partitions, frame, Options(backend=client), may_fuse_partitions=False)
    start_time = time.time()
    timing = time_call(fold, lambda *_: time.time(), min)
    plan_seconds = timing.result - start_time
    return plan_seconds, max(timing.cpu_seconds - plan_seconds, 0)  # The scheduler is in-process.


def measure_overheads(method, settings):
    table = np.random.default_rng(0).random(10**5 if settings.quick else 10**7)
    partition_count = 20 if settings.quick else 1000
    repeats = range(1 if settings.quick else OVERHEAD_REPEATS)
    with open_backend("dask", 2) as client:

        def time_maps(*arguments):
            return median(time_call(run_trivial_maps, client, *arguments).seconds for _ in repeats)

        run_trivial_maps(client, table[:1], 1, 2)  # warm-up
        map_seconds = time_maps(table[:1], MAPS_PER_REPEAT, WORKER_COUNT) / MAPS_PER_REPEAT
        transfer_seconds = time_maps(table, 1, 2)
        with open_parquet_directory(partition_count, 10) as directory:
            pass_seconds = [time_trivial_pass(client, directory) for _ in repeats]
    plan_seconds, dispatch_seconds = np.median(pass_seconds, axis=0) / partition_count
    return {
        "plan_seconds": plan_seconds,
        "dispatch_seconds": dispatch_seconds,
        "map_seconds": map_seconds,
        "mb_per_second": table.nbytes / 1e6 / transfer_seconds,
    }


def make_cases(quick):
    shape = (2000, 8) if quick else (1_000_000, 20)
    return {
        "partitioned": make_case(
            ["default"] if quick else PARTITIONED_JOBS, partial(profile_partitioned_job, shape[0])
        ),
        "in memory": make_case(
            ["published"] if quick else IN_MEMORY_JOBS, partial(profile_in_memory_job, shape)
        ),
        "overheads": make_case(["dask"], measure_overheads),
    }


def project_job(job, overheads, is_partitioned):
    """Return the cells of the record `job` on `WORKER_COUNT` workers with `overheads`."""
    task_counts, longest_tasks, makespans = np.array(job["steps"]).T
    scheduling_seconds = len(task_counts) * overheads["map_seconds"]
    if is_partitioned:
        # The scheduler dispatches tasks while others run, and may be the bottleneck.
        delays = np.maximum(
            task_counts * overheads["dispatch_seconds"] + longest_tasks - makespans, 0
        )
        scheduling_seconds += task_counts.sum() * overheads["plan_seconds"] + delays.sum()
    transfer_seconds = job["bytes"] / 1e6 / overheads["mb_per_second"]
    projected_seconds = job["serial"] + makespans.sum() + scheduling_seconds + transfer_seconds
    return {
        "one core": format_duration(job["seconds"]),
        "steps, tasks": f"{len(task_counts)}, {task_counts.sum():,.0f}",
        "median task": format_duration(job["median_task"]),
        "serial": format_duration(job["serial"]),
        f"tasks on {WORKER_COUNT}": format_duration(makespans.sum()),
        "scheduling": format_duration(scheduling_seconds),
        "sending": format_duration(transfer_seconds),
        "projected": format_duration(projected_seconds),
        "speedup": format_ratio(job["seconds"], projected_seconds),
    }


def tabulate_projections(records):
    if "overheads" not in records:
        return
    for name in "partitioned", "in memory":
        for method, job in records.get(name, {}).items():
            cells = project_job(job, records["overheads"]["dask"], name == "partitioned")
            yield {"job": f"{method}, {job['size']}"} | cells


TABLES = {"cluster": tabulate_projections}
