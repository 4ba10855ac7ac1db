"""Results and figures in a notebook."""

from html import escape

import plotly.graph_objects as go

from ...core.runs import Result
from ..figures import cards
from . import documents
from .fitting import fitted
from .slide import Style, poster


def figure(result: Result, name: str | None = None, *, slide: bool = False, dark: bool = False) -> go.Figure:
    """The result's figure called `name`, or its first plot, with the takeaway and provenance drawn in."""
    style = Style(slide, dark)
    return go.Figure(poster(fitted(result, name, style), style))


def html(result: Result) -> str | None:
    """Its figures, in a frame that keeps their scripts and styles apart from the notebook's."""
    if not (drawn := cards(result)):
        return None
    source = escape(documents.page(drawn, Style()))
    return f'<iframe srcdoc="{source}" title="linlens" style="width:100%;height:560px;border:0"></iframe>'
