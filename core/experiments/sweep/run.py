"""Train every mechanism at every width on every task, with several seeds and learning rates.

All the models of one mechanism and width train at once. The learning rate is chosen on validation sequences,
by the mean over seeds, and the rows report other sequences that took no part in the choice.
"""

from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from time import monotonic

import torch
from torch import Tensor

from ...attention.oracle import relative_error
from ...mechanisms.table import MECHANISMS
from ...runs import Progress, Result, Row, Steps, relay
from ...runs.device import pick_device, provenance
from ...training.net import Net
from ...training.trainer import dtype_on, precision
from ..options import beta_used
from ..train.config import VOCABULARY
from ..train.model import recall_net
from ..train.plan import Member, Plan, loss, scores
from .config import SweepConfig

_HELD_OUT = 256  # sequences for each model to validate on, and as many again to test on
_TOLERANCE = 0.1  # for a gradient in bf16; a miscompiled kernel is off by far more


def steps(config: SweepConfig) -> Steps:
    started, device = monotonic(), pick_device(config.device)
    config.check_size(on_gpu=device.type == "cuda")
    seeds = range(config.seed, config.seed + config.seeds)
    members = [Member(*each) for each in product(config.tasks, seeds, config.learning_rates)]
    plan = Plan(members, config.pairs, config.length, config.steps, config.batch)
    cells: list[Row] = [{"mechanism": name, "dim": dim} for name in config.mechanisms for dim in config.dims]
    rows: list[Row] = []
    runs: list[Row] = []
    data = {}
    for split in ("train", "validation", "test"):
        count = plan.steps * plan.batch if split == "train" else _HELD_OUT
        data[split] = yield from relay(plan.data(split, count, device), Progress("Drawing data", 0))
    for done, cell in enumerate(cells):
        rule, dim = MECHANISMS[cell["mechanism"]], cell["dim"]
        label = f"{rule.label}, d = {dim}"
        yield Progress(f"{label}: starting", done / len(cells))
        nets = [recall_net(rule.name, dim, member.seed).to(device) for member in members]
        if problem := _kernel_problem(nets[0], [x[0] for x in data["train"].at(0)]):
            nets = [_in_pytorch(net) for net in nets]
        trainer, began = plan.trainer(nets, data["train"], config.graphs), monotonic()
        for step in trainer.run():
            yield Progress(f"{label}: step {step:,}", (done + step / plan.steps) / len(cells))
        report, scored = Progress(f"{label}: scoring", (done + 1) / len(cells)), []
        for split in ("validation", "test"):
            scored.append((yield from relay(scores(nets, data[split]), report)).double().mean(-1))
        how = {"graph": trainer.graphs, "seconds": round(monotonic() - began, 1), "problem": problem}
        for member, validation, test in zip(members, *(x.tolist() for x in scored), strict=True):
            found = {"validation": round(validation, 4), "test": round(test, 4)}
            runs.append(cell | member._asdict() | found | how)
        kept = {"state_bytes": rule.state_bytes(dim, dim, config.length), "backend": min(nets[0].backends)}
        rows += [cell | each | kept for each in _chosen(config, *scored)]
        made = provenance(device, dtype_on(device), config.seed, (row["backend"] for row in rows), "trained")
        made |= beta_used(config.mechanisms, "learned")
        if any(run["problem"] for run in runs):
            made["fallback"] = "PyTorch where a kernel failed its check"
        extra = {"runs": list(runs), "missing": cells[done + 1 :]}
        yield Result("sweep", config.to_dict(), made, [row | {"dtype": made["dtype"]} for row in rows], extra)
        if monotonic() - started > config.seconds:
            return


def _kernel_problem(net: Net, batch: list[Tensor]) -> str | None:
    """Why the kernels cannot be trusted to train `net`, if they would run and cannot."""
    if "triton" not in net.backends:
        return None
    with torch.enable_grad(), precision(batch[0].device):
        found = [torch.autograd.grad(loss(x, *batch), x.embed.weight)[0] for x in (net, _in_pytorch(net))]
    error = relative_error(found[0], found[1])
    return None if error < _TOLERANCE else f"the kernel's gradient differs from PyTorch's by {error:.2g}"


def _in_pytorch(net: Net) -> Net:
    layer = (net := deepcopy(net)).layers[0].attention
    layer.rule = layer.rule.using(backend="torch")
    return net


def _chosen(config: SweepConfig, *scored: Tensor) -> Iterator[Row]:
    """For each task, the test scores at the rate that validated best."""
    by_task = torch.stack(scored).view(2, len(config.tasks), config.seeds, -1).unbind(1)
    for task, (validation, test) in zip(config.tasks, by_task, strict=True):
        best = int(validation.mean(0).argmax())
        found = {"accuracy": test[:, best].mean(), "low": test[:, best].min(), "high": test[:, best].max()}
        shares = {name: round(x.item(), 4) for name, x in found.items()} | {"chance": 2 / VOCABULARY}
        how = {"seeds": config.seeds, "learning_rate": config.learning_rates[best]}
        yield {"task": task, "pairs": config.pairs, **shares, **how}
