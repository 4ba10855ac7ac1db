"""Small helpers that every figure is drawn with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Row
from . import theme

_BAND = {"mode": "none", "fill": "toself", "opacity": 0.18, "hoverinfo": "skip", "showlegend": False}


def canvas(x: str = "", y: str = "", *, log_x: bool = False, **layout: Any) -> go.Figure:
    """An empty figure with titled axes. `layout` is Plotly's, such as `height=300`."""
    xaxis = {"title": {"text": x}, **({"type": "log"} if log_x else {})}
    figure = go.Figure(layout={"template": {}, "xaxis": xaxis, "yaxis": {"title": {"text": y}}})
    return figure.update_layout(**layout) if layout else figure


def facets(
    titles: Sequence[str],
    xaxis: dict[str, Any] | None = None,
    yaxis: dict[str, Any] | None = None,
    *,
    row_height: int = 320,
    **layout: Any,
) -> go.Figure:
    """Titled plots side by side, which wrap on a narrow screen. Place a trace with `**facet(i)`."""
    across = min(len(titles), 4) or 1
    grid = {"columns": across, "rows": math.ceil(len(titles) / across) or 1, "pattern": "independent"}
    axes: dict[str, Any] = {}
    headings = []
    for index, title in enumerate(titles):
        x, y = facet(index).values()
        axes |= {f"xaxis{x[1:]}": xaxis or {}, f"yaxis{y[1:]}": yaxis or {}}
        place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
        headings.append({"text": f"<b>{theme.escape(title)}</b>", "showarrow": False, **place})
    meta = {"facets": len(titles), "row_height": row_height}
    figure = go.Figure(layout={"template": {}, "grid": grid, "annotations": headings, "meta": meta, **axes})
    return figure.update_layout(**layout) if layout else figure


def facet(index: int) -> dict[str, str]:
    """The axes of plot `index` of `facets`, as arguments of a trace."""
    suffix = str(index + 1) if index else ""
    return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def axis(figure: go.Figure, which: str, index: int) -> Any:
    """The "xaxis" or "yaxis" of plot `index` of `facets`, to update."""
    return figure.layout[which + facet(index)[which][1:]]


def line(
    figure: go.Figure,
    mechanism: str,
    x: Sequence[Any],
    y: Sequence[Any],
    *band: Sequence[Any],
    name: str | None = None,
    look: theme.Look | None = None,
    dash: str | None = None,
    **trace: Any,
) -> None:
    """A mechanism's line, with any `band`: its lows and its highs. `trace` goes to `go.Scatter`."""
    look = look or theme.look(mechanism)
    name = theme.escape(name or theme.label(mechanism))
    shared = {"legendgroup": name} | {key: trace[key] for key in ("xaxis", "yaxis") if key in trace}
    if band:
        edges = [edge for edge in zip(x, *band, strict=True) if None not in edge]
        xs, ys = [e[0] for e in edges + edges[::-1]], [e[2] for e in edges] + [e[1] for e in edges[::-1]]
        figure.add_scatter(x=xs, y=ys, fillcolor=look.colour, meta={"band": True}, **_BAND, **shared)
    style: dict[str, Any] = {
        "mode": "lines+markers" if len(x) <= 32 else "lines",
        "line": {"color": look.colour, "dash": dash or look.dash, "width": 2.2},
        "marker": {"color": look.colour, "symbol": look.marker, "size": 7},
        "showlegend": True,
        "meta": {"mechanism": mechanism},
    }
    figure.add_scatter(x=list(x), y=list(y), name=name, **(style | shared | trace))


def bars(figure: go.Figure, mechanism: str, name: str = "", **trace: Any) -> None:
    """A mechanism's bars in a group of several. `trace` goes to `go.Bar`."""
    name, marker = theme.escape(name or theme.label(mechanism)), {"color": theme.look(mechanism).colour}
    figure.add_bar(name=name, legendgroup=name, marker=marker, meta={"mechanism": mechanism}, **trace)


def lying(figure: go.Figure, values: Sequence[float], colours: Iterable[str], **trace: Any) -> None:
    """Bars at y = 0, 1, 2, …, as `ticks.listed` labels them."""
    places, marker = list(range(len(values))), {"color": list(colours)}
    figure.add_bar(x=list(values), y=places, orientation="h", marker=marker, showlegend=False, **trace)


def slider(figure: go.Figure, prefix: str, steps: Mapping[str, list[Row]], active: int) -> None:
    """By its label, each step has its changes to the traces and to the layout."""
    listed = [{"label": label, "method": "update", "args": changes} for label, changes in steps.items()]
    figure.layout.sliders = [{"steps": listed, "active": active, "currentvalue": {"prefix": prefix}}]


def guide(figure: go.Figure, name: str, x: Sequence[Any], y: Sequence[Any], **trace: Any) -> None:
    """A quiet reference line: chance, uniform attention, a theory."""
    style = {"mode": "lines", "line": {"color": theme.MUTED, "dash": "dot", "width": 1.3}}
    figure.add_scatter(x=list(x), y=list(y), name=theme.escape(name), **{**style, **trace})


def upright(figure: go.Figure, x: float, colour: str, dash: str = "solid", **shape: Any) -> None:
    """A line from the bottom of the plot to its top."""
    line = {"color": colour, "width": 1, "dash": dash}
    figure.add_shape(type="line", x0=x, x1=x, yref="paper", y0=0, y1=1, line=line, **shape)


def frames(plots: int, x: tuple[float, float], y: tuple[float, float], **line: Any) -> list[dict[str, Any]]:
    """For `layout.shapes`: the same box in each of the plots of `facets`."""
    box = {"type": "rect", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": line}
    return [box | {"xref": at["xaxis"], "yref": at["yaxis"]} for at in map(facet, range(plots))]


def grouped(rows: Iterable[Row], key: str = "mechanism") -> dict[Any, list[Row]]:
    """Rows by their value of `key`, in the order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def column(rows: Iterable[Row], key: str) -> list[Any]:
    return [row.get(key) for row in rows]


def columns(rows: Sequence[Row], *keys: str) -> list[list[Any]]:
    return [column(rows, key) for key in keys]
