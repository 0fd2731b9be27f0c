"""Task functions, in a module that workers can import. Processes synchronize through files."""

import os
import signal
import threading
import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_info

from first_py._parallel import Executor, check_cancelled, parallel_map, resolve_worker_count
from first_py._parallel.worker_count import is_inside_worker


@dataclass(frozen=True)
class SharedArray:
    values: np.ndarray


class TaskError(Exception):
    pass


class PickleCounter:
    """Creates a file in `directory` each time that it is pickled or unpickled."""

    def __init__(self, directory):
        self.directory = directory

    def __getstate__(self):
        (self.directory / f"pickled-{time.time_ns()}").touch()
        return self.__dict__

    def __setstate__(self, state):
        self.__dict__.update(state)
        (self.directory / f"unpickled-{os.getpid()}-{time.time_ns()}").touch()


def make_shared_array():
    """Return 4.8 MB of random numbers in 12 rows."""
    return SharedArray(np.random.default_rng(0).normal(size=(12, 50_000)))


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {timeout} seconds.")
        time.sleep(0.01)


def count_files(directory, pattern):
    return len(list(directory.glob(pattern)))


def compute_dot_product(shared, row):
    return float(shared.values[row] @ shared.values[0])


def echo_task(shared, task):
    return task


def get_worker_id(shared=None, task=None):
    return os.getpid(), threading.get_ident()


def wait_at_barrier(directory, task):
    """Return the worker's id once two different tasks have started."""
    (directory / f"arrived-{task}").touch()
    wait_until(lambda: count_files(directory, "arrived-*") >= 2)
    return get_worker_id()


def wait_for_three_processes(directory, task):
    (directory / str(os.getpid())).touch()
    wait_until(lambda: count_files(directory, "*") >= 3)
    return os.getpid()


def describe_array(arrays, index):
    array = arrays[index]
    return type(array), array.flags.writeable, array.flags.aligned, array.tolist()


def sum_after_delay(shared, delay):
    time.sleep(delay)
    return os.getpid(), int(shared.values.sum())


def get_native_thread_limits(shared=None, task=None):
    return {library["num_threads"] for library in threadpool_info()}


def resolve_nested_worker_count(shared, n_jobs):
    return resolve_worker_count(n_jobs)


def inspect_worker():
    """Return the worker's id, whether it is detected, and the count that n_jobs=-1 gives there."""
    return get_worker_id(), is_inside_worker(), resolve_worker_count(-1)


def put_inspection(queue):
    queue.put(inspect_worker())


def run_until_cancelled(directory, task):
    """Poll for cancellation, and log to `directory`. Task "fail" raises once another starts."""
    if task == "fail":
        wait_until(lambda: count_files(directory, "started-*"))
        raise TaskError("deliberate failure")
    (directory / f"started-{os.getpid()}-{task}").touch()
    try:
        wait_until(check_cancelled)
    except TimeoutError:
        (directory / "timed-out").touch()
    finally:
        (directory / f"stopped-{task}").touch()


def run_with_constant_parent_pid(directory, task):
    parent_pid = os.getppid()
    os.getppid = lambda: parent_pid  # On Windows it does not change when the parent dies.
    run_until_cancelled(directory, task)


def run_in_nested_map(directory, task):
    parallel_map(run_until_cancelled, directory, [task], seconds=1)


def run_in_nested_executor(directory, task):
    with Executor(n_jobs=2, backend="threads"):
        run_in_nested_map(directory, task)


def kill_worker(shared, task):
    os.kill(os.getpid(), signal.SIGKILL)
