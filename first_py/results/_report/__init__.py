"""The HTML report of a result.

`document` has the page and its elements, `sections` the parts that several reports share, and
`selection` and `sensitivity` compose those for their results.
"""

from os import PathLike
from pathlib import Path

from first_py import _plots
from first_py._extras import import_extra
from first_py.results._report.document import Document
from first_py.results._report.selection import build_selection_report
from first_py.results._report.sensitivity import build_sensitivity_report
from first_py.results.base import Result
from first_py.results.selection import Selection
from first_py.results.sensitivity import Sensitivity


def write_report(result: Result, path: str | PathLike[str], title: str | None) -> None:
    """Write the report of `result` to `path`, under `title` or a default one."""
    import_extra("matplotlib", "plot")
    destination = Path(path)
    with _plots.detach_figures():
        match result:
            case Selection():
                document = build_selection_report(result)
            case Sensitivity():
                document = build_sensitivity_report(result)
            case _:
                document = _build_plain_report(result)
    page = document.render_page(title)
    destination.write_text(page, encoding="utf-8", errors="backslashreplace")


def _build_plain_report(result: Result) -> Document:
    """Return the printout of `result`, and its plot if it has one."""
    document = Document(type(result).__name__)
    document.add_display(result._build_full_display())
    if plot := getattr(result, "plot", None):
        document.add_figure(plot().figure, "The plot of the result.")
    return document
