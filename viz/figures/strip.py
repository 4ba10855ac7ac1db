"""A text with each token shaded: as buttons for the page, and as a plot for PNG, SVG and PDF."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from . import draw, theme, words

_COLUMNS, _MOST_LINES = 84, 18  # of the plot
_SPECIAL = re.compile(r"<.+>|\[start\]")  # a start token's name says nothing of the text's direction


Place = tuple[int, float, float]  # a token's line, column and width in the plot


class Token(NamedTuple):
    position: int
    text: str
    shade: float  # from −1, full orange, to 1, full blue
    title: str = ""  # under the pointer
    mark: str = ""  # a class of strip.css: unseen or repeated


class Strip(NamedTuple):
    mechanism: str
    label: str
    tokens: Sequence[Token]


def buttons(strips: Sequence[Strip], option: str, chosen: int) -> str:
    """A click on a token sets `option` to its position."""
    way = _direction(strips[0].tokens)
    parts = (
        f'<div class="strip"><b style="border-color:{theme.variable(each.mechanism)}">{escape(each.label)}'
        f'</b><p role="toolbar" dir="{way}" aria-label="{escape(each.label)}: choose the {option}">'
        f"{''.join(_run(run, own, way, option, chosen) for own, run in _runs(each.tokens, way))}</p></div>"
        for each in strips
    )
    return f'<div class="strips">{"".join(parts)}</div>'


def _direction(tokens: Sequence[Token]) -> str:
    return words.direction("".join(t.text for t in tokens if not _SPECIAL.fullmatch(t.text))) or "ltr"


def _runs(tokens: Sequence[Token], way: str) -> list[tuple[str, list[Token]]]:
    """Stretches of one direction. A browser cannot find them itself, since it takes each button as a box.

    Digits run left to right. Spaces and punctuation go with the text, unless they stand inside a stretch.
    """
    ways = [words.direction(t.text) or ("ltr" if t.text.strip().isdigit() else None) for t in tokens]
    before, after = _carried(ways), _carried(ways[::-1])[::-1]
    settled = (a if a and a == b else way for a, b in zip(before, after, strict=True))
    return [
        (own, [t for _, t in run]) for own, run in groupby(zip(settled, tokens, strict=True), itemgetter(0))
    ]


def _carried(ways: list[str | None]) -> list[str | None]:
    last = None
    return [last := own or last for own in ways]


def _run(tokens: list[Token], own: str, way: str, option: str, chosen: int) -> str:
    markup = "".join(_button(token, option, token.position == chosen) for token in tokens)
    return markup if own == way else f'<span dir="{own}">{markup}</span>'


def _button(token: Token, option: str, is_chosen: bool) -> str:
    shade = abs(token.shade)
    classes = {"query": is_chosen, token.mark: token.mark, "negative": token.shade < 0, "strong": shade > 0.8}
    attributes = {
        "class": " ".join(name for name, applies in classes.items() if applies),
        "style": f"--w:{shade:.2f}" if shade >= 0.005 else "",
        "title": escape(token.title),
        "tabindex": "" if is_chosen else "-1",  # one tab stop a strip; the arrow keys do the rest
    }
    spelled = "".join(f' {name}="{value}"' for name, value in attributes.items() if value)
    sets = f"data-set='{{\"{option}\":{int(token.position)}}}'"
    line_end = "<br>" * ("\n" in token.text)
    return f"<button {sets}{spelled}>{escape(words.running(token.text))}</button>{line_end}"


def picture(strips: Sequence[Strip], chosen: int) -> go.Figure:
    """The last lines of strips of one text. Where the buttons can be shown, strip.css hides this."""
    places = _typeset(strips[0].tokens, max(1, _MOST_LINES // len(strips) - 1))
    line, base, width = zip(*_in_reading_order(places, strips[0].tokens), strict=True)
    lines, axis = line[-1] + 2, {"visible": False, "range": [0, _COLUMNS]}
    bottom = max(8, lines * len(strips))
    figure = draw.canvas(xaxis=axis, yaxis=axis | {"range": [bottom, -0.5]}, barmode="overlay", bargap=0.15)
    headings = []
    for i, each in enumerate(strips):
        tokens = each.tokens[-len(places) :]
        first = tokens[0].position
        heading = f"<b>{theme.escape(each.label)}</b>" + f", from token {first:,}" * (first > 0)
        headings.append({"x": 0, "y": i * lines, "xanchor": "left", "showarrow": False, "text": heading})
        # Arrays, since Plotly checks a list item by item.
        shades = np.array([token.shade for token in tokens], np.float32)
        outline = {"color": theme.INK, "width": np.array([2 * (t.position == chosen) for t in tokens])}
        figure.add_bar(
            x=width,
            y=[i * lines + 1 + at for at in line],
            base=base,
            orientation="h",
            marker={"color": shades, "colorscale": theme.DIVERGING, "cmin": -1, "cmax": 1, "line": outline},
            text=[_label(token) for token in tokens],
            textposition="inside",
            textangle=0,
            insidetextanchor="middle",
            showlegend=False,
        )
    figure.layout.annotations = headings
    return figure


def _in_reading_order(places: list[Place], tokens: Sequence[Token]) -> list[Place]:
    """Mirror the stretches that run against the text, and then all of it if that runs right to left."""
    way, left, found = _direction(tokens), iter(places), []
    for own, run in _runs(tokens[-len(places) :], way):
        for _, group in groupby([next(left) for _ in run], itemgetter(0)):
            row = list(group)
            found += row if own == way else _mirrored(row, row[0][1] + row[-1][1] + row[-1][2])
    return found if way == "ltr" else _mirrored(found, _COLUMNS)


def _mirrored(places: list[Place], ends: float) -> list[Place]:
    return [(line, ends - column - width, width) for line, column, width in places]


def _label(token: Token) -> str:
    text = theme.escape(words.token(token.text))
    return f"<u>{text}</u>" if token.mark == "repeated" else text


def _typeset(tokens: Sequence[Token], most_lines: int) -> list[Place]:
    """The places of the tokens on the last `most_lines` lines."""
    places, line, column = [], 0, 0
    for token in tokens:
        width = 1 + sum(1 + (unicodedata.east_asian_width(c) == "W") for c in words.token(token.text))
        if column + width > _COLUMNS:
            line, column = line + 1, 0
        places.append((line, column, width - 0.15))
        column += width
    skipped = max(0, line + 1 - most_lines)
    return [(at - skipped, column, width) for at, column, width in places if at >= skipped]
