"""The weights themselves: every query's as heatmaps, and one query's as bars."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from ....core.mechanisms.table import NATIVE
from ....core.runs import Result, Row
from .. import Chart, claims, draw, theme, words
from .view import NO_WEIGHT, View

_MOST_BARS = 512
_CLAMPED = {
    "mode": "markers",
    "marker": {"symbol": "x-thin", "size": 6, "line": {"color": theme.BAD, "width": 1.5}},
    "hovertemplate": "The normaliser's clamp binds: this row sums to less than 1<extra></extra>",
    "showlegend": False,
}


def heatmaps(result: Result) -> Chart:
    view, maps = View(result), result.extra["maps"]
    N, block, query = len(view.tokens), view["block"], view["query"]
    peak = max(max(map(abs, row)) for rows in maps.values() for row in rows) or 1.0
    scale = {"cmin": 0, "colorscale": theme.SEQUENTIAL}
    if view.signed:
        scale = {"cmin": -peak, "cmid": 0, "colorscale": theme.DIVERGING}
    roomy = len(maps) <= 2
    ticks = 40 if roomy else 20
    figure = draw.facets(
        [theme.label(name) for name in maps],
        view.token_axis(view.key_title(block), N, ticks) | {"range": [-0.5, N - 0.5], **_upright(view)},
        view.token_axis("Query", N, ticks) | {"range": [N - 0.5, -0.5]},
        row_height=(520 if view["kind"] == "text" and N > 20 else 400) if roomy else 340,
        coloraxis={**scale, "cmax": peak, "colorbar": {"title": {"text": "Weight"}, "tickformat": ".0%"}},
    )
    # A cell stands at the middle of the tokens that it pools.
    cells: Row = {"x0": (block - 1) / 2, "y0": (block - 1) / 2, "dx": block, "dy": block}
    hover = "%{y} → %{x}: %{z:.2%}" if block == 1 else "near %{y} → %{x}: peak %{z:.2%}"
    cells |= {"hovertemplate": f"{hover}<extra></extra>", "hoverongaps": False, "coloraxis": "coloraxis"}
    clamped = [row for row in result.rows if row["clamped"]]
    for index, (name, rows) in enumerate(maps.items()):
        place = draw.facet(index)
        figure.add_heatmap(z=_square(rows), name=name, **cells, **place)
        if at := [row["position"] for row in clamped if row["mechanism"] == name]:
            figure.add_scatter(x=at, y=at, **_CLAMPED, **place)
    top, end = (block * (query // block + step) - 0.5 for step in (0, 1))
    figure.layout.shapes = draw.frames(len(maps), (-0.5, end), (top, end), color=theme.ACCENT, width=1)
    tops = {name: _later_mean(rows, "top_weight") for name, rows in draw.grouped(result.rows).items()}
    takeaway = claims.lesson(
        claims.contrast(tops, words.percent),
        "{more} is sharper than {less}: on average a later query gives its strongest key {high}, against "
        "{low}.",
        "under {more}, a later query gives its strongest key {high} on average.",
        NO_WEIGHT,
    )
    pooled = f"Pooled: each cell is the peak of {block} × {block} weights. " if block > 1 else ""
    marks = f"× marks the rows ({len(clamped):,}) where the normaliser's clamp binds and the sum is under 1. "
    note = view.subject() + pooled + marks * bool(clamped)
    note += "One colour scale. Click a row to make it the query."
    return Chart(figure, takeaway, note, rows=_cells(maps, block))


def _square(rows: list[list[float]]) -> Any:
    """The triangle with gaps above it. Plotly checks a list number by number, so large ones go as arrays."""
    square = [[*row, *[None] * (len(rows) - len(row))] for row in rows]
    return np.array(square, dtype=np.float32) if len(rows) > 64 else square


def _upright(view: View) -> dict[str, int]:
    crowded = view["kind"] == "text" and view["block"] == 1 and len(view.tokens) > 8
    return {"tickangle": -90} if crowded else {}


def _later_mean(rows: list[Row], column: str) -> float | None:
    values = [row[column] for row in rows[len(rows) // 2 :] if row[column] is not None]
    return fmean(values) if values else None


def _cells(maps: dict[str, list[list[float]]], block: int) -> list[Row]:
    column = "weight" if block == 1 else "peak_weight"
    return [
        {"mechanism": name, "query": t * block, "key": s * block, column: w}
        for name, rows in maps.items()
        for t, row in enumerate(rows)
        for s, w in enumerate(row)
    ]


def row(result: Result) -> Chart:
    view = View(result)
    count = view["query"] + 1
    block = math.ceil(count / (_MOST_BARS // len(view.mechanisms)))
    figure = draw.canvas(y="Weight", yaxis_tickformat=".0%", bargap=0.1, hovermode="x unified")
    figure.update_xaxes(view.token_axis(view.key_title(block), count) | _upright(view))
    starts = range(0, count, block)
    for name, weights in view.query_weights.items():
        y = [words.short(max(weights[start : start + block], key=abs)) for start in starts]
        x = [start + (block - 1) // 2 for start in starts]
        draw.bars(figure, name, x=x, y=y, marker_line_width=0, showlegend=True, hovertemplate="%{y:.2%}")
    pooled = f"Pooled: each bar is the peak of {block} keys. " if block > 1 else ""
    errors = [
        f"{error:,.2f} under {words.named(name)}"
        for name, error in view.at(view["query"], "output_error").items()
        if name not in ("softmax", NATIVE) and error is not None
    ]
    output = f"The output's relative distance from softmax's is {words.listing(errors)}." * bool(errors)
    note = f"{view.subject()}{pooled}{output}"
    return Chart(figure, view.spread(view["query"]), note, rows=view.query_rows())
