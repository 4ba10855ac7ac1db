"""A figure for one column of a paper: small type, thin lines, and no heading, as it will have a caption."""

import html
import math
import re
import textwrap
import unicodedata
from itertools import cycle
from typing import Any

from ..figures import STOPPED, Card, overlay, theme
from .labels import Plot, in_legend

# Plotly's gaps, dashes and legend keys are whole pixels, so the figure is drawn large and then scaled down.
PT = 3  # pixels in a point
WIDTH = 238 * PT  # 3.3 in
SCALE = 96 / 72 / PT  # to the pixels of CSS, which give a PDF and an SVG their true size
_TITLE, _TEXT, _FOOT = 8 * PT, 7 * PT, 5.5 * PT
_LINE = 1.3  # Plotly's spacing of lines
_KEY = 20 * PT  # a legend's sample of a line, and the gaps around it
_EDGE = 2 * PT
_FONT = 'Helvetica, Arial, "Liberation Sans", sans-serif'
_HATCHES = ("", "/", ".", "x", "\\", "-", "+", "|")


def suits(card: Card) -> bool:
    """Lines, points and bars do. Tables, heatmaps and shaded texts need more than a column."""
    plot = card.plot()
    if plot is None or plot["layout"].get("xaxis", {}).get("visible") is False:
        return False
    return all(trace["type"] in ("scatter", "bar") for trace in plot["data"])


def column(card: Card) -> Plot:
    """From the top: the legend, the plots under each other, and a foot that says how they were made."""
    plot: Any = card.plot()
    layout = plot["layout"]
    _thin(plot)
    _tell_apart(plot)
    top = _legend(plot) + 3 * _EDGE
    plots = layout.get("meta", {}).get("facets", 1)
    axes = [(layout[f"xaxis{n}"], layout[f"yaxis{n}"]) for n in ["", *range(2, plots + 1)]]
    tall = _height(plot, axes[0][1], plots)
    y_title = _wrap(axes[0][1].get("title", {}).get("text", ""), tall, _TITLE)
    left = _left(plot, axes[0][1], len(y_title))
    wide = WIDTH - left - 4 * _EDGE
    titles = [_wrap(x.get("title", {}).get("text", ""), wide, _TITLE) for x, _ in axes]
    x_title = titles[-1]
    titles[:-1] = [each * (each != x_title) for each in titles[:-1]]  # one that they share stands once
    ticks = _LINE * _TEXT * max(len(_lines(x)) for x in axes[0][0].get("ticktext") or [""]) + 3 * _EDGE
    heading = _LINE * _TEXT + _EDGE if "grid" in layout else 0
    layout.pop("grid", None)
    gap = ticks + heading + 2 * _EDGE + _LINE * _TITLE * max(map(len, titles[:-1]), default=0)
    inner = plots * tall + (plots - 1) * gap
    notes = list(layout.get("annotations", ()))
    for index, (x, y) in enumerate(axes):
        end, suffix = inner - index * (tall + gap), str(index + 1) if index else ""
        x |= {"domain": [0, 1], "anchor": f"y{suffix}", "title": {"text": "<br>".join(titles[index])}}
        y |= {"domain": [max(0, end - tall) / inner, end / inner], "anchor": f"x{suffix}"}
        y["title"] = {"text": ""}  # Plotly would push it into the plot, to keep it on the page
        notes.append(_turned("<br>".join(y_title), (end - tall / 2) / inner, _EDGE - left))
        if not _from_zero(plot, y):
            y.pop("rangemode", None)
        _space_ticks(x, wide)
    thinned = re.findall(r" \d+ of the \d+ mechanisms that ran are drawn\.", card.chart.note)
    said = ("".join([overlay.interval(card.chart), *thinned]).strip(), _made(card.provenance))
    foot = [line for text in said for line in _wrap(theme.escape(text), WIDTH - 2 * _EDGE, _FOOT)]
    bottom = ticks + _LINE * (_TITLE * len(x_title) + _FOOT * len(foot)) + 3 * _EDGE
    credit = {
        "text": "<br>".join(foot),
        "font": {"size": _FOOT, "color": theme.MUTED},
        **{"xref": "paper", "x": 0, "xanchor": "left", "xshift": _EDGE - left, "align": "left"},
        **{"yref": "paper", "y": 0, "yanchor": "bottom", "yshift": PT - bottom, "showarrow": False},
    }
    margin = {"l": left, "r": 4 * _EDGE, "t": top + heading, "b": bottom, "autoexpand": False}
    height = PT * math.ceil((top + heading + inner + bottom) / PT)
    layout["annotations"] = [*(note for note in notes if note["text"]), credit]
    layout |= {"template": _template(), "width": WIDTH, "height": height, "margin": margin}
    return plot


def _made(provenance: str) -> str:
    """From the backend on, and any warning before that. The date and the model are left to the paper."""
    parts = provenance.split(" · ")[1:]
    start = next((index for index, part in enumerate(parts) if part.endswith(" backend")), 0)
    return " · ".join([*(x for x in parts[:start] if STOPPED in x or "untrained" in x), *parts[start:]])


def _from_zero(plot: Plot, y_axis: Plot) -> bool:
    """Bars and shares start at 0. Losses do not, or their differences would be thinner than their lines."""
    return "%" in y_axis.get("tickformat", "") or any(trace["type"] == "bar" for trace in plot["data"])


def _turned(text: str, y: float, shift: float) -> Plot:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "xshift": shift, "yref": "paper", "y": y}
    return {
        "text": text,
        "textangle": -90,
        "yanchor": "middle",
        "showarrow": False,
        "font": {"size": _TITLE},
        **place,
    }


def _template() -> Plot:
    template = theme.template(_TEXT)
    axis = {
        "automargin": False,
        "zeroline": False,
        **{"showline": True, "linecolor": theme.INK, "linewidth": 0.5 * PT},
        **{"gridcolor": theme.GRID, "gridwidth": 0.4 * PT},
        **{"ticks": "outside", "ticklen": 2 * PT, "tickwidth": 0.5 * PT, "tickcolor": theme.INK},
        "tickfont": {"size": _TEXT},
        "tickangle": 0,
        "title": {"font": {"size": _TITLE}, "standoff": 2 * _EDGE},
    }
    template["layout"] |= {"xaxis": axis, "yaxis": axis}
    template["layout"]["font"]["family"] = _FONT
    return template


def _thin(plot: Plot) -> None:
    """A line of 2.2 pixels becomes one of 0.9 points, and all text takes the one size."""
    layout = plot["layout"]
    layout.pop("sliders", None)
    for each in (*plot["data"], *layout.get("shapes", ())):
        marker = each.get("marker", {})
        sized = [
            (each.get("line", {}), "width", 0.4),
            (marker.get("line", {}), "width", 0.4),
            (marker, "size", 0.5),
        ]
        for part, key, points in sized:
            if isinstance(part.get(key), int | float):
                part[key] *= points * PT
        for whiskers in (each[key] for key in ("error_x", "error_y") if key in each):
            whiskers |= {"thickness": 0.6 * PT, "width": 1.5 * PT, "color": theme.INK}
        each.get("textfont", {}).pop("size", None)
    for note in layout.get("annotations", ()):
        note.get("font", {}).pop("size", None)
        note["text"] = re.sub(r"^<b>(.*?)</b>: .*", r"\1", note["text"])  # a gloss is for the caption
    for name in (name for name in layout if re.fullmatch(r"[xy]axis\d*", name)):
        layout[name].get("tickfont", {}).pop("size", None)


def _tell_apart(plot: Plot) -> None:
    """In grey, too: lines by their markers and, while there are enough, dashes; bars by their hatching."""
    dashes: dict[str, str] = {}
    listed = dict(zip((trace["name"] for trace in in_legend(plot)), cycle(_HATCHES), strict=False))
    for trace in (each for each in plot["data"] if each.get("name") in listed):
        if trace["type"] == "bar":
            hatch = {
                "shape": listed[trace["name"]],
                "fillmode": "overlay",
                "fgcolor": theme.PAPER,
                "fgopacity": 1,
            }
            trace.setdefault("marker", {})["pattern"] = hatch | {"size": 3 * PT, "solidity": 0.2}
        elif "mechanism" in trace.get("meta", {}) and "lines" in trace["mode"]:
            own = trace["line"].get("dash", "solid")
            free = (dash for dash in (own, *overlay.DASHES) if dash not in dashes.values())
            trace["line"]["dash"] = dashes.setdefault(trace["name"], next(free, own))
            trace["mode"] = "lines+markers"
            trace["marker"]["maxdisplayed"] = 8 if len(trace["x"]) > 16 else 0


def _legend(plot: Plot) -> float:
    """Columns above the plot, each a legend of its own, so that their height is known. Returns that."""
    layout, traces = plot["layout"], in_legend(plot)
    layout["showlegend"] = bool(traces)
    for trace in plot["data"]:
        trace["showlegend"] = any(trace is each for each in traces)
    for trace in traces:
        trace["name"] = "<br>".join(_wrap(trace["name"], WIDTH - _KEY - 2 * _EDGE, _TEXT))
    for rows in range(1, len(traces) + 1):
        columns = [traces[start : start + rows] for start in range(0, len(traces), rows)]
        widths = [_KEY + max(_width(trace["name"], _TEXT) for trace in each) for each in columns]
        if sum(widths) <= WIDTH or len(columns) == 1:
            break
    else:
        return 0
    for index, each in enumerate(columns):
        name, start = (
            f"legend{index + 1 if index else ''}",
            max(0, WIDTH - sum(widths)) / 2 + sum(widths[:index]),
        )
        layout[name] = {
            **{"xref": "container", "x": start / WIDTH, "xanchor": "left", "orientation": "v"},
            **{"yref": "container", "y": 1, "yanchor": "top", "maxheight": 10 * WIDTH},
            **{"itemwidth": 14 * PT, "tracegroupgap": 0, "bgcolor": "rgba(0,0,0,0)", "font": {"size": _TEXT}},
        }
        for trace in each:
            trace["legend"] = name
    # Plotly gives an entry its lines and 3 px, and the column 10 px more.
    return 10 + max(sum(_LINE * _TEXT * len(_lines(x["name"])) + 3 for x in each) for each in columns)


def _height(plot: Plot, y_axis: Plot, plots: int) -> float:
    """Of one plot. Lying bars take a row each, which may hold two lines of text."""
    if any(trace.get("orientation") == "h" for trace in plot["data"]) and "range" in y_axis:
        return 20 * PT * abs(y_axis["range"][1] - y_axis["range"][0])
    return (125 if plots == 1 else 70) * PT


def _left(plot: Plot, y_axis: Plot, title_lines: int) -> float:
    if y_axis.get("visible") is False:
        return 4 * _EDGE
    if "ticktext" in y_axis:
        y_axis["ticktext"] = ["<br>".join(_wrap(str(x), 0.42 * WIDTH, _TEXT)) for x in y_axis["ticktext"]]
    names = [y for trace in plot["data"] for y in trace.get("y", ()) if isinstance(y, str)]  # of categories
    longest = max(_width(text, _TEXT) for text in y_axis.get("ticktext") or [*names, "−100%"])
    return longest + _LINE * _TITLE * title_lines + 4 * _EDGE


def _space_ticks(x_axis: Plot, pixels: float) -> None:
    """On a log axis, whose ticks are listed, labels that would touch are thinned."""
    texts = list(map(str, x_axis.get("ticktext", ())))
    if x_axis.get("type") != "log" or not texts:
        return
    step = math.ceil(len(texts) * (max(_width(text, _TEXT) for text in texts) + _EDGE) / pixels)
    x_axis["ticktext"] = [text * (index % step == 0) for index, text in enumerate(texts)]


def _lines(text: str) -> list[str]:
    return [html.unescape(re.sub("<.*?>", "", line)) for line in str(text).split("<br>")]


def _width(text: str, size: float) -> float:
    """Of its longest line, erring on the wide side of Helvetica."""

    def ems(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF" or char in "MWmw%@":
            return 1
        return 0.3 if char in " .,:;·'()ijlftI" else 0.72 if char.isupper() or ord(char) > 0x36F else 0.56

    return size * max(sum(map(ems, line)) for line in _lines(text))


def _wrap(text: str, pixels: float, size: float) -> list[str]:
    """A Plotly label as lines that fit."""
    if not text or _width(text, size) <= pixels:
        return text.split("<br>") if text else []
    for letters in range(int(pixels / size / 0.4), 0, -1):
        lines = [theme.escape(x) for line in _lines(text) for x in textwrap.wrap(line, letters)]
        if _width("<br>".join(lines), size) <= pixels:
            break
    return lines
