"""Maps in the calling thread, with or without helper threads."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import count
from typing import Any

from first_py._parallel.cancellation import check_cancelled, enter_task_scope, get_cancel_conditions
from first_py._parallel.progress import POLL_SECONDS, ProgressCallback, ignore_progress


def map_on_threads(
    function: Callable[[Any], Any],
    tasks: list[Any],
    pool: ThreadPoolExecutor | None,
    helper_count: int,
    report: ProgressCallback,
) -> list[Any]:
    """Return ``function(task)`` for each of `tasks`, using `helper_count` threads of `pool`.

    The calling thread runs tasks too, so a helper that starts late delays nothing.
    """
    task_indices = count()
    results: dict[int, Any] = {}
    errors: list[BaseException] = []
    # A nested map is also cancelled with the maps that enclose it.
    cancel_conditions = (*get_cancel_conditions(), lambda: bool(errors))

    def run_tasks(report: ProgressCallback) -> None:
        try:
            with enter_task_scope(*cancel_conditions):
                while (index := next(task_indices)) < len(tasks):
                    check_cancelled()
                    results[index] = function(tasks[index])
                    report(len(tasks) - len(results))
        except BaseException as error:
            errors.append(error)

    helpers: list[Future] = []
    try:
        if pool is not None:
            for _ in range(helper_count):
                helpers.append(pool.submit(run_tasks, ignore_progress))
        run_tasks(report)
        helpers = [helper for helper in helpers if not helper.cancel()]
        while helpers and wait(helpers, POLL_SECONDS).not_done:
            report(len(tasks) - len(results))
    except BaseException as error:
        errors.append(error)
        wait(helpers)
    if errors:
        # The first error is the cause, and later ones are cancellations. Ctrl-C takes precedence.
        interrupts = [error for error in errors if isinstance(error, KeyboardInterrupt)]
        raise (interrupts or errors)[0]
    report(0)
    return [results[index] for index in range(len(tasks))]
