"""One model's training: its loss, and what it recalls before and after."""

import math
from operator import itemgetter

from ...core.experiments.train.config import VOCABULARY
from ...core.runs.result import Result
from . import Chart, Figure, draw, theme, ticks
from .curves import RECALL_AXIS, chance, recall_line
from .words import named, percent

TASKS = {"plain": "plain MQAR", "filler": "MQAR with filler", "overwrite": "MQAR with overwriting"}


def loss(result: Result) -> Chart | None:
    config, rows = result.config, [row for row in result.rows if row["loss"] is not None]
    if not rows:
        return None
    figure = draw.canvas(
        "Step", "Cross-entropy, nats", xaxis_range=[0, config["steps"]], yaxis_rangemode="tozero"
    )
    draw.line(figure, config["mechanism"], draw.column(rows, "step"), draw.column(rows, "loss"), mode="lines")
    draw.guide(figure, "Chance", [0, config["steps"]], [math.log(VOCABULARY / 2)] * 2)
    takeaway = (
        f"On {TASKS[config['task']]}, the loss of {named(config['mechanism'])} at d = {config['dim']} "
        "goes from "
        f"{rows[0]['loss']:.2f} to {rows[-1]['loss']:.2f} in {rows[-1]['step']:,} steps."
    )
    if result.rows[-1]["loss"] is None:
        takeaway += " Then it diverged: lower the learning rate."
    note = (
        f"One layer and one head, on {config['pairs']} pairs in {config['length']} tokens. "
        f"Batch {config['batch']}, peak learning rate {config['learning_rate']:g}."
    )
    return Chart(figure, takeaway, note)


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
    trained = {row["stage"]: percent(row["accuracy"]) for row in rows if row["pairs"] == config["pairs"]}
    takeaway = (
        f"For {named(config['mechanism'])} at d = {config['dim']}, training takes recall of "
        f"{config['pairs']} "
        f"pairs from {trained['before']} to {trained['after']}."
    )
    if (most := stages["after"][-1])["pairs"] > config["pairs"]:
        takeaway += f" Given {most['pairs']} pairs, the model recalls {percent(most['accuracy'])}."
    note = f"Fresh sequences, with 95% intervals. One seed, trained on {config['pairs']} pairs only."
    return Chart(figure, takeaway, note, rows=rows)


FIGURES = (
    Figure("loss", "Does it learn?", loss),
    Figure("recall", "What does it recall once trained?", recall),
)
