"""An HTML page that loads no other resource. All text that is added to it is escaped."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

lazy import matplotlib

from first_py.results.display import Display

# The policy makes a browser refuse any script and any request.
_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; line-height: 1.2; }
h2 { font-size: 1.25rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd; break-after: avoid; }
li { margin: 0.25rem 0; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.92rem; }
th, td { padding: 0.3rem 0.7rem; border-bottom: 1px solid #e6e6e6; vertical-align: top;
         text-align: left; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
tr.cluster { font-weight: 600; background: #eef4fa; }
tr.member td:first-child { padding-left: 1.8rem; }
.warning { background: #fdf2e3; border-left: 4px solid #e08a2e; padding: 0.6rem 1rem; }
figure { margin: 1.2rem 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption { color: #555; font-size: 0.9rem; }
summary { cursor: pointer; margin-top: 2rem; }
</style>"""
# Text stays text, so that the browser has a font for every script. The salt fixes element IDs.
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "first_py"}
_SVG_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])


class Document:
    """The elements of a page, in order, under a default `title`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._elements: list[str] = []

    def add_heading(self, text: str) -> None:
        """Start a section."""
        self._elements.append(f"<h2>{escape(text)}</h2>")

    def add_paragraph(self, text: str) -> None:
        """Add a paragraph of plain `text`."""
        self._elements.append(f"<p>{escape(text)}</p>")

    def add_warning(self, label: str, text: str) -> None:
        """Add a highlighted paragraph that starts with `label` in bold."""
        content = f"<strong>{escape(label)}</strong> {escape(text)}"
        self._elements.append(f'<p class="warning">{content}</p>')

    def add_list(self, items: Iterable[str]) -> None:
        """Add a bulleted list."""
        self._elements.append(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")

    def add_table(
        self,
        headers: Sequence[str],
        rows: Sequence[Sequence[str]],
        number_columns: Sequence[int],
        row_classes: Sequence[str] = (),
    ) -> None:
        """Add a table of text, with `number_columns` aligned right and a CSS class for each row."""

        def render_cells(tag: str, cells: Sequence[str]) -> str:
            classes = ["number" if i in number_columns else "text" for i in range(len(cells))]
            pairs = zip(classes, cells, strict=True)
            return "".join(f'<{tag} class="{name}">{escape(cell)}</{tag}>' for name, cell in pairs)

        body = "\n".join(
            f'<tr class="{name}">{render_cells("td", row)}</tr>'
            for name, row in zip(row_classes or ["row"] * len(rows), rows, strict=True)
        )
        head = f"<thead><tr>{render_cells('th', headers)}</tr></thead>"
        self._elements.append(
            f'<div class="scroll"><table>{head}<tbody>{body}</tbody></table></div>'
        )

    def add_figure(self, figure: Any, caption: str) -> None:
        """Embed the Matplotlib `figure` as an SVG image, with `caption` below it."""
        buffer = io.BytesIO()
        with matplotlib.rc_context(_SVG_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(buffer, format="svg", metadata=_SVG_METADATA)
        source = f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
        image = f'<img src="{source}" alt="{escape(caption)}">'
        self._elements.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")

    def add_display(self, display: Display, summary: str | None = None) -> None:
        """Add the printout of a result, collapsed under `summary` if there is one."""
        content = f'<div class="scroll">{display.render_html()}</div>'
        if summary is not None:
            content = f"<details><summary>{escape(summary)}</summary>{content}</details>"
        self._elements.append(content)

    def render_page(self, title: str | None) -> str:
        """Return the complete page, under `title` if that is not None."""
        heading = escape(self._title if title is None else title)
        head = f"<head>\n{_HEAD}\n<title>{heading}</title>\n</head>"
        body = "\n".join([f"<h1>{heading}</h1>", *self._elements])
        return f'<!DOCTYPE html>\n<html lang="en">\n{head}\n<body>\n{body}\n</body>\n</html>\n'
