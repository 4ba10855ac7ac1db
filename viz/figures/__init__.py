"""Figures are pure functions of a result. The module named after an experiment lists its `FIGURES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import plotly.graph_objects as go

from ...core.experiments import experiment
from ...core.runs import InputError, Result, Row, brief, damaged
from . import markup
from .markup import Cell
from .only import held, narrowed

STOPPED = "stopped early"
_MADE = ("model", "training", "backend", "device", "dtype", "seed", "fallback")
_TRAINING = {"trained + untrained swap": "trained head beside an untrained swap"}


@dataclass(frozen=True)
class Chart:
    """What a figure's function returns. Every string but `html` is plain text."""

    figure: go.Figure | None
    takeaway: str  # the lesson, then at most two numbers; computed, and true of any result
    note: str = ""  # small print: method, pooling, what to click
    html: str = ""  # a token strip, shown above the plot
    rows: list[Row] | None = None  # the plotted data for the CSV, where that is not the result's rows
    calculated: bool = False  # from a formula alone, so the run's device and seed say nothing of it
    unpicked: bool = False  # it chooses its own mechanisms, whichever were picked
    table: Sequence[Sequence[Cell]] = ()  # in place of a plot, with its headings first


Names = Sequence[str] | None  # None is all of them
Draw = Callable[[Result], Chart | None]  # None where the figure does not apply to the result


@dataclass(frozen=True)
class Figure:
    name: str  # used in links and flags, so it never changes
    question: str
    draw: Draw
    wide: bool = False  # takes a whole row of the page
    when: Callable[[Result], Any] = lambda result: True  # the results that it is for


@dataclass(frozen=True)
class Card:
    """A drawn figure with everything that is shown around it."""

    name: str
    question: str
    wide: bool
    chart: Chart
    provenance: str
    rows: list[Row]
    lead: str = ""  # a sentence before the takeaway, in a step of the story
    step: dict[str, Any] | None = None  # in place of the chart: a step on the stage, which a browser draws

    @property
    def said(self) -> str:
        return f"{self.lead} {self.chart.takeaway}".strip()

    def plot(self) -> dict[str, Any] | None:
        """The Plotly figure as JSON, without a template."""
        if self.chart.figure is None:
            return None
        plot = self.chart.figure.to_plotly_json()
        plot["layout"].pop("template", None)
        return plot

    def to_dict(self) -> dict[str, Any]:
        """The card as `static/figure.js` draws it."""
        around = {name: getattr(self, name) for name in ("name", "question", "wide", "provenance")}
        inside = {name: getattr(self.chart, name) for name in ("note", "html")}
        return {
            **around,
            **inside,
            "takeaway": self.said,
            "plot": self.plot(),
            **({"step": self.step} if self.step else {}),
        }


def figures(name: str) -> Sequence[Figure]:
    return import_module(f"{__name__}.{experiment(name).name}").FIGURES


def cards(result: Result, names: Names = None, only: Names = None) -> list[Card]:
    """The figures that apply to `result`, or those in `names`, drawn with all mechanisms or `only` some."""
    drawn = []
    for each in figures(result.experiment):
        if (names is not None and each.name not in names) or not each.when(result):
            continue
        try:
            part = result if only is None else narrowed(result, only)
            chart = each.draw(part)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise damaged(f"{each.name!r} cannot be drawn ({brief(error)})") from error
        if chart is None:
            continue
        part = result if chart.unpicked else part
        some, every = len(held(part)), len(held(result))
        note = chart.note.strip() + f" {some} of the {every} mechanisms that ran are drawn." * (some < every)
        html = markup.table(chart.table, result.experiment) if chart.table else chart.html
        chart = replace(chart, note=note, html=markup.clean(html))
        rows = part.rows if chart.rows is None else chart.rows
        made = provenance_line(part, chart.calculated)
        drawn.append(Card(each.name, each.question, each.wide, chart, made, rows))
    return drawn


def card(result: Result, name: str | None = None, only: Names = None) -> Card:
    """The figure called `name`, or else the first that has a plot."""
    if name is not None and (found := cards(result, [name], only)):
        return found[0]
    drawn = cards(result, None, only)
    if not drawn:
        raise InputError("this result holds nothing to draw")
    if name is not None:
        raise InputError(f"this result has no figure {name!r}; it has {', '.join(c.name for c in drawn)}")
    return next((each for each in drawn if each.chart.figure is not None), drawn[0])


def provenance_line(result: Result, calculated: bool = False) -> str:
    made = result.provenance
    when = f"{'Recorded' if made.get('recorded') else 'Live run'} {made.get('date', '')}".strip()
    if calculated:
        return f"{when} · calculated from the shape, not measured"
    parts = [
        when,
        made.get("stopped") and STOPPED,
        ", a ".join(str(made[key]) for key in ("model", "size") if made.get(key)),
        made.get("charset") and f"file read as {made['charset']}",
        _TRAINING.get(training := str(made.get("training", "")), training),
        "beta" in made and _beta(made),
        made.get("backend") and f"{made['backend']} backend",
        made.get("device"),
        made.get("dtype"),
        "seed" in made and f"seed {made['seed']}",
        made.get("chosen"),
        made.get("fallback"),
    ]
    return " · ".join(str(part) for part in parts if part)


def how_made(made: Row, calculated: bool = False) -> Row:
    """The columns that end each row of a CSV."""
    how = {name: made[name] for name in _MADE if name in made and not calculated}
    how |= {"origin": "recorded" if made.get("recorded") else "live", "date": made.get("date")}
    return how | {"run": STOPPED if made.get("stopped") else "complete"}


def _beta(made: Row) -> str:
    beta, swapped = made["beta"], made.get("swapped_beta")
    said = f"= {beta:g}" if isinstance(beta, int | float) else "from the file" if beta == "file" else beta
    return f"delta rule β {said}" + (f", and {swapped:g} where swapped" if isinstance(swapped, float) else "")
