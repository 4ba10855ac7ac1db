"""Train one tiny model to recall or to track a state, and score it on fresh sequences of several sizes."""

import math
from dataclasses import replace
from pathlib import Path
from time import monotonic

from torch import Tensor

from ...runs import Progress, Result, Row, Steps, Working, relay
from ...runs.device import pick_device, provenance
from ...runs.outputs import Output
from ...runs.sampling import scored
from ...training.net import Net
from ...training.trainer import dtype_on
from ..options import beta_used
from . import mqar, tracking
from .config import TRACKING, TrainConfig
from .model import fresh_net
from .plan import Member, Plan
from .weights import load_weights, stored_weights

_TEST_SEQUENCES = 64


def steps(config: TrainConfig) -> Steps:
    device, tracks = pick_device(config.device), config.task in TRACKING
    net = fresh_net(config.task, config.mechanism, config.dim, config.seed, config.max_beta)
    output = Output(config.save, what="the weights") if config.save else None
    if config.load:
        load_weights(Path(config.load), net, config)
    member = Member(config.task, config.seed, config.learning_rate)
    plan = Plan([member], config.pairs, config.length, config.steps, config.batch)
    data = yield from relay(plan.data("train", plan.steps * plan.batch, device), Progress("Drawing data", 0))
    (backend,) = net.to(device).backends
    columns = {"mechanism": config.mechanism, "dim": config.dim, "task": config.task, "backend": backend}
    made = provenance(device, dtype_on(device), config.seed, [backend], "trained")
    made |= beta_used([config.mechanism], "learned")
    before = [] if tracks else (yield from _recall(net, plan, config.pairs, columns | {"stage": "before"}))
    trainer = plan.trainer([net], data, config.graphs)

    def result(done: int, **scores: list[Row]) -> Result:
        losses = {at: round(x, 5) if math.isfinite(x) else None for at, x in trainer.curve(done).items()}
        rows = [columns | {"step": at, "loss": x} for at, x in losses.items()]
        return Result("train", config.to_dict(), made, rows, {"recall": [], "lengths": []} | scores)

    drawn = monotonic()
    try:
        for done in trainer.run():
            loss = trainer.losses[max(0, done - 20) : done].mean().item()
            yield Progress(f"Step {done:,} of {plan.steps:,}, loss {loss:.3f}", done / plan.steps)
            if monotonic() - drawn > 1:
                yield result(done)
                drawn = monotonic()
    finally:  # also after Ctrl-C, which keeps what has been learned so far
        if output and trainer.done:
            spoilt = trainer.done < plan.steps or not all(x.isfinite().all() for x in net.parameters())
            output.write(stored_weights(net, replace(config, steps=trainer.done)), partial=spoilt)
    if tracks:
        line = columns | {"max_beta": config.max_beta}
        yield result(plan.steps, lengths=(yield from _tracked(net, plan, config.test_length, line)))
    else:
        after = yield from _recall(net, plan, config.pairs, columns | {"stage": "after"})
        yield result(plan.steps, recall=before + after)


def _marks(net: Net, test: Plan, report: Progress) -> Working[Tensor]:
    data = yield from relay(test.data("test", _TEST_SEQUENCES, net.embed.weight.device), report)
    return (yield from relay(test.marks([net], data), report))[0]


def _tracked(net: Net, plan: Plan, length: int, columns: Row) -> Working[list[Row]]:
    """Accuracy along sequences of `length`."""
    right = yield from _marks(net, plan.stretched(length), Progress(f"Scoring {length:,} tokens", 1))
    stretches, chance = tracking.stretches(right, plan.length), tracking.chance(columns["task"])
    return [
        columns | {"position": end, **scored(each.tolist(), len(each) * (end - start)), "chance": chance}
        for start, (end, each) in zip([0, *stretches], stretches.items(), strict=False)
    ]


def _recall(net: Net, plan: Plan, trained: int, columns: Row) -> Working[list[Row]]:
    """Recall at the size trained on and around it. The length grows in step with the pairs."""
    stage, rows = columns["stage"], []
    for pairs in sorted({trained} | {n for n in (4, 8, 16, 32, 64, 128) if n <= 4 * trained}):
        test = replace(plan, pairs=pairs, length=plan.length * pairs // trained, batch=min(plan.batch, 8))
        report = Progress(f"Scoring {pairs} pairs {stage} training", float(stage == "after"))
        right = (yield from _marks(net, test, report)).mean(-1).tolist()
        found = scored(right, len(right) * pairs)
        rows.append({**columns, "pairs": pairs, **found, "chance": mqar.CHANCE})
    return rows
