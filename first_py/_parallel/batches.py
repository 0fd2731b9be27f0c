"""Batches of tasks, which the process pool and Dask both submit as futures."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle

from first_py._parallel.cancellation import (
    CancelCondition,
    TaskFunction,
    check_cancelled,
    enter_task_scope,
    run_tasks_serially,
)
from first_py._parallel.progress import POLL_SECONDS, ProgressCallback

# Several batches per worker balance unequal tasks, but each batch costs a round trip.
MIN_BATCHES_PER_WORKER = 2
MAX_BATCHES_PER_WORKER = 64


def split_into_batches(
    tasks: list[Any], worker_count: int, requested_batch_count: float
) -> list[list[Any]]:
    """Split `tasks` into about `requested_batch_count` batches, a multiple of `worker_count`."""
    batches_per_worker = max(requested_batch_count / worker_count, MIN_BATCHES_PER_WORKER)
    batches_per_worker = int(min(batches_per_worker, MAX_BATCHES_PER_WORKER))
    batch_count = min(batches_per_worker * worker_count, len(tasks))
    bounds = [len(tasks) * index // batch_count for index in range(batch_count + 1)]
    return [tasks[start:stop] for start, stop in pairwise(bounds)]


def iterate_completed(task_counts: dict[Any, int], report: ProgressCallback) -> Iterator[Any]:
    """Yield the loky or Dask futures that are the keys of `task_counts`, as they complete."""
    completed: SimpleQueue[Any] = SimpleQueue()
    for future in task_counts:
        future.add_done_callback(completed.put)
    remaining_count = sum(task_counts.values())
    while remaining_count:
        check_cancelled()
        try:
            future = completed.get(timeout=POLL_SECONDS)
        except Empty:
            pass
        else:
            yield future
            remaining_count -= task_counts[future]
        report(remaining_count)


def run_batch(
    function: TaskFunction, shared: Any, batch: Sequence[Any], is_cancelled: CancelCondition
) -> bytes:
    """Run the tasks of `batch` inside a worker, and return the pickled list of their results."""
    with enter_task_scope(is_cancelled):
        results = run_tasks_serially(function, shared, batch)
    return cloudpickle.dumps(results)
