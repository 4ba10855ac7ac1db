"""A table as a Plotly figure, so that it exports as any plot does."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate

from ...core.runs.units import shortened
from ..figures import Cell, theme
from .labels import Plot

MOST_ROWS = 9  # on a slide
_LONGEST = 44  # letters in a cell
_SMALL = 0.75  # of a cell's second line
_LETTER = 0.6  # a letter's width over the type size, in a wide font


def picture(table: Sequence[Sequence[Cell]], width: float, height: float, size: float) -> Plot:
    """Of `width` × `height` pixels, in type of at most `size`. Rows that do not fit are counted instead."""
    head, *body = table
    more = len(body) - MOST_ROWS
    body = body[: MOST_ROWS - 1] if more > 0 else body
    letters = [_letters(*column) for column in zip(head, *body, strict=True)]
    starts = [0, *accumulate(count + 2 for count in letters)]
    body += [[Cell(f"{more + 1:,} more rows are in the CSV", colour=theme.MUTED)]] * (more > 0)
    texts = [[_lines(textwrap.wrap(cell.text, n), cell.small) for cell, n in zip(head, letters, strict=True)]]
    texts += [[_lines([shortened(cell.text, _LONGEST)], cell.small) for cell in row] for row in body]
    depths = list(accumulate(max(text.count("<br>") for text in row) + 1.4 for row in texts))
    size = min(size, width / starts[-1] / _LETTER, height / depths[-1] / 1.3)
    line = min(1.7 * size, height / depths[-1]) / height
    notes, rules = [], []
    for row, own, depth in zip([head, *body], texts, depths, strict=True):
        y = 1 - depth * line
        rules.append({"type": "line", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": {"color": theme.GRID}})
        for cell, text, start in zip(row, own, starts, strict=False):
            font = {"size": size, "color": cell.colour or (theme.MUTED if row is head else theme.INK)}
            place = {"x": start / starts[-1], "y": y, "xanchor": "left", "yanchor": "bottom", "yshift": 3}
            notes.append({"text": text, "font": font, "align": "left", "showarrow": False, **place})
    axis = {"visible": False, "range": [0, 1]}
    return {"data": [], "layout": {"xaxis": axis, "yaxis": {**axis}, "annotations": notes, "shapes": rules}}


def _letters(heading: Cell, *cells: Cell) -> int:
    """A column's width. Its heading may take three lines."""
    wanted = [max(len(cell.text), _SMALL * len(cell.small)) for cell in cells]
    return round(min(_LONGEST, max(*wanted, *map(len, heading.text.split()), len(heading.text) / 2.4, 6)))


def _lines(lines: list[str], small: str) -> str:
    under = f'<span style="font-size:{_SMALL:.0%}">{theme.escape(shortened(small, 58))}</span>'
    return "<br>".join([*map(theme.escape, lines), *[under] * bool(small)])
