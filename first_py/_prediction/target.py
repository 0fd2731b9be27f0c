"""Reading y in the user's own units or labels, to train or to score a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.censoring import get_working_response
from first_py._data.columns import Column, ColumnKind, read_column
from first_py._data.containers import get_values_at
from first_py._data.source import Source
from first_py._prediction.target_labels import TargetLabels


class TrainingTarget(NamedTuple):
    """y on the training rows.

    Attributes
    ----------
    values
        Shape (outputs, rows). For classes, an indicator of each, or of the second of two.
    classes
        The sorted labels, or None if y holds numbers.
    replicate_stds
        Shape (outputs,). The standard deviation of merged replicates about `values`.
    labels
        How explanations refer to y.
    """

    values: NDArray[np.float64]
    classes: NDArray | None
    replicate_stds: NDArray[np.float64]
    labels: TargetLabels = TargetLabels()


def read_training_target(table: Table, source: Source, task: str) -> TrainingTarget:
    """Return y on the rows of `table`. Merged replicates get their weighted mean.

    A censored y is replaced by the table's working response, whose mean is the log hazard ratio.
    """
    if table.rows.events is not None:
        return TrainingTarget(get_working_response(table), None, np.zeros(1))
    rows, replicates = table.rows.source_indices, source.replicates
    input_rows = rows if replicates is None else replicates.input_rows
    columns = [read_column(column, "y") for column in source.target.columns]
    if source.class_rows is None or (task == "regression" and not columns[0].is_unordered):
        values, classes = np.array([convert_to_numbers(c, input_rows) for c in columns]), None
    else:
        labels = np.array(get_values_at(source.target, 0, source.class_rows))
        order = _argsort_labels(labels)
        classes, class_codes = labels[order], columns[0].values[source.class_rows[order]]
        modeled_codes = class_codes[1:] if len(classes) == 2 else class_codes
        values = (columns[0].values[input_rows] == modeled_codes[:, None]).astype(np.float64)
    if replicates is None:
        return TrainingTarget(values, classes, np.zeros(len(values)))
    sets = replicates.representative_rows
    weights = np.ones(len(sets)) if replicates.weights is None else replicates.weights
    totals = np.array([np.bincount(sets, output * weights) for output in values])
    means = totals / np.maximum(np.bincount(sets, weights), 1e-300)
    deviations = values - means[:, sets]
    scales = np.abs(deviations).max(axis=1) + 1e-300  # Squares could overflow or underflow.
    variances = np.average((deviations / scales[:, None]) ** 2, axis=1, weights=weights)
    return TrainingTarget(means[:, rows], classes, scales * np.sqrt(variances))


def convert_to_numbers(column: Column, rows: NDArray | slice) -> NDArray[np.float64]:
    """Return `rows` of one output, on a scale that does not depend on which rows were read.

    An ordered category is its index among the declared levels, and a date is seconds since 1970.
    """
    if column.kind != ColumnKind.ORDINAL:
        return column.values[rows] + np.float64(column.origin)
    index_of_level = {level: index for index, level in enumerate(column.declared_levels)}
    indices = np.array([index_of_level[label] for label in column.labels], np.float64)
    return indices[column.values[rows].astype(np.intp)]


def _argsort_labels(labels: NDArray) -> NDArray[np.intp]:
    try:
        return np.argsort(labels)
    except TypeError:  # Labels of several types, such as 1, 2 and "3+", have no order.
        return np.argsort(labels.astype(str))
