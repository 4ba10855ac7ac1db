"""A cell on the synthetic tasks: a model for each task, seed and learning rate, all trained at once.

The learning rate is chosen on validation sequences of the training length, by the mean over seeds. The rows
report other sequences, which took no part in the choice.
"""

from copy import deepcopy
from itertools import product
from time import monotonic

import torch
from torch import Tensor

from ...attention.oracle import relative_error
from ...runs import Progress, Result, Row, Working, relay
from ...runs.device import provenance
from ...runs.sampling import spread
from ...training.net import Net
from ...training.trainer import Trainer, dtype_on, precision
from ..options import beta_used
from ..train import mqar, tracking
from ..train.config import TRACKING
from ..train.model import fresh_net
from ..train.plan import Data, Member, Plan
from .config import Cell, SweepConfig
from .rows import size

_HELD_OUT = 256  # sequences for each model to validate on, and as many again for each test
_TOLERANCE = 0.1  # for a gradient in bf16; a miscompiled kernel is off by far more
_CURVE_POINTS = 20


class Synthetic:
    def __init__(self, config: SweepConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        seeds = range(config.seed, config.seed + config.seeds)
        members = [Member(*each) for each in product(config.tasks, seeds, config.learning_rates)]
        self.plan = plan = Plan(members, config.pairs, config.length, config.steps, config.batch)
        self._tests = {"validation": plan, "test": plan}
        if config.test_length:
            self._tests["further"] = plan.stretched(config.test_length)
        self._data: dict[str, Data] = {}  # drawn for the first cell that trains

    def _fresh(self, cell: Cell, member: Member) -> Net:
        task, seed, _ = member
        return fresh_net(task, cell.mechanism, cell.dim, seed, cell.max_beta, self.config.layers, cell.period)

    def train(self, cell: Cell) -> Working[Result]:
        plan, data = self.plan, self._data
        for split, each in ({} if data else {"train": plan, **self._tests}).items():
            count = plan.steps * plan.batch if split == "train" else _HELD_OUT
            data[split] = yield from relay(each.data(split, count, self.device), Progress("drawing data"))
        yield Progress("starting")
        nets = [self._fresh(cell, member).to(self.device) for member in plan.members]
        if problem := _kernel_problem(plan, nets[0], [x[0] for x in data["train"].at(0)]):
            nets = [_in_pytorch(net) for net in nets]
        trainer, began = plan.trainer(nets, data["train"], self.config.graphs), monotonic()
        for step in trainer.run():
            yield Progress(f"step {step:,}", step / plan.steps)
        scores = {}  # of each model, at each answer of a sequence
        for split, test in self._tests.items():
            marks = yield from relay(test.marks(nets, data[split]), Progress("scoring", 1))
            scores[split] = marks.mean(1, dtype=torch.float64)
        how = {"graph": trainer.graphs, "seconds": round(monotonic() - began, 1), "problem": problem}
        return self._result(cell, trainer, scores, how)

    def _result(self, cell: Cell, trainer: Trainer, scores: dict[str, Tensor], how: Row) -> Result:
        config, backends = self.config, trainer.nets[0].backends
        made = provenance(self.device, dtype_on(self.device), config.seed, backends, "trained")
        made |= beta_used([cell.mechanism], "learned")
        if how["problem"]:
            made["fallback"] = "PyTorch where a kernel failed its check"
        means = {split: scores[split].mean(-1) for split in ("validation", "test")}
        stretches = tracking.stretches(scores["further"], config.length) if config.test_length else {}
        means |= {"furthest": stretches[config.test_length]} if stretches else {}
        runs = [
            cell._asdict() | member._asdict() | {x: round(means[x][i].item(), 4) for x in means} | how
            for i, member in enumerate(self.plan.members)
        ]
        rows, curves, lengths = [], [], []
        numbers = torch.arange(len(runs)).view(len(config.tasks), config.seeds, -1)
        for task, own in zip(config.tasks, numbers, strict=True):
            best = int(means["validation"][own].mean(0).argmax())
            chosen, line = own[:, best].tolist(), cell._asdict() | {"task": task}
            chance = {"chance": tracking.chance(task) if task in TRACKING else mqar.CHANCE}
            found = {"pairs": config.pairs, **spread("accuracy", means["test"][chosen].tolist()), **chance}
            found |= {"seeds": config.seeds, "learning_rate": config.learning_rates[best]}
            found |= size(trainer.nets[chosen[0]], config.length)
            rows.append(line | found | {name: made[name] for name in ("backend", "dtype")})
            for end, x in stretches.items():
                lengths.append(line | {"position": end, **spread("accuracy", x[chosen].tolist()), **chance})
            losses = [trainer.curve(config.steps, _CURVE_POINTS, i) for i in chosen]
            curves += [line | {"step": at, **spread("loss", [x[at] for x in losses])} for at in losses[0]]
        extra = {"runs": runs, "curves": curves, "lengths": lengths, "missing": []}
        return Result("sweep", config.to_dict(), made, rows, extra)


def _kernel_problem(plan: Plan, net: Net, batch: list[Tensor]) -> str | None:
    """Why the kernels cannot be trusted to train `net`, if they would run and cannot."""
    if "triton" not in net.backends:
        return None
    with torch.enable_grad(), precision(batch[0].device):
        found = [
            torch.autograd.grad(plan.loss(x, *batch), x.embed.weight)[0] for x in (net, _in_pytorch(net))
        ]
    error = relative_error(found[0], found[1])
    return None if error < _TOLERANCE else f"the kernel's gradient differs from PyTorch's by {error:.2g}"


def _in_pytorch(net: Net) -> Net:
    for block in (net := deepcopy(net)).layers:
        block.attention.rule = block.attention.rule.using(backend="torch")
    return net
