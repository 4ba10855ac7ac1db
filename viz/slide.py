"""The slide style, and figures that carry their own heading and provenance, as an image must."""

import base64
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from linlens.viz import theme
from linlens.viz.figures import Card

WIDTH, HEIGHT = 1280, 720
TYPE_SIZE = 20
LABEL_SIZE = 19
MOST_LABELS = 14
Plot = dict[str, Any]


@dataclass(frozen=True)
class Style:
    slide: bool = False  # 16:9, large type, lines labelled at their ends
    dark: bool = False


def staged(card: Card, style: Style) -> dict[str, Any]:
    """The card for an HTML document, which sets the words around the plot and applies dark mode."""
    shown = card.to_dict()
    if style.slide and shown["plot"] is not None:
        _enlarge(shown["plot"], plot_height=360)
    return shown


def poster(card: Card, style: Style) -> Plot | None:
    """A Plotly figure of a fixed size with the question, takeaway, note and provenance drawn in."""
    if (plot := card.plot()) is None:
        return None
    layout = plot["layout"]
    width, size = (WIDTH, TYPE_SIZE) if style.slide else (900, 14)
    edge, small = 2 * size, round(size * 0.72)
    takeaway = _wrap(card.chart.takeaway, width - 2 * edge, size)
    # A slide has no room for small print, but it keeps the provenance.
    footer = _wrap(card.provenance, width - 2 * edge, small)
    footer = footer if style.slide else _wrap(card.chart.note, width - 2 * edge, small) + footer
    top, bottom = round(size * (5.6 + 1.3 * len(takeaway))), round(size * 4.6 + 1.3 * small * len(footer))
    rows = layout.get("grid", {}).get("rows", 1)
    height = HEIGHT if style.slide else top + bottom + max(layout.get("height", 380), 260 * rows)
    layout["template"] = theme.template(size)
    if style.slide:
        _enlarge(plot, height - top - bottom)
    if _has_legend(plot) and not layout.get("meta", {}).get("labelled") and "coloraxis" not in layout:
        layout["legend"] = {
            **layout.get("legend", {}),
            "orientation": "v",
            "x": 1.02,
            "y": 1,
            "yanchor": "top",
        }
    margin = {"l": 6 * size, "r": max(edge, layout.get("margin", {}).get("r", 0)), "t": top, "b": bottom}
    layout |= {"width": width, "height": height, "margin": margin}
    layout["title"] = {
        "text": f"<b>{theme.escape(card.question)}</b>",
        "font": {"size": round(size * 1.5)},
        "subtitle": {"text": "<br>".join(takeaway), "font": {"size": size, "color": theme.INK}},
        **{"xref": "container", "x": edge / width, "xanchor": "left"},
        **{"yref": "container", "y": 1 - 2.4 * size / height, "yanchor": "top"},
    }
    credit = {
        "text": "<br>".join(footer),
        "font": {"size": small, "color": theme.MUTED},
        **{"xref": "paper", "x": 0, "xanchor": "left", "xshift": edge - margin["l"], "align": "left"},
        **{"yref": "paper", "y": 0, "yanchor": "bottom", "yshift": size * 0.6 - bottom, "showarrow": False},
    }
    layout["annotations"] = [*layout.get("annotations", ()), credit]
    return theme.darken(plot) if style.dark else plot


def _wrap(text: str, pixels: float, size: float) -> list[str]:
    return [theme.escape(line) for line in textwrap.wrap(text, int(pixels / (0.52 * size)))]


def _has_legend(plot: Plot) -> bool:
    named = any(trace.get("name") and trace.get("showlegend", True) for trace in plot["data"])
    return named and plot["layout"].get("showlegend", True)


def _enlarge(plot: Plot, plot_height: float) -> None:
    layout = plot["layout"]
    layout["template"] = theme.template(TYPE_SIZE)
    for trace in plot["data"]:
        for part, key in (("line", "width"), ("marker", "size")):
            if isinstance(trace.get(part, {}).get(key), int | float):
                trace[part][key] *= 1.5
    for note in layout.get("annotations", ()):
        if "size" in note.get("font", {}):
            note["font"]["size"] *= 1.45
    _label_lines(plot, plot_height)


def _label_lines(plot: Plot, plot_height: float) -> None:
    """Replace the legend by a name in the right margin, level with the end of each line."""
    layout = plot["layout"]
    listed = [trace for trace in plot["data"] if trace.get("name") and trace.get("showlegend", True)]
    lines = [trace for trace in listed if "lines" in trace.get("mode", "") and _points(trace, layout)]
    if not lines or len(lines) > MOST_LABELS or "grid" in layout or layout.get("showlegend") is False:
        return
    if any(trace.get("yaxis", "y") != "y" for trace in lines):
        return
    heights = [y for trace in plot["data"] for _, y in _points(trace, layout)]
    low, high = layout.get("yaxis", {}).get("range") or (None, None)
    if low is None or high is None:
        pad = 0.06 * (max(heights) - min(heights)) or 1
        floor = 0 if layout.get("yaxis", {}).get("rangemode") == "tozero" else math.inf
        low, high = min(floor, min(heights) - pad), max(heights) + pad
        layout["yaxis"] = {**layout.get("yaxis", {}), "range": [low, high]}
    ends = [max(_points(trace, layout), key=lambda point: point[0])[1] for trace in lines]
    places = spread([(y - low) / (high - low) for y in ends], gap=1.2 * LABEL_SIZE / plot_height)
    notes = list(layout.get("annotations", ()))
    for trace, place in zip(lines, places, strict=True):
        trace["showlegend"] = False
        font = {"size": LABEL_SIZE, "color": trace.get("line", {}).get("color", theme.INK)}
        at = {"xref": "paper", "x": 1, "xanchor": "left", "yref": "paper", "y": place, "yanchor": "middle"}
        notes.append({"text": trace["name"], "font": font, "showarrow": False, "xshift": 6, **at})
    room = 30 + 0.54 * LABEL_SIZE * max(len(trace["name"]) for trace in lines)
    layout |= {"annotations": notes, "margin": {"r": min(round(room), 520)}}
    # What is left in the legend (markers, bars) goes above the plot, clear of the labels.
    layout["meta"] = {**layout.get("meta", {}), "labelled": True}


def _points(trace: dict[str, Any], layout: dict[str, Any]) -> list[tuple[float, float]]:
    """A line's numeric points, with y on its axis's scale."""
    log = layout.get("yaxis", {}).get("type") == "log"
    pairs = zip(_numbers(trace.get("x")), _numbers(trace.get("y")), strict=False)
    return [
        (x, math.log10(y) if log else y) for x, y in pairs if not math.isnan(x + y) and (y > 0 or not log)
    ]


def _numbers(values: Any) -> list[float]:
    if isinstance(values, dict):  # Plotly's spelling of a NumPy array
        return np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]).tolist()
    return [value if isinstance(value, int | float) else math.nan for value in values or ()]


def spread(wanted: list[float], gap: float) -> list[float]:
    """Heights in [0, 1] near those `wanted`, in the same order and at least `gap` apart."""
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    gap = min(gap, 1 / max(len(wanted) - 1, 1))
    places = list(wanted)
    floor, ceiling = 0.0, 1.0
    for index in order:
        places[index] = max(places[index], floor)
        floor = places[index] + gap
    for index in reversed(order):
        places[index] = min(places[index], ceiling)
        ceiling = places[index] - gap
    return places
