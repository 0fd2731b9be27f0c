"""The number of workers that `n_jobs` requests."""

import sys
import threading
from multiprocessing import current_process

# Slow to import, and tiny calls never count the CPUs.
lazy import joblib

from first_py._parallel.cancellation import get_cancel_conditions
from first_py.options import check_count


def resolve_worker_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a number of workers, at least 1.

    -1 is every CPU that affinity and container limits allow, -2 all but one, and so on. Inside
    a parallel task the other CPUs are in use, so a negative value gives 1.
    """
    n_jobs = validate_n_jobs(n_jobs)
    if n_jobs > 0:
        return n_jobs
    if is_inside_worker():
        return 1
    return max(joblib.cpu_count() + 1 + n_jobs, 1)


def validate_n_jobs(n_jobs: int | None) -> int:
    """Return `n_jobs` as a non-zero int, with 1 for None. Raise TypeError or ValueError."""
    check_count("n_jobs", n_jobs, -sys.maxsize, optional=True)
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Use 1 for one core or -1 for all of them.")
    return int(n_jobs or 1)


def is_inside_worker() -> bool:
    """Return whether the caller is a task of first_py, joblib, Dask or a process pool."""
    return (
        bool(get_cancel_conditions())
        or _is_pool_process()
        or _is_distributed_task()
        or _is_dask_scheduler_thread()
        or _is_joblib_task()
    )


def _is_pool_process() -> bool:
    """Return whether this is a worker of multiprocessing, loky or `ProcessPoolExecutor`."""
    process = current_process()
    if process.daemon or process.name.startswith("LokyProcess"):
        return True
    # Only the target tells an executor's worker from a single `Process`, which may use every CPU.
    target = getattr(process, "_target", None)
    return getattr(target, "__module__", None) == "concurrent.futures.process"


# Dask and joblib are slow to import, and their own tasks have already imported them. So the
# functions below use `sys.modules`, where another thread may still be initializing a module.


def _is_distributed_task() -> bool:
    try:
        return bool(sys.modules["distributed"].get_worker())
    except KeyError, AttributeError, ValueError:
        return False


def _is_dask_scheduler_thread() -> bool:
    """Return whether this thread belongs to a pool of Dask's threaded scheduler."""
    try:
        scheduler = sys.modules["dask.threaded"]
        pools = [scheduler.default_pool] if scheduler.default_pool else []
        for pools_by_size in list(scheduler.pools.values()):
            pools.extend(pools_by_size.values())
    except KeyError, AttributeError:
        return False
    # A new thread can start its first task before it is in `_threads`, but already has its name.
    thread_name = threading.current_thread().name
    return any(thread_name.startswith(f"{pool._thread_name_prefix}_") for pool in pools)


def _is_joblib_task() -> bool:
    try:
        backend, _ = sys.modules["joblib.parallel"].get_active_backend()
        return bool(backend.nesting_level)
    except KeyError, AttributeError:
        return False
