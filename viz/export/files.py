"""A figure as a file: HTML, SVG, PNG or PDF, and its data as CSV or JSON."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ...core.runs.errors import InputError
from ...core.runs.result import Result, Row
from ..figures import Card
from . import documents
from .slide import Style, poster


def render(result: Result, card: Card, kind: str, style: Style) -> bytes:
    if kind == "html":
        return documents.page([card], style).encode()
    if kind == "csv":
        return to_csv(card.rows)
    if kind == "json":
        return (result.to_json() + "\n").encode()
    return _image(card, kind, style)


def to_csv(rows: Sequence[Row]) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula. Some strip spaces first."""
    risky = isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value


def _image(card: Card, kind: str, style: Style) -> bytes:
    if (plot := poster(card, style)) is None:
        raise InputError(f"{card.name} is text or a table, not a plot; write it as .html or .csv")
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise InputError(
            f"writing .{kind} needs Kaleido: pip install kaleido (.html needs nothing)"
        ) from None
    size = {name: plot["layout"][name] for name in ("width", "height")}
    options = {"format": kind, "scale": 2 if kind == "png" else 1, **size}
    try:
        return kaleido.calc_fig_sync(plot, opts=options, kopts={"mathjax": False})
    except ChromeNotFoundError:
        raise InputError(
            f"writing .{kind} needs Chrome or Chromium: install one, or run kaleido_get_chrome"
        ) from None
