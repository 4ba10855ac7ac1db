"""What the figures of trained twins share: a bar for each twin, and their scores against length."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Row
from . import claims, draw, theme, ticks, words
from .curves import last
from .glossary import GLOSSES


def bars(figure: go.Figure, values: Mapping[str, float], labels: Sequence[str], **trace: Any) -> None:
    """One lying bar for each twin, with its label at the end. The y axis is `names_axis`."""
    texts = {"text": list(map(theme.escape, labels)), "textposition": "outside", "cliponaxis": False}
    colours = [theme.look(name).colour for name in values]
    draw.lying(figure, list(values.values()), colours, hoverinfo="skip", **texts, **trace)


def explained_bars(values: Mapping[str, float], labels: Sequence[str], x: str, end: float) -> go.Figure:
    """Bars under their twins' names and what those mean. That takes no width, so it also suits a phone."""
    yaxis = {"visible": False, "range": [len(values) - 0.7, -0.75]}
    xaxis = {"tickformat": ".0%", "range": [1.3 * min(0, *values.values()), end], "showgrid": False}
    figure = draw.canvas(x, xaxis=xaxis, yaxis=yaxis, height=80 + 52 * len(values))
    bars(figure, values, labels, width=0.4)
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "showarrow": False}
    figure.layout.annotations = [dict(place, text=_explained(x), y=i - 0.17) for i, x in enumerate(values)]
    return figure


def _explained(name: str) -> str:
    label = f"<b>{theme.escape(theme.label(name))}</b>"
    return f"{label}: {GLOSSES[name]}" if name in GLOSSES else label


def names_axis(names: Sequence[str]) -> dict[str, Any]:
    return ticks.listed([theme.escape(theme.label(name)) for name in names])


def curves(rows: Sequence[Row], x: str, y: str, **trace: Any) -> go.Figure:
    """Each twin's score against length, in a band that spans its seeds."""
    figure = draw.canvas(x, y, yaxis_tickformat=".0%", yaxis_rangemode="tozero")
    figure.update_layout(xaxis=ticks.binary(draw.column(rows, "length"), "{:,}".format, most=8))
    for name, own in draw.grouped(rows).items():
        draw.line(figure, name, *draw.columns(own, "length", "score", "low", "high"), **trace)
    return figure


def furthest(rows: Sequence[Row], task: str) -> str:
    """Who leads at the greatest length. Leaders score half of the best or more, and beat the rest."""
    scores = claims.points(last(rows, "length"), "score")
    best = max(scores.values())
    leaders = [name for name, score in scores.items() if claims.reaches(score, best.value / 2)]
    rest = [score for name, score in scores.items() if name not in leaders]
    if rest and all(claims.greater(scores[name], each, words.percent) for name in leaders for each in rest):
        who, lead = words.listing(list(map(words.named, leaders))), "leads" if len(leaders) == 1 else "lead"
        most = words.percent(max(each.high for each in rest))
        return words.capital(f"{who} {lead} at {task}, where no other scores above {most}.")
    return claims.lesson(
        claims.contrast(scores, words.percent),
        "{more} does better than {less} at {task}: {numbers}.",
        "{more} scores {high} at {task}.",
        task=task,
    )


def recall(rows: Sequence[Row], **trace: Any) -> tuple[go.Figure, str]:
    """The curves for a name, and their takeaway."""
    figure = curves(rows, "Tokens since the name", "Probability of the name's first token", **trace)
    return figure, furthest(rows, "recalling a name from furthest back")


def seeds_note(rows: Sequence[Row], spread: str = "bands") -> str:
    """A row's score is of its first seed. `spread` names the marks that show the others."""
    if all(row["low"] == row["high"] for row in rows):
        return "One training seed."
    return f"Of the first training seed; {spread} span all seeds."
