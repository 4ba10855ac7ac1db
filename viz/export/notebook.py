"""Results and figures in a notebook."""

import plotly.graph_objects as go

from ...core.runs.errors import InputError
from ...core.runs.result import Result
from ..figures import card, cards
from . import documents
from .slide import Style, poster


def figure(result: Result, name: str | None = None, *, slide: bool = False, dark: bool = False) -> go.Figure:
    """The result's figure called `name`, or its first plot, with the takeaway and provenance drawn in."""
    drawn = card(result, name)
    if (plot := poster(drawn, Style(slide, dark))) is None:
        raise InputError(f"{drawn.name} is text or a table, not a plot; display the result itself to see it")
    return go.Figure(plot)


def html(result: Result) -> str | None:
    drawn = cards(result)
    return documents.frame(drawn) if drawn else None
