"""Training several models of one shape at once, each with its own task, seed and learning rate."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...runs.device import captured
from . import mqar
from .model import Model

_BETAS, _DECAY, _WARM_UP = (0.9, 0.98), 0.1, 0.05  # AdamW, and the part of the steps spent warming up
_MOST_TOKENS = 2**25  # of training data for one task and seed; a longer run goes round it again


class Member(NamedTuple):
    task: str
    seed: int
    learning_rate: float


@dataclass(frozen=True)
class Plan:
    members: Sequence[Member]
    pairs: int
    length: int
    steps: int
    batch: int


@dataclass(frozen=True)
class Data:
    """Batches on the device, as [batches, streams, B, ·]. Members of one task and seed share a stream."""

    batches: mqar.Batch
    stream: Tensor  # [E]

    def __len__(self) -> int:
        return len(self.batches.tokens)

    def at(self, index: Tensor) -> mqar.Batch:
        """Every member's batch. `index` [1] is on the device, so that a CUDA graph can advance it."""
        return mqar.Batch(
            *(x.index_select(0, index)[0].index_select(0, self.stream).long() for x in self.batches)
        )


def prepare(plan: Plan, split: str, sequences: int, device: torch.device) -> Generator[None, None, Data]:
    """About `sequences` for each member. Each `split` is a different draw. Yields as it works."""
    streams = list(dict.fromkeys((member.task, member.seed) for member in plan.members))
    count = math.ceil(min(sequences, _MOST_TOKENS // plan.length) / plan.batch)
    at_once, blocks = max(1, 4096 // plan.batch), []
    for first in range(0, count, at_once):
        drawn = []
        for task, seed in streams:
            number = min(at_once, count - first) * plan.batch
            drawn.append(mqar.draw(task, plan.pairs, plan.length, number, split, seed, first))
            yield
        blocks.append(
            [torch.stack(x).unflatten(1, (-1, plan.batch)).transpose(0, 1) for x in zip(*drawn, strict=True)]
        )
    batches = mqar.Batch(*(torch.cat(x).to(device) for x in zip(*blocks, strict=True)))
    stream = [streams.index((member.task, member.seed)) for member in plan.members]
    return Data(batches, torch.tensor(stream, device=device))


class Trainer:
    """AdamW with a cosine schedule. A step reads nothing back from the device, so it can be a CUDA graph.

    The optimiser is written out because torch's takes one learning rate for a whole tensor.
    """

    def __init__(self, model: Model, plan: Plan, data: Data, graphs: bool, weights: Tensor | None = None):
        device = data.stream.device
        if weights is None:
            weights = torch.stack([model.initial(member.seed) for member in plan.members])
        self.model, self.plan, self.data = model, plan, data
        self.graphs = graphs and device.type == "cuda" and plan.steps > 2
        self.weights = weights.to(device, copy=True).requires_grad_()  # [E, P]
        self.losses = torch.zeros(plan.steps, len(plan.members), device=device)
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._rates = torch.tensor([[member.learning_rate] for member in plan.members], device=device)
        self._schedule = _schedule(plan.steps).to(device)
        self._index = torch.zeros(1, dtype=torch.int64, device=device)

    def run(self) -> Iterator[int]:
        """Train, yielding the number of steps done a few times a second, and at the end."""
        done, step = 0, self._step
        if self.graphs:
            try:
                step = captured(self._step, 1, self.weights.device).replay
            except RuntimeError:  # not every CUDA library can capture the delta rule's triangular solve
                self.graphs = False
            done = int(self._index)
        reported = monotonic()
        while done < self.plan.steps:
            step()
            done += 1
            if self.weights.is_cuda and done % 50 == 0:
                torch.cuda.synchronize()  # or the steps would queue up, and a cancel would wait for them
            if done < self.plan.steps and monotonic() - reported > 0.25:
                yield done
                reported = monotonic()
        yield done

    def score(self, data: Data) -> Generator[None, None, Tensor]:
        """The fraction of queries that each member gets right in each sequence, [E, sequences]."""
        right = []
        for index in torch.arange(len(data), device=data.stream.device).split(1):
            tokens, asked, labels = data.at(index)
            # Gradients stay on so that the kernels compiled for training serve here too.
            with torch.enable_grad():
                answers = self.model.logits(self.weights, tokens, asked).argmax(-1)
            right.append((answers.view_as(labels) == labels).float().mean(-1))
            yield
        return torch.cat(right, dim=1).cpu()

    def gradient(self) -> tuple[Tensor, Tensor]:
        """Each member's loss [E] on the current batch, and its gradient [E, P]."""
        with torch.enable_grad():
            tokens, asked, labels = self.data.at(self._index % len(self.data))
            logits = self.model.logits(self.weights, tokens, asked)
            each = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
            loss = each.view(len(tokens), -1).mean(1)
            return loss.detach(), torch.autograd.grad(loss.sum(), self.weights)[0]

    def _step(self) -> None:
        loss, gradient = self.gradient()
        with torch.no_grad():
            # One member that diverges must not stop the rest.
            gradient = gradient.nan_to_num(0, 0, 0)
            gradient = gradient / gradient.norm(dim=1, keepdim=True).clamp(min=1)
            rate, mean_bias, square_bias = self._schedule.index_select(0, self._index)[0].unbind()
            self._mean.lerp_(gradient, 1 - _BETAS[0])
            self._square.lerp_(gradient.square(), 1 - _BETAS[1])
            update = self._mean / mean_bias / ((self._square / square_bias).sqrt() + 1e-8)
            self.weights.sub_(self._rates * rate * update.add_(self.weights, alpha=_DECAY))
            self.losses.index_copy_(0, self._index, loss[None])
            self._index += 1


def _schedule(steps: int) -> Tensor:
    """[steps, 3]: the fraction of the peak learning rate, and Adam's two bias corrections."""
    t = torch.arange(1, steps + 1, dtype=torch.float64)
    rate = (t / (_WARM_UP * steps)).clamp(max=1) * (1 + torch.cos(math.pi * (t - 1) / steps)) / 2
    return torch.stack([rate, 1 - _BETAS[0] ** t, 1 - _BETAS[1] ** t], dim=1).float()
