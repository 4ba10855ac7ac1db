"""A sweep as a study: what each pattern of layers reaches, and how each model learns."""

from collections.abc import Iterator, Mapping
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Result, Row
from . import Chart, Figure, draw, theme, ticks, twins
from .claims import lesson
from .curves import HOVER, PADDED, titled_once
from .lines import contrasted, key, lines, method, settings
from .tracking import ACCURACY_AXIS
from .words import percent

_BANDS = "Bands run from the worst seed to the best."


def _plots(groups: Mapping[str, list[Row]], xaxis: Row, yaxis: Row) -> go.Figure:
    return titled_once(draw.facets(list(groups), xaxis, yaxis, row_height=360, legend=PADDED))


def _places(groups: Mapping[str, list[Row]]) -> Iterator[tuple[list[Row], dict[str, Any]]]:
    return ((rows, draw.facet(index)) for index, rows in enumerate(groups.values()))


def _once(figure: go.Figure) -> go.Figure:
    """The legend names a line once, in however many plots it is."""
    listed: set[str] = set()
    for trace in [trace for trace in figure.data if trace.name]:
        trace.showlegend = trace.name not in listed
        listed.add(trace.name)
    return figure


def _softmax_share(period: int) -> float:
    return period and 1 / period


def patterns(result: Result) -> Chart | None:
    mixed = {key(row)[1] for row in result.rows if row["mechanism"] != "softmax"}
    if not any(mixed) or result.config.get("texts"):
        return None
    periods = sorted(mixed, key=_softmax_share)
    labels = [f"{period - 1} : 1" if period else "No softmax" for period in periods]
    ends, groups = [-0.3, len(periods) - 0.7], settings(result.rows)
    xaxis = {"tickvals": list(range(len(periods))), "ticktext": labels, "range": ends}
    figure = _plots(groups, xaxis | {"title": {"text": "Its layers : softmax layers"}}, ACCURACY_AXIS)
    for rows, place in _places(groups):
        for line in lines(rows, patterns=False):
            own = sorted(line.rows, key=lambda row: _softmax_share(key(row)[1]))
            flat = line.mechanism == "softmax"
            own, x = (own * 2, ends) if flat else (own, [periods.index(key(row)[1]) for row in own])
            y, *band = draw.columns(own, "accuracy", "low", "high")
            trace: Row = {"customdata": list(zip(*band, strict=True)), "hovertemplate": HOVER, **place}
            trace |= {"mode": "lines"} if flat else {}
            draw.line(figure, line.mechanism, x, y, *band, name=line.name, look=line.look, **trace)
        draw.guide(figure, "Chance", ends, [rows[0]["chance"]] * 2, legendgroup="Chance", **place)
    takeaway = lesson(
        contrasted(lines(_most_changed([*groups.values()][-1])), percent),
        "at one size and budget, {more} gets more right than {less}{where}: {numbers}.",
        "at one size and budget, {more} gets {high} right{where}.",
        where=" in the last plot" * (len(groups) > 1),
    )
    return Chart(_once(figure), takeaway, f"{method(result)} {_BANDS} {_parameters(result.rows)}")


def _most_changed(rows: list[Row]) -> list[Row]:
    """The patterns of the rule that they change most; or all rows, if no rule has two."""
    rules = [line.rows for line in lines(rows, patterns=False)]
    scores = {tuple(draw.column(own, "accuracy")): own for own in rules if len(own) > 1}
    return scores[max(scores, key=lambda each: max(each) - min(each))] if scores else rows


def _parameters(rows: list[Row]) -> str:
    low, high = (f"{end(draw.column(rows, 'parameters')):,}" for end in (min, max))
    return f"The models have {low if low == high else f'{low} to {high}'} parameters."


def held_out(result: Result) -> Chart | None:
    if not result.config.get("texts") or not (groups := settings(result.rows)):
        return None
    xaxis: Row = {"title": {"text": "Loss, nats (less is better)"}}
    xaxis |= {"range": [0, 1.25 * max(draw.column(result.rows, "high"))]}
    figure = draw.facets(list(groups), xaxis, row_height=110 + 34 * len(lines(result.rows)))
    for index, (rows, place) in enumerate(_places(groups)):
        found = lines(rows)
        ends, names = [line.rows[0] for line in found], [theme.escape(line.name) for line in found]
        draw.axis(figure, "yaxis", index).update(ticks.listed(names))
        draw.lying(figure, draw.column(ends, "loss"), (line.look.colour for line in found), **place)
        twins.whiskers(figure, ends, [f"{row['loss']:.2f}" for row in ends], **place)
    takeaway = lesson(
        contrasted(lines(next(iter(groups.values()))), "{:.2f}".format, "loss"),
        "at one size and budget, {less} has a lower loss than {more}{where}: {low} against {high}.",
        "at one size and budget, {more} has a loss of {high}{where}.",
        where=" in the first plot" * (len(groups) > 1),
    )
    note = f"{method(result)} Whiskers run from the worst seed to the best. {_parameters(result.rows)}"
    return Chart(figure, takeaway, f"{note} A repeated token ends a rare pair of tokens that came earlier.")


def curves(result: Result) -> Chart | None:
    if not (groups := settings([row for row in result.extra["curves"] if row["loss"] is not None])):
        return None
    steps = result.config["steps"]
    yaxis = {"title": {"text": "Training loss, nats"}, "rangemode": "tozero"}
    figure = _plots(groups, {"title": {"text": "Step"}, "range": [0, steps]}, yaxis)
    for rows, place in _places(groups):
        for line in lines(rows):
            found = draw.columns(line.rows, "step", "loss", "low", "high")
            draw.line(figure, line.mechanism, *found, name=line.name, look=line.look, mode="lines", **place)
    ended = [line for line in lines([*groups.values()][-1]) if line.rows[-1]["step"] == steps]
    takeaway = lesson(
        contrasted(ended, "{:.2f}".format, "loss"),
        "with the same steps, {less} ends at a lower loss than {more}{where}: {low} against {high}.",
        "with the same steps, {more} ends at a loss of {high}{where}.",
        "Training diverged before its end: lower the learning rates.",
        where=" in the last plot" * (len(groups) > 1),
    )
    note = f"{method(result)} {_BANDS}"
    note += " A line stops where a seed diverged." * (None in draw.column(result.extra["curves"], "loss"))
    if result.extra["lengths"]:
        note += " The labels are smoothed, so the loss of a model that is always right stays above 0."
    note += " The loss includes the drills." * bool(result.config.get("texts"))
    return Chart(_once(figure), takeaway, note, rows=result.extra["curves"])


PATTERN = Figure("patterns", "What do a few layers of softmax change?", patterns, wide=True)
HELD_OUT = Figure("loss", "How well does each predict your text?", held_out, wide=True)
CURVES = Figure("curves", "How fast do they learn?", curves, wide=True)
