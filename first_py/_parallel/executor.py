"""`parallel_map`, and the `Executor` that owns the workers of one call.

A public function enters one `Executor` for the whole call. Code at any depth below it calls
`parallel_map`, so neither tables nor models hold a reference to workers.
"""

import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from first_py._parallel.backends import RemoteWorkers, create_backend
from first_py._parallel.cancellation import TaskFunction, run_tasks_serially
from first_py._parallel.progress import Progress, ProgressCallback, Stage, ignore_progress
from first_py._parallel.thread_limits import limit_native_threads
from first_py._parallel.threads import map_on_threads

# As `min_remote_seconds`, keeps a map in this process: for closures, and tasks that write in place.
LOCAL_ONLY = math.inf

# The minimum work per thread that amortizes waking it.
MIN_THREAD_SECONDS = 0.0005


class _ThreadState(threading.local):
    executor: Executor | None = None


_state = _ThreadState()


def parallel_map(
    function: TaskFunction,
    shared: Any,
    tasks: Iterable[Any],
    *,
    seconds: float,
    label: str = "",
    holds_gil: bool = False,
    min_remote_seconds: float = 0.0,
    max_threads: float = math.inf,
) -> list[Any]:
    """Return ``function(shared, task)`` for each task, in order, on this thread's `Executor`.

    Without an executor, as inside another map's task, the tasks run inline.

    Parameters
    ----------
    function
        Picklable, unless the map is `LOCAL_ONLY`. It may run twice for a task if a worker dies.
        An exception that it raises cancels the other tasks and propagates unchanged.
    shared
        The object that every task reads. Other processes receive it with its arrays read-only,
        and only once for consecutive maps over the same object: they miss any later mutation.
    tasks
        Small picklable values.
    seconds
        The estimated time of the whole map on one core.
    label
        The text of the progress bar. A map without a label shows no bar.
    holds_gil
        Whether the tasks spend so much time in Python that threads cannot speed them up.
    min_remote_seconds
        The value of `seconds` below which sending `shared` to other processes costs too much.
    max_threads
        A limit on threads, for tasks that each need much memory.
    """
    if (executor := get_active_executor()) is None:
        return run_tasks_serially(function, shared, tasks)
    return executor.run_map(
        function,
        shared,
        list(tasks),
        seconds=seconds,
        label=label,
        holds_gil=holds_gil,
        min_remote_seconds=min_remote_seconds,
        max_threads=max_threads,
    )


def map_slices(
    function: Callable[[slice], None], length: int, seconds: float, step: int = 1
) -> None:
    """Call `function` on slices that cover `length` items, one for each thread that can help.

    Each starts at a multiple of `step`. The result of `function` must not depend on the split.
    """
    executor = _state.executor if seconds >= 2 * MIN_THREAD_SECONDS else None
    if executor is None or (count := executor.count_threads(seconds, holds_gil=False)) == 1:
        function(slice(0, length))
        return
    size = -(-length // (count * step)) * step
    parts = [slice(start, min(start + size, length)) for start in range(0, length, size)]
    parallel_map(
        lambda _, part: function(part), None, parts, seconds=seconds, min_remote_seconds=LOCAL_ONLY
    )


def count_workers(seconds: float) -> int:
    """Return how many workers `parallel_map` would use for many tasks that total `seconds`."""
    if (executor := get_active_executor()) is None:
        return 1
    if executor.backend.is_remote(seconds, holds_gil=False, task_count=sys.maxsize):
        return executor.backend.count_remote_workers()
    return executor.count_threads(seconds, holds_gil=False)


def start_progress(label: str, task_count: int) -> ProgressCallback:
    """Show a loop of `task_count` tasks on this call's bar, as for a map with `label`."""
    executor = get_active_executor()
    return ignore_progress if executor is None else executor.progress.start_map(label, task_count)


def report_stage(stage: Stage | None, detail: str = "") -> None:
    """Show `stage` and `detail` on this call's bar. None keeps the current stage."""
    if (executor := get_active_executor()) is not None:
        executor.progress.set_stage(stage, detail)


def get_active_executor() -> Executor | None:
    """Return the executor that serves this thread's maps, or None."""
    return _state.executor


class Executor:
    """The workers of one call. As a context manager, it serves the current thread's maps.

    Inside the context, BLAS and OpenMP use one thread. Pools and temporary files are created by
    the first map that needs them.

    Parameters
    ----------
    n_jobs, backend, progress
        As in `Options`. "auto" runs tiny maps inline, short ones on threads and long ones in
        processes. With a Dask client the whole cluster is used.
    warm_up
        Called once before other processes are used, so that they find compiled kernels in Numba's
        cache and do not race to write them.
    """

    def __init__(
        self,
        *,
        n_jobs: int | None = -1,
        backend: Any = "auto",
        progress: bool = True,
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        self.backend = create_backend(backend, n_jobs)
        self.progress = Progress(progress)
        self._warm_up = warm_up
        self._cleanup = ExitStack()
        self._thread_pool: ThreadPoolExecutor | None = None
        # The remote workers hold one object at a time, which `_remote_cleanup` releases.
        self._remote_cleanup = ExitStack()
        self._remote_workers: RemoteWorkers | None = None
        self._remote_shared: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(limit_native_threads())
            cleanup.callback(self.progress.close)
            cleanup.enter_context(self._remote_cleanup)
            cleanup.enter_context(_activate_executor(self))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._thread_pool = self._remote_workers = self._remote_shared = None
        self._cleanup.__exit__(*exception_info)

    def run_map(
        self,
        function: TaskFunction,
        shared: Any,
        tasks: list[Any],
        *,
        seconds: float,
        label: str,
        holds_gil: bool,
        min_remote_seconds: float,
        max_threads: float,
    ) -> list[Any]:
        """Run one map inline, on remote workers or on threads. See `parallel_map`."""
        is_local = seconds < min_remote_seconds
        if not tasks or (is_local and (len(tasks) == 1 or seconds < 2 * MIN_THREAD_SECONDS)):
            # No worker is occupied, so the executor stays active for maps inside these tasks.
            return run_tasks_serially(function, shared, tasks)

        report = self.progress.start_map(label, len(tasks)) if label else ignore_progress
        with _activate_executor(None):
            if not is_local and self.backend.is_remote(seconds, holds_gil, len(tasks)):
                remote_workers = self._open_remote_workers(shared)
                if remote_workers is not None:
                    return remote_workers.map(function, tasks, seconds, report)
            thread_count = int(min(self.count_threads(seconds, holds_gil), len(tasks), max_threads))
            pool = self._open_thread_pool() if thread_count > 1 else None
            return map_on_threads(partial(function, shared), tasks, pool, thread_count - 1, report)

    def count_threads(self, seconds: float, holds_gil: bool) -> int:
        """Return the number of threads, the caller's included, for a local map of `seconds`."""
        if holds_gil or seconds < 2 * MIN_THREAD_SECONDS:
            return 1
        return int(min(seconds / MIN_THREAD_SECONDS, self.backend.worker_count))

    def _open_thread_pool(self) -> ThreadPoolExecutor:
        """Return the pool of the threads that work beside the calling one."""
        if self._thread_pool is None:
            pool = ThreadPoolExecutor(self.backend.worker_count - 1, thread_name_prefix="first_py")
            self._thread_pool = self._cleanup.enter_context(pool)
        return self._thread_pool

    def _open_remote_workers(self, shared: Any) -> RemoteWorkers | None:
        """Return workers that hold `shared`, or None if the backend falls back to threads."""
        if self._remote_workers is not None and self._remote_shared is shared:
            return self._remote_workers
        self._remote_workers = self._remote_shared = None
        self._remote_cleanup.close()
        if self._warm_up is not None:
            self._warm_up()
            self._warm_up = None
        self._remote_workers = self.backend.open_workers(shared, self._remote_cleanup)
        if self._remote_workers is not None:
            self._remote_shared = shared
        return self._remote_workers


@contextmanager
def _activate_executor(executor: Executor | None) -> Iterator[None]:
    """Make `executor` serve this thread's maps for the duration of the context."""
    previous = _state.executor
    try:
        _state.executor = executor
        yield
    finally:
        _state.executor = previous
