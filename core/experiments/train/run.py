"""Train one tiny model on associative recall, and score it on fresh sequences of several sizes."""

import math
from dataclasses import replace
from pathlib import Path
from time import monotonic

from ...runs import Progress, Result, Row, Steps, Working, relay
from ...runs.device import pick_device, provenance
from ...runs.outputs import Output
from ...runs.sampling import scored
from ...training.net import Net
from ...training.trainer import dtype_on
from ..options import beta_used
from .config import VOCABULARY, TrainConfig
from .model import load_weights, recall_net, stored_weights
from .plan import Member, Plan, scores

_TEST_SEQUENCES = 64


def steps(config: TrainConfig) -> Steps:
    device, net = pick_device(config.device), recall_net(config.mechanism, config.dim, config.seed)
    output = Output(config.save, what="the weights") if config.save else None
    if config.load:
        load_weights(Path(config.load), net)
    member = Member(config.task, config.seed, config.learning_rate)
    plan = Plan([member], config.pairs, config.length, config.steps, config.batch)
    data = yield from relay(plan.data("train", plan.steps * plan.batch, device), Progress("Drawing data", 0))
    (backend,) = net.to(device).backends
    columns = {"mechanism": config.mechanism, "dim": config.dim, "task": config.task, "backend": backend}
    made = provenance(device, dtype_on(device), config.seed, [backend], "trained")
    made |= beta_used([config.mechanism], "learned")
    recall = yield from _recall(net, plan, columns | {"stage": "before"})
    trainer = plan.trainer([net], data, config.graphs)

    def result(done: int, recall: list[Row]) -> Result:
        losses = {at: round(x, 5) if math.isfinite(x) else None for at, x in trainer.curve(done).items()}
        rows = [columns | {"step": at, "loss": x} for at, x in losses.items()]
        return Result("train", config.to_dict(), made, rows, {"recall": recall})

    drawn = monotonic()
    try:
        for done in trainer.run():
            loss = trainer.losses[max(0, done - 20) : done].mean().item()
            yield Progress(f"Step {done:,} of {plan.steps:,}, loss {loss:.3f}", done / plan.steps)
            if monotonic() - drawn > 1:
                yield result(done, [])
                drawn = monotonic()
    finally:  # also after Ctrl-C, which keeps what has been learned so far
        if output and trainer.done:
            # A shared model should not tell where its maker keeps files.
            about = replace(config, save=None, load=None, steps=trainer.done).to_dict()
            spoilt = trainer.done < plan.steps or not all(x.isfinite().all() for x in net.parameters())
            output.write(stored_weights(net, about), partial=spoilt)
    recall += yield from _recall(net, plan, columns | {"stage": "after"})
    yield result(plan.steps, recall)


def _recall(net: Net, plan: Plan, columns: Row) -> Working[list[Row]]:
    """Recall at the size trained on and around it. The length grows in step with the pairs."""
    stage, rows = columns["stage"], []
    for pairs in sorted({plan.pairs} | {n for n in (4, 8, 16, 32, 64, 128) if n <= 4 * plan.pairs}):
        test = replace(plan, pairs=pairs, length=plan.length * pairs // plan.pairs, batch=min(plan.batch, 8))
        report = Progress(f"Scoring {pairs} pairs {stage} training", float(stage == "after"))
        data = yield from relay(test.data("test", _TEST_SEQUENCES, net.embed.weight.device), report)
        right = (yield from relay(scores([net], data), report))[0].tolist()
        found = scored(right, len(right) * pairs)
        rows.append({**columns, "pairs": pairs, **found, "chance": 2 / VOCABULARY})
    return rows
