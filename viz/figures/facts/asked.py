"""A trained model's recall of the facts in its prompt."""

from typing import Any

import plotly.graph_objects as go

from ....core.mechanisms.table import MODEL
from ....core.runs import Result, Row
from ....core.runs.units import counted, shortened
from .. import Cell, Chart, claims, draw, theme, ticks, words
from ..curves import RECALL_AXIS, last, recall_line
from .reads import heading

_METHOD = "The prompt lists facts as “key: value” and ends on one key; the model picks among your values. "


def _rows(result: Result, task: str) -> list[Row]:
    return [row for row in result.rows if row["task"] == task]


def _label(result: Result, name: str) -> str:
    own = str(result.config["model"]).rstrip("/").rpartition("/")[2]
    return shortened(own, 40) if name == MODEL else theme.label(name)


def _named(result: Result, name: str) -> str:
    return _label(result, name) if name == MODEL else words.named(name)


def _curves(result: Result, rows: list[Row], key: str, xaxis: dict[str, Any]) -> go.Figure:
    figure = draw.canvas(xaxis=xaxis, yaxis=RECALL_AXIS, height=380)
    for name, own in draw.grouped(rows).items():
        recall_line(figure, name, own, lambda row: row[key], name=_label(result, name))
    return figure


def against_count(result: Result) -> Chart:
    rows, absent = _rows(result, "count"), _rows(result, "absent")
    counts, longest = draw.column(rows, "facts"), last(rows, "facts")
    figure = _curves(result, rows, "facts", ticks.binary(counts, "{:,}".format, 9, "Facts in the prompt"))
    best = max(longest, key=lambda row: row["accuracy"])
    found = claims.contrast(claims.points(longest), words.whole_percent, name=lambda x: _named(result, x))
    against = ""
    if absent:  # it is measured last
        unaided = max(draw.column(absent, "accuracy"))
        draw.guide(figure, "Fact left out", [min(counts), max(counts)], [unaided] * 2)
        against = f", against {unaided:.0%} when the fact is left out" * (len(longest) == 1)
    most, distinct = result.extra["most"], result.extra["distinct"]
    note = (
        f"{_METHOD}“Fact left out” is what {'it' if len(longest) == 1 else 'the best twin'} knows or guesses "
        f"after the longest list without it. At least {counted(rows[0]['reads'], 'question')} a point, "
        f"with 95% intervals. The longest prompts have about {best['length']:,} tokens."
    )
    note += f" Only {most:,} of your {distinct:,} facts fit in the context at once." * (most < distinct)
    takeaway = claims.lesson(
        found,
        "from the longest list drawn, {more} recalls more than {less}: {numbers}.",
        "from the longest list drawn, {more} recalls {high}{against}.",
        against=against,
    )
    return Chart(figure, takeaway, note, rows=rows + absent)


def against_position(result: Result) -> Chart | None:
    if not (rows := _rows(result, "position")) or rows[0]["facts"] == 1:
        return None
    count = rows[0]["facts"]
    xaxis = {"title": {"text": "Place in the list; the question comes last"}, "range": [0.5, count + 0.5]}
    ends = {name: (own[0], own[-1]) for name, own in draw.grouped(rows).items()}
    figure = _curves(result, rows, "position", xaxis | ({"dtick": 1} if count <= 8 else {}))
    if len(ends) > 1:  # their bands would hide the lines
        figure.data = [trace for trace in figure.data if not trace.fill]
    apart = {x: (a, b) for x, (a, b) in ends.items() if not claims.level(claims.point(a), claims.point(b))}
    takeaway = "The start and the end of the list are level within noise, with this many questions."
    if all(first is final for first, final in ends.values()):
        takeaway = claims.not_measured("every question was about one part of the list")
    if apart:
        name = max(apart, key=lambda name: abs(apart[name][0]["accuracy"] - apart[name][1]["accuracy"]))
        first, final = (row["accuracy"] for row in apart[name])
        takeaway = (
            f"The place matters{' most' * (len(ends) > 1)} to {_named(result, name)}: it recalls "
            f"{first:.0%} of the earliest facts and {final:.0%} of the latest."
        )
    spread = f"A point has at least {counted(min(draw.column(rows, 'reads')), 'question')}."
    spread += " Bands are 95% intervals." * (len(ends) == 1)
    note = f"{_METHOD}Each question lists {counted(count, 'fact')} in a fresh order. {spread}"
    return Chart(figure, takeaway, note, rows=rows)


def _right(row: Row) -> Cell:
    return Cell(f"{round(row['accuracy'] * row['reads']):,} of {row['reads']:,}")


def table(result: Result) -> Chart | None:
    if not (rows := _rows(result, "fact")):
        return None
    facts, distinct = draw.grouped(rows, "line").values(), result.extra["distinct"]
    labels = [_label(result, name) for name in draw.grouped(rows)]
    back = sum(any(draw.column(own, "accuracy")) for own in facts)
    takeaway = f"Of the {counted(len(facts), 'fact')} asked for, {back:,} came back at least once."
    note = f"Right answers with {counted(rows[0]['facts'], 'fact')} in the prompt."
    note += f" These are a sample of your {distinct:,}." * (len(facts) < distinct)
    cells = [[Cell("Fact"), *map(Cell, labels)], *([heading(own[0]), *map(_right, own)] for own in facts)]
    return Chart(None, takeaway, note, rows=rows, table=cells)
