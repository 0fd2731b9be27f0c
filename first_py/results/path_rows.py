"""The rows of `Selection.plot_path`."""

from collections import Counter
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from first_py.results.selection import Step

# A plot of more steps is hard to read, so those that do not affect the selection are merged.
_MAX_UNGROUPED_STEP_COUNT = 20
# The labels of more rows crowd a figure of ordinary height.
_MAX_ROW_COUNT = 30


class PathRow(NamedTuple):
    """One row of `Selection.plot_path`: a label for one or more consecutive steps."""

    label: str
    steps: list[Step]


def group_path_rows(steps: tuple[Step, ...], selected_names: set[str]) -> list[PathRow]:
    """Return one row for each of `steps`, unless they exceed `_MAX_UNGROUPED_STEP_COUNT`.

    In that case only the last "add" step of each of `selected_names` has a row to itself, and each
    run of other steps is merged into one row. The shortest runs are omitted if there would be more
    than `_MAX_ROW_COUNT` rows.
    """
    if len(steps) <= _MAX_UNGROUPED_STEP_COUNT:
        return [PathRow(step._format_label(), [step]) for step in steps]
    last_addition_by_name = {
        name: index
        for index, step in enumerate(steps)
        if step.action == "add"
        for name in selected_names.intersection(step.factors)
    }
    last_additions = set(last_addition_by_name.values())
    rows: list[PathRow] = []
    summary_indices = []
    for is_last_addition, indices in groupby(range(len(steps)), last_additions.__contains__):
        run = [steps[index] for index in indices]
        if is_last_addition:
            rows += [PathRow(step._format_label(), [step]) for step in run]
        else:
            summary_indices.append(len(rows))
            rows.append(PathRow(_summarize_steps(run), run))
    summary_indices.sort(key=lambda index: len(rows[index].steps))
    omitted = set(summary_indices[: max(len(rows) - _MAX_ROW_COUNT, 0)]) - {len(rows) - 1}
    return [row for index, row in enumerate(rows) if index not in omitted]


def _summarize_steps(steps: list[Step]) -> str:
    """Return a label that counts the factors of `steps` by action, as in "(try 3, remove 2)"."""
    verbs = {"add": "try", "remove": "remove", "keep": "keep"}
    counts = Counter[str](step.action for step in steps for _ in step.factors)
    phrases = [f"{verb} {counts[action]}" for action, verb in verbs.items() if counts[action]]
    return f"({', '.join(phrases) or 'stop'})"
