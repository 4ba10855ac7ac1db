"""One figure with the axes and guides of all the runs."""

import re
from collections.abc import Sequence

import plotly.graph_objects as go

from ....core.runs import Row
from .. import draw
from .lines import Line, Plot, other_traces, plot_headings


def draw_line(figure: go.Figure, line: Line) -> None:
    for index, (axis, points) in enumerate(line.points.items()):
        place = {} if axis == "x" else {"xaxis": axis, "yaxis": f"y{axis[1:]}"}
        values, *band = ([point[part] for point in points.values()] for part in range(3))
        mode = "lines+markers" if line.marked or len(points) == 1 else "lines"
        how: Row = {"name": line.name, "look": line.look, "mode": mode, "showlegend": index == 0, **place}
        draw.line(figure, line.mechanism, list(points), values, *band * line.banded, **how)


def joined_layout(layouts: Sequence[Plot]) -> Plot:
    """The first one's, with axes that hold them all and without the marks of its own run."""
    first = layouts[0]
    axes = [name for name, x in first.items() if re.fullmatch(r"[xy]axis\d*", name) and "overlaying" not in x]
    layout: Plot = {name: first[name] for name in ("grid", "meta", "legend", "height") if name in first}
    layout["annotations"] = first.get("annotations", ())[: len(plot_headings(first))]
    return layout | {name: _axis([each[name] for each in layouts]) for name in axes}


def _axis(axes: Sequence[Plot]) -> Plot:
    axis = {name: x for name, x in axes[0].items() if name != "range"}
    if all("range" in each for each in axes):
        axis["range"] = [min(each["range"][0] for each in axes), max(each["range"][1] for each in axes)]
    if all(each.get("tickvals") for each in axes):
        marks: dict[float, str] = {}
        # The longest axis sets the spacing, and the others add only what lies beyond it.
        for each in sorted(axes, key=lambda each: min(each["tickvals"]) - max(each["tickvals"])):
            own = zip(each["tickvals"], each.get("ticktext") or map(str, each["tickvals"]), strict=True)
            marks |= {x: text for x, text in own if not (marks and min(marks) <= x <= max(marks))}
        axis |= {"tickvals": list(marks), "ticktext": list(marks.values())}
    return axis


def shared_guides(plots: Sequence[Plot]) -> list[Plot]:
    """Those that hold for every run, such as chance. A level one is drawn across them all."""
    found = []
    for guide in (trace for trace in other_traces(plots[0]) if trace.get("mode") == "lines"):
        keys = ("name", "xaxis", "y") if len(set(guide["y"])) == 1 else ("name", "xaxis", "y", "x")
        same = [
            [x for x in other_traces(plot) if all(x.get(k) == guide.get(k) for k in keys)] for plot in plots
        ]
        if all(same):
            xs = [x for each in same for x in each[0]["x"]]
            found.append(
                guide if "x" in keys else guide | {"x": [min(xs), max(xs)], "y": [guide["y"][0]] * 2}
            )
    return found
