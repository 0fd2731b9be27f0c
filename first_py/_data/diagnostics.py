"""Warnings about how y relates to single columns of X, which suggest that the call is not as meant.

Throughout, `order` is a random permutation of the rows of `encoded` and of `target`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from first_py._data.blocks import is_integer, split_into_blocks
from first_py._data.encoding import EncodedColumns
from first_py._data.inputs import describe_column
from first_py._data.target import RawTarget
from first_py._kernels.sorting import sort_with_ties
from first_py._warnings import warn_user

# In fewer rows, a column can match y by chance.
_MIN_ROW_COUNT = 30
# Only this many outputs are compared with the columns, which bounds the cost for a curve or field.
_MAX_COMPARED_OUTPUTS = 64
# A copy of y has this fraction of its distinct values, which allows for single precision.
_MIN_DISTINCT_FRACTION = 0.99

# Integers with more distinct values are unlikely to be class labels.
_MAX_LABEL_COUNT = 32
# The test for class labels reads about this many values of X, and a row count within this range.
_TESTED_VALUE_COUNT, _TESTED_ROW_RANGE = 1 << 21, (256, 2048)
# It splits each column into this many bins.
_BIN_COUNT = 8
# A column must explain this fraction of the variance of the class indicators, at this family-wise
# level, and this multiple of what it explains of y as a number.
_MIN_CLASS_FRACTION, _CLASS_ALPHA, _MIN_CLASS_RATIO = 0.03, 1e-4, 4


def warn_if_target_in_inputs(
    encoded: EncodedColumns,
    target: RawTarget,
    order: NDArray,
    names: Sequence[str],
    distinct_columns: Sequence[int],
) -> None:
    """Warn if a column, of those with `names` in X, is y up to a monotone map or a relabeling.

    `distinct_columns` are known to be none, although they may rise or fall with y in every row.
    """
    if len(order) < _MIN_ROW_COUNT:
        return
    has_classes = target.classes is not None
    outputs = target.numbers[:_MAX_COMPARED_OUTPUTS] if target.classes is None else [target.classes]
    for y in outputs:
        # A few rows reject nearly every column. The extremes bring in a rare class.
        rows = np.append(order[:_MIN_ROW_COUNT], [y.argmin(), y.argmax()])
        rows = rows[np.argsort(y[rows], kind="stable")]
        candidates = _match_sorted_rows(encoded.values.take(rows, axis=1), y[rows], has_classes)
        candidates[list(distinct_columns)] = False
        if not candidates.any():
            continue
        rows, is_tied = sort_with_ties(y)
        min_distinct_count = _MIN_DISTINCT_FRACTION * np.count_nonzero(~is_tied)
        level_counts = encoded.metadata["level_count"]
        candidates &= (level_counts == 0) | (level_counts >= min_distinct_count)
        for column in np.flatnonzero(candidates):
            values = encoded.values[column, rows]
            if not _match_sorted_rows(values[None], y[rows], has_classes)[0]:
                continue
            if len(np.unique(values)) >= min_distinct_count:
                warn_user(
                    f"{describe_column(names[encoded.metadata['input_index'][column]])} is a copy "
                    "of y, up to a monotone transform or the names of labels, so it explains y "
                    "completely. If it is the response, remove it from X, or pass its name as y."
                )
                return


def _match_sorted_rows(values: NDArray, y: NDArray, has_classes: bool) -> NDArray[np.bool_]:
    """Return which columns of `values` are functions of the sorted `y`; monotone, for numbers."""
    is_rising, is_falling = values[:, 1:] > values[:, :-1], values[:, 1:] < values[:, :-1]
    is_function = ~((is_rising | is_falling) & (y[1:] == y[:-1])).any(axis=1)
    rises, falls = is_rising.any(axis=1), is_falling.any(axis=1)
    return is_function & ((rises | falls) if has_classes else (rises != falls))


def warn_if_integers_are_labels(
    encoded: EncodedColumns,
    target: RawTarget,
    order: NDArray,
    weights: NDArray | None,
    names: Sequence[str],
) -> None:
    """Warn if a column tells the few integer values of y apart, but hardly changes their mean.

    `weights` are in the order of `target`. This is the categorical analysis of variance of Light
    and Margolin (1971), beside the ordinary one.
    """
    column_count = len(encoded.values)
    if len(target.numbers) != 1 or not column_count or len(order) < _MIN_ROW_COUNT:
        return
    rows = order[: int(np.clip(_TESTED_VALUE_COUNT // column_count, *_TESTED_ROW_RANGE))]
    y = target.numbers[0, rows]
    if not is_integer(y).all():
        return
    labels, classes = np.unique(y, return_inverse=True)
    if not 2 < len(labels) <= _MAX_LABEL_COUNT:
        return
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    weights = weights / weights.sum()
    tables = np.concatenate(
        [
            _tabulate_bins(encoded.values[columns].take(rows, axis=1), classes, weights)
            for columns in split_into_blocks(column_count, len(rows))
        ]
    )
    frequencies, bin_masses = tables[0].sum(axis=0), tables.sum(axis=2, keepdims=True)
    deviations = (tables - bin_masses * frequencies) / np.sqrt(np.where(bin_masses, bin_masses, 1))
    covariance = np.diag(frequencies) - np.outer(frequencies, frequencies)
    class_fractions = np.square(deviations).sum(axis=(1, 2)) / np.trace(covariance)
    labels = (labels / 2 - labels[0] / 2) / (labels[-1] / 2 - labels[0] / 2)
    mean_fractions = np.square(deviations @ labels).sum(axis=1) / (labels @ covariance @ labels)

    effective_row_count = 1 / (weights @ weights)
    class_degrees = np.trace(covariance) ** 2 / np.square(covariance).sum()
    bin_degrees = np.maximum(np.count_nonzero(bin_masses, axis=(1, 2)) - 1, 1)
    p_values = chdtrc(
        class_degrees * bin_degrees, effective_row_count * class_degrees * class_fractions
    )
    chance_fractions = bin_degrees / effective_row_count
    class_fractions -= chance_fractions
    is_separator = (p_values * column_count < _CLASS_ALPHA) & (
        class_fractions
        >= np.maximum(_MIN_CLASS_FRACTION, _MIN_CLASS_RATIO * (mean_fractions - chance_fractions))
    )
    if is_separator.any():
        column = np.argmax(class_fractions * is_separator)
        warn_user(
            f"y holds a few distinct integers, which were read as numbers. "
            f"{describe_column(names[encoded.metadata['input_index'][column]])} tells them apart, "
            "but hardly changes their mean. Pass task='classification' if they are labels, or "
            "task='regression' if they are quantities."
        )


def _tabulate_bins(values: NDArray, classes: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the total of `weights` by quantile bin and class; shape (columns, bins, classes)."""
    column_count, row_count = values.shape
    class_count = classes.max() + 1
    edges = np.sort(values, axis=1)[:, np.arange(1, _BIN_COUNT) * row_count // _BIN_COUNT]
    # An edge at the maximum of a column would separate nothing, unless it is inclusive.
    is_top = edges == values.max(axis=1, keepdims=True)
    edges = np.where(is_top, np.nextafter(edges, -np.inf), edges)
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges.T:
        bins += values > edge[:, None]
    cells = (np.arange(column_count)[:, None] * _BIN_COUNT + bins) * class_count + classes
    shape = column_count, _BIN_COUNT, class_count
    totals = np.bincount(cells.ravel(), np.tile(weights, column_count), np.prod(shape))
    return totals.reshape(shape)
