"""Warnings about values of y that would dominate its variance."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.inputs import RowIndices
from first_py._data.target import MIN_ROWS_FOR_OUTLIER_CHECK, RawTarget
from first_py._warnings import warn_user

# A row is dominant if it accounts for more than this fraction of an output's variance.
_DOMINANT_VARIANCE_FRACTION = 0.5
# Several rows are dominant if they are this many times as far from the median as all but
# `_MAX_OUTLIER_FRACTION` of the rows, and account for this fraction. A long tail has no such gap.
_OUTLIER_DISTANCE_RATIO, _OUTLIERS_VARIANCE_FRACTION = 5, 0.75
# On a small table they may be more, up to this count if that is within this second fraction.
_MAX_OUTLIER_FRACTION, _SMALL_TABLE_OUTLIERS = 0.03, (10, 0.125)
# A warning names at most this many rows.
_MAX_NAMED_ROWS = 10
# A sentinel's distance from the other values exceeds this multiple of their range.
_SENTINEL_DISTANCE_RATIO = 3
# The range of fewer other values is too unreliable for that comparison.
_MIN_NON_SENTINEL_COUNT = 20


class SampleProvenance(NamedTuple):
    """How a sample was drawn from the user's table, so that warnings can refer to that table.

    Attributes
    ----------
    row_indices, inclusion_probabilities
        Each row's index in the table, and its probability of being drawn. None for a full table.
    sampling_rate
        The inclusion probability of a row that is not oversampled.
    has_warned
        Whether the warnings were already emitted for an earlier sample.
    """

    row_indices: RowIndices = None
    inclusion_probabilities: NDArray[np.float64] | None = None
    sampling_rate: float = 1.0
    has_warned: bool = False


def warn_if_sentinel(
    target: RawTarget, inclusion_probabilities: NDArray[np.float64] | None = None
) -> bool:
    """Warn if `target` repeats a value far from all others, such as -9999 for a failed run.

    Return whether it does. `inclusion_probabilities` scale the reported count to the full table.
    """
    for name, values in zip(target.names, target.numbers, strict=True):
        for extreme in values.min(), values.max():
            if not _is_sentinel(extreme, values):
                continue
            description = "y" if len(target.names) == 1 else f"Column {name!r} of y"
            count = _format_row_count(values == extreme, inclusion_probabilities)
            warn_user(
                f"{description} is {extreme:.12g} in {count} rows, far from all its other values, "
                "so importances mostly describe those rows. If that marks a missing value, "
                "replace it with NaN and pass drop_missing_y=True."
            )
            return True
    return False


def warn_if_dominant_row(
    standardized: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    input_indices: NDArray[np.int64],
    row_labels: Any,
    provenance: SampleProvenance,
) -> None:
    """Warn if a few rows account for most of the variance of a numeric output.

    Parameters
    ----------
    standardized, weights
        y, of shape (rows, outputs) and total variance 1, and the row weights.
    input_indices
        The index of each of those rows in the input, which may be a sample.
    row_labels
        The pandas index of the input, or None.
    provenance
        How the input was sampled.
    """
    row_count, output_count = standardized.shape
    if row_count < MIN_ROWS_FOR_OUTLIER_CHECK:
        return
    scaled = standardized if weights is None else standardized * np.sqrt(weights)[:, None]
    scaled = scaled[:, np.abs(scaled).argmax() % output_count]
    dominant = _find_dominant_rows(scaled)
    if not len(dominant):
        return
    rows = input_indices[dominant[:_MAX_NAMED_ROWS]]
    if row_labels is not None:
        names = [row_labels[row] for row in rows]
    else:
        names = list(rows if provenance.row_indices is None else provenance.row_indices[rows])
    listing = ", ".join(map(str, names))
    if len(dominant) > len(names):
        listing += f" and {len(dominant) - len(names):,} more"
    if len(dominant) == 1:
        subject = "Row" if row_labels is None else "The row with index"
        verb, reference, pronoun = "holds", "that row", "it"
    else:
        subject = "Rows" if row_labels is None else "The rows with indexes"
        verb, reference, pronoun = "hold", "those rows", "them"
    fraction = scaled[dominant] @ scaled[dominant] / (scaled @ scaled)
    output_name = "y" if output_count == 1 else "a column of y"
    warn_user(
        f"{subject} {listing} {verb} {fraction:.0%} of the variance of {output_name}, so "
        f"importances mostly describe {reference}. Check {pronoun}, or transform y."
    )


def _find_dominant_rows(centered: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the few rows, if any, that hold most of the variance of `centered`; largest first."""
    row_count, squares = len(centered), np.square(centered)
    small_count, small_fraction = _SMALL_TABLE_OUTLIERS
    max_count = int(
        max(_MAX_OUTLIER_FRACTION * row_count, min(small_count, small_fraction * row_count))
    )
    total = squares.sum()
    if squares.max() * max_count > _OUTLIERS_VARIANCE_FRACTION * total:
        distances = np.abs(centered - np.median(centered))
        # If most rows are equal, the others are a rare event and not outliers.
        if np.median(distances) > 0:
            bulk_distance = np.partition(distances, -max_count - 1)[-max_count - 1]
            rows = np.flatnonzero(distances > _OUTLIER_DISTANCE_RATIO * bulk_distance)
            if squares[rows].sum() > _OUTLIERS_VARIANCE_FRACTION * total:
                return rows[np.argsort(-squares[rows], kind="stable")]
    return np.flatnonzero(squares > _DOMINANT_VARIANCE_FRACTION * total)


def _is_sentinel(extreme: float, values: NDArray[np.floating]) -> bool:
    """Return whether `extreme` is repeated in a minority of `values`, far from the others."""
    count = np.count_nonzero(values == extreme)
    if not 1 < count <= min(len(values) / 2, len(values) - _MIN_NON_SENTINEL_COUNT):
        return False
    distances = np.abs(values[values != extreme] / 2 - extreme / 2)  # Halving prevents overflow.
    return bool(distances.min() / _SENTINEL_DISTANCE_RATIO > np.ptp(distances) > 0)


def _format_row_count(
    mask: NDArray[np.bool_], inclusion_probabilities: NDArray[np.float64] | None
) -> str:
    """Format the number of rows that `mask` represents; to two digits if it is an estimate."""
    count = int(np.count_nonzero(mask))
    if inclusion_probabilities is not None:
        estimate = np.sum(1 / inclusion_probabilities[mask])
        if estimate != count:
            rounded = float(f"{estimate:.2g}")
            return f"about {rounded:,.0f}"
    return f"{count:,}"
