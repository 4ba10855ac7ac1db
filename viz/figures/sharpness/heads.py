"""The open head among the others: against position, and as a layer × head overview."""

import math
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

from ....core.mechanisms.table import NATIVE
from ....core.runs import Result, Row
from .. import Chart, claims, draw, theme, words
from .view import View

_MOST_POINTS = 1024  # over all lines
_OPEN = theme.look("elu_centred").colour  # amber, which stands out at both ends of the colour scale


class Measure(NamedTuple):
    label: str
    meaning: str
    spell: Callable[[float], str] = "{:,.2f}".format


MEASURES = {
    "effective_keys": Measure("Effective keys", "exp of the weights' entropy", "{:,.1f}".format),
    "top_weight": Measure("Top weight", "the strongest key's share", words.percent),
    "divergence": Measure(
        "Divergence from softmax", "the share of weight that lies elsewhere (total variation)"
    ),
    "induction": Measure(
        "Induction score", "weight just after a token's earlier copy, on random tokens read twice"
    ),
    "output_error": Measure("Output error", "the real output's relative distance from softmax's"),
}


def position(result: Result) -> Chart:
    view = View(result)
    N, heads = len(view.tokens), view["all_heads"]
    step = math.ceil(N * len(view.mechanisms) / _MOST_POINTS)
    figure = draw.canvas("Position of the query", "Effective keys", yaxis_rangemode="tozero")
    if N < 12:
        figure.update_xaxes(dtick=1)
    for name, rows in draw.grouped(result.rows).items():
        rows = rows[::-step][::-1]
        keys = ("effective_keys", "heads_p10", "heads_p90")[: 3 if heads > 1 else 1]
        values = (list(map(words.short, each)) for each in draw.columns(rows, *keys))
        draw.line(figure, name, draw.column(rows, "position"), *values)
    draw.guide(figure, "Uniform", [view.first_key, N - 1], [1, N - view.first_key])
    band = f"Bands hold the middle 80% of all {heads:,} heads{_surveyed(view)}. " * (heads > 1)
    thinned = f"One position in {step} is drawn. " if step > 1 else ""
    note = f"{view.subject()}Effective keys is exp of the weights' entropy. {band}{thinned}"
    return Chart(figure, view.spread(N - 1), note)


def _surveyed(view: View) -> str:
    return f", over the first {view['surveyed']:,} tokens" if view["surveyed"] < len(view.tokens) else ""


def overview(result: Result) -> Chart | None:
    view, key = View(result), result.config["measure"]
    if view["all_heads"] == 1:
        return None
    measure, measured, rows = MEASURES[key], result.extra["overview"], _cells(view)
    if key not in measured[view.mechanisms[0]]:
        return Chart(None, "The induction score needs a model: choose a text as the sequence.", rows=rows)
    grids = {name: each[key] for name, each in measured.items()}
    values = {name: [x for row in grid for x in row if x is not None] for name, grid in grids.items()}
    every = [x for each in values.values() for x in each]
    peak = max(map(abs, every), default=0) or 1.0
    signed = key == "induction" and (view.signed or min(every, default=0) < 0)
    low, colours = (-peak, theme.DIVERGING) if signed else (0, theme.SEQUENTIAL)
    axis = {"showgrid": False, "tickformat": "d"}
    figure = draw.facets(
        [theme.label(name) for name in grids],
        {"title": {"text": "Head"}, **axis, "dtick": math.ceil(view["heads"] / 12)},
        {"title": {"text": "Layer"}, **axis, "autorange": "reversed", **_layer_ticks(view)},
        row_height=min(900 if view.kinds else 520, 170 + 18 * view["layers"]),
        coloraxis={"cmin": low, "cmax": peak, "colorscale": colours, "colorbar_title_text": measure.label},
    )
    hover = "Layer %{y}, head %{x}: %{z:.3~g}<extra></extra>"
    cells = {"coloraxis": "coloraxis", "xgap": 1, "ygap": 1, "hovertemplate": hover, "hoverongaps": False}
    for index, (name, grid) in enumerate(grids.items()):
        z = [[words.short(x) for x in row] for row in grid]
        figure.add_heatmap(z=z, name=name, **cells, **draw.facet(index))
    across, down = ((view[axis] - 0.5, view[axis] + 0.5) for axis in ("head", "layer"))
    figure.layout.shapes = draw.frames(len(grids), across, down, color=_OPEN, width=3)
    which, pick = ("best", max) if key == "induction" else ("median", median)
    typical = {name: pick(each) if each else None for name, each in values.items()}
    found, where = claims.contrast(typical, measure.spell), "under"
    if len(set(view.kinds)) > 1 and list(grids) == [NATIVE]:
        kinds = {kind: pick(each) for kind, each in _by_kind(view, grids[NATIVE]).items()}
        found, where = claims.contrast(kinds, measure.spell, name="the {} layers".format), "in"
    takeaway = claims.lesson(
        found,
        "the {which} head has a higher {what} {where} {more} than {where} {less}: {numbers}.",
        "{where} {more}, the {which} head's {what} is {high}.",
        "No head gives any weight to a key that is shown.",
        which=which,
        where=where,
        what="number of effective keys" if key == "effective_keys" else measure.label.lower(),
    )
    queries = "" if key == "induction" else f", averaged over the later half of the queries{_surveyed(view)}"
    note = f"{view.source()}. {view.settings()}Each cell is {measure.meaning}{queries}."
    return Chart(figure, takeaway, f"{note} Click one to open that head.", rows=rows)


def _layer_ticks(view: View) -> dict[str, Any]:
    if not view.kinds:
        return {"dtick": math.ceil(view["layers"] / 15)}
    # Of many layers, each is labelled only if it is of another kind than most.
    usual, few = max(view.kinds, key=view.kinds.count), view["layers"] <= 16
    marked = [i for i, kind in enumerate(view.kinds) if few or kind != usual] or range(0, view["layers"], 4)
    title = "Layer" if few or len(set(view.kinds)) == 1 else f"Layer (the others are {usual})"
    labels = [f"{view.kinds[i]} {i}" for i in marked]
    return {"title": {"text": title}, "tickvals": list(marked), "ticktext": labels}


def _by_kind(view: View, grid: list[list[float | None]]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for kind, row in zip(view.kinds, grid, strict=True):
        found.setdefault(kind, []).extend(x for x in row if x is not None)
    return {kind: values for kind, values in found.items() if values}


def _cells(view: View) -> list[Row]:
    return [
        {
            "mechanism": name,
            "layer": layer,
            **({"kind": view.kinds[layer]} if view.kinds else {}),
            "head": head,
            **{key: grid[layer][head] for key, grid in grids.items()},
        }
        for name, grids in view.result.extra["overview"].items()
        for layer in range(view["layers"])
        for head in range(view["heads"])
        if any(grid[layer][head] is not None for grid in grids.values())
        or view["all_heads"] == view["layers"] * view["heads"]
    ]
