"""The chart of a selection path: the explained variance after each step of the search."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from first_py._plots.axes import (
    BLUE,
    GRAY,
    MAX_LABEL_COUNT,
    ORANGE,
    FloatArray,
    add_value_axis,
    include_unit_interval,
    prepare_rows,
)
from first_py._plots.text import MAX_NAME_LENGTH, truncate_name

# A label is a name after an action, of which this is the longest.
_MAX_LABEL_LENGTH = MAX_NAME_LENGTH + len("stop before ")


def plot_selection_path(
    labels: Sequence[str],
    explained_fractions: FloatArray,
    candidate_scores: Sequence[FloatArray],
    dropped_masks: Sequence[NDArray[np.bool_]],
    *,
    title: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row per step, with its explained fraction and the scores of its candidates.

    ``dropped_masks[i]`` is a mask over ``candidate_scores[i]``. Every step is drawn, but at most
    `MAX_LABEL_COUNT` of `labels` are shown.
    """
    labels = [truncate_name(label, _MAX_LABEL_LENGTH) for label in labels]
    ax = prepare_rows(labels, title, "Share of variance explained", ax)
    if not labels:
        return ax
    rows = np.arange(len(labels))
    ax.plot(
        explained_fractions, rows, "o-", color=BLUE, markersize=5, zorder=3, label="after the step"
    )
    _draw_candidates(ax, candidate_scores, dropped_masks)
    if len(labels) <= MAX_LABEL_COUNT:
        add_value_axis(ax, explained_fractions)
    include_unit_interval(ax)
    ends_on_right = explained_fractions[-1] > 0.5
    ax.legend(loc="lower left" if ends_on_right else "lower right", frameon=False, fontsize="small")
    return ax


def _draw_candidates(
    ax: Axes, candidate_scores: Sequence[FloatArray], dropped_masks: Sequence[NDArray[np.bool_]]
) -> None:
    """Mark ``candidate_scores[i]`` in row i, with a cross where ``dropped_masks[i]`` is true."""
    rows = np.repeat(np.arange(len(candidate_scores)), list(map(len, candidate_scores)))
    scores = np.concatenate(candidate_scores)
    is_dropped = np.concatenate(dropped_masks)
    for mask, marker, color, label in (
        (~is_dropped, "|", GRAY, "candidate"),
        (is_dropped, "x", ORANGE, "dropped"),
    ):
        if mask.any():
            ax.plot(scores[mask], rows[mask], marker, color=color, markersize=6, label=label)
