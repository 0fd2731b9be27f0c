"""Finding the columns of a panel that are its time, and no quantity that merely rises with it."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import is_integer
from first_py._data.encoding import EncodedColumns
from first_py._data.inputs import convert_to_input_indices
from first_py._data.reader import Dataset
from first_py._data.row_structure import find_example_rows, has_repeated_codes


def find_time_columns(data: Dataset, encoded: EncodedColumns) -> frozenset[int]:
    """Return the columns of `encoded` that have one value for each of the tied times of `data`.

    A label qualifies as it is. A number must be monotone in time, and be the value of `time`, a
    whole number or evenly spaced.
    """
    if (times := data.times) is None or not has_repeated_codes(int(times.max()) + 1, len(times)):
        return frozenset()
    rows, metadata = find_example_rows(times), encoded.metadata
    examples = encoded.values[:, rows]
    later, earlier = examples[:, 1:], examples[:, :-1]
    is_monotone = (later > earlier).all(axis=1) | (later < earlier).all(axis=1)
    is_label = metadata["level_count"] > 0
    is_candidate = np.where(is_label, metadata["level_count"] == len(rows), is_monotone)
    input_rows = convert_to_input_indices(rows, data.row_indices)
    return frozenset(
        column
        for column in np.flatnonzero(is_candidate).tolist()
        if np.array_equal(examples[column, times], encoded.values[column])
        and (is_label[column] or _is_time(data, metadata["input_index"][[column]], input_rows))
    )


def _is_time(data: Dataset, input_index: NDArray[np.intp], input_rows: NDArray) -> bool:
    (values,) = data.inputs.read_block(input_index, input_rows)
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    is_argument = data.time_values is not None and (data.time_values[input_rows] == values).all()
    return bool(is_argument or is_integer(values).all() or np.allclose(steps, steps[0], atol=0))
