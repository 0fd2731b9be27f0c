"""The direction and size of an effect curve, in one sentence."""

import numpy as np
from numpy.typing import NDArray

from first_py._plots import format_distinct_values, format_number, format_value, truncate_name
from first_py.results.effects import Effect

# A sentence describes the curve between these quantiles of the rows, where it is well estimated.
_CENTRAL_QUANTILES = 0.02, 0.98
# A level is named only if it has this fraction of the rows that an average level has.
_MIN_RELATIVE_LEVEL_COUNT = 0.2
# A difference is described if it exceeds this many standard errors.
_MIN_Z_SCORE = 2
# A curve has a direction if it never goes back by more than this fraction of its range.
_MAX_REVERSAL_FRACTION = 0.25


def describe_effect(effect: Effect) -> str:
    """Describe how y changes with the column of `effect`, for the output that changes most."""
    means, errors = map(effect._reshape_by_output, (effect.mean, effect.std_error))
    labels = [truncate_name(label) for label in format_distinct_values(effect.x)]
    points, missing_point = _choose_points(effect)
    output = int(np.argmax(np.ptp(means[points], axis=0) / (errors[points].mean(axis=0) + 1e-300)))
    mean, error = means[:, output], errors[:, output]
    low, high = points[mean[points].argmin()], points[mean[points].argmax()]
    sentences = []
    if mean[high] - mean[low] > _MIN_Z_SCORE * np.hypot(error[low], error[high]):
        size = _format_change(effect, mean[high] - mean[low])
        if effect.are_levels:
            sentences.append(f"Higher by {size} for {labels[high]} than for {labels[low]}.")
        else:
            sentences.append(_describe_shape(mean[points], [labels[i] for i in points], size))
    if missing_point is not None and abs(mean[-1]) > _MIN_Z_SCORE * error[-1]:
        side = "above" if mean[-1] > 0 else "below"
        sentences.append(f"Where missing, {_format_change(effect, abs(mean[-1]))} {side} average.")
    if not sentences:
        return "No clear direction of its own."
    prefix = f"{effect._format_quantity(output)}: " if len(effect.outputs) > 1 else ""
    return prefix + " ".join(sentences)


def _choose_points(effect: Effect) -> tuple[NDArray[np.intp], int | None]:
    """Return the indices of the well-supported points, and of an ordered column's missing one."""
    counts = np.ones(len(effect.x)) if effect.row_counts is None else effect.row_counts
    points, missing_point = np.arange(len(counts)), None
    if effect.are_levels:
        central = points[counts >= _MIN_RELATIVE_LEVEL_COUNT * counts.mean()]
    else:
        if len(counts) > 1 and format_value(effect.x[-1]) == format_value(None):
            points, missing_point = points[:-1], len(counts) - 1
        cumulative = np.cumsum(counts[points])
        first, last = np.searchsorted(cumulative, cumulative[-1] * np.array(_CENTRAL_QUANTILES))
        central = points[first : last + 1]
    return central if len(central) > 1 else points, missing_point


def _describe_shape(mean: NDArray, labels: list[str], size: str) -> str:
    """Describe the curve `mean` at `labels`, whose range is `size`."""
    tolerance = _MAX_REVERSAL_FRACTION * np.ptp(mean)

    def is_rising(values: NDArray) -> bool:
        return bool((np.maximum.accumulate(values) - values).max() <= tolerance)

    low, high = int(mean.argmin()), int(mean.argmax())
    if is_rising(mean):
        return f"Rises by {size} as this goes from {labels[low]} to {labels[high]}."
    if is_rising(-mean):
        return f"Falls by {size} as this goes from {labels[high]} to {labels[low]}."
    shape = "Varies"
    if is_rising(mean[: high + 1]) and is_rising(-mean[high:]):
        shape = "Rises, then falls"
    elif is_rising(-mean[: low + 1]) and is_rising(mean[low:]):
        shape = "Falls, then rises"
    return f"{shape}: {size} higher at {labels[high]} than at {labels[low]}."


def _format_change(effect: Effect, change: float) -> str:
    if effect.is_probability:
        return f"{format_number(100 * change, 2)} percentage points"
    return format_number(change, 2)
