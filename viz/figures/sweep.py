"""The trained models: recall against d, and how much of the gap to softmax the gates close."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

from ...core.mechanisms.table import SOFTMAX
from ...core.runs import Result, Row
from . import Chart, Figure, draw, study, tracking
from .claims import greater, lesson, point, reaches
from .curves import RECALL_AXIS, chance, recall_line
from .lines import TASKS, contrasted, key, lines, method
from .words import capital, named, percent, whole_percent

_ON = {"plain": "on plain recall", "filler": "with filler", "overwrite": "with overwriting"}
# Each mechanism that can forget, and the one that it would be if it could not.
_FORGETTING = "gated", "selective", "delta", "gated_delta", "gla", "gated_deltanet", "kda"
_UNGATED = dict.fromkeys(_FORGETTING, "identity") | {"elu_gated": "elu", "elu_selective": "elu"}
_SOFTMAX = ("softmax", "recency")
_LEAST_GAP = 0.05  # below this, a share of the gap would be mostly noise


def _width_axis(rows: list[Row]) -> Row:
    dims = sorted({row["dim"] for row in rows})
    reach = [math.log10(dims[0] / 1.15), math.log10(dims[-1] * 1.15)]
    return {"title": {"text": "Head dimension d"}, "type": "log", "tickvals": dims, "range": reach}


def _of_task(rows: list[Row], task: str | None) -> list[Row]:
    """A figure for each task. That of None has the first task there is, whose own figure then has nothing."""
    tasks = draw.grouped(rows, "task")
    first = next((name for name in _ON if name in tasks), None)
    return tasks.get(first, []) if task is None else [] if task == first else tasks.get(task, [])


def trained(result: Result, task: str | None = None) -> Chart | None:
    if not (rows := _of_task(result.rows, task)):
        return None
    figure, width = draw.canvas(xaxis=_width_axis(rows), yaxis=RECALL_AXIS, height=400), itemgetter("dim")
    for line in lines(rows):
        recall_line(figure, line.mechanism, line.rows, width, name=line.name, look=line.look)
    chance(figure, rows, width)
    dims = sorted({row["dim"] for row in rows})
    telling = [row for row in rows if row["dim"] == dims[(len(dims) - 1) // 2]]
    where = {1: "", 2: " in the narrower head"}.get(len(dims), " in a head of middle size")
    cache = SOFTMAX.state_bytes(telling[0]["dim"], telling[0]["dim"], result.config["length"])
    cache *= result.config["layers"]
    fixed = [row for row in telling if row["state_bytes"] != cache and not key(row)[1]]
    states = sorted(fixed, key=itemgetter("accuracy"))
    rivals = [row for row in telling if row["mechanism"] == "softmax"] + states[-1:]
    takeaway = lesson(
        contrasted(lines(rivals if len(rivals) == 2 else telling), percent),
        "trained {on}, {more} recalls more than {less}{where}: {numbers}.",
        "trained {on}, {more} recalls {high}{where}.",
        where=where,
        on=_ON[rows[0]["task"]],
    )
    if states and states[-1]["state_bytes"] >= 1.5 * min(draw.column(states, "state_bytes")):
        best = named(states[-1]["mechanism"])
        takeaway += f" The fixed memories differ in size, and that of {best} is not the smallest."
    note = f"{TASKS[rows[0]['task']]}. {method(result)} Bands run from the worst seed to the best."
    guess = " The models have no positions, so with no gate or recency bias they guess between two values."
    note += guess * (rows[0]["task"] == "overwrite" and result.config["layers"] == 1)
    return Chart(figure, takeaway, note, rows=rows)


def gaps(rows: list[Row]) -> list[Row]:
    """For each task, d and gate, the share of the gap between its ungated twin and softmax that it closes.

    Nothing is pooled, since a state too small for the pairs gains little from any gate. A gap is left out
    if it is small, or if the seeds of its two ends overlap.
    """
    found = []
    score = {(row["task"], row["dim"], *key(row)): row for row in rows if row["task"] in _ON}
    for (task, dim, gate, period, _), own in score.items():
        base = score.get((task, dim, _UNGATED.get(gate, ""), period, 0))
        tops = [score[task, dim, name, 0, 0] for name in _SOFTMAX if (task, dim, name, 0, 0) in score]
        if base is None or not tops:
            continue
        top = max(tops, key=itemgetter("accuracy"))
        if (gap := top["accuracy"] - base["accuracy"]) < _LEAST_GAP or not greater(point(top), point(base)):
            continue
        shares = {
            name: round((own[column] - base["accuracy"]) / gap, 4)
            for name, column in (("recovered", "accuracy"), ("low", "low"), ("high", "high"))
        }
        cell: Row = {
            name: own[name] for name in ("mechanism", "pattern", "max_beta", "task", "dim") if name in own
        }
        found.append({**cell, "ungated": base["mechanism"], "gap": round(gap, 4), **shares})
    return found


def recovered(result: Result, task: str | None = None) -> Chart | None:
    whole = gaps(result.extra.get("whole", result.rows))  # a gap's ends count even where they are not drawn
    drawn = set(map(key, result.rows))
    if not (rows := _of_task([row for row in whole if key(row) in drawn], task)):
        return None
    height = [min(0, *draw.column(rows, "low")) - 0.04, max(1, *draw.column(rows, "high")) + 0.04]
    yaxis = {"title": {"text": "Share of the gap closed"}, "tickformat": ".0%", "range": height}
    figure = draw.canvas(xaxis=_width_axis(result.rows), yaxis=yaxis)
    for gate, name, _, look, own in lines(sorted(rows, key=itemgetter("dim"))):
        hover: Row = {"text": list(map(_hover, own)), "hovertemplate": "d = %{x}: %{text}"}
        draw.line(
            figure, gate, *draw.columns(own, "dim", "recovered", "low", "high"), name=name, look=look, **hover
        )
    note = (
        "0% is the same state with no gate; 100% is softmax, with a learned recency bias where that does "
        f"better. Gaps under {100 * _LEAST_GAP:.0f} points or within the seeds' spread are left out. "
    )
    return Chart(figure, _closed(rows), note + method(result), rows=rows)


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
        f"by {lines([best])[0].said} at d = {best['dim']}."
    )


def _tracked(result: Result, rows: list[Row]) -> Chart:
    dims = draw.grouped(rows, "dim")
    found = lines(rows := dims[max(dims)])
    note = (
        f"{tracking.TASKS[rows[0]['task']]} {method(result)} Bands run from the worst seed to the best. "
        f"{tracking.POOLED} Heads have d = {max(dims)}{', the widest that ran' * (len(dims) > 1)}."
    )
    note += " Softmax has rotary positions." * ("softmax" in draw.grouped(rows))
    return Chart(tracking.plot(found, result.config["length"]), tracking.told(found), note, rows=rows)


def _by_task(chart: Callable[..., Chart | None], question: str) -> Iterator[Figure]:
    yield Figure(chart.__name__, f"{question}?", chart)
    for task, how in (("filler", "with filler"), ("overwrite", "when keys are overwritten")):
        yield Figure(f"{chart.__name__}-{task}", f"{question} {how}?", partial(chart, task=task))


FIGURES = (
    *tracking.figures(_tracked),
    study.HELD_OUT,
    study.PATTERN,
    *_by_task(recovered, "How much of the gap to softmax do gates close"),
    *_by_task(trained, "What do trained models recall"),
    study.CURVES,
)
