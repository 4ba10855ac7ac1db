"""Recall against how much is stored, and against the bytes that store it."""

import math
from operator import itemgetter

from ....core.experiments.recall.ladder import half_point
from ....core.runs import units
from ....core.runs.result import Result, Row
from .. import Chart, draw, ticks
from ..curves import by_width, has_state, last, ranked, recall_curves, whole_percent
from ..words import listing, named
from .method import method, softmax_blur

_ENOUGH = 0.9


def pairs(result: Result) -> Chart:
    axis = {
        "title": {"text": "Pairs stored"},
        **ticks.binary(
            draw.column(result.rows, "pairs"), ticks.tokens, most=5 if len(result.config["dims"]) > 2 else 7
        ),
    }
    figure = recall_curves(by_width(result.rows), itemgetter("pairs"), axis)
    widest = last(result.rows, "dim")
    halves = {name: half for name, own in draw.grouped(widest).items() if (half := half_point(own))}
    most = last(widest, "pairs")
    others = {row["mechanism"]: row["accuracy"] for row in most if row["mechanism"] not in halves}
    said = []
    if halves:
        said.append(f"the pairs that fit before half are lost: {ranked(halves, lambda n: f'{n:,.0f}')}")
    if others:
        said.append(f"recall at {most[0]['pairs']:,} pairs: {ranked(others, whole_percent)}")
    takeaway = f"At d = {widest[0]['dim']}, {said[0]}." + "".join(f" R{each[1:]}." for each in said[1:])
    blur = (
        "Plain elu+1 fails from blur, not from a full state: subtract the mean value and it holds far more."
    )
    both = {"elu", "elu_centred"} <= halves.keys() and halves["elu_centred"] > 1.5 * halves["elu"]
    return Chart(figure, takeaway, method(result, *[blur] * both, *softmax_blur(result)))


def verdict(result: Result) -> Chart:
    rows = result.rows
    axis = {
        "title": {"text": "Memory for one head"},
        **ticks.binary(draw.column(rows, "state_bytes"), units.size),
    }
    figure = recall_curves({"": rows}, itemgetter("state_bytes"), axis, height=440)
    figure.update_traces(showlegend=False, selector={"name": "Chance"})
    for trace in figure.select_traces(lambda trace: bool(trace.meta and "mechanism" in trace.meta)):
        own = sorted(draw.grouped(rows)[trace.meta["mechanism"]], key=itemgetter("state_bytes"))
        trace.text = [f"d = {row['dim']}, {units.size(row['state_bytes'])}" for row in own]
        trace.hovertemplate = "%{text}: %{y:.1%}"
    note = (
        f"Each line runs over d = {listing([str(dim) for dim in sorted(result.config['dims'])])}. "
        "The dotted floor is chance. A state counts 4 bytes a number, and a KV cache 2. "
        "The cache grows with the pairs; a state does not."
    )
    return Chart(figure, _verdict(rows), method(result, note, *softmax_blur(result)))


def _verdict(rows: list[Row]) -> str:
    stored = f"{rows[0]['pairs']:,} pairs"
    cheapest: dict[str, float] = {}
    for row in rows:
        if row["accuracy"] >= _ENOUGH:
            cheapest[row["mechanism"]] = min(row["state_bytes"], cheapest.get(row["mechanism"], math.inf))
    if not cheapest:
        best = max(rows, key=itemgetter("accuracy"))
        return (
            f"No size here recalls {_ENOUGH:.0%} of {stored}. The best is {named(best['mechanism'])}, "
            f"with {best['accuracy']:.0%} in {units.size(best['state_bytes'])}."
        )
    least = ranked({name: -size for name, size in cheapest.items()}, lambda size: units.size(-size))
    states = {row["mechanism"] for row in rows if has_state(row["mechanism"])}
    short = len(states - cheapest.keys())
    rest = f" Of the {len(states)} fixed states, {short} fall short at every size." if short > 1 else ""
    return f"The least memory tried that recalls {_ENOUGH:.0%} of {stored}: {least}.{rest}"
