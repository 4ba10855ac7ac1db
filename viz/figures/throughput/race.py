"""Prefill, training and decode against softmax, with the crossover."""

import math
from collections.abc import Sequence

import plotly.graph_objects as go

from ....core.experiments.throughput.crossover import crossover, roughly, speedups
from ....core.runs import units
from ....core.runs.result import Result, Row
from .. import Chart, theme, ticks
from . import lines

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
    found = contender(rows, mode)
    if found is None:
        takeaway = "No length has been timed for both softmax and another mechanism."
    else:
        takeaway = _takeaway(*found)
        _mark(figure, found[1])
    return Chart(figure, takeaway, lines.note(rows, *_method(rows, mode), _BAND), rows=rows)


def contender(rows: Sequence[Row], mode: str) -> tuple[Row, dict[int, float]] | None:
    """A row of the takeaway's line, and its speedups: the first linear one, in Triton if that ran."""
    ours = [row for row in lines.timed(rows) if row["mechanism"] != "softmax" and row["mode"] == mode]
    order = {"triton": 0, "torch": 1, "fla": 2}
    for row in sorted(ours, key=lambda row: (lines.is_softmax(row), order[row["backend"]])):
        if ratios := speedups(rows, mode, row["mechanism"], [row["backend"]]):
            return row, ratios
    return None


def _takeaway(row: Row, ratios: dict[int, float]) -> str:
    who = theme.label(row["mechanism"]).removeprefix("Linear, ")
    who = who if lines.is_softmax(row) else f"{who} in {lines.backend(row)}"
    found, shortest, longest = crossover(ratios), min(ratios), max(ratios)
    if found.after is None:
        where = "at every length timed" if max(ratios.values()) <= 1 else "at the longest length timed"
        return f"Softmax beats {who} {where}: {times(1 / ratios[longest])} at {longest:,} tokens."
    gain = f"{times(ratios[longest])} as fast at {longest:,}"
    if found.length is None:
        return f"From {shortest:,} tokens, the shortest timed, {who} beats softmax. It is {gain}."
    worst = min(ratios, key=lambda length: ratios[length])
    return (
        f"Softmax wins below about {roughly(found.length):,} tokens "
        f"({times(1 / ratios[worst])} at {worst:,}). Beyond that {who} wins, and is {gain}."
    )


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1.1 else f"{ratio:.2f}×"


def _mark(figure: go.Figure, ratios: dict[int, float]) -> None:
    if (length := crossover(ratios).length) is None:
        return
    rule = {"color": theme.MUTED, "dash": "dot", "width": 1.2}
    figure.add_shape(type="line", x0=length, x1=length, y0=0, y1=1, yref="y domain", line=rule, layer="below")
    late = length**2 > min(ratios) * max(ratios)
    figure.add_annotation(
        x=math.log10(
            length
        ),  # on a log axis an annotation takes the exponent, though a shape takes the value
        y=0,
        yref="y domain",
        yanchor="bottom",
        xanchor="right" if late else "left",
        text=f" crossover ≈ {roughly(length):,} ",
        showarrow=False,
        font={"color": theme.MUTED},
    )


def _method(rows: list[Row], mode: str) -> list[str]:
    done = lines.timed(rows)
    kernels = dict.fromkeys(row["kernel"] for row in done if row["mechanism"] == "softmax")
    parts = [f"Softmax is PyTorch's fastest kernel at each length ({', '.join(kernels)})."] if kernels else []
    if mode == "decode":
        parts.append("It reads a preallocated KV cache.")
    if any(row["host_ms"] is not None for row in done):
        eager = sum(row["timing"] == "eager" for row in done)
        if eager == len(done):
            parts.append("Calls are eager, so short ones are bound by the host's launch time.")
        else:
            parts.append(
                "Replayed from CUDA graphs" + (f", but for {eager} points (see hover)." if eager else ".")
            )
    return parts
