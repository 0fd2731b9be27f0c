"""Base classes of the results: read-only arrays, equality, display and conversion to pandas."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
lazy from pandas import DataFrame

from first_py._extras import import_extra
from first_py.results.display import Columns, Display, format_names

# The report reads the subclasses of `Result`, so it can be imported only after them.
lazy from first_py.results._report import write_report

type FloatArray = NDArray[np.float64]

_ROW_DEPENDENCE_NOTES = {
    "groups": "Rows of one group were taken as dependent.",
    "replicates": "Rows with the same X were merged, as replicates of one run.",
    "time": "Rows were taken as a sequence in time.",
    "order": "Residuals follow the order of the rows, which was taken as time; see time=False.",
    "space": "Rows with nearby coordinates were taken as dependent.",
    "raster": "Rows were taken as the cells of a map, stored line by line; see time=False.",
    "panel": "Rows were taken as a panel, with the same subjects at each time; see time=False.",
}


def argsort_descending(values: FloatArray) -> NDArray[np.intp]:
    """Return the indices that sort `values` in descending order. The sort is stable."""
    return np.argsort(-values, kind="stable")


class Record:
    """Base of frozen dataclasses that hold arrays. Declare subclasses with ``eq=False``.

    Pickles store a subclass's module, name and field names, so these must not change. A new field
    needs a default.
    """

    # The fields that are stored as read-only copies, and their dtypes. None infers the dtype.
    _array_dtypes: ClassVar[dict[str, type | None]] = {}

    def __post_init__(self) -> None:
        for name, dtype in self._array_dtypes.items():
            if getattr(self, name) is None:
                continue
            array: NDArray[Any] = np.array(getattr(self, name), dtype=dtype)
            array.setflags(write=False)
            object.__setattr__(self, name, array)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Fields that an earlier release lacked get their defaults, and arrays become read-only.
        self.__init__(**state)  # type: ignore[misc]

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        names = [field.name for field in fields(self) if field.compare]  # type: ignore[arg-type]
        return all(_is_equal(getattr(self, name), getattr(other, name)) for name in names)


def _is_equal(value: Any, other: Any) -> bool:
    """Return whether `value` equals `other`. Within arrays, NaN equals NaN and NaT equals NaT."""
    if isinstance(value, np.ndarray) and isinstance(other, np.ndarray):
        supports_nan = value.dtype.kind == other.dtype.kind and value.dtype.kind in "fmM"
        return np.array_equal(value, other, equal_nan=supports_nan)
    if isinstance(value, np.ndarray) or isinstance(other, np.ndarray):
        return False
    return value == other


class Result(Record, ABC):
    """A record that prints as a table. Declare subclasses with ``eq=False, repr=False``."""

    @abstractmethod
    def _build_columns(self) -> Columns:
        """Return the columns of `to_frame`. The first becomes its index."""

    @abstractmethod
    def _build_display(self) -> Display:
        """Return the title, table and notes of the text and HTML representations."""

    def _build_full_display(self) -> Display:
        """Return `_build_display`, with the notes that a base class adds."""
        return self._build_display()

    def __repr__(self) -> str:
        return self._build_full_display().render_text()

    def _repr_html_(self) -> str:
        return self._build_full_display().render_html()

    def to_frame(self) -> DataFrame:
        """Return the result's table, without truncation, as a pandas data frame."""
        frame = import_extra("pandas", "formula").DataFrame(self._build_columns())
        return frame.set_index(frame.columns[0])

    def write_report(self, path: str | PathLike[str], *, title: str | None = None) -> None:
        """Write one HTML file, which loads no other resource. It needs the `plot` extra.

        The report of a `Selection` or a `Sensitivity` is for a reader with no statistics: what
        matters and in which direction, how well y is explained, what was assumed, and any likely
        leak. That of any other result has its table and its plot.

        Parameters
        ----------
        path : str or path
            The file to write. An existing one is replaced.
        title : str, optional
            The heading of the page.
        """
        write_report(self, path, title)


@dataclass(frozen=True, eq=False, repr=False)
class FactorResult(Result):
    """A result about the factors of a table.

    Attributes
    ----------
    ignored_columns : mapping from str to tuple of str
        The names of the columns of X that took no part, by reason. ``==`` ignores it.
    inferred_categorical : tuple of str
        The integer columns that were read as categories, since their order says nothing of y.
    is_censored : bool
        Whether y was a censored duration, so that the result describes the log hazard ratio.
    row_dependence : tuple of str
        The dependence that was modeled: "groups", "replicates", "time", "space", or what the row
        order was inferred to be: "order" for a series, "panel" or "raster". Empty for independent
        rows.
    """

    ignored_columns: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict, compare=False, kw_only=True
    )

    inferred_categorical: tuple[str, ...] = field(default=(), kw_only=True)
    is_censored: bool = field(default=False, kw_only=True)
    row_dependence: tuple[str, ...] = field(default=(), kw_only=True)

    def _format_assumption_notes(self) -> list[str]:
        notes = [_ROW_DEPENDENCE_NOTES[kind] for kind in self.row_dependence]
        if self.is_censored:
            notes.append("y was taken as a censored duration, on the scale of its log hazard.")
        if self.inferred_categorical:
            notes.append(f"Read as categories: {format_names(self.inferred_categorical)}.")
        return [*notes, *self._format_ignored_notes()]

    def _format_ignored_notes(self) -> list[str]:
        return [
            f"Ignored ({reason}): {format_names(names)}."
            for reason, names in self.ignored_columns.items()
        ]

    def _build_full_display(self) -> Display:
        display = self._build_display()
        return replace(display, notes=[*display.notes, *self._format_assumption_notes()])
