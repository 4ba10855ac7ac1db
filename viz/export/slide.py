"""The slide style, and figures that carry their own heading and provenance, as an image must."""

import html
import re
import textwrap
from dataclasses import dataclass
from typing import Any

from ..figures import Card, markup, theme
from . import tables
from .labels import Plot, in_legend, label_lines

WIDTH, HEIGHT = 1280, 720
TYPE_SIZE = 20


@dataclass(frozen=True)
class Style:
    slide: bool = False  # 16:9, large type, lines labelled at their ends
    dark: bool = False
    paper: bool = False  # one column wide, with no heading; for images alone


def unclickable(card: Card) -> dict[str, Any]:
    """The card for where no run could answer a click: it asks for none, and has no buttons."""
    return {**card.to_dict(), "note": _note_without(card, "Click"), "html": markup.inert(card.chart.html)}


def staged(card: Card, style: Style) -> dict[str, Any]:
    """The card for an HTML document, which sets the words around the plot and applies dark mode."""
    shown = unclickable(card)
    if style.slide and card.chart.table:  # as HTML it would not fit itself to the slide
        return shown | {"html": "", "plot": tables.picture(card.chart.table, WIDTH - 96, 440, TYPE_SIZE)}
    if style.slide and (plot := shown["plot"]) is not None and not _enlarge(plot, plot_height=340):
        _legend_aside(plot, TYPE_SIZE, plot_height=340)
    return shown


def poster(card: Card, style: Style) -> Plot:
    """A Plotly figure of a fixed size with the question, takeaway, note and provenance drawn in."""
    plot = card.plot() or {"data": [], "layout": {"xaxis": {"visible": False}, "yaxis": {"visible": False}}}
    layout = plot["layout"]
    bare = layout.get("yaxis", {}).get("visible") is False  # it has no axis to leave room for
    layout.pop("sliders", None)  # an image cannot be scrubbed, and the slider would cover the footer
    width, size = (WIDTH, TYPE_SIZE) if style.slide else (900, 14)
    edge, small = 2 * size, max(11, round(size * 0.7))
    takeaway = _wrap(card.said, width - 2 * edge, size)
    note = printed_note(card)
    footer = [line for text in (note, card.provenance) for line in _wrap(text, width - 2 * edge, small)]
    headed = "grid" in layout or "t" in layout.get("margin", {})  # it has headings of its own above it
    top = round(size * (5.8 + 1.3 * len(takeaway) + 1.2 * headed - 1.2 * (bare and not headed)))
    axis_room = 1.6 if layout.get("xaxis", {}).get("visible") is False else 4.4
    bottom = round(size * axis_room + 1.3 * small * len(footer) + _turned_ticks(layout, size))
    rows = layout.get("grid", {}).get("rows", 1)
    height = HEIGHT if style.slide else top + bottom + max(layout.get("height", 380), 260 * rows)
    layout["template"] = theme.template(size)
    if not (style.slide and _enlarge(plot, height - top - bottom)):
        _legend_aside(plot, size, height - top - bottom)
    elif in_legend(plot):  # markers and bars keep a legend, above the plot
        top += size
    if card.chart.table:
        table = tables.picture(card.chart.table, width - 2 * edge, height - top - bottom, 1.2 * size)
        layout |= table["layout"]
    if "grid" in layout:
        layout["grid"] = {"xgap": 0.3, "ygap": 0.4, **layout["grid"]}
    right = max(edge, layout.get("margin", {}).get("r", 0))
    margin = {"l": edge if bare else _left_margin(layout, size), "r": right, "t": top, "b": bottom}
    layout |= {"width": width, "height": height, "margin": margin}
    layout["title"] = {
        "text": f"<b>{theme.escape(card.question)}</b>",
        "font": {"size": round(min(size * 1.5, (width - 2 * edge) / (0.6 * len(card.question) + 1)))},
        "subtitle": {"text": "<br>".join(takeaway), "font": {"size": size, "color": theme.INK}},
        **{"xref": "container", "x": edge / width, "xanchor": "left"},
        **{"yref": "container", "y": 1 - 1.8 * size / height, "yanchor": "top"},
    }
    credit = {
        "text": "<br>".join(footer),
        "font": {"size": small, "color": theme.MUTED},
        **{"xref": "paper", "x": 0, "xanchor": "left", "xshift": edge - margin["l"], "align": "left"},
        **{"yref": "paper", "y": 0, "yanchor": "bottom", "yshift": size * 0.6 - bottom, "showarrow": False},
    }
    layout["annotations"] = [*layout.get("annotations", ()), credit]
    return theme.darken(plot) if style.dark else plot


def printed_note(card: Card) -> str:
    return _note_without(card, "Click", "Hover", "Drag")


def _note_without(card: Card, *gestures: str) -> str:
    """The note without the sentences and clauses that ask for `gestures`, which an export does not answer."""
    verbs = "|".join(gestures)
    asking = rf"; (?:{verbs.lower()}) [^.]*|(?:^|(?<=\. ))(?:{verbs}) [^.]*\.\s*"
    return re.sub(asking, "", card.chart.note).strip()


def _wrap(text: str, pixels: float, size: float) -> list[str]:
    """A short quotation stays on one line: it is the user's text, and may run right to left."""
    wide = len(re.findall(r"[\d=]", text)) / max(1, len(text))  # these take more room than letters
    glued = re.sub(r"“[^”]{,60}”", lambda quote: quote[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, int(pixels / ((0.53 + 0.2 * wide) * size)))
    return [theme.escape(line.replace("\0", " ")) for line in lines]


def _left_margin(layout: Plot, size: int) -> int:
    """Enough for the y axis. If Plotly had to widen it, the footer would move along and off the picture."""
    axis = layout.get("yaxis", {})
    lines = [line for text in axis.get("ticktext", ()) for line in str(text).split("<br>")]
    longest = max((len(html.unescape(re.sub("<.*?>", "", line))) for line in lines), default=0)
    title = 2.5 * size if axis.get("title", {}).get("text") else size
    return round(max(6 * size, title + 0.6 * axis.get("tickfont", {}).get("size", size) * longest))


def _turned_ticks(layout: Plot, size: int) -> float:
    """The room under the plot for tick labels, such as tokens, that are turned on end."""
    axis = layout.get("xaxis", {})
    ticks = [html.unescape(str(text)) for text in axis.get("ticktext", ())]
    if not ticks or not (axis.get("tickangle") or sum(map(len, ticks)) > 80):
        return 0
    return min(0.6 * axis.get("tickfont", {}).get("size", size) * max(map(len, ticks)), 7 * size)


def _legend_aside(plot: Plot, size: int, plot_height: float) -> None:
    """A column on the right, in type small enough that no entry is cut off."""
    if entries := len(in_legend(plot)):
        # Plotly gives an entry 1.3 lines and 3 px, and the column 10 px more.
        font = {"size": max(10, min(size, int(((plot_height - 10) / entries - 3) / 1.3) - 2))}
        place = {"orientation": "v", "x": 1.02, "y": 1, "yref": "paper", "yanchor": "top", "tracegroupgap": 0}
        plot["layout"].setdefault("legend", {}).update(place, font=font, borderwidth=0)


def _enlarge(plot: Plot, plot_height: float) -> bool:
    """Returns whether the lines could be labelled directly."""
    plot["layout"]["template"] = theme.template(TYPE_SIZE)
    if "t" in (margin := plot["layout"].get("margin", {})):
        margin["t"] *= 1.45
    for trace in plot["data"]:
        for part, key in (("line", "width"), ("marker", "size")):
            if isinstance(trace.get(part, {}).get(key), int | float):
                trace[part][key] *= 1.5
    for note in plot["layout"].get("annotations", ()):
        if "size" in note.get("font", {}):
            note["font"]["size"] *= 1.45
    return label_lines(plot, plot_height)
