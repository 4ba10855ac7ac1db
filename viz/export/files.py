"""A figure as a file: HTML, SVG, PNG or PDF, and its data as CSV or JSON."""

import asyncio
import base64
import csv
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...core.runs import InputError, Result, Row
from ..figures import Card, how_made
from . import assets, documents, paper
from .labels import Plot
from .pack import script_json
from .slide import HEIGHT, WIDTH, Style, poster
from .vector import sharpened


def render(result: Result | None, card: Card, kind: str, style: Style) -> bytes:
    """An overlay has no one `result`, and its rows say themselves how they were made."""
    if kind == "html":
        return documents.page([card], style).encode()
    if kind == "csv":
        return to_csv(card.rows, result, card.chart.calculated)
    if kind == "json" and result:
        return to_json(result)
    return images([card], kind, style)[0]


def to_json(result: Result) -> bytes:
    return (result.to_json() + "\n").encode()


def to_csv(rows: Sequence[Row], result: Result | None = None, calculated: bool = False) -> bytes:
    """Each row ends with how any `result` was made. Without the byte-order mark, Excel misreads UTF-8."""
    how = how_made(result.provenance, calculated) if result else {}
    rows = [row | {name: x for name, x in how.items() if name not in row} for row in rows]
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


def pdf(cards: Sequence[Card], style: Style) -> bytes:
    """A page for each card."""
    try:
        from pypdf import PdfWriter
    except ImportError:
        raise InputError("writing a deck as .pdf needs pypdf: pip install pypdf kaleido") from None
    writer, joined = PdfWriter(), io.BytesIO()
    for page in images(cards, "pdf", style):
        writer.append(io.BytesIO(page))
    writer.write(joined)
    return joined.getvalue()


def drawing(card: Card, kind: str, style: Style) -> Plot:
    """What Plotly is to turn into a file of this kind."""
    if style.paper:
        return paper.column(card)
    return poster(card, style) if kind == "png" else sharpened(poster(card, style))


def images(cards: Sequence[Card], kind: str, style: Style) -> list[bytes]:
    needs = f"writing .{kind} needs"
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise InputError(f"{needs} Kaleido: pip install kaleido (.html needs nothing)") from None

    async def one(browser: Any, card: Card) -> bytes:
        if card.step:
            return await _printed(browser, card.step, style)
        plot = drawing(card, kind, style)
        size = {name: plot["layout"][name] for name in ("width", "height")}
        scale = 2 if kind == "png" else paper.SCALE if style.paper else 1
        return await browser.calc_fig(plot, opts={"format": kind, "scale": scale} | size)

    async def each() -> list[bytes]:
        page = kaleido.PageGenerator(mathjax=False)
        # Kaleido's own margin would frame a PDF in white, and push its foot off the page.
        page.header += "<style>@page { margin: 0 }</style>"
        async with kaleido.Kaleido(page_generator=page) as browser:
            return [await one(browser, card) for card in cards]

    try:
        with ThreadPoolExecutor(1) as pool:  # this thread may have an event loop already
            return pool.submit(asyncio.run, each()).result()
    except ChromeNotFoundError:
        raise InputError(f"{needs} Chrome or Chromium: install one, or run kaleido_get_chrome") from None


async def _printed(browser: Any, step: dict[str, Any], style: Style) -> bytes:
    """A step on the stage as a PDF. Only a browser can draw it, so Kaleido's does."""
    tab = await browser.create_tab("about:blank")
    script = f"{assets.stage()} linlens.stage.print({script_json(step)}, {script_json(style.dark)});"
    drawn = await tab.send_command("Runtime.evaluate", {"expression": script})
    if failure := drawn["result"].get("exceptionDetails"):
        raise InputError(f"this Chrome cannot draw the stage, and may be too old: {failure['text']}")
    sheet = {"paperWidth": WIDTH / 96, "paperHeight": HEIGHT / 96}  # in inches
    edges = {f"margin{side}": 0 for side in ("Top", "Bottom", "Left", "Right")}
    printed = await tab.send_command("Page.printToPDF", sheet | edges | {"pageRanges": "1"})
    return base64.b64decode(printed["result"]["data"])
