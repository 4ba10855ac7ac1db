"""What the figures of trained twins share: a bar for each twin, their scores against length, and seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Row
from . import claims, draw, theme, ticks, words
from .curves import last


def bars(figure: go.Figure, values: Mapping[str, float], labels: Sequence[str], **trace: Any) -> None:
    """One lying bar for each twin, with its label at the end. The y axis is `names_axis`."""
    texts = {"text": list(map(theme.escape, labels)), "textposition": "outside", "cliponaxis": False}
    colours = [theme.look(name).colour for name in values]
    draw.lying(figure, list(values.values()), colours, hoverinfo="skip", **texts, **trace)


def whiskers(figure: go.Figure, rows: Sequence[Row], labels: Sequence[str], **trace: Any) -> None:
    """From a bar's highest seed back to its lowest. They carry the labels, which so stand clear of them."""
    spans = {"array": [0] * len(rows), "arrayminus": [row["high"] - row["low"] for row in rows]}
    figure.add_scatter(
        x=draw.column(rows, "high"),
        text=[f"  {label}" for label in labels],
        error_x={"symmetric": False, "color": theme.INK, "thickness": 1.5, "width": 3, **spans},
        mode="text",
        textposition="middle right",
        cliponaxis=False,
        hoverinfo="skip",
        showlegend=False,
        **{"y": list(range(len(rows)))} | trace,
    )


def names_axis(names: Sequence[str]) -> dict[str, Any]:
    return ticks.listed([theme.escape(theme.label(name)) for name in names])


def length_axis(rows: Sequence[Row], title: str) -> dict[str, Any]:
    return ticks.binary(draw.column(rows, "length"), "{:,}".format, 8, title)


def curve(figure: go.Figure, rows: Sequence[Row], **trace: Any) -> None:
    """A twin's score against length, in a band that spans its seeds."""
    draw.line(figure, rows[0]["mechanism"], *draw.columns(rows, "length", "score", "low", "high"), **trace)


def curves(rows: Sequence[Row], x: str, y: str, **trace: Any) -> go.Figure:
    figure = draw.canvas(y=y, xaxis=length_axis(rows, x), yaxis_tickformat=".0%", yaxis_rangemode="tozero")
    for own in draw.grouped(rows).values():
        curve(figure, own, **trace)
    return figure


def furthest(rows: Sequence[Row], task: str) -> str:
    """A takeaway about the greatest length."""
    patterns = "{more} does better than {less} at {task}: {numbers}.", "{more} scores {high} at {task}."
    found = claims.by_seed(claims.points(last(rows, "length"), "score"), words.whole_percent)
    return claims.lesson(found, *patterns, task=task)


def recall(rows: Sequence[Row], **trace: Any) -> tuple[go.Figure, str]:
    """The curves for a name, and their takeaway."""
    figure = curves(rows, "Tokens since the name", "Probability of the name's first token", **trace)
    return figure, furthest(rows, "recalling a name from furthest back")


def seeds_note(rows: Sequence[Row], spread: str = "bands") -> str:
    """`spread` names the marks that show the seeds. A stored score with no `statistic` is of the first."""
    if all(row["low"] == row["high"] and row.get("seeds", 1) == 1 for row in rows):
        return "One training seed."
    if rows[0].get("statistic") != "mean":
        return f"Of the first training seed; {spread} span all seeds."
    fewest, most = (pick(draw.column(rows, "seeds")) for pick in (min, max))
    count = f"{fewest} to " * (fewest < most) + str(most)
    return f"The mean of {count} models, trained with different random seeds; {spread} span those seeds."
