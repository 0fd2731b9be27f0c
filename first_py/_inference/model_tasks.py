"""The cost model of independent tasks on one selection model, such as tests and projections."""

from collections.abc import Callable, Sequence
from typing import Any

from first_py._inference.selection_model import SelectionModel
from first_py._parallel import LOCAL_ONLY, parallel_map

# A task that projects the fit takes about this long, in all and for each row.
_SECONDS_PER_TASK, _SECONDS_PER_ROW = 1e-3, 3e-7
# On fewer rows a task spends most of its time in Python, holding the GIL.
_MIN_ROWS_TO_RELEASE_GIL = 4000
# Each thread copies the design matrix. Those copies have at most this many values together.
_MAX_COPIED_SIZE = 1 << 27


def estimate_task_seconds(model: SelectionModel) -> float:
    """Return about how long one projection of `model` takes."""
    return _SECONDS_PER_TASK + _SECONDS_PER_ROW * model.dataset.table.row_count


def map_model_tasks[Task, Result](
    model: SelectionModel,
    function: Callable[[Any, Task], Result],
    tasks: Sequence[Task],
    *,
    shared: Any = None,
    seconds: float | None = None,
    holds_gil: bool = False,
    label: str = "",
    min_remote_seconds: float = LOCAL_ONLY,
) -> list[Result]:
    """Return ``function(shared, task)`` for each of `tasks`, as `parallel_map` does.

    By default `shared` is `model`, and each task takes as long as one projection.
    """
    row_count = model.dataset.table.row_count
    holds_gil = holds_gil or row_count < _MIN_ROWS_TO_RELEASE_GIL
    shared = model if shared is None else shared
    if holds_gil and min_remote_seconds == LOCAL_ONLY:
        # Inside `parallel_map`, the tasks' own maps would get no threads either.
        return [function(shared, task) for task in tasks]
    return parallel_map(
        function,
        shared,
        tasks,
        seconds=estimate_task_seconds(model) * len(tasks) if seconds is None else seconds,
        label=label,
        holds_gil=holds_gil,
        min_remote_seconds=min_remote_seconds,
        max_threads=max(_MAX_COPIED_SIZE // (row_count * len(model.regression.terms)), 2),
    )
