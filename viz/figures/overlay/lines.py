"""The lines of a drawn figure, and the runs that drew them."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ....core.runs import Result, Row
from .. import Card, theme
from ..claims import Point

Plot = dict[str, Any]


class Run(NamedTuple):
    source: str
    result: Result
    seeds: Sequence[int]
    card: Card


@dataclass(frozen=True)
class Pool:
    """Runs that differ only in their seed."""

    runs: Sequence[Run]
    settings: Row
    label: str = ""  # the user's

    @property
    def seeds(self) -> list[int]:
        return sorted(seed for run in self.runs for seed in run.seeds)


@dataclass(frozen=True)
class Line:
    name: str  # as plain text
    mechanism: str
    look: theme.Look
    marked: bool
    points: dict[str, dict[float, Point]]  # by the x axis of each plot that it is in, and by x

    @property
    def banded(self) -> bool:
        return any(point.low < point.high for each in self.points.values() for point in each.values())


def obstacle(runs: Sequence[Run]) -> str | None:
    """Why the runs' figures cannot be overlaid, if they cannot."""
    plots = [run.card.plot() for run in runs]
    if not all(plot and _of_lines(plot) for plot in plots):
        return "it is not made of lines"
    for run in runs[1:]:
        if (ours := _subject(runs[0])) != (theirs := _subject(run)):
            x, y = (
                ", ".join(x for x in a if x not in b) or "one plot"
                for a, b in ((ours, theirs), (theirs, ours))
            )
            return f"it shows {x} in {runs[0].source}, but {y} in {run.source}"
    return None


def _is_line(trace: Plot) -> bool:
    return "mechanism" in trace.get("meta", {}) and "lines" in trace.get("mode", "")


def other_traces(plot: Plot) -> list[Plot]:
    return [trace for trace in plot["data"] if not _is_line(trace) and "band" not in trace.get("meta", {})]


def _of_lines(plot: Plot) -> bool:
    lines = list(filter(_is_line, plot["data"]))
    plain = all(trace["type"] == "scatter" and "stackgroup" not in trace for trace in plot["data"])
    once = len({(trace["name"], trace.get("xaxis")) for trace in lines}) == len(lines)
    numeric = all(isinstance(x, int | float) for trace in lines for x in trace["x"])
    functions = numeric and all(len(set(trace["x"])) == len(trace["x"]) for trace in lines)
    return bool(lines) and plain and once and functions and "sliders" not in plot["layout"]


def axis_title(layout: Plot, axis: str) -> str:
    return html.unescape(layout.get(axis, {}).get("title", {}).get("text", ""))


def plot_headings(layout: Plot) -> dict[str, str]:
    """Of plots side by side, by their x axes."""
    notes = layout.get("annotations", ())[: layout.get("meta", {}).get("facets", 0)]
    return {note["xref"].split()[0]: html.unescape(re.sub("</?b>", "", note["text"])) for note in notes}


def _subject(run: Run) -> list[str]:
    """What must be the same. A sweep's figure is of the first of its tasks, whichever that is."""
    layout = (run.card.plot() or {})["layout"]
    tasks = {row.get("task") for row in run.card.rows} if "tasks" in run.result.config else ()
    titles = [axis_title(layout, "xaxis"), axis_title(layout, "yaxis"), *plot_headings(layout).values()]
    return titles + sorted(f"the task {task}" for task in tasks)


def lines_of(card: Card) -> list[Line]:
    traces: list[Plot] = (card.plot() or {})["data"]
    found: dict[str, Line] = {}
    for before, trace in zip([{}, *traces], traces, strict=False):
        if not _is_line(trace):
            continue
        edges: dict[float, list[float]] = {
            x: [y] for x, y in zip(trace["x"], trace["y"], strict=True) if y is not None
        }
        if "band" in before.get("meta", {}):  # `draw.line` puts it just under its line
            for x, y in zip(before["x"], before["y"], strict=True):
                edges.get(x, []).append(y)
        look = theme.Look(
            trace["line"]["color"], trace["line"].get("dash", "solid"), trace["marker"]["symbol"]
        )
        line = Line(
            html.unescape(trace["name"]), trace["meta"]["mechanism"], look, "markers" in trace["mode"], {}
        )
        points = {x: Point(ys[0], min(ys), max(ys)) for x, ys in edges.items()}
        found.setdefault(line.name, line).points[trace.get("xaxis", "x")] = points
    return list(found.values())


def count_points(lines: Iterable[Line]) -> int:
    return sum(len(points) for line in lines for points in line.points.values())
