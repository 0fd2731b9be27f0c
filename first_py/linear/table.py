"""The labeled table in which linear results are printed and converted to pandas."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from first_py._extras import import_extra
from first_py._plots import MAX_NAME_LENGTH, truncate_name
from first_py.results.display import Columns, Display, Style

_MAX_TITLE_LENGTH = 100  # one line of a terminal
_MAX_VARIABLE_LABEL_LENGTH = 2 * MAX_NAME_LENGTH  # a column name followed by a level name
_R_STYLE = Style(
    max_row_count=60,
    max_name_length=1000,  # A row label may list every term of a model.
    format_quantity=lambda value: "NA" if np.isnan(value) else f"{value:.6g}",
    format_hidden_row_count="... and {} more rows".format,
)


class Tabular:
    """Base class that derives `repr` and `to_frame()` from the table that `summary()` returns."""

    def summary(self) -> Table:
        """Return the result's main table."""
        raise NotImplementedError

    def to_frame(self) -> Any:
        """Return the table of `summary()` as a pandas DataFrame."""
        table = self.summary()
        return import_extra("pandas", "formula").DataFrame(table.columns, index=list(table.rows))

    def __repr__(self) -> str:
        table = self.summary()
        labels = [_truncate_label(label) for label in table.rows[: _R_STYLE.max_row_count]]
        columns: Columns = {"": labels, **table.columns}
        rows = range(len(table.rows))
        return Display(
            table.title, columns, rows, [table.footer], list(columns), _R_STYLE
        ).render_text()


@dataclass(frozen=True, eq=False, repr=False)
class Table(Tabular):
    """Named rows and columns. ``table["p"]`` is a column and ``table["x0", "p"]`` is a cell.

    Attributes
    ----------
    rows : sequence of str
        The row labels.
    columns : dict of str to ndarray
        One value for each row, by column name.
    title, footer : str
        The text printed above and below the table.
    """

    rows: Sequence[str]
    columns: dict[str, np.ndarray]
    title: str = ""
    footer: str = ""

    def __getitem__(self, key: str | tuple[str, str]) -> Any:
        if isinstance(key, str):
            return self.columns[key]
        row, column = key
        return dict(zip(self.rows, self.columns[column], strict=True))[row]

    def summary(self) -> Table:
        """Return the table itself."""
        return self


def format_title(prefix: str, formula: object) -> str:
    """Return "`prefix`: `formula`" with control characters escaped, truncated to one line."""
    title = truncate_name(f"{prefix}: {formula}", sys.maxsize)
    if len(title) <= _MAX_TITLE_LENGTH:
        return title
    return title[: _MAX_TITLE_LENGTH - len("...")] + "..."


def format_row_counts(row_count: int, dropped_count: int) -> str:
    """Describe a fit that used `row_count` rows and dropped `dropped_count` incomplete rows."""
    suffix = f" ({dropped_count} dropped for missing values)" if dropped_count else ""
    return f"{row_count} rows{suffix}"


def _truncate_label(label: str) -> str:
    """Truncate each variable in `label` separately, so that the operators stay visible."""
    tokens = re.split("([:+~])", label)
    return "".join(truncate_name(token, _MAX_VARIABLE_LABEL_LENGTH) for token in tokens)
