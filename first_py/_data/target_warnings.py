"""Running the checks of y in `outliers` and `diagnostics` on a dataset that is being prepared."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.diagnostics import warn_if_integers_are_labels, warn_if_target_in_inputs
from first_py._data.duplicates import Replicates
from first_py._data.encoding import EncodedColumns
from first_py._data.hashing import hash_integers
from first_py._data.inputs import convert_to_input_indices
from first_py._data.outliers import SampleProvenance, warn_if_dominant_row, warn_if_sentinel
from first_py._data.reader import Dataset
from first_py._data.trends import Trends
from first_py._kernels.sorting import argsort_stable
from first_py.options import Options


def warn_of_outliers(
    data: Dataset,
    standardized: NDArray[np.float64],
    order: NDArray[np.int64],
    weights: NDArray[np.float64] | None,
    provenance: SampleProvenance,
) -> None:
    """Warn of a sentinel value in y or else of a row that dominates `standardized`.

    `standardized` and `weights` are in the row order that the permutation `order` gives.
    """
    probabilities = provenance.inclusion_probabilities
    if probabilities is not None and data.row_indices is not None:
        probabilities = probabilities[data.row_indices]
    if warn_if_sentinel(data.target, probabilities):
        return
    row_labels = data.y_container.row_labels
    if row_labels is None:
        row_labels = data.x_container.row_labels
    input_indices = convert_to_input_indices(order, data.row_indices)
    warn_if_dominant_row(standardized, weights, input_indices, row_labels, provenance)


def warn_of_target(
    data: Dataset,
    encoded: EncodedColumns,
    order: NDArray[np.int64],
    replicates: Replicates | None,
    trends: Trends,
    options: Options,
) -> None:
    """Warn if y is among the `encoded` columns, or if its integers may be class labels."""
    if replicates is not None:  # They are not independent, and `order` is not yet shuffled.
        rows = replicates.representative_rows
        order = rows[argsort_stable(hash_integers(rows))]
    warn_if_target_in_inputs(
        encoded, data.target, order, data.inputs.names, trends.distinct_columns
    )
    if options.task == "auto":
        warn_if_integers_are_labels(encoded, data.target, order, data.weights, data.inputs.names)
