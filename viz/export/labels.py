"""Names at the ends of lines, which a slide has in place of a legend."""

import base64
import math
from typing import Any

import numpy as np

from ..figures import theme

SIZE = 19
MOST = 14
Plot = dict[str, Any]


def in_legend(plot: Plot) -> list[Plot]:
    if plot["layout"].get("showlegend") is False:
        return []
    return [trace for trace in plot["data"] if trace.get("name") and trace.get("showlegend", True)]


def label_lines(plot: Plot, plot_height: float) -> bool:
    """Put each line's name in the right margin, level with its end. False if the plot does not suit that."""
    layout = plot["layout"]
    if layout.get("grid", {}).get("rows", 1) > 1 or any("stackgroup" in trace for trace in plot["data"]):
        return False
    last = layout.get("meta", {}).get("facets", 1)  # of plots side by side, the last is labelled
    suffix = str(last) if last > 1 else ""
    axis = layout.get(f"yaxis{suffix}", {})
    traces = [each for each in plot["data"] if each.get("yaxis", "y") == f"y{suffix}" and _points(each, axis)]
    listed = [trace for trace in in_legend(plot) if "lines" in trace.get("mode", "")]
    names = {trace["name"] for trace in listed}
    lines = {trace["name"]: trace for trace in traces if trace.get("name") in names}
    if not 0 < len(names) == len(lines) <= MOST:
        return False
    low, high = axis.get("range") or (None, None)
    if low is None or high is None:
        heights = [y for trace in (plot["data"] if suffix else traces) for _, y in _points(trace, axis)]
        pad = 0.06 * (max(heights) - min(heights)) or 1
        low, high = min(heights) - pad, max(heights) + pad
        low = min(low, 0) if axis.get("rangemode") == "tozero" else low
        layout[f"yaxis{suffix}"] = {**axis, "range": [low, high]}
    ends = [max(_points(trace, axis), key=lambda point: point[0])[1] for trace in lines.values()]
    places = spread([(y - low) / (high - low) for y in ends], gap=1.2 * SIZE / plot_height)
    notes = [_label(trace, place) for trace, place in zip(lines.values(), places, strict=True)]
    for trace in listed:
        trace["showlegend"] = False
    room = min(round(30 + 0.56 * SIZE * max(map(len, names))), 520)
    layout |= {"annotations": [*layout.get("annotations", ()), *notes], "margin": {"r": room}}
    return True


def _label(trace: Plot, place: float) -> Plot:
    font = {"size": SIZE, "color": trace.get("line", {}).get("color", theme.INK)}
    at = {"xref": "paper", "x": 1, "xanchor": "left", "yref": "paper", "y": place, "yanchor": "middle"}
    return {"text": trace["name"], "font": font, "showarrow": False, "xshift": 6, **at}


def _points(trace: Plot, y_axis: Plot) -> list[tuple[float, float]]:
    """A trace's numeric points, with y on its axis's scale."""
    log = y_axis.get("type") == "log"
    pairs = zip(_numbers(trace.get("x")), _numbers(trace.get("y")), strict=False)
    known = [(x, y) for x, y in pairs if not math.isnan(x + y)]
    return [(x, math.log10(y)) for x, y in known if y > 0] if log else known


def unpacked(array: dict[str, str]) -> np.ndarray:
    """From Plotly's spelling of a NumPy array."""
    shape = [int(size) for size in array.get("shape", "-1").split(",")]
    return np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"]).reshape(shape)


def _numbers(values: Any) -> list[float]:
    if isinstance(values, dict):
        return unpacked(values).ravel().tolist()
    return [x if isinstance(x, int | float) else math.nan for x in (() if values is None else values)]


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
