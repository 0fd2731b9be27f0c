"""The CPU time of each task of a call, run on one core. This needs first_py's private backends."""

import pickle
import time
from dataclasses import dataclass, field
from unittest.mock import patch

lazy import dask
lazy from dask.callbacks import Callback

from benchmarks.timing import time_call
from first_py._parallel.backends import ProcessBackend
from first_py._parallel.serialization import serialize_payload

MERGE_KEY_PREFIX = "first_py_merge"
MIN_TASK_SECONDS = 1e-3  # A shorter Dask task is only an alias of another task.


@dataclass
class MapProfile:
    """A substitute for remote workers that runs each task inline, and records its CPU time."""

    task_seconds: list[list[float]] = field(default_factory=list)  # one list for each map
    max_shared_bytes: int = 0
    total_seconds: float = 0.0
    shared: object = None

    def open_workers(self, shared, cleanup):
        self.shared = shared
        self.max_shared_bytes = max(self.max_shared_bytes, sum(map(len, serialize_payload(shared))))
        return self

    def map(self, function, tasks, seconds, report):
        timings = [time_call(function, self.shared, task) for task in tasks]
        self.task_seconds.append([timing.cpu_seconds for timing in timings])
        return [timing.result for timing in timings]


def profile_maps(call, worker_count):
    """Return the `MapProfile` of `call(**options)`, with its work split for `worker_count`."""
    profile = MapProfile()
    with (
        patch.object(ProcessBackend, "open_workers", profile.open_workers),
        patch.object(ProcessBackend, "count_remote_workers", return_value=worker_count),
    ):
        # This backend makes every eligible map remote, and `n_jobs` keeps the others on one thread.
        profile.total_seconds = time_call(lambda: call(backend="processes", n_jobs=1)).cpu_seconds
    return profile


@dataclass
class PassProfile:
    """One pass over a Dask frame."""

    task_seconds: list[float] = field(default_factory=list)
    merge_seconds: list[float] = field(default_factory=list)
    merge_input_bytes: list[int] = field(default_factory=list)


def profile_passes(call):
    """Run `call` on Dask's synchronous scheduler. Return its `PassProfile`s and its CPU time."""
    passes, start_times, result_bytes = [], {}, {}
    overhead_seconds = 0.0

    def start_task(key, graph, state):
        start_times[key] = time.process_time()

    def finish_task(key, result, graph, state, worker):
        nonlocal overhead_seconds
        finish_time = time.process_time()
        seconds = finish_time - start_times[key]
        result_bytes[key] = len(pickle.dumps(result))
        if MERGE_KEY_PREFIX in str(key):
            input_bytes = sum(result_bytes.get(source, 0) for source in state["dependencies"][key])
            passes[-1].merge_seconds.append(seconds)
            passes[-1].merge_input_bytes.append(input_bytes)
        elif seconds > MIN_TASK_SECONDS:
            passes[-1].task_seconds.append(seconds)
        overhead_seconds += time.process_time() - finish_time

    callback = Callback(
        start=lambda graph: passes.append(PassProfile()), pretask=start_task, posttask=finish_task
    )
    with callback, dask.config.set(scheduler="synchronous"):
        total_seconds = time_call(call).cpu_seconds
    return passes, total_seconds - overhead_seconds
