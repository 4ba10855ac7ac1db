"""The trained models: recall against d, and how much of the gap to softmax the gates close."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

from ...core.mechanisms.table import SOFTMAX
from ...core.runs import Result, Row
from . import Chart, Figure, draw
from .claims import contrast, greater, lesson, point, points, reaches
from .curves import recall_curves
from .words import capital, listing, named, percent, whole_percent

_TASKS = {"plain": "Plain MQAR", "filler": "With filler", "overwrite": "With overwriting"}
_ON = {"plain": "on plain recall", "filler": "with filler", "overwrite": "with overwriting"}
# Each mechanism that can forget, and the one that it would be if it could not.
_FORGETTING = "gated", "selective", "delta", "gated_delta", "gla", "gated_deltanet", "kda"
_UNGATED = dict.fromkeys(_FORGETTING, "identity") | {"elu_gated": "elu", "elu_selective": "elu"}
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


def _width_axis(rows: list[Row]) -> Row:
    dims = sorted({row["dim"] for row in rows})
    reach = [math.log10(dims[0] / 1.15), math.log10(dims[-1] * 1.15)]
    return {"title": {"text": "Head dimension d"}, "type": "log", "tickvals": dims, "range": reach}


def _of_task(rows: list[Row], task: str | None) -> list[Row]:
    """A figure for each task. That of None has the first task there is, whose own figure then has nothing."""
    tasks = draw.grouped(rows, "task")
    first = next((name for name in _TASKS if name in tasks), None)
    return tasks.get(first, []) if task is None else [] if task == first else tasks.get(task, [])


def trained(result: Result, task: str | None = None) -> Chart | None:
    if not (rows := _of_task(result.rows, task)):
        return None
    figure = recall_curves({"": rows}, itemgetter("dim"), _width_axis(rows), 400)
    dims = sorted({row["dim"] for row in rows})
    telling = [row for row in rows if row["dim"] == dims[(len(dims) - 1) // 2]]
    where = {1: "", 2: " in the narrower head"}.get(len(dims), " in a head of middle size")
    cache = SOFTMAX.state_bytes(telling[0]["dim"], telling[0]["dim"], result.config["length"])
    states = sorted((row for row in telling if row["state_bytes"] != cache), key=itemgetter("accuracy"))
    rivals = [row for row in telling if row["mechanism"] == "softmax"] + states[-1:]
    takeaway = lesson(
        contrast(points(rivals if len(rivals) == 2 else telling), percent),
        "trained {on}, {more} recalls more than {less}{where}: {numbers}.",
        "trained {on}, {more} recalls {high}{where}.",
        where=where,
        on=_ON[rows[0]["task"]],
    )
    if states and states[-1]["state_bytes"] >= 1.5 * min(draw.column(states, "state_bytes")):
        best = named(states[-1]["mechanism"])
        takeaway += f" The fixed memories differ in size, and that of {best} is not the smallest."
    note = f"{_TASKS[rows[0]['task']]}. {_method(result)} Bands run from the worst seed to the best."
    guess = " The models have no positions, so with no gate or recency bias they guess between two values."
    note += guess * (rows[0]["task"] == "overwrite")
    return Chart(figure, takeaway, note, rows=rows)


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
        if (gap := top["accuracy"] - base["accuracy"]) < _LEAST_GAP or not greater(point(top), point(base)):
            continue
        shares = {
            name: round((own[key] - base["accuracy"]) / gap, 4)
            for name, key in (("recovered", "accuracy"), ("low", "low"), ("high", "high"))
        }
        cell = {"mechanism": gate, "task": task, "dim": dim, "ungated": base["mechanism"]}
        found.append({**cell, "gap": round(gap, 4), **shares})
    return found


def recovered(result: Result, task: str | None = None) -> Chart | None:
    whole = gaps(result.extra.get("whole", result.rows))  # a gap's ends count even where they are not drawn
    if not (rows := _of_task([row for row in whole if row["mechanism"] in draw.grouped(result.rows)], task)):
        return None
    height = [min(0, *draw.column(rows, "low")) - 0.04, max(1, *draw.column(rows, "high")) + 0.04]
    yaxis = {"title": {"text": "Share of the gap closed"}, "tickformat": ".0%", "range": height}
    figure = draw.canvas(xaxis=_width_axis(result.rows), yaxis=yaxis)
    for gate, own in draw.grouped(sorted(rows, key=itemgetter("dim"))).items():
        hover: Row = {"text": list(map(_hover, own)), "hovertemplate": "d = %{x}: %{text}"}
        draw.line(figure, gate, *draw.columns(own, "dim", "recovered", "low", "high"), **hover)
    note = (
        "0% is the same state with no gate; 100% is softmax, with a learned recency bias where that does "
        f"better. Gaps under {100 * _LEAST_GAP:.0f} points or within the seeds' spread are left out. "
    )
    return Chart(figure, _closed(rows), note + _method(result), rows=rows)


def _hover(cell: Row) -> str:
    seeds = f"seeds {whole_percent(cell['low'])} to {whole_percent(cell['high'])}"
    return f"{whole_percent(cell['recovered'])} ({seeds}) of a gap of {100 * cell['gap']:.0f} points"


def _closed(rows: list[Row]) -> str:
    best = max(rows, key=itemgetter("recovered"))
    on = capital(_ON[best["task"]])
    if not any(greater(point(row, "recovered"), 0, whole_percent) for row in rows):
        return f"{on}, nothing here closes any of the gap to softmax with every seed."
    half = reaches(best["recovered"], 0.5, whole_percent)
    much = f"{'at least' if half else 'less than'} half of the gap can"
    return (
        f"{on}, {much} be closed: at best {whole_percent(best['recovered'])}, "
        f"by {named(best['mechanism'])} at d = {best['dim']}."
    )


def _by_task(chart: Callable[..., Chart | None], question: str) -> Iterator[Figure]:
    yield Figure(chart.__name__, f"{question}?", chart)
    for task, how in (("filler", "with filler"), ("overwrite", "when keys are overwritten")):
        yield Figure(f"{chart.__name__}-{task}", f"{question} {how}?", partial(chart, task=task))


FIGURES = (
    *_by_task(recovered, "How much of the gap to softmax do gates close"),
    *_by_task(trained, "What do trained models recall"),
)
