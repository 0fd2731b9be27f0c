"""Cooperative cancellation: tasks poll thread-local conditions between kernel calls."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from first_py._parallel.thread_limits import limit_native_threads

# Called as ``function(shared, task)``.
type TaskFunction = Callable[[Any, Any], Any]
type CancelCondition = Callable[[], bool]


class TaskCancelled(BaseException):
    """Unwinds a task whose result is no longer needed. `except Exception` does not catch it."""


class _ThreadState(threading.local):
    # One condition for each enclosing map, since a task may run nested maps.
    cancel_conditions: tuple[CancelCondition, ...] = ()


_state = _ThreadState()


def check_cancelled() -> None:
    """Raise `TaskCancelled` if the map of the calling task was interrupted or has failed.

    Tasks call this between kernel calls. Outside a task it does nothing.
    """
    for is_cancelled in _state.cancel_conditions:
        if is_cancelled():
            raise TaskCancelled


def get_cancel_conditions() -> tuple[CancelCondition, ...]:
    """Return the conditions that `check_cancelled` polls in this thread; none outside a task."""
    return _state.cancel_conditions


@contextmanager
def enter_task_scope(*cancel_conditions: CancelCondition) -> Iterator[None]:
    """Make this thread a single-core worker that stops once any of `cancel_conditions` is true."""
    previous = _state.cancel_conditions
    try:
        _state.cancel_conditions = cancel_conditions
        with limit_native_threads():
            yield
    finally:
        _state.cancel_conditions = previous


def run_tasks_serially(function: TaskFunction, shared: Any, tasks: Iterable[Any]) -> list[Any]:
    """Return ``function(shared, task)`` for each of `tasks`, polling for cancellation between."""
    results = []
    for task in tasks:
        check_cancelled()
        results.append(function(shared, task))
    return results
