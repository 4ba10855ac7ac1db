"""The lines of trained models: one for each mechanism, pattern of layers and largest β."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.experiments.options import PATTERNS
from ...core.experiments.train.config import TRACKING
from ...core.runs import Result, Row
from ...core.runs.units import counted
from . import draw, theme
from .claims import Contrast, Spell, by_seed, contrast, point
from .words import listing, named

TASKS = {
    "plain": "Plain MQAR",
    "filler": "With filler",
    "overwrite": "With overwriting",
    "parity": "Parity",
    "cups": "Three cups",
    "text": "All tokens",
    "repeated": "Repeated tokens",
}
# For the lines of one mechanism, which share its colour.
_DASHES = "solid", "dot", "dash", "dashdot", "longdash"
_MARKERS = "diamond", "circle-open", "square", "triangle-up-open", "star", "x-open", "pentagon", "cross-open"


class Line(NamedTuple):
    mechanism: str
    name: str  # in a legend
    said: str  # in a sentence
    look: theme.Look
    rows: list[Row]


def key(row: Row) -> tuple[str, int, int]:
    """A result from before there were patterns or a choice of β states neither."""
    return row["mechanism"], PATTERNS.get(row.get("pattern") or "", 0), row.get("max_beta") or 0


def lines(rows: Sequence[Row], patterns: bool = True) -> list[Line]:
    """Without `patterns`, a line runs through all of them."""
    return [line for own in draw.grouped(rows).values() for line in _of_mechanism(own, patterns)]


def _of_mechanism(rows: list[Row], patterns: bool) -> Iterator[Line]:
    found: dict[tuple[str, int, int], list[Row]] = {}
    for row in rows:
        found.setdefault(key(row if patterns else row | {"pattern": None}), []).append(row)
    keys = sorted(found, key=lambda each: (-each[2], each[1]))
    tells_beta = keys[0][2] > 1 or rows[0]["task"] in TRACKING
    for index, (mechanism, period, beta) in enumerate(keys):
        look = theme.look(mechanism)
        if len(keys) > 1:
            look = replace(look, dash=_DASHES[index % len(_DASHES)], marker=_MARKERS[index % len(_MARKERS)])
        ratio, reach = f"{period - 1} : 1" * bool(period), f"β up to {beta}" * bool(beta and tells_beta)
        name = ", ".join(filter(None, [theme.label(mechanism), reach, ratio]))
        said = named(mechanism) + f" with {reach}" * bool(reach) + f" in a {ratio} hybrid" * bool(ratio)
        yield Line(mechanism, name, said, look, found[mechanism, period, beta])


def contrasted(
    found: Sequence[Line], spell: Spell, column: str = "accuracy", seeds: bool = True
) -> Contrast | None:
    """Of each line's last row, if possible against softmax. `seeds` is whether they make its band."""
    return (by_seed if seeds else contrast)(
        {x.said: point(x.rows[-1], column) for x in found}, spell, named("softmax"), str
    )


def settings(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """By the title of their plot. Only models of one task and size share a plot."""
    return {
        f"{TASKS[task]}, d = {dim}": own
        for task, of_task in draw.grouped(rows, "task").items()
        for dim, own in sorted(draw.grouped(of_task, "dim").items())
    }


def method(result: Result) -> str:
    """How a sweep's models were trained."""
    config, missing = result.config, result.extra["missing"]
    rates = listing([f"{rate:g}" for rate in config["learning_rates"]])
    seeds = f"The mean of {config['seeds']} seeds" if config["seeds"] > 1 else "One seed"
    rate = f"whichever of {rates} validated best" if len(config["learning_rates"]) > 1 else rates
    pairs = f"{config['pairs']} pairs in " if config["pairs"] else ""
    data = "held-out text" if config.get("texts") else "fresh sequences"
    note = (
        f"Models of {counted(config['layers'], 'layer')}, {pairs}{config['length']} tokens, "
        f"{config['steps']:,} steps. {seeds}, on {data}; the learning rate is {rate}."
    )
    if missing:
        names = [named(name) for name in draw.grouped(missing)]
        note += f" Not trained in every setting: {listing(names)}."
    return note
