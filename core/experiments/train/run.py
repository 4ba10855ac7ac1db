"""Train one tiny model on associative recall, and score it on fresh sequences of several sizes."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from time import monotonic

from ...mechanisms.table import MECHANISMS
from ...runs.device import pick_device, provenance
from ...runs.outputs import Output
from ...runs.progress import Progress, Steps, Working, relay
from ...runs.result import Result, Row
from ...runs.sampling import interval
from ..options import beta_used
from .config import VOCABULARY, TrainConfig
from .files import load_weights, stored_weights
from .loop import Member, Plan, Trainer, prepare
from .model import Model

_CURVE_POINTS = 100
_TEST_SEQUENCES = 64


def steps(config: TrainConfig) -> Steps:
    device, model = pick_device(config.device), Model(MECHANISMS[config.mechanism], config.dim)
    output = Output(config.save, what="the weights") if config.save else None
    weights = load_weights(Path(config.load), model)[None] if config.load else None
    member = Member(config.task, config.seed, config.learning_rate)
    plan = Plan([member], config.pairs, config.length, config.steps, config.batch)
    data = yield from relay(
        prepare(plan, "train", plan.steps * plan.batch, device), Progress("Drawing data", 0)
    )
    trainer = Trainer(model, plan, data, config.graphs, weights)
    made = provenance(device, model.dtype(device), config.seed, [model.backend_on(device)], "trained")
    made |= beta_used([config.mechanism], "learned")
    recall = yield from _recall(trainer, "before")
    drawn, done = monotonic(), 0
    try:
        for done in trainer.run():
            loss = trainer.losses[max(0, done - 20) : done].mean().item()
            yield Progress(f"Step {done:,} of {plan.steps:,}, loss {loss:.3f}", done / plan.steps)
            if monotonic() - drawn > 1:
                yield Result("train", config.to_dict(), made, _curve(trainer, done), {"recall": []})
                drawn = monotonic()
    finally:  # also after Ctrl-C, which keeps what has been learned so far
        if output and done:
            # A shared model should not tell where its maker keeps files.
            about = replace(config, save=None, load=None, steps=done).to_dict()
            spoilt = done < plan.steps or not trainer.weights.isfinite().all()
            output.write(stored_weights(model, trainer.weights[0], about), partial=spoilt)
    recall += yield from _recall(trainer, "after")
    yield Result("train", config.to_dict(), made, _curve(trainer, plan.steps), {"recall": recall})


def _columns(trainer: Trainer) -> Row:
    model, task = trainer.model, trainer.plan.members[0].task
    backend = model.backend_on(trainer.weights.device)
    return {"mechanism": model.mechanism.name, "dim": model.dim, "task": task, "backend": backend}


def _curve(trainer: Trainer, done: int) -> list[Row]:
    """The mean loss of each stretch of steps; None where it was not finite."""
    losses, stride = trainer.losses[:done, 0].tolist(), math.ceil(trainer.plan.steps / _CURVE_POINTS)
    means = {min(i + stride, done): fmean(losses[i : i + stride]) for i in range(0, done, stride)}
    columns = _columns(trainer)
    return [
        {**columns, "step": at, "loss": round(x, 5) if math.isfinite(x) else None} for at, x in means.items()
    ]


def _recall(trainer: Trainer, stage: str) -> Working[list[Row]]:
    """Recall at the size trained on and around it. The length grows in step with the pairs."""
    plan, rows = trainer.plan, []
    for pairs in sorted({plan.pairs} | {n for n in (4, 8, 16, 32, 64, 128) if n <= 4 * plan.pairs}):
        test = replace(plan, pairs=pairs, length=plan.length * pairs // plan.pairs, batch=min(plan.batch, 8))
        report = Progress(f"Scoring {pairs} pairs {stage} training", float(stage == "after"))
        data = yield from relay(prepare(test, "test", _TEST_SEQUENCES, trainer.weights.device), report)
        scored = (yield from relay(trainer.score(data), report))[0].tolist()
        low, high = interval(scored, len(scored) * pairs)
        scores = {"accuracy": round(fmean(scored), 4), "low": round(low, 4), "high": round(high, 4)}
        rows.append({**_columns(trainer), "stage": stage, "pairs": pairs, **scores, "chance": 2 / VOCABULARY})
    return rows
