"""The trained models: recall against d, and how much of the gap to softmax the gates close."""

import math
from operator import itemgetter

from ...core.mechanisms.table import MECHANISMS
from ...core.runs.result import Result, Row
from . import Chart, Figure, draw
from .curves import PADDED, has_state, recall_curves, titled_once
from .words import listing, named, percent

_TASKS = {"plain": "Plain MQAR", "filler": "With filler", "overwrite": "With overwriting"}
_ON = {"plain": "on plain MQAR", "filler": "with filler", "overwrite": "with overwriting"}
# Each mechanism that can forget, and the one that it would be if it could not.
_UNGATED = {
    "gated": "identity",
    "selective": "identity",
    "delta": "identity",
    "gated_delta": "identity",
    "gla": "identity",
    "gated_deltanet": "identity",
    "kda": "identity",
    "elu_gated": "elu",
    "elu_selective": "elu",
}
_SOFTMAX = ("softmax", "recency")
_LEAST_GAP = 0.05  # below this, a share of the gap would be mostly noise


def _method(result: Result) -> str:
    config, missing = result.config, result.extra["missing"]
    rates = listing([f"{rate:g}" for rate in config["learning_rates"]])
    seeds = f"The mean of {config['seeds']} seeds" if config["seeds"] > 1 else "One seed"
    rate = f"whichever of {rates} validated best" if len(config["learning_rates"]) > 1 else rates
    note = (
        f"One-layer models, {config['pairs']} pairs in {config['length']} tokens, {config['steps']:,} steps. "
        f"{seeds}, on fresh sequences; the learning rate is {rate}."
    )
    if missing:
        names = [named(name) for name in draw.grouped(missing)]
        note += f" Not trained at every d: {listing(names)}."
    return note


def trained(result: Result) -> Chart:
    tasks = draw.grouped(result.rows, "task")
    dims = sorted({row["dim"] for row in result.rows})
    axis = {"title": {"text": "Head dimension d"}, "type": "log", "tickvals": dims}
    figure = recall_curves({_TASKS[task]: rows for task, rows in tasks.items()}, itemgetter("dim"), axis, 400)
    task, dim = next(iter(tasks)), dims[(len(dims) - 1) // 2]
    rows = sorted((row for row in tasks[task] if row["dim"] == dim), key=itemgetter("accuracy"), reverse=True)
    states = [row for row in rows if has_state(row["mechanism"])]
    said = [row for row in rows if row["mechanism"] == "softmax"] + states[:1]
    said += [row for row in states[1:] if row["mechanism"] in ("identity", "elu")]
    scores = [f"{percent(row['accuracy'])} for {named(row['mechanism'])}" for row in said or rows]
    takeaway = f"After training, recall {_ON[task]} at d = {dim} is {listing(scores)}."
    if states and (larger := states[0]["state_bytes"] / min(draw.column(states, "state_bytes"))) >= 1.5:
        takeaway += f" The best of these states is {larger:.0f} times the size of the smallest."
    note = _method(result) + " Bands run from the worst seed to the best."
    if "overwrite" in tasks:
        note += (
            " The models have no positions, so with no gate or recency bias they guess between two values."
        )
    return Chart(figure, takeaway, note)


def gaps(rows: list[Row]) -> list[Row]:
    """For each task, d and gate, the share of the gap between its ungated twin and softmax that it closes.

    Nothing is pooled, since a state too small for the pairs gains little from any gate. A gap is left out
    if it is small, or if the seeds of its two ends overlap.
    """
    found = []
    score = {(row["task"], row["dim"], row["mechanism"]): row for row in rows}
    for (task, dim, gate), own in score.items():
        base = score.get((task, dim, _UNGATED.get(gate)))
        tops = [score[task, dim, name] for name in _SOFTMAX if (task, dim, name) in score]
        if base is None or not tops:
            continue
        top = max(tops, key=itemgetter("accuracy"))
        if (gap := top["accuracy"] - base["accuracy"]) < _LEAST_GAP or top["low"] <= base["high"]:
            continue
        shares = {
            name: round((own[key] - base["accuracy"]) / gap, 4)
            for name, key in (("recovered", "accuracy"), ("low", "low"), ("high", "high"))
        }
        cell = {"mechanism": gate, "task": task, "dim": dim, "ungated": base["mechanism"]}
        found.append({**cell, "gap": round(gap, 4), **shares})
    return found


def recovered(result: Result) -> Chart | None:
    if not (rows := gaps(result.rows)):
        return None
    tasks, dims = draw.grouped(rows, "task"), sorted({row["dim"] for row in result.rows})
    reach = [math.log10(dims[0] / 1.15), math.log10(dims[-1] * 1.15)]
    xaxis = {"title": {"text": "Head dimension d"}, "type": "log", "tickvals": dims, "range": reach}
    height = [min(0, *draw.column(rows, "low")) - 0.04, max(1, *draw.column(rows, "high")) + 0.04]
    yaxis = {"title": {"text": "Share of the gap closed"}, "tickformat": ".0%", "range": height}
    figure = draw.facets([_TASKS[task] for task in tasks], xaxis, yaxis, row_height=360, legend=PADDED)
    listed = set()
    for index, cells in enumerate(tasks.values()):
        for gate, own in draw.grouped(sorted(cells, key=itemgetter("dim"))).items():
            x, y, low, high = (draw.column(own, key) for key in ("dim", "recovered", "low", "high"))
            hover: Row = {"text": list(map(_hover, own)), "hovertemplate": "d = %{x}: %{text}"}
            place: Row = {"showlegend": gate not in listed, **draw.facet(index)}
            draw.line(figure, gate, x, y, low=low, high=high, **hover, **place)
            listed.add(gate)
    note = (
        "0% is the same state with no gate; 100% is softmax, with a learned recency bias where that does "
        f"better. Gaps under {100 * _LEAST_GAP:.0f} points or within the seeds' spread are left out. "
    )
    return Chart(titled_once(figure), _closed(rows), note + _method(result), rows=rows)


def _whole(share: float) -> str:
    return f"{round(100 * share)}%"  # never "-0%"


def _hover(cell: Row) -> str:
    seeds = f"seeds {_whole(cell['low'])} to {_whole(cell['high'])}"
    return f"{_whole(cell['recovered'])} ({seeds}) of a gap of {100 * cell['gap']:.0f} points"


def _closed(rows: list[Row]) -> str:
    """The best case of a gate, and the delta rule in the same case: it also writes differently."""
    rows = [row for row in rows if row["ungated"] == "identity"] or rows
    if max(draw.column(rows, "recovered")) < 0.005:
        return f"Nothing here brings {named(rows[0]['ungated'])} any closer to softmax."
    deltas = [row for row in rows if MECHANISMS[row["mechanism"]].beta]
    best = max([row for row in rows if row not in deltas] or rows, key=itemgetter("recovered"))
    said = (
        f"At its best, {_ON[best['task']]} at d = {best['dim']}, {named(best['mechanism'])} closes "
        f"{_whole(best['recovered'])} of the gap to softmax."
    )
    for row in deltas:
        if row is not best and (row["task"], row["dim"]) == (best["task"], best["dim"]):
            return f"{said} There {named(row['mechanism'])} closes {_whole(row['recovered'])}."
    return said


FIGURES = (
    Figure("recovered", "How much of the gap to softmax do gates close?", recovered, wide=True),
    Figure("trained", "What do trained models recall?", trained, wide=True),
)
