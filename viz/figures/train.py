"""One model's training: its loss, and what it recalls before and after, or how far it keeps track."""

import math
from operator import itemgetter
from statistics import median

from ...core.experiments.train.config import TRACKING, VOCABULARY
from ...core.runs import Result, Row, recorded
from ...core.runs.units import counted
from . import Chart, Figure, draw, theme, ticks, tracking
from .claims import Point, greater, level, not_measured, point
from .curves import RECALL_AXIS, chance, recall_line, whiskers
from .lines import lines
from .words import capital, named, percent

TASKS = {"plain": "plain MQAR", "filler": "MQAR with filler", "overwrite": "MQAR with overwriting"}
_SETTING = ("mechanism", "dim", "task", "pairs", "length", "steps", "batch", "learning_rate", "seed")
_MOST_RUNS = 8
_BUDGET = ("length", "test_length", "steps", "batch")


def loss(result: Result) -> Chart | None:
    config, rows = result.config, [row for row in result.rows if row["loss"] is not None]
    if not rows:
        return None
    steps = [0, config["steps"]]
    figure = draw.canvas("Step", "Cross-entropy, nats", xaxis_range=steps, yaxis_rangemode="tozero")
    draw.line(figure, config["mechanism"], *draw.columns(rows, "step", "loss"), mode="lines")
    draw.guide(figure, "Chance", steps, [math.log(TRACKING.get(config["task"], VOCABULARY / 2))] * 2)
    takeaway = _learning(named(config["mechanism"]), draw.column(rows, "loss"))
    if result.rows[-1]["loss"] is None:
        takeaway += " Then it diverged: lower the learning rate."
    smoothed = " The labels are smoothed, so the loss stays above 0." * (config["task"] in TRACKING)
    return Chart(figure, takeaway, _method(config) + smoothed)


def _method(config: Row) -> str:
    budget = f"Batch {config['batch']}, peak learning rate {config['learning_rate']:g}."
    if config["task"] in TRACKING:
        return (
            f"Two layers of four heads of dimension {config['dim']}, on {config['length']} tokens. {budget}"
        )
    return (
        f"One layer and one head of dimension {config['dim']}, on {TASKS[config['task']]}: "
        f"{counted(config['pairs'], 'pair')} in {config['length']} tokens. {budget}"
    )


def _tracked(result: Result, rows: list[Row]) -> Chart:
    """Beside the recorded models, if those have its size and budget."""
    config, swept, (own,) = result.config, recorded.load("tracking_short"), lines(rows)
    alike = all(config[name] == swept.config[name] for name in _BUDGET)
    others = [
        x
        for x in swept.extra["lengths"]
        if alike and (x["task"], x["dim"]) == (config["task"], config["dim"])
    ]
    drawn = [line._replace(name=f"Recorded: {line.name}") for line in lines(others)]
    drawn.append(own._replace(name=f"This run: {own.name}", look=theme.Look(theme.ACCENT, "solid", "star")))
    note = (
        f"{tracking.TASKS[config['task']]} {_method(config)} "
        f"One seed, on fresh sequences, with 95% intervals. {tracking.POOLED}"
    )
    if others:
        note += " A recorded line is the mean of several seeds at its best learning rate, with their range."
    return Chart(tracking.plot(drawn, config["length"]), tracking.told([own], seeds=False), note, rows=rows)


def _learning(who: str, losses: list[float]) -> str:
    """The curve has no band, so its own jitter from point to point stands for the noise."""
    spell = "{:.2f}".format
    if len(losses) == 1:
        return f"The loss of {who} starts at {spell(losses[0])}."
    bends = [abs(a - 2 * b + c) for a, b, c in zip(losses, losses[1:], losses[2:], strict=False)]
    noise = median(bends or [math.inf])
    first, final = (Point(x, x - noise, x + noise) for x in (losses[0], losses[-1]))
    how = "learns" if greater(first, final, spell) else "gets worse"
    how = "stays level within noise" if level(first, final, spell) else how
    return capital(f"{who} {how}: its loss goes from {spell(first.value)} to {spell(final.value)}.")


def recall(result: Result) -> Chart | None:
    rows, config = result.extra["recall"], result.config
    if not rows:
        return None
    figure = draw.canvas("Pairs in the sequence", yaxis=RECALL_AXIS)
    figure.update_layout(xaxis=ticks.binary(draw.column(rows, "pairs"), ticks.tokens))
    stages, pairs = draw.grouped(rows, "stage"), itemgetter("pairs")
    faint = theme.Look(theme.MUTED, "dash", "circle-open")
    recall_line(figure, config["mechanism"], stages["after"], pairs, name="After training")
    recall_line(figure, config["mechanism"], stages["before"], pairs, name="Before", look=faint)
    chance(figure, rows, pairs)
    before, after = (point(_trained_on(result, stage)) for stage in ("before", "after"))
    change = f"{'raises' if greater(after, before) else 'lowers'} the recall of {named(config['mechanism'])}"
    if level(after, before, percent):
        change = f"leaves the recall of {named(config['mechanism'])} level within noise"
    takeaway = f"Training {change}: from {percent(before.value)} to {percent(after.value)}."
    note = (
        f"Fresh sequences, with 95% intervals. One seed, trained on {counted(config['pairs'], 'pair')} only, "
        "which the sentence is about."
    )
    return Chart(figure, takeaway, note, rows=rows)


def _trained_on(result: Result, stage: str) -> Row:
    rows = draw.grouped(result.extra["recall"], "stage")[stage]
    return draw.grouped(rows, "pairs")[result.config["pairs"]][0]


def history(result: Result) -> list[Row]:
    """A row for each run so far, ending with this one once it has been scored."""
    runs = list(result.extra.get("earlier", ()))
    if result.extra["recall"]:
        scored = {key: _trained_on(result, "after")[key] for key in ("accuracy", "low", "high")}
        scored["recorded"] = "recorded" in result.provenance
        runs.append({key: result.config[key] for key in _SETTING} | scored)
    return runs[-_MOST_RUNS:]


def _swept(run: Row) -> Row:
    """What a recorded sweep reached with this mechanism, head dimension and task."""
    for sweep in map(recorded.load, ("sweep", "sweep_layers")):
        for row in sweep.rows if sweep.config["length"] == run["length"] else ():
            if all(row[key] == run[key] for key in ("mechanism", "dim", "task", "pairs")):
                return {"sweep": row["accuracy"], "sweep_low": row["low"], "sweep_high": row["high"]}
    return {"sweep": None}


def runs(result: Result) -> Chart | None:
    rows: list[Row] = [run | _swept(run) for run in history(result)]
    if not rows or result.config["task"] in TRACKING:
        return None
    places = list(range(len(rows)))
    yaxis = ticks.listed(list(map(_label, rows))) | {"range": [max(len(rows), 3) - 0.5, -0.5]}
    xaxis, height = RECALL_AXIS | {"range": [0, 1.04]}, max(360, 130 + 44 * len(rows))
    figure = draw.canvas(xaxis=xaxis, yaxis=yaxis, height=height, showlegend=True)
    draw.lying(
        figure,
        draw.column(rows, "accuracy"),
        [theme.look(run["mechanism"]).colour for run in rows],
        width=0.5,
        text=[percent(run["accuracy"]) for run in rows],
        insidetextanchor="start",
        error_x=whiskers([point(run) for run in rows]),
        hovertext=["pairs: {pairs}, rate {learning_rate:g}, seed {seed}".format(**run) for run in rows],
        hoverinfo="text",
    )
    mark = {"symbol": "line-ns", "size": 26, "line": {"color": theme.INK, "width": 2.5}}
    about: Row = {"name": "The recorded sweep", "mode": "markers", "hovertemplate": "%{x:.1%}"}
    swept = [None if run["sweep"] is None else point(run, "sweep", "sweep_low", "sweep_high") for run in rows]
    figure.add_scatter(x=draw.column(rows, "sweep"), y=places, marker=mark, error_x=whiskers(swept), **about)
    takeaway = not_measured("this run has not been scored, so the bars are of earlier runs")
    if result.extra["recall"]:
        takeaway = _beside_sweep(point(rows[-1]), swept[-1])
    note = (
        f"Up to {_MOST_RUNS} runs, the oldest first. A sweep's mark was recorded on a GPU, and is the mean "
        "of several seeds at the best of several learning rates. Whiskers are a run's 95% interval, and the "
        "sweep's range of seeds."
    )
    return Chart(figure, takeaway, note, rows=rows)


def _beside_sweep(own: Point, swept: Point | None) -> str:
    if swept is None:
        return f"This run recalls {percent(own.value)}; the sweep did not try its setting."
    how = "beats the sweep" if greater(own, swept) else "falls short of the sweep"
    how = "is level with the sweep, within noise" if level(own, swept, percent) else how
    return f"This run {how}: {percent(own.value)} against {percent(swept.value)}."


def _label(run: Row) -> str:
    how = f"d = {run['dim']}, {run['task']}, {counted(run['steps'], 'step')}" + ", recorded" * run["recorded"]
    return f"{theme.escape(theme.label(run['mechanism']))}<br>{theme.escape(how)}"


FIGURES = (
    *tracking.figures(_tracked),
    Figure("loss", "Does it learn?", loss),
    Figure("runs", "How does it compare with earlier runs?", runs, wide=True),
    Figure("recall", "What does it recall once trained?", recall),
)
