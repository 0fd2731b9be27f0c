"""Runs of one class of y along the rows, which a sort makes, and the steps of a series do not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.design_order import MAX_RUN_CHANGE_RATIO

# A numeric y with more values is a quantity, whose runs are a step function and not classes.
_MAX_NUMBERED_CLASS_COUNT = 10
# In a step function, more than this fraction of the rows repeat the previous value.
_MIN_STEP_REPEAT_FRACTION = 0.25
# A value of y is a class of its own if it fills this fraction of the rows.
_MIN_CLASS_FRACTION = 0.02
# One run suffices if it fills this fraction, and has this log probability in shuffled rows.
_LONG_RUN_FRACTION, _LONG_RUN_LOG_P = 0.1, -30


class TargetRuns(NamedTuple):
    """The index of each row's run of one class of y, from 0, and the number of classes."""

    indices: NDArray[np.int64]
    class_count: int


def find_target_runs(response: NDArray, *, is_binary: bool) -> TargetRuns | None:
    """Return the runs of equal values in `response`, of shape (outputs, rows), if they are long.

    Values that do not recur form one class, as the rates of the subjects with an event do.
    A monotone y has none: if its order may be time at all, it is a running total.
    """
    combined = np.sqrt(np.arange(2.0, len(response) + 2)) @ response
    combined = combined.round(9)  # The means of merged rows differ by rounding errors.
    if (steps := np.diff(combined)).min(initial=0) == 0 or steps.max() <= 0:
        return None
    values, classes, counts = np.unique(combined, return_inverse=True, return_counts=True)
    is_quantity = len(response) == 1 and not (is_binary or are_class_numbers(values))
    if is_quantity and _is_step_function(classes, counts):
        return None
    is_frequent = counts >= max(_MIN_CLASS_FRACTION * len(classes), 2)
    classes = (np.cumsum(is_frequent) * is_frequent)[classes]
    frequencies = np.bincount(classes) / len(classes)
    is_change = np.diff(classes, prepend=classes[0]) != 0
    indices = np.cumsum(is_change)
    lengths = np.bincount(indices)
    log_chance = lengths.max() * np.log(frequencies[classes[indices == lengths.argmax()][0]])
    has_long_run = (
        lengths.max() > _LONG_RUN_FRACTION * len(classes) and log_chance < _LONG_RUN_LOG_P
    )
    has_few_changes = is_change.mean() < MAX_RUN_CHANGE_RATIO * (1 - frequencies @ frequencies)
    if has_long_run or has_few_changes:
        return TargetRuns(indices, int(np.count_nonzero(frequencies)))
    return None


def are_class_numbers(values: NDArray) -> bool:
    """Return whether the sorted distinct `values` are few, and small multiples of one step."""
    if not 2 < len(values) <= _MAX_NUMBERED_CLASS_COUNT:
        return len(values) <= 2
    gaps = np.diff(values / 2)  # halved to prevent overflow
    ratios = gaps / max(gaps.min(), gaps.max() / _MAX_NUMBERED_CLASS_COUNT)
    return bool(np.allclose(ratios, np.rint(ratios).clip(1), rtol=1e-4))


def _is_step_function(codes: NDArray, counts: NDArray) -> bool:
    """Return whether the values, with `codes` and `counts`, persist over adjacent rows.

    The commonest value does not count, since it may be the 0 of a rate.
    """
    is_repeat = np.diff(codes, prepend=-1) == 0
    return bool(is_repeat[codes != counts.argmax()].mean() > _MIN_STEP_REPEAT_FRACTION)
