"""What the Memory figures share: recall curves with their bands and chance line."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Row
from . import draw, theme
from .claims import Point

RECALL_AXIS = {"title": {"text": "Recall"}, "range": [-0.03, 1.04], "tickformat": ".0%"}
# An unseen border keeps a legend clear of the titles of the plots under it.
PADDED = {"borderwidth": 9, "bordercolor": "rgba(0,0,0,0)"}
HOVER = "%{y:.1%} (%{customdata[0]:.1%} to %{customdata[1]:.1%})"


def recall_curves(
    groups: Mapping[str, Sequence[Row]], x: Callable[[Row], float], xaxis: dict[str, Any], height: int = 380
) -> go.Figure:
    """A line for each mechanism, in one plot for each titled group of rows."""
    if len(groups) == 1:
        figure = draw.canvas(xaxis=xaxis, yaxis=RECALL_AXIS, height=height)
    else:
        figure = draw.facets(list(groups), xaxis, RECALL_AXIS, row_height=height, legend=PADDED)
    listed: set[str] = set()
    for index, rows in enumerate(groups.values()):
        place = draw.facet(index) if len(groups) > 1 else {}
        for mechanism, own in draw.grouped(rows).items():
            recall_line(figure, mechanism, own, x, showlegend=mechanism not in listed, **place)
            listed.add(mechanism)
        chance(figure, rows, x, showlegend=index == len(groups) - 1, **place)
    return titled_once(figure)


def titled_once(figure: go.Figure) -> go.Figure:
    """Plots side by side need the title of their y axis only once, and on a slide have no room for more."""
    return figure.update_yaxes(title_text="", selector=lambda axis: axis.plotly_name != "yaxis")


def recall_line(
    figure: go.Figure, mechanism: str, rows: Sequence[Row], x: Callable[[Row], float], **trace: Any
) -> None:
    rows = sorted(rows, key=x)
    y, low, high = draw.columns(rows, "accuracy", "low", "high")
    hover: Row = {"customdata": list(zip(low, high, strict=True)), "hovertemplate": "%{x:,.4~r}: " + HOVER}
    draw.line(figure, mechanism, [x(row) for row in rows], y, low, high, **(hover | trace))


def chance(figure: go.Figure, rows: Sequence[Row], x: Callable[[Row], float], **trace: Any) -> None:
    ends = [min(map(x, rows)), max(map(x, rows))]
    draw.guide(figure, "Chance", ends, [rows[0]["chance"]] * 2, legendgroup="Chance", **trace)


def whiskers(found: Sequence[Point | None]) -> Row:
    """The bands of points, as Plotly's error bars."""
    above, below = [x and x.high - x.value for x in found], [x and x.value - x.low for x in found]
    return {"array": above, "arrayminus": below, "color": theme.MUTED, "thickness": 1}


def by_width(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {f"d = {dim}": own for dim, own in sorted(draw.grouped(rows, "dim").items())}


def at_widest(rows: Sequence[Row]) -> str:
    """For a takeaway that speaks of the last of several plots."""
    return ", in the widest head" * (len({row["dim"] for row in rows}) > 1)


def last(rows: Sequence[Row], key: str) -> list[Row]:
    """The rows at the largest value of `key`."""
    largest = max(row[key] for row in rows)
    return [row for row in rows if row[key] == largest]
