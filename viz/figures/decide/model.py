"""The user's model beside the same shape all softmax, and as a 3 : 1 hybrid."""

import math
from typing import Any

import plotly.graph_objects as go

from ....core.experiments.decide.presets import GPUS
from ....core.experiments.decide.sizing import ALL_SOFTMAX, Serving, designs
from ....core.mechanisms.table import HYBRID, MODEL
from ....core.runs import Result, Row, units
from ....core.sequences.models.stack import Stack, parse
from .. import Cell, Chart, draw, theme, ticks, words
from .table import MEMORY, RECALL, budget_of, hovering, kept_along, stamped, table_of, tabled

# From the bottom of the picture up: each part of `Kept`, with its label and whose colour it takes.
_PARTS = {
    "convolution": ("Convolution's state", "elu_centred"),
    "state": ("Recurrent state", "elu"),
    "window": ("Windows' cache", "dpfp"),
    "cache": ("KV cache", MODEL),
}
_OTHERS = {ALL_SOFTMAX: ("All softmax", "softmax"), HYBRID: ("3 : 1 hybrid", HYBRID)}


class Sized:
    def __init__(self, result: Result) -> None:
        model, c = result.extra["model"], result.config
        self.result, self.name, self.context = result, model["name"], c["context"]
        stacks = designs(parse(model["stack"]))
        serving = c["batch"], model["weights"], c["bandwidth"]
        self.served = {name: Serving(stack, *serving) for name, stack in stacks.items()}
        self.own = self.served[MODEL]
        self.others = [name for name in _OTHERS if str(stacks[name]) != str(self.own.stack)]

    def label(self, design: str) -> str:
        return _OTHERS[design][0] if design in _OTHERS else self.name

    def line(self, figure: go.Figure, design: str, x: list[int], y: list[Any], hover: Row) -> None:
        look = theme.look(_OTHERS[design][1] if design in _OTHERS else MODEL)
        dash = "dash" if design == HYBRID else None
        draw.line(figure, design, x, y, name=self.label(design), look=look, dash=dash, mode="lines", **hover)

    def chart(self, figure: Any, takeaway: str, note: str, rows: list[Row], **more: Any) -> Chart:
        already = {ALL_SOFTMAX: "It is all softmax already. ", HYBRID: "It is a 3 : 1 hybrid already. "}
        note = "".join(said for name, said in already.items() if name not in self.others) + note
        chart = Chart(figure, takeaway, note, rows=rows, calculated=True, **more)
        return stamped(self.result, f"{self.name}: {self.own.stack}", chart)

    def step(self) -> str:
        c, active = self.result.config, self.result.extra["model"]["active"]
        gpu = f" ({GPUS[c['bandwidth']]})" if c["bandwidth"] in GPUS else ""
        weights = f"{active:g} B active parameters of {c['weight_bits']} bits, " if active else ""
        return (
            f"A token's time is that of moving {weights}the caches and the states at "
            f"{c['bandwidth']:,g} GB/s{gpu}; a real server is slower."
        ) + " A batch of a mixture of experts reads more weights." * (c["batch"] > 1)


def _counted(stack: Stack) -> str:
    return " + ".join(f"{group.count:,} {group.kind}" for group in stack.groups)


def verdict(result: Result) -> Chart:
    sized, table, budget = Sized(result), table_of(result), budget_of(result)
    shown = [MODEL, *sized.others]
    lines = {Cell(sized.label(name), _counted(sized.served[name].stack)): table[name] for name in shown}
    time = "Time for a token" if sized.own.weights else "Attention's time for a token"
    own, other = (units.size(table[name]["bytes"]["value"]) for name in (MODEL, shown[:2][-1]))
    fits = "fits" if table[MODEL]["bytes"]["value"] <= budget else "is over"
    instead = {ALL_SOFTMAX: "with full softmax in every layer", HYBRID: "as a 3 : 1 hybrid"}
    beside = "".join(f"; {instead[name]} it would keep {other}" for name in sized.others[:1])
    takeaway = f"{sized.name} keeps {own}, which {fits} the budget{beside}. {RECALL}"
    note = f"The budget is {units.size(budget)} beside the weights. {sized.step()}"
    rows = [row for name in sized.served for row in table[name].values()]
    return sized.chart(None, takeaway, note, rows, table=tabled(lines, MEMORY | {"decode": time}, budget))


def _mark(figure: go.Figure, context: int) -> None:
    place = {"textposition": "end", "textangle": 0, "xanchor": "right", "yanchor": "top", "padding": 4}
    label = {"text": "Your context", "font": {"color": theme.MUTED}, **place}
    draw.upright(figure, context, theme.MUTED, label=label)


def memory(result: Result) -> Chart:
    sized, budget = Sized(result), budget_of(result)
    own = sized.own
    # Far enough to see the first design meet the budget, and the model itself if that is near.
    first, near = sized.served[ALL_SOFTMAX].longest(budget) or 1, own.longest(budget) or 1
    near *= near <= 4 * max(sized.context, first)
    end = math.ceil(1.15 * max(sized.context, min(first, 2**27), near))
    bends = {group.window for group in own.stack.groups if group.window < end}
    lengths = sorted({0, *bends, sized.context, end})
    top = 1.15 * max(budget, own.bytes(sized.context))
    figure = draw.canvas("Context (tokens)", "Cache and state", height=400)
    rows: list[Row] = []
    for part, (label, like) in _PARTS.items():
        values = [own.batch * getattr(own.stack.kept(n), part) for n in lengths]
        if here := values[lengths.index(sized.context)]:
            found, hover = kept_along(MODEL, lengths, values, part=part)
            area = {"stackgroup": "own", "mode": "lines", "line": {"color": theme.look(like).colour}}
            figure.add_scatter(x=lengths, y=values, name=f"{label}: {units.size(here)}", **area, **hover)
            rows += found
    for design in sized.others:
        values = [sized.served[design].bytes(n) for n in lengths]
        found, hover = kept_along(design, lengths, values, part="all")
        sized.line(figure, design, lengths, values, hover)
        rows += found
    draw.guide(figure, "Budget", [0, end], [budget] * 2, hoverinfo="skip")
    _mark(figure, sized.context)
    figure.update_layout(xaxis=ticks.even(end, ticks.tokens), yaxis=ticks.even(top, units.size))
    note = (
        "The areas add up to the model, and their sizes are those at your context. "
        "Caches are 16-bit, and recurrent states 32-bit."
    )
    return sized.chart(figure, _growth(sized, budget), note, rows)


def _growth(sized: Sized, budget: int) -> str:
    longest, kept = sized.own.longest(budget), sized.own.stack.kept(1)
    if longest == 0:
        return f"At this batch, {sized.name} is over the budget from its first token."
    if longest is None:
        return f"{sized.name} has no cache that grows without end, so any context fits the budget."
    lesson = "The cache grows with every token" + ", and a state does not" * (kept.state > 0)
    lesson = lesson if kept.cache else "A cache grows until its window is full"
    return f"{lesson}. {sized.name} fills the budget at {units.counted(longest, 'token')}."


def decode(result: Result) -> Chart:
    sized = Sized(result)
    own = sized.own
    parity = own.parity() if own.weights else None
    low = min(256, sized.context)
    high = min(4 * max(sized.context, parity or 0, 4096), max(2**24, 4 * sized.context))
    lengths = sorted({round(low * (high / low) ** (i / 48)) for i in range(49)} | {sized.context})
    figure, rows = draw.canvas("Context (tokens)", "Time for a token", height=400), []
    for design in (MODEL, *sized.others):
        ms = [sized.served[design].decode_ms(n) for n in lengths]
        points = list(zip(lengths, ms, strict=True))
        hover = hovering(f"{units.duration(t)} at {n:,} tokens" for n, t in points)
        sized.line(figure, design, lengths, ms, hover)
        rows += [{"mechanism": design, "length": n, "ms": t, "basis": "calculated"} for n, t in points]
    times = draw.column(rows, "ms")
    if own.weights:
        times.append(own.weights / (own.bandwidth * 1e6))
        draw.guide(figure, "Weights alone", [low, high], times[-1:] * 2, hoverinfo="skip")
    _mark(figure, sized.context)
    figure.update_xaxes(ticks.binary(lengths, ticks.tokens))
    figure.update_yaxes(ticks.decimal(times, units.duration))
    return sized.chart(figure, _weighed(sized), sized.step(), rows)


def _weighed(sized: Sized) -> str:
    own = sized.own
    if not own.weights:
        alone = units.duration(own.decode_ms(sized.context))
        return f"Attention takes {alone} for a token. Give the active parameters to add the weights' time."
    moved, parity = own.moved(sized.context), own.parity()
    when = {None: "at no context", 1: "at every context"}.get(parity) or f"from {parity:,} tokens"
    return (
        f"In {sized.name}, attention takes longer than reading the weights {when}. "
        f"At your context it takes {words.percent(moved / (moved + own.weights))} of a token's time."
    )
