"""Parity and the cups: how often a model knows where the ball is, along sequences longer than it has seen."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter

import plotly.graph_objects as go

from ...core.runs import Result, Row
from . import Chart, Figure, draw, theme, ticks
from .claims import lesson, reaches
from .curves import RECALL_AXIS, chance, recall_line
from .lines import Line, contrasted
from .words import percent

ACCURACY_AXIS = RECALL_AXIS | {"title": {"text": "Right answers"}}
TASKS = {
    "parity": "Parity: after each bit, is the count of 1s so far odd or even?",
    "cups": "Three cups: after each swap of two, which one hides the ball?",
}
_TRACKED = {"parity": "parity", "cups": "the ball"}
POOLED = "A point is the mean over the positions since the one before."


def plot(found: Sequence[Line], length: int) -> go.Figure:
    """`length` is that of the training sequences."""
    rows, position = [row for line in found for row in line.rows], itemgetter("position")
    places = draw.column(rows, "position")
    xaxis = ticks.binary(places, ticks.tokens, 9, "Position in the sequence") | {"range": ticks.span(places)}
    floor = rows[0]["chance"] - 0.15 if min(draw.column(rows, "low")) > rows[0]["chance"] - 0.13 else -0.03
    figure = draw.canvas(xaxis=xaxis, yaxis=ACCURACY_AXIS | {"range": [floor, 1.04]}, height=400)
    for line in found:
        recall_line(figure, line.mechanism, line.rows, position, name=line.name, look=line.look)
    chance(figure, rows, position)
    label = {"text": "Trained up to here ", "textposition": "start", "textangle": 0, "xanchor": "right"}
    label |= {"yanchor": "bottom"}
    draw.upright(figure, length, theme.MUTED, "dash", label=label | {"font": {"color": theme.MUTED}})
    return figure


def told(found: Sequence[Line], seeds: bool = True) -> str:
    """Of the last positions. Keeping track is getting at least halfway from chance to always right."""
    best = max((line.rows[-1] for line in found), key=itemgetter("accuracy"))
    what, (top, guess) = _TRACKED[best["task"]], map(percent, (best["accuracy"], best["chance"]))
    if not reaches(best["accuracy"], (1 + best["chance"]) / 2, percent):
        who, it = ("Nothing here keeps", "the best") if len(found) > 1 else ("This model does not keep", "it")
        return f"{who} track of {what} to the end: there {it} gets {top} right, and a guess {guess}."
    rivals = [line for line in found if line.mechanism == "softmax" or line.rows[-1] is best]
    how = "gets" if len(found) > 1 else f"keeps track of {what}, with"
    return lesson(
        contrasted(rivals if len(rivals) == 2 else found, percent, seeds=seeds),
        "past the training length, {more} keeps track of {what} better than {less}: {numbers} at the end.",
        "past the training length, {more} {how} {high} right at the end.",
        what=what,
        how=how,
    )


def figures(chart: Callable[[Result, list[Row]], Chart]) -> Iterator[Figure]:
    """`chart` draws a result's rows of one task."""

    def of_task(task: str, result: Result) -> Chart | None:
        rows = draw.grouped(result.extra["lengths"], "task").get(task)
        return chart(result, rows) if rows else None

    yield Figure("tracking", "What can a state do that softmax cannot?", partial(of_task, "parity"))
    yield Figure("tracking-cups", "Can it follow a ball under three cups?", partial(of_task, "cups"))
