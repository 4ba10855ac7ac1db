"""Train every mechanism at every width on every task, with several seeds and learning rates.

All the models of one mechanism and width train at once. The learning rate is chosen on validation sequences,
by the mean over seeds, and the rows report other sequences that took no part in the choice.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from time import monotonic

import torch
from torch import Tensor

from ...attention.oracle import relative_error
from ...mechanisms.table import MECHANISMS
from ...runs.device import pick_device, provenance
from ...runs.progress import Progress, Steps, Working, relay
from ...runs.result import Result, Row
from ..options import beta_used
from ..train.config import VOCABULARY
from ..train.loop import Data, Member, Plan, Trainer, prepare
from ..train.model import Model
from .config import SweepConfig

_HELD_OUT = 256  # sequences for each model to validate on, and as many again to test on
_TOLERANCE = 0.1  # for a whole model's gradient in bf16; a miscompiled kernel is off by far more


def steps(config: SweepConfig) -> Steps:
    started, device = monotonic(), pick_device(config.device)
    config.check_size(on_gpu=device.type == "cuda")
    seeds = range(config.seed, config.seed + config.seeds)
    members = [Member(*each) for each in product(config.tasks, seeds, config.learning_rates)]
    plan = Plan(members, config.pairs, config.length, config.steps, config.batch)
    models = [Model(MECHANISMS[name], dim) for name in config.mechanisms for dim in config.dims]
    rows: list[Row] = []
    runs: list[Row] = []
    data = {}
    for split, count in {
        "train": plan.steps * plan.batch,
        "validation": _HELD_OUT,
        "test": _HELD_OUT,
    }.items():
        data[split] = yield from relay(prepare(plan, split, count, device), Progress("Drawing data", 0))
    for done, model in enumerate(models):
        label = f"{model.mechanism.label}, d = {model.dim}"
        yield Progress(f"{label}: compiling", done / len(models))
        if problem := kernel_problem(model, plan, data["train"]):
            model = replace(model, backend="torch")
        trainer, began = Trainer(model, plan, data["train"], config.graphs), monotonic()
        for step in trainer.run():
            yield Progress(f"{label}: step {step:,}", (done + step / plan.steps) / len(models))
        scores = yield from _scores(trainer, data, Progress(f"{label}: scoring", (done + 1) / len(models)))
        how = {"graph": trainer.graphs, "seconds": round(monotonic() - began, 1), "problem": problem}
        rows += _rows(config, model, scores, device)
        runs += _runs(trainer, scores, how)
        yield _result(config, device, rows, runs, models[done + 1 :])
        if monotonic() - started > config.seconds:
            return


def kernel_problem(model: Model, plan: Plan, data: Data) -> str | None:
    """Why the kernels cannot be trusted to train `model`, if they would run and cannot."""
    if model.backend_on(data.stream.device) != "triton":
        return None
    found, expected = (
        Trainer(each, plan, data, graphs=False).gradient()[1]
        for each in (model, replace(model, backend="torch"))
    )
    error = relative_error(found, expected)
    return None if error < _TOLERANCE else f"the kernel's gradient differs from PyTorch's by {error:.2g}"


def _scores(trainer: Trainer, data: dict[str, Data], report: Progress) -> Working[Tensor]:
    """[2, E]: each member's accuracy on the validation and on the test sequences."""
    validation = yield from relay(trainer.score(data["validation"]), report)
    test = yield from relay(trainer.score(data["test"]), report)
    return torch.stack([validation, test]).double().mean(-1)


def _rows(config: SweepConfig, model: Model, scores: Tensor, device: torch.device) -> Iterator[Row]:
    by_task = scores.view(2, len(config.tasks), config.seeds, -1).unbind(1)
    for task, (validation, test) in zip(config.tasks, by_task, strict=True):
        best = int(validation.mean(0).argmax())
        yield {
            "mechanism": model.mechanism.name,
            "dim": model.dim,
            "task": task,
            "pairs": config.pairs,
            "accuracy": round(test[:, best].mean().item(), 4),
            "low": round(test[:, best].min().item(), 4),
            "high": round(test[:, best].max().item(), 4),
            "chance": 2 / VOCABULARY,
            "seeds": config.seeds,
            "learning_rate": config.learning_rates[best],
            "state_bytes": model.mechanism.state_bytes(model.dim, model.dim, config.length),
            "backend": model.backend_on(device),
            "dtype": str(model.dtype(device)).removeprefix("torch."),
        }


def _runs(trainer: Trainer, scores: Tensor, how: Row) -> Iterator[Row]:
    """Every model that was trained, chosen or not."""
    cell = {"mechanism": trainer.model.mechanism.name, "dim": trainer.model.dim}
    for member, (validation, test) in zip(trainer.plan.members, scores.T.tolist(), strict=True):
        yield {**cell, **member._asdict(), "validation": round(validation, 4), "test": round(test, 4), **how}


def _result(
    config: SweepConfig, device: torch.device, rows: list[Row], runs: list[Row], waiting: list[Model]
) -> Result:
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows), "trained")
    made["dtype"] = " + ".join(sorted({row["dtype"] for row in rows}))
    made |= beta_used(config.mechanisms, "learned")
    if any(run["problem"] for run in runs):
        made["fallback"] = "PyTorch where a kernel failed its check"
    missing = [{"mechanism": model.mechanism.name, "dim": model.dim} for model in waiting]
    return Result("sweep", config.to_dict(), made, list(rows), {"runs": list(runs), "missing": missing})
