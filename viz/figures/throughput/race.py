"""Prefill, training and decode against softmax, with the crossover."""

import math
from collections.abc import Sequence

import plotly.graph_objects as go

from ....core.experiments.throughput.crossover import crossover, roughly, speedups
from ....core.runs import Result, Row, units
from .. import Chart, draw, theme, ticks
from ..claims import contrast, greater, lesson, not_measured
from ..curves import last
from ..words import capital, listing, named
from . import lines

Contender = tuple[Row, dict[int, float]]
_BAND = "Medians, with bands from the 10th to the 90th percentile; hover for each point's error."


def race(result: Result, mode: str) -> Chart | None:
    rows = lines.select(result, mode)
    if not rows:
        return None
    series = lines.by_backend(rows)
    if mode == "decode":
        figure = lines.plot(series, "ms", "Time for one token", units.duration, x_title="Context (tokens)")
    else:
        figure = lines.plot(series, "tokens_per_second", "Tokens a second", ticks.count)
    found = contenders(rows, mode)
    crossings = {name: at for name, (_, ratios) in found.items() if (at := crossover(ratios).length)}
    for name, length in crossings.items():
        _mark(figure, length, theme.look(name).colour, draw.column(rows, "length") if len(found) == 1 else [])
    each = listing([f"{roughly(at):,} tokens for {named(name)}" for name, at in crossings.items()])
    marked = f"An upright line is the length beyond which it stays faster than softmax: {each}." * bool(each)
    return lines.chart(figure, _takeaway(rows, found), rows, marked, *_method(rows, mode), _BAND)


def contenders(rows: Sequence[Row], mode: str) -> dict[str, Contender]:
    """A row of each mechanism's line, Triton's if that ran, and its speedups. States come first."""
    ours = [row for row in lines.timed(rows) if row["mechanism"] != "softmax" and row["mode"] == mode]
    order = {"triton": 0, "torch": 1, "fla": 2}
    found: dict[str, Contender] = {}
    for row in sorted(ours, key=lambda row: (lines.is_softmax(row), order[row["backend"]])):
        name = row["mechanism"]
        if name not in found and (ratios := speedups(rows, mode, name, [row["backend"]])):
            found[name] = row, ratios
    return found


def _takeaway(rows: list[Row], found: dict[str, Contender]) -> str:
    if not found:
        return _without_softmax(lines.timed(rows))
    leads = {name: _leads(rows, *each) for name, each in found.items()}
    spoken = {name: lines.spoken(rows, row) for name, (row, _) in found.items()}
    if len(found) == 1:
        return next(_duel(spoken[name], found[name][1], leads[name]) for name in found)

    def listed(names: list[str]) -> str:
        whole = len(names) == len(found) and all(spoken[name] == named(name) for name in names)
        return "all of these" if whole else listing([spoken[name] for name in names])

    ahead, tied, behind = ([name for name in found if leads[name][-1] == end] for end in (1, 0, -1))
    said = []
    if ahead and all(set(leads[name]) == {1} for name in ahead):
        said.append(f"At every length timed, softmax is slower than {listed(ahead)}.")
    elif ahead:
        crossed = [crossover(found[name][1]) for name in ahead]
        starts = [roughly(each.length or each.after or 0) for each in crossed]
        low, high = min(starts), max(starts)
        since = f"each from a length between about {low:,} and" if low < high else "from about"
        said.append(
            f"On the longer texts timed, softmax is slower than {listed(ahead)}, {since} {high:,} tokens."
        )
    for names, how in ((behind, "faster than"), (tied, "level, within noise, with")):
        said += [f"At the longest length timed, softmax is {how} {listed(names)}."] * bool(names)
    return " ".join(said)


def _leads(rows: list[Row], own: Row, ratios: dict[int, float]) -> list[int]:
    """At each length: 1 if the line of `own` is faster than softmax, −1 if it is slower, 0 within noise."""
    ms = {(row["mechanism"], row["backend"], row["length"]): lines.time(row) for row in lines.timed(rows)}
    pairs = [(ms["softmax", "torch", n], ms[own["mechanism"], own["backend"], n]) for n in ratios]
    return [greater(theirs, ours) - greater(ours, theirs) for theirs, ours in pairs]


def _duel(who: str, ratios: dict[int, float], leads: list[int]) -> str:
    found, gain = crossover(ratios), ratios[max(ratios)]
    if leads[-1] == 0:
        return capital(f"{who} and softmax are level within noise on the longest text timed.")
    where = "at every length timed" if len(set(leads)) == 1 else "on the longest text timed"
    if leads[-1] < 0:
        return f"Softmax beats {who} {where}: at the end it is {times(1 / gain)} as fast."
    if found.length is None:
        return capital(f"{who} beats softmax {where}: at the end it is {times(gain)} as fast.")
    return capital(
        f"{who} beats softmax on long texts only: it overtakes at about {roughly(found.length):,} tokens, "
        f"and is {times(gain)} as fast on the longest timed."
    )


def _without_softmax(timed: list[Row]) -> str:
    """Where the lines that are drawn hold no race against softmax."""
    if not timed:
        return not_measured("none of these lines has a time")
    ends = last(timed, "length")

    def pace(ms: float) -> str:
        if ends[0]["mode"] == "decode":
            return f"a token in {units.duration(ms)}"
        return f"{ticks.count(ends[0]['tokens_per_second'] * ends[0]['ms'] / ms)} tokens a second"

    return lesson(
        contrast({lines.name(row): lines.time(row) for row in ends}, pace, name=str),
        "at the longest length timed, {less} is faster than {more}: {low} against {high}.",
        "at the longest length timed, {more} manages {high}.",
    )


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1.1 else f"{ratio:.2f}×"


def _mark(figure: go.Figure, length: float, colour: str, lengths: list[int]) -> None:
    """An upright line. Given the axis's `lengths`, it gets a label on the side that has room."""
    draw.upright(figure, length, colour, "dot", layer="below")
    if lengths:
        side = "right" if length**2 > min(lengths) * max(lengths) else "left"
        # On a log axis an annotation takes the exponent, though a shape takes the value.
        place = {"x": math.log10(length), "y": 0, "yref": "y domain", "yanchor": "bottom", "xanchor": side}
        text = f" faster from {roughly(length):,} "
        figure.add_annotation(text=text, showarrow=False, font={"color": theme.MUTED}, **place)


def _method(rows: list[Row], mode: str) -> list[str]:
    done = lines.timed(rows)
    kernels = dict.fromkeys(row["kernel"] for row in done if row["mechanism"] == "softmax")
    parts = [f"Softmax is PyTorch's fastest kernel at each length ({', '.join(kernels)})."] if kernels else []
    if mode == "decode":
        parts.append("It reads a preallocated KV cache.")
    if any(row["host_ms"] is not None for row in done):
        eager = sum(row["timing"] == "eager" for row in done)
        replayed = "Replayed from CUDA graphs" + f", but for {eager} points (see hover)" * (eager > 0) + "."
        launched = "Calls are eager, so short ones are bound by the host's launch time."
        parts.append(launched if eager == len(done) else replayed)
    return parts
