"""Access to the user's original values from the columns of an encoded table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind
from first_py._data.containers import Container, get_values_at
from first_py._data.inputs import Inputs
from first_py._data.target_scaling import OutputMapping
from first_py._data.text import parse_iso_labels


class ReplicateRows(NamedTuple):
    """The input rows in use, if replicates were merged.

    Attributes
    ----------
    input_rows, weights
        Each row's index in the input, and its weight if there are weights.
    representative_rows
        For each, the input row that represents its set in the table.
    """

    input_rows: NDArray[np.integer]
    weights: NDArray[np.float64] | None
    representative_rows: NDArray[np.integer]


@dataclass(frozen=True)
class Source:
    """The information that encoding discards. It references the caller's data, so it stays local.

    In the methods, `column` indexes the table's columns, and `row_indices` the input rows.

    Attributes
    ----------
    container, inputs
        X as it was passed, and as it was read.
    input_indices
        The index in X of each column of the table.
    outputs
        The mapping from the table's target columns to the user's outputs.
    target, class_rows
        y as it was passed and, if it was read as classes, an input row of each.
    replicates
        None unless replicates were merged.
    possible_counts
        The weight of each input row, if those are whole numbers and `weight_type` is unstated.
    """

    container: Container
    inputs: Inputs
    input_indices: NDArray[np.intp]
    outputs: OutputMapping
    target: Container
    class_rows: NDArray[np.integer] | None
    replicates: ReplicateRows | None
    possible_counts: NDArray[np.float64] | None = None

    def get_name(self, column: int) -> str:
        """Return the name of `column` in X."""
        return self.container.names[self.input_indices[column]]

    def is_plain_number(self, column: int) -> bool:
        """Return whether `column` holds numbers, rather than times, levels or labels."""
        return bool(self.inputs.kinds[self.input_indices[column]] == ColumnKind.NUMBER)

    def get_raw_values(self, column: int, row_indices: NDArray[np.integer]) -> NDArray:
        """Return the values of `column` at `row_indices`, in their original type.

        Text that was read as times is returned as times.
        """
        input_index = int(self.input_indices[column])
        values = get_values_at(self.container, input_index, row_indices)
        if self.inputs.kinds[input_index] == ColumnKind.TIME and values.dtype.kind in "OSUT":
            times = parse_iso_labels(values.tolist())
            return values if times is None else times
        return values

    def get_numeric_values(
        self, column: int, row_indices: NDArray[np.integer]
    ) -> NDArray[np.float64]:
        """Return the values of an ordered `column` at `row_indices`, with NaN for missing."""
        return self.inputs.numbers[self.input_indices[column]][row_indices].astype(np.float64)
