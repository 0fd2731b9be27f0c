"""Reading a model's columns from X, with the same encoding for training rows and new ones."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import Column, ColumnKind, parse_dates, read_column
from first_py._data.containers import Container, get_values_at
from first_py._data.inputs import describe_column, open_inputs
from first_py._data.labels import MISSING_CODE
from first_py._data.source import Source
from first_py._data.spelling import warn_of_variants
from first_py._data.text import find_spelling_variants

# A code that no training level has.
UNSEEN_CODE = 2.0**30


class ColumnSchema(NamedTuple):
    """How one column of X becomes numbers.

    Attributes
    ----------
    name, position
        Where the column was in the training X.
    kind
        Its `ColumnKind`.
    levels
        The number for each label of an ordinal or unordered column; None for other columns.
    origin
        What is subtracted from a time or a huge integer.
    """

    name: str
    position: int
    kind: int
    levels: dict[Any, float] | None
    origin: float


class InputSchema(NamedTuple):
    """The columns that a model uses, of an X with `column_count` columns, named or not."""

    columns: tuple[ColumnSchema, ...]
    column_count: int
    has_names: bool

    def read_values(self, X: Any) -> NDArray[np.float64]:
        """Return the model's columns of `X`, of shape (columns, rows) and with NaN for missing."""
        container = open_inputs(X)
        values = np.empty((len(self.columns), container.row_count))
        for row, (schema, position) in enumerate(
            zip(self.columns, self.locate_columns(container), strict=True)
        ):
            values[row] = _read_new_column(container, position, schema)
        return values

    def locate_columns(self, container: Container) -> list[int]:
        """Return the position of each column: by name if both tables have names."""
        if self.has_names and container.has_names:
            position_of_name = {name: position for position, name in enumerate(container.names)}
            if missing := [c.name for c in self.columns if c.name not in position_of_name]:
                raise ValueError(
                    f"X lacks columns that the model uses: {', '.join(map(repr, missing))}."
                )
            return [position_of_name[column.name] for column in self.columns]
        if len(container.names) != self.column_count:
            raise ValueError(
                f"X has {len(container.names)} columns, but the model was fitted to "
                f"{self.column_count}. Without names, columns are matched by position."
            )
        return [column.position for column in self.columns]


def read_training_column(
    source: Source, column: int, rows: NDArray[np.integer]
) -> tuple[NDArray[np.float64], ColumnSchema]:
    """Return a copy of the table's `column` in the input's `rows`, and how it was encoded."""
    position, inputs = int(source.input_indices[column]), source.inputs
    kind, levels = int(inputs.kinds[position]), None
    if position in inputs.codes:
        codes = inputs.codes[position][rows]
        values = np.where(codes == MISSING_CODE, np.nan, codes)
    else:
        values = source.get_numeric_values(column, rows)
    if kind >= ColumnKind.ORDINAL:
        codes, example_rows = _find_examples(
            np.nan_to_num(values, nan=MISSING_CODE).astype(np.intp)
        )
        labels = _read_labels(source.container, position, rows[example_rows])
        levels = dict(zip(labels, map(float, codes), strict=True))
    origin = inputs.origins.get(position, 0.0)
    return values, ColumnSchema(source.get_name(column), position, kind, levels, origin)


def _read_new_column(container: Container, position: int, schema: ColumnSchema) -> NDArray:
    description, data = describe_column(schema.name), container.columns[position]
    if schema.levels is not None:
        row_codes = _read_level_codes(data, description)
        codes, example_rows = _find_examples(row_codes)
        value_of_code = np.full(row_codes.max(initial=0) + 2, np.nan)  # The last is for missing.
        labels = _read_labels(container, position, example_rows)
        _check_label_types(labels, schema)
        _warn_of_new_spellings(labels, schema)
        levels, unseen = schema.levels, UNSEEN_CODE
        if schema.kind == ColumnKind.ORDINAL:
            examples = read_column(data[example_rows], description)
            levels, unseen = _interpolate_levels(levels, examples), np.nan
        value_of_code[codes] = [levels.get(label, unseen) for label in labels]
        return value_of_code[row_codes]
    column = read_column(data, description)
    if schema.kind == ColumnKind.TIME and not column.is_missing().all():
        column = parse_dates(column, description)
    if column.kind == schema.kind:
        return column.values + np.float64(column.origin - schema.origin)
    is_missing = column.is_missing()
    if is_missing.all() or (column.kind, schema.kind) == (ColumnKind.BOOLEAN, ColumnKind.NUMBER):
        return np.where(is_missing, np.nan, column.values)
    expected = "dates or times" if schema.kind == ColumnKind.TIME else "numbers"
    raise TypeError(
        f"{description} held {expected} when the model was fitted, and now does not. Convert it."
    )


def _read_level_codes(data: Any, description: str) -> NDArray[np.intp]:
    """Return a code for each row of `data`, the same for equal labels, or `MISSING_CODE`."""
    # A categorical has codes already, and hashing its labels would take longer than predicting.
    if isinstance(data, nw.Series) and data.dtype in (nw.Categorical, nw.Enum):
        if data.implementation.is_polars():
            return data.to_native().to_physical().cast(int).fill_null(MISSING_CODE).to_numpy()
        if data.implementation.is_pandas() and data.to_native().dtype.name == "category":
            return data.to_native().cat.codes.to_numpy(np.intp)
    return read_column(data, description, as_labels=True).values.astype(np.intp)


def _check_label_types(labels: list[Any], schema: ColumnSchema) -> None:
    """Raise TypeError if `labels` are all text and no training label was, or the reverse."""
    is_text = {isinstance(label, str) for label in labels}
    was_text = {isinstance(label, str) for label in schema.levels or ()}
    if is_text and was_text and is_text.isdisjoint(was_text):
        example = next(iter(schema.levels or ()))
        raise TypeError(
            f"{describe_column(schema.name)} had labels such as {example!r} "
            f"when the model was fitted, and now has {labels[0]!r}. Convert it."
        )


def _warn_of_new_spellings(labels: list[Any], schema: ColumnSchema) -> None:
    """Warn if one of `labels` is unseen, but differs from a training label only by spelling."""
    levels = schema.levels or {}
    if unseen := {label for label in labels if label not in levels}:
        variant_sets = [
            variants
            for variants in find_spelling_variants([*levels, *unseen])
            if not unseen.isdisjoint(variants) and not unseen.issuperset(variants)
        ]
        outcome = "a training level and an unseen one, which gets the mean effect"
        warn_of_variants(describe_column(schema.name), variant_sets, outcome)


def _interpolate_levels(levels: dict[Any, float], column: Column) -> dict[Any, float]:
    """Extend `levels` to those that an ordinal `column` declares, by their order."""
    declared = column.declared_levels if column.kind == ColumnKind.ORDINAL else ()
    if not (known := [index for index, level in enumerate(declared) if level in levels]):
        return levels
    values = np.interp(range(len(declared)), known, [levels[declared[index]] for index in known])
    return dict(zip(declared, values.tolist(), strict=True)) | levels


def _find_examples(codes: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the distinct `codes` other than `MISSING_CODE`, and a row that has each."""
    row_of_code = np.full(codes.max(initial=0) + 2, -1)
    row_of_code[codes] = np.arange(len(codes))
    present = np.flatnonzero(row_of_code[:-1] >= 0)
    return present, row_of_code[present]


def _read_labels(container: Container, position: int, rows: NDArray) -> list[Any]:
    """Return a column's values in `rows` as Python objects, which are equal across libraries."""
    values = np.asarray(get_values_at(container, position, rows))
    if values.dtype.kind in "mM":  # Nanoseconds would convert to integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    return values.tolist()
