"""The text itself, each token shaded by the weight that the query gives it."""

import math
import unicodedata
from html import escape

import numpy as np
import plotly.graph_objects as go

from ....core.runs.result import Result
from .. import Chart, draw, theme, words
from .view import View

_MOST_BUTTONS = 3072  # over all mechanisms
_COLUMNS, _MOST_LINES = 84, 18  # of the picture


def tokens(result: Result) -> Chart:
    view = View(result)
    N, room = len(view.tokens), _MOST_BUTTONS // len(view.mechanisms)
    end = min(N, max(room, view["query"] + room // 8))
    shown = range(max(0, end - room), end)
    peak = max(abs(w) for weights in view.query_weights.values() for w in weights) or 1.0
    strips = "".join(_strip(view, name, shown, peak) for name in view.mechanisms)
    part = f"Only tokens {shown[0]:,} to {shown[-1]:,}, around the query, are shown. " * (len(shown) < N)
    note = (
        f"{view.subject()}{part}Shading follows the square root of the weight, and is full at "
        f"{words.percent(peak)}{'; orange is negative' * view.signed}. Click a token to make it the query."
    )
    markup = f'<div class="strips">{strips}</div>'
    return Chart(_picture(view, peak), view.headed(view.pointing()), note, markup, view.query_rows())


def _shade(weight: float, peak: float) -> float:
    return math.copysign((abs(weight) / peak) ** 0.5, weight)


def _picture(view: View, peak: float) -> go.Figure:
    """The same as a plot, for PNG, SVG and PDF. Where the HTML can be shown, sharpness.css hides this."""
    places = _typeset(view, max(1, _MOST_LINES // len(view.mechanisms) - 1))
    lines, first = max(line for line, _, _ in places.values()) + 2, min(places)
    axis = {"visible": False, "range": [0, _COLUMNS]}
    bottom = max(8, lines * len(view.mechanisms))
    figure = draw.canvas(xaxis=axis, yaxis=axis | {"range": [bottom, -0.5]}, barmode="overlay", bargap=0.15)
    figure.layout.annotations = [
        {
            "x": 0,
            "y": i * lines,
            "xanchor": "left",
            "showarrow": False,
            "text": f"<b>{theme.escape(theme.label(name))}</b>" + f", from token {first:,}" * (first > 0),
        }
        for i, name in enumerate(view.mechanisms)
    ]
    line, base, width = zip(*places.values(), strict=True)
    text = [theme.escape(words.token(view.tokens[t])) for t in places]
    outline = {"color": theme.INK, "width": 2 * (np.array(list(places)) == view["query"])}
    for i, weights in enumerate(view.query_weights.values()):
        # An array, since Plotly checks a list item by item.
        shades = np.array([_shade(weights[t], peak) for t in places], np.float32)
        figure.add_bar(
            x=width,
            y=[i * lines + 1 + each for each in line],
            base=base,
            orientation="h",
            marker={"color": shades, "colorscale": theme.DIVERGING, "cmin": -1, "cmax": 1, "line": outline},
            text=text,
            textposition="inside",
            textangle=0,
            insidetextanchor="middle",
            showlegend=False,
        )
    return figure


def _typeset(view: View, most_lines: int) -> dict[int, tuple[int, int, float]]:
    """Line, column and width of the tokens up to the query: the last `most_lines` lines of them."""
    places, line, column = {}, 0, 0
    for t in range(view["query"] + 1):
        width = 1 + sum(1 + (unicodedata.east_asian_width(c) == "W") for c in words.token(view.tokens[t]))
        if column + width > _COLUMNS:
            line, column = line + 1, 0
        places[t] = line, column, width - 0.15
        column += width
    skipped = max(0, line + 1 - most_lines)
    return {t: (at - skipped, column, width) for t, (at, column, width) in places.items() if at >= skipped}


def _strip(view: View, name: str, shown: range, peak: float) -> str:
    weights, label = view.query_weights[name], escape(theme.label(name))
    buttons = "".join(_button(view, t, weights[t] if t < len(weights) else None, peak) for t in shown)
    return (
        f'<div class="strip"><b style="border-color:{theme.variable(name)}">{label}</b>'
        f'<p role="toolbar" aria-label="{label}: choose the query">{buttons}</p></div>'
    )


def _button(view: View, t: int, weight: float | None, peak: float) -> str:
    text, is_query = view.tokens[t] if view["kind"] == "text" else f" {view.tokens[t]} ", t == view["query"]
    shade = abs(_shade(weight or 0, peak))
    classes = {
        "query": is_query,
        "unseen": weight is None or t < view.first_key,
        "negative": (weight or 0) < 0,
        "strong": shade > 0.8,
    }
    attributes = {
        "class": " ".join(name for name, applies in classes.items() if applies),
        "style": f"--w:{shade:.2f}" if shade >= 0.005 else "",
        "title": "" if weight is None else escape(words.percent(weight)),
        "tabindex": "" if is_query else "-1",  # one tab stop a strip; the arrow keys do the rest
    }
    spelled = "".join(f' {name}="{value}"' for name, value in attributes.items() if value)
    button = f"<button data-set='{{\"query\":{t}}}'{spelled}>{escape(words.running(text))}</button>"
    return button + "<br>" * ("\n" in text)
