"""Reading and validating the target y."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import is_integer
from first_py._data.columns import (
    Column,
    ColumnKind,
    convert_to_labels,
    make_infinity_error,
    make_number_text_error,
    read_column,
)
from first_py._data.containers import Container, get_values_at
from first_py._data.inputs import RowIndices
from first_py._data.labels import compact_codes

MAX_CLASSES = 1000
# In fewer rows, one row can account for most of the variance by chance.
MIN_ROWS_FOR_OUTLIER_CHECK = 50
_MAX_OUTPUTS = 10_000
_TASKS = ("auto", "regression", "classification")
# An output is constant if its range is at most this fraction of its magnitude.
_ROUNDING_TOLERANCE = 4 * np.finfo(np.float64).eps
# Cancellation of large terms gives a constant a larger error, but only a few distinct values.
_CANCELLATION_TOLERANCE = 1e-10
_MAX_VALUES_AFTER_CANCELLATION = 64


@dataclass(frozen=True)
class RawTarget:
    """The unscaled y of the rows in use, as either numbers or classes.

    Attributes
    ----------
    numbers
        Shape (outputs, rows), in the user's units. It has no outputs if y has classes.
    classes
        A code from 0 for each row. Any y with two values has classes, so that the result does not
        depend on their labels.
    class_gap
        The difference between those two values, in the user's units.
    names
        The names of the outputs, or of the classes in the order of their labels.
    example_rows
        One row of each class in `names`. It gives the class's code after `classes` is recoded.
    constant_names
        The names of the constant outputs, which were dropped.
    """

    numbers: NDArray[np.floating]
    classes: NDArray[np.int32] | None = None
    class_gap: float = 1.0
    names: tuple[str, ...] = ()
    example_rows: NDArray[np.intp] | None = None
    constant_names: tuple[str, ...] = ()

    def take_rows(self, row_indices: NDArray[np.integer]) -> RawTarget:
        """Return the values at `row_indices`, without names."""
        classes = None if self.classes is None else self.classes[row_indices]
        return RawTarget(self.numbers.take(row_indices, axis=1), classes, self.class_gap)


def read_outputs(container: Container, task: str, *, is_batch: bool = False) -> list[Column]:
    """Read the columns of y from `container`. `is_batch` is as in `read_column`."""
    if not isinstance(task, str) or task not in _TASKS:
        raise ValueError(f"task must be one of {_TASKS}, not {task!r}.")
    if not 1 <= (count := len(container.names)) <= _MAX_OUTPUTS:
        raise ValueError(f"y has {count} columns. It needs from 1 to {_MAX_OUTPUTS:,}.")
    return [
        read_column(data, description, is_batch=is_batch)
        for data, description in zip(container.columns, _describe_outputs(container), strict=True)
    ]


def select_rows_in_use(
    columns: list[Column], drop_missing_y: bool, weights: NDArray | None
) -> RowIndices:
    """Return the rows that are complete in the `columns` of y, and have positive `weights`."""
    is_missing = reduce(np.logical_or, (column.is_missing() for column in columns))
    is_excluded = is_missing if weights is None else is_missing | (weights == 0)
    missing_count = np.count_nonzero(is_missing if weights is None else is_missing & (weights > 0))
    if missing_count and not drop_missing_y:
        raise ValueError(
            f"y is missing in {missing_count} of {len(is_missing)} rows. "
            "Pass drop_missing_y=True to leave those rows out."
        )
    return np.flatnonzero(~is_excluded) if is_excluded.any() else None


def has_classes(column: Column, task: str) -> bool:
    """Return whether `task` reads a `column` of y as classes, however many values it has."""
    is_ordinal = column.kind == ColumnKind.ORDINAL
    return column.is_unordered or task == "classification" or (task == "auto" and is_ordinal)


def check_batch_output(column: Column, task: str) -> None:
    """Raise ValueError if one batch of a `column` of y is enough to make it invalid."""
    if not column.is_unordered and np.isinf(column.values).any():
        raise make_infinity_error("y")
    may_exceed_limit = not column.is_unordered or len(column.labels) > MAX_CLASSES
    if has_classes(column, task) and may_exceed_limit:
        class_count = len(np.unique(column.values))
        if class_count > MAX_CLASSES:
            _check_classes(column, class_count, "y", task)


def build_target(
    container: Container, columns: list[Column], row_indices: RowIndices, task: str, min_rows: int
) -> RawTarget:
    """Return the `columns` of the y in `container` at `row_indices`, as `task` reads them.

    At least `min_rows` rows must be in use.
    """
    names, descriptions = container.names, _describe_outputs(container)
    _check_row_count(columns, row_indices, min_rows)
    columns = [column.take_rows(row_indices) for column in columns]
    outputs: dict[int, RawTarget] = {}
    for index, column in enumerate(columns):
        if (output := _convert_output(column, descriptions[index], task)) is not None:
            outputs[index] = output
    if not outputs:
        raise ValueError(
            "y is constant, so there is nothing to explain. It needs at least 2 values or classes."
        )
    if len(names) == 1:
        return _attach_names(outputs[0], container, row_indices)
    return RawTarget(
        np.array([_convert_to_numbers(outputs[index], descriptions[index]) for index in outputs]),
        names=tuple(names[index] for index in outputs),
        constant_names=tuple(name for index, name in enumerate(names) if index not in outputs),
    )


def _describe_outputs(container: Container) -> list[str]:
    names = container.names
    return [f"Column {name!r} of y" for name in names] if len(names) > 1 else ["y"]


def _attach_names(output: RawTarget, container: Container, row_indices: RowIndices) -> RawTarget:
    """Return the only `output` of `container` with its name, or with the names of its classes."""
    if output.classes is None:
        return replace(output, names=container.names)
    example_rows = np.empty(output.classes.max() + 1, np.intp)
    example_rows[output.classes] = np.arange(len(output.classes))
    input_indices = example_rows if row_indices is None else row_indices[example_rows]
    labels = get_values_at(container, 0, input_indices)
    return replace(output, names=tuple(map(str, labels)), example_rows=example_rows)


def _check_row_count(columns: list[Column], row_indices: RowIndices, min_rows: int) -> None:
    """Raise ValueError if `row_indices` selects fewer than `min_rows` rows of `columns`."""
    row_count = len(columns[0].values if row_indices is None else row_indices)
    if row_count >= min_rows:
        return
    qualifier = ""
    if row_indices is not None:
        has_missing = any(column.is_missing().any() for column in columns)
        qualifier = " with a value of y" if has_missing else " with a weight"
    raise ValueError(
        f"At least {min_rows} rows are needed, but the data has {row_count}{qualifier}."
    )


def _convert_output(column: Column, description: str, task: str) -> RawTarget | None:
    """Read one `column` of y as `task` requires. Return None if it is constant."""
    if has_classes(column, task):
        return _read_classes(column, description, task)
    values = np.asarray(column.values, np.float64)
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == -np.inf or maximum == np.inf:
        raise make_infinity_error(description)
    if _is_constant(values, maximum - minimum, max(maximum, -minimum)):
        return None
    is_maximum = values == maximum
    if (is_maximum | (values == minimum)).all():
        return RawTarget(np.empty((0, len(values))), is_maximum.astype(np.int32), maximum - minimum)
    return RawTarget(values[None])


def _is_constant(values: NDArray[np.float64], value_range: float, magnitude: float) -> bool:
    """Return whether the `value_range` of `values` is rounding error at their `magnitude`."""
    if value_range <= _ROUNDING_TOLERANCE * magnitude:
        return True
    if value_range > _CANCELLATION_TOLERANCE * magnitude or is_integer(values).all():
        return False  # Integers are assumed to be exact.
    return len(np.unique(values)) <= min(_MAX_VALUES_AFTER_CANCELLATION, len(values) / 2)


def _read_classes(column: Column, description: str, task: str) -> RawTarget | None:
    """Read `column` as classes, if `task` allows it. Return None if there is only one."""
    classes, class_count = compact_codes(convert_to_labels(column, description).values)
    if class_count == 1:
        return None
    _check_classes(column, class_count, description, task)
    return RawTarget(np.empty((0, len(classes))), classes)


def _check_classes(column: Column, class_count: int, description: str, task: str) -> None:
    """Raise ValueError unless `task` can read `column` as `class_count` classes."""
    if class_count > 2 and task != "classification":
        if column.kind == ColumnKind.NUMBER_TEXT:
            raise make_number_text_error(column, description, "pass task='classification'")
        if column.kind == ColumnKind.DATE_TEXT:
            raise ValueError(
                f"{description} holds dates as text that is not all ISO 8601. Parse them, or pass "
                "task='classification' if these are labels."
            )
    if class_count > 2 and task == "regression":
        raise ValueError(
            f"{description} holds {class_count} unordered labels, but task='regression' needs "
            "numbers. Convert it, or pass task='auto'."
        )
    if class_count == len(column.values):
        raise ValueError(
            f"{description} has each class once. At least 2 rows of a class are needed. "
            "If it is a quantity, pass it as numbers, with task='regression'."
        )
    if class_count > MAX_CLASSES:
        raise ValueError(
            f"{description} has {class_count} classes, and the limit is {MAX_CLASSES:,}. Merge "
            "rare classes or, if it is a quantity, pass it as numbers, with task='regression'."
        )


def _convert_to_numbers(output: RawTarget, description: str) -> NDArray:
    """Return one `output` of a multi-output y as numbers, of shape (rows,)."""
    if output.classes is None:
        return output.numbers[0]
    if output.classes.max() > 1:
        raise ValueError(
            f"{description} holds more than two classes, which a y of several columns cannot. "
            "Pass that column alone."
        )
    return output.classes * output.class_gap
