"""Limits BLAS and OpenMP to one thread, so that sums do not depend on where a task runs."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import LibController, ThreadpoolController

type ThreadLimits = list[tuple[LibController, int]]


class _ProcessState:
    """The number of open contexts in all threads, and the process-wide limits to restore."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.context_count = 0
        self.saved_limits: ThreadLimits = []

    def reset_lock(self) -> None:
        """Replace the lock in a forked child, where the thread that held it does not exist."""
        self.lock = threading.Lock()


_state = _ProcessState()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_state.reset_lock)


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit every loaded library to one thread. Contexts may nest, and overlap across threads.

    A per-thread limit is restored by the context that set it. A process-wide limit is restored
    by the last context to exit, which threadpoolctl's own context cannot do.
    """
    libraries = _find_libraries(len(sys.modules)).lib_controllers
    saved_thread_limits: ThreadLimits = []
    with _state.lock:
        current_limits = [(library, library.num_threads or 1) for library in libraries]
        raised_limits = [(library, limit) for library, limit in current_limits if limit != 1]
        for library, limit in raised_limits:
            saved = saved_thread_limits if _is_limit_per_thread(library) else _state.saved_limits
            saved.append((library, limit))
        _apply_limits([(library, 1) for library, _ in raised_limits])
        _state.context_count += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.context_count -= 1
            _apply_limits(saved_thread_limits)
            if _state.context_count == 0:
                _apply_limits(_state.saved_limits[::-1])  # The oldest is the caller's setting.
                _state.saved_limits.clear()


@lru_cache(maxsize=1)
def _find_libraries(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries. That is slow, so it repeats only if `module_count` changes."""
    return ThreadpoolController()


def _is_limit_per_thread(library: LibController) -> bool:
    """Return whether a limit on `library` applies only to the thread that sets it."""
    # The limit of Visual C++'s OpenMP runtime, vcomp, is process-wide, and OpenBLAS may use that
    # runtime on Windows. See threadpoolctl's `OpenBLASController._real_set_num_threads`.
    match library.internal_api:
        case "openmp":
            return library.prefix != "vcomp"
        case "openblas":
            return library.threading_layer == "openmp" and sys.platform != "win32"
    return library.internal_api == "mkl"


def _apply_limits(limits: ThreadLimits) -> None:
    """Set the thread count of each library in `limits`, in order."""
    if not limits:
        return
    # Once a thread has set OpenBLAS's limit, threadpoolctl ignores all other threads until that
    # one exits a limit() context. This context over no libraries releases that ownership.
    with _find_libraries(len(sys.modules)).select().limit():
        for library, limit in limits:
            library.set_num_threads(limit)
