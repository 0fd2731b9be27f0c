"""One class for each value of the `backend` option, which decides when a map leaves this process.

To add a backend, implement `RemoteWorkers` in a new module, as `processes` and `dask` do. Then
subclass `Backend` here, and return the subclass from `create_backend`.
"""

import sys
from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Protocol, override

from first_py._parallel.cancellation import TaskFunction
from first_py._parallel.progress import ProgressCallback
from first_py._parallel.worker_count import is_inside_worker, resolve_worker_count, validate_n_jobs
lazy from first_py._parallel.dask import DaskWorkers
lazy from first_py._parallel.processes import ProcessPool

# A map on Dask has about 40 ms of overhead, which two workers amortize on twice that much work.
MIN_CLUSTER_SECONDS = 0.08
# The time to start a pool whose workers import Numba.
POOL_START_SECONDS = 1.5
# Where threads scale as well as processes, starting the pool may add this fraction to a map.
MAX_POOL_START_FRACTION = 0.02


class RemoteWorkers(Protocol):
    """Workers in other processes that hold one shared object."""

    def map(
        self, function: TaskFunction, tasks: list[Any], seconds: float, report: ProgressCallback
    ) -> list[Any]:
        """Return ``function(shared, task)`` for each of `tasks`, in order."""


class Backend(ABC):
    """The scheduling policy of one call. Maps that are not remote run on up to `n_jobs` threads."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = validate_n_jobs(n_jobs)

    @cached_property
    def worker_count(self) -> int:
        """The number of threads or pool processes that `n_jobs` requests."""
        return resolve_worker_count(self._n_jobs)

    @abstractmethod
    def is_remote(self, seconds: float, holds_gil: bool, task_count: int) -> bool:
        """Return whether a map of `task_count` tasks and `seconds` should leave this process."""

    def count_remote_workers(self) -> int:
        """Return the number of tasks that a remote map runs concurrently."""
        return self.worker_count

    @abstractmethod
    def open_workers(self, shared: Any, cleanup: ExitStack) -> RemoteWorkers | None:
        """Return workers that hold `shared` until `cleanup` closes, or None to use threads."""


class ThreadBackend(Backend):
    """``backend="threads"``: no map leaves this process."""

    @override
    def is_remote(self, seconds: float, holds_gil: bool, task_count: int) -> bool:
        return False

    @override
    def open_workers(self, shared: Any, cleanup: ExitStack) -> None:
        return None


class ProcessBackend(Backend):
    """``backend="processes"``: every eligible map runs in the process pool."""

    @override
    def is_remote(self, seconds: float, holds_gil: bool, task_count: int) -> bool:
        return True

    @override
    def open_workers(self, shared: Any, cleanup: ExitStack) -> RemoteWorkers:
        return ProcessPool(shared, self.worker_count, cleanup)


class AutoBackend(Backend):
    """``backend="auto"``: threads, unless a map amortizes starting the process pool."""

    _has_pool_failed = False

    @override
    def is_remote(self, seconds: float, holds_gil: bool, task_count: int) -> bool:
        if task_count == 1 or seconds <= POOL_START_SECONDS or self._has_pool_failed:
            return False
        if self.worker_count == 1 or is_inside_worker():
            return False
        gain = self.worker_count - 1 if holds_gil else MAX_POOL_START_FRACTION
        return seconds / self.worker_count * gain > POOL_START_SECONDS

    @override
    def open_workers(self, shared: Any, cleanup: ExitStack) -> RemoteWorkers | None:
        try:
            return ProcessPool(shared, self.worker_count, cleanup)
        except OSError:  # Threads give the same result, and need no temporary file.
            self._has_pool_failed = True
            return None


class DaskBackend(Backend):
    """``backend=client``: the whole cluster of a `client` that the caller owns."""

    def __init__(self, n_jobs: int | None, client: Any) -> None:
        super().__init__(n_jobs)
        if client.asynchronous or client.status != "running":
            raise ValueError(
                "The Dask client must be open and synchronous, but backend has "
                f"status={client.status!r} and asynchronous={client.asynchronous}."
            )
        self.client = client

    @override
    def is_remote(self, seconds: float, holds_gil: bool, task_count: int) -> bool:
        return seconds >= MIN_CLUSTER_SECONDS

    @override
    def count_remote_workers(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    @override
    def open_workers(self, shared: Any, cleanup: ExitStack) -> RemoteWorkers:
        return DaskWorkers(shared, self.client, cleanup)


def create_backend(backend: Any, n_jobs: int | None) -> Backend:
    """Validate the options `backend` and `n_jobs`, and return the backend that they select."""
    # A caller who has a client has already imported distributed.
    client_type: Any = getattr(sys.modules.get("distributed"), "Client", ())
    if isinstance(backend, client_type):
        return DaskBackend(n_jobs, backend)
    match backend:
        case str("auto"):
            return AutoBackend(n_jobs)
        case str("threads"):
            return ThreadBackend(n_jobs)
        case str("processes"):
            return ProcessBackend(n_jobs)
    error_type = ValueError if isinstance(backend, str) else TypeError
    raise error_type(
        'backend must be "auto", "threads", "processes" or a dask.distributed.Client, '
        f"not {backend!r}."
    )
