"""Rendering of a small table, with a title and notes, as text or HTML."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from numpy.typing import NDArray

from first_py._plots import MAX_NAME_LENGTH, format_count, truncate_name

# Limits that keep a printed result within one terminal screen.
_MAX_ROW_COUNT = 20
_MAX_NAME_LIST_LENGTH = 44

# A mapping from header to cells. A cell is a name, a tuple of names, or a number.
type Columns = Mapping[str, Sequence[Any] | NDArray[Any]]


def format_names(names: Sequence[str]) -> str:
    """Join as many of `names` as fit in `_MAX_NAME_LIST_LENGTH`, and count the omitted ones."""
    visible_names: list[str] = []
    for name in map(truncate_name, names):
        if visible_names and len(", ".join([*visible_names, name])) > _MAX_NAME_LIST_LENGTH:
            return f"{', '.join(visible_names)} and {len(names) - len(visible_names):,} more"
        visible_names.append(name)
    return ", ".join(visible_names)


def format_quantity(value: float) -> str:
    """Format `value`, which may have any magnitude, with four significant digits."""
    return "-" if math.isnan(value) else f"{value:.4g}"


def format_fraction(value: float) -> str:
    """Format `value`, which is on a scale of 0 to 1, with three decimals."""
    return "-" if math.isnan(value) else f"{value:z.3f}"


def _format_hidden_row_count(row_count: int) -> str:
    return f"... {format_count(row_count, 'more row')} hidden; to_frame() has them all."


class Style(NamedTuple):
    """The truncation limits of a `Display`, and its formatters of quantities and hidden rows."""

    max_row_count: int = _MAX_ROW_COUNT
    max_name_length: int = MAX_NAME_LENGTH
    format_quantity: Callable[[float], str] = format_quantity
    format_hidden_row_count: Callable[[int], str] = _format_hidden_row_count


_DEFAULT_STYLE = Style()


class _FormattedColumn(NamedTuple):
    """The header and the visible cells of one column. Text aligns left, and numbers right."""

    header: str
    cells: list[str]
    is_text: bool

    def render_text(self) -> list[str]:
        """Return the header and the cells, padded to one width."""
        texts = [self.header, *self.cells]
        width = max(map(len, texts))
        return [text.ljust(width) if self.is_text else text.rjust(width) for text in texts]

    def render_html(self) -> list[str]:
        """Return a ``th`` element for the header and a ``td`` element for each cell."""
        alignment = "left; white-space: pre" if self.is_text else "right"
        style = f'style="text-align: {alignment}"'
        cells = [f"<td {style}>{escape(cell)}</td>" for cell in self.cells]
        return [f"<th {style}>{escape(self.header)}</th>", *cells]


@dataclass(frozen=True)
class Display:
    """A table between a title and notes.

    Attributes
    ----------
    title, columns, notes, style
    row_indices
        The rows of `columns` to show, in display order.
    quantity_columns
        The headers of the columns that are in the units of the data. Numbers in other columns are
        formatted as fractions.
    """

    title: str
    columns: Columns
    row_indices: Sequence[int] | NDArray[Any]
    notes: Sequence[str] = ()
    quantity_columns: Sequence[str] = ()
    style: Style = _DEFAULT_STYLE

    def render_text(self) -> str:
        """Return the plain text for a terminal."""
        columns = [column.render_text() for column in self._format_columns()]
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(line for line in [self.title, *lines, *self._format_footer()] if line)

    def render_html(self) -> str:
        """Return the HTML for a notebook."""
        columns = [column.render_html() for column in self._format_columns()]
        rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True)]
        elements = [f"<p><strong>{escape(self.title)}</strong></p>"]
        if rows:
            header, body = rows[0], "".join(rows[1:])
            elements.append(f"<table><thead>{header}</thead><tbody>{body}</tbody></table>")
        elements += [f"<p>{escape(note)}</p>" for note in self._format_footer()]
        # MathJax 2 and 3 skip these classes, so dollar signs in names are not typeset.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'

    def _format_columns(self) -> list[_FormattedColumn]:
        visible_rows = self.row_indices[: self.style.max_row_count]
        if len(visible_rows) == 0:
            return []
        return [
            _FormattedColumn(
                header,
                [self._format_cell(header, cells[row]) for row in visible_rows],
                is_text=isinstance(cells[visible_rows[0]], str | tuple),
            )
            for header, cells in self.columns.items()
        ]

    def _format_cell(self, header: str, cell: Any) -> str:
        if isinstance(cell, str):
            return truncate_name(cell, self.style.max_name_length)
        if isinstance(cell, tuple):
            return format_names(cell) or "-"
        if header in self.quantity_columns:
            return self.style.format_quantity(cell)
        return format_fraction(cell)

    def _format_footer(self) -> Sequence[str]:
        hidden_row_count = len(self.row_indices) - self.style.max_row_count
        if hidden_row_count <= 0:
            return self.notes
        return [self.style.format_hidden_row_count(hidden_row_count), *self.notes]
