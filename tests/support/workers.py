"""Evidence that the tasks of a call ran on workers, for tests of a backend.

Small inputs run inline on every backend, so comparing two backends proves nothing by itself.
The `worker_log` fixture applies `force_parallel_maps` and `record_tasks`:

    def test_threads_change_no_bit(worker_log):
        assert first(X, y, backend="threads", n_jobs=2) == first(X, y, n_jobs=1)
        worker_log.assert_ran_on(backend="threads")

A map needs two tasks to use a second thread. The default method has them if it screens ordered
and categorical columns together, or more than 256 columns.
"""

import json
import os
import sys
import threading
from typing import NamedTuple

from first_py._parallel import LOCAL_ONLY, Executor, backends, executor
lazy from first_py._parallel import dask_frames

TIMEOUT_SECONDS = 60
# The label under which the tasks of a pass over a Dask DataFrame are recorded.
DASK_FRAME_LABEL = "dask frame"


class TaskRecord(NamedTuple):
    """Where a task started. `is_caller` is true in the thread that called the map."""

    label: str
    process_id: int
    is_caller: bool
    dask_address: str | None


class WorkerLog:
    """The `TaskRecord`s that any process has written to `directory`."""

    def __init__(self, directory):
        self.directory = directory

    def read_records(self, label=""):
        """Return the records of the maps whose progress label starts with `label`."""
        lines = "".join(path.read_text() for path in self.directory.iterdir()).splitlines()
        records = [TaskRecord(*json.loads(line)) for line in lines]
        return [record for record in records if record.label.startswith(label)]

    def clear_records(self):
        for path in self.directory.iterdir():
            path.unlink()

    def assert_ran_on(self, *, backend="auto", n_jobs=-1, label=""):
        """Assert that a task of a map with `label` ran where `backend` and `n_jobs` request.

        That is a worker of the cluster, another process, or another thread. Only with `n_jobs=1`
        and a local backend is it the calling thread, which must then have run every task.
        """
        records = self.read_records(label)
        assert records, f"No map with label={label!r} ran."
        if not isinstance(backend, str):
            addresses = {record.dask_address for record in records}
            assert addresses & backend.nthreads().keys(), "No task ran on a worker of the cluster."
        elif backend == "processes":
            process_ids = {record.process_id for record in records}
            assert process_ids - {os.getpid()}, "No task ran in another process."
        elif n_jobs == 1:
            assert all(record.is_caller for record in records), "A task left the calling thread."
        else:
            assert not all(record.is_caller for record in records), "No task ran on a worker."


def record_tasks(monkeypatch, directory):
    """Record the tasks of every `Executor` and Dask frame in `directory`, and return the log."""

    def run_recorded_map(self, function, shared, tasks, **options):
        recorded_function = _wrap_with_recording(function, options["label"], directory)
        return run_map(self, recorded_function, shared, tasks, **options)

    def wrap_partition_task(function):
        return wrap_with_import_check(_wrap_with_recording(function, DASK_FRAME_LABEL, directory))

    run_map = Executor.run_map
    wrap_with_import_check = dask_frames.wrap_with_import_check
    monkeypatch.setattr(Executor, "run_map", run_recorded_map)
    monkeypatch.setattr(dask_frames, "wrap_with_import_check", wrap_partition_task)
    return WorkerLog(directory)


def _wrap_with_recording(function, label, directory):
    caller = os.getpid(), threading.get_ident()

    # This closure is pickled by value. It uses no name of this module, which workers may not find.
    def run_recorded_task(*arguments):
        try:
            dask_address = sys.modules["distributed"].get_worker().address
        except KeyError, ValueError:
            dask_address = None
        process_id, thread_id = os.getpid(), threading.get_ident()
        record = label, process_id, (process_id, thread_id) == caller, dask_address
        with open(directory / f"{process_id}-{thread_id}.jsonl", "a") as file:
            file.write(json.dumps(record) + "\n")
        return function(*arguments)

    return run_recorded_task


def force_parallel_maps(monkeypatch):
    """Make every map use its backend's workers, however short it is and even if it holds the GIL.

    Maps that are `LOCAL_ONLY` use threads.
    """

    def run_map_without_thresholds(self, function, shared, tasks, **options):
        options["holds_gil"] = False
        options["seconds"] = max(options["seconds"], 1e-6)
        if options["min_remote_seconds"] != LOCAL_ONLY:
            options["min_remote_seconds"] = 0
        return run_map(self, function, shared, tasks, **options)

    def map_with_helper_first(function, tasks, pool, helper_count, report):
        # Otherwise the calling thread could finish every task before a helper starts.
        def run_task(task):
            if threading.get_ident() != caller_id:
                helper_started.set()
            elif helper_count:
                assert helper_started.wait(TIMEOUT_SECONDS), "No helper thread started."
            return function(task)

        caller_id, helper_started = threading.get_ident(), threading.Event()
        return map_on_threads(run_task, tasks, pool, helper_count, report)

    run_map, map_on_threads = Executor.run_map, executor.map_on_threads
    monkeypatch.setattr(Executor, "run_map", run_map_without_thresholds)
    monkeypatch.setattr(executor, "map_on_threads", map_with_helper_first)
    monkeypatch.setattr(executor, "MIN_THREAD_SECONDS", 1e-12)
    monkeypatch.setattr(backends, "MIN_CLUSTER_SECONDS", 0)
