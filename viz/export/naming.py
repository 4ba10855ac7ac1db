"""The user's names for mechanisms, put into a figure that is drawn already."""

import html
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import plotly.graph_objects as go

from ...core.runs import Result, Row
from ..figures import Card, markup, theme, words

Labels = Mapping[str, str]  # by mechanism
Swap = Callable[[str], str]
_SHOWN = ("name", "legendgroup", "text", "ticktext", "hovertext")


def renamed(card: Card, result: Result, labels: Labels) -> Card:
    if not labels:
        return card
    known = {*theme.NAMED, *(row["mechanism"] for row in result.rows)}
    plain = _swap(known, labels, lambda name: [theme.label(name)], str)
    drawn = _swap(known, labels, lambda name: [theme.escape(theme.label(name))], theme.escape)
    said = _swap(known, labels, _in_sentences, words.quoted)
    chart, plot = card.chart, card.plot()
    table = [[_cell(cell, plain) for cell in row] for row in chart.table]
    headings = re.sub(r"[^<>]+(?=</b>)", lambda x: html.escape(plain(html.unescape(x[0]))), chart.html)
    chart = replace(
        chart,
        figure=plot and go.Figure(_throughout(plot, drawn)),
        takeaway=said(chart.takeaway),
        note=said(chart.note),
        table=table,
        html=markup.clean(markup.table(table, result.experiment)) if table else headings,
    )
    return replace(card, chart=chart, rows=labelled(card.rows, labels))


def labelled(rows: list[Row], labels: Labels) -> list[Row]:
    """For a CSV, where `mechanism` stays what the commands take."""

    def label(name: str | None) -> Row:
        return {"label": labels.get(name, theme.label(name))} if labels and name else {}

    return [label(row.get("mechanism")) | row for row in rows]


def _in_sentences(name: str) -> list[str]:
    return [words.named(name), words.capital(words.named(name)), theme.label(name)]


def _swap(known: Iterable[str], labels: Labels, forms: Callable[[str], list[str]], spell: Swap) -> Swap:
    """The other mechanisms stand for themselves, so that “Softmax” is not found within “Softmax, top k”."""
    new = {form: form for name in known for form in forms(name)}
    new |= {form: spell(label) for name, label in labels.items() for form in forms(name)}
    longest_first = "|".join(map(re.escape, sorted(new, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w&#/<])(?:{longest_first})(?!\w)")  # nor within a tag or an entity
    return lambda text: pattern.sub(lambda found: new[found[0]], text)


def _cell(cell: markup.Cell, swap: Swap) -> markup.Cell:
    return cell._replace(text=swap(cell.text))


def _throughout(node: Any, swap: Swap, shown: bool = False) -> Any:
    if isinstance(node, dict):
        return {key: _throughout(value, swap, key in _SHOWN) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_throughout(each, swap, shown) for each in node]
    return swap(node) if shown and isinstance(node, str) else node
