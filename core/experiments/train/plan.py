"""Several nets of one size, each with its own task, seed and learning rate: data, training and scores."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...training.net import Net
from ...training.trainer import Trainer, precision
from . import mqar, tracking

_MOST_TOKENS = 2**25  # of training data for one task and seed; a longer run goes round it again


class Member(NamedTuple):
    task: str
    seed: int
    learning_rate: float


@dataclass(frozen=True)
class Data:
    """Batches on the device, as [batches, streams, B, ·]. Members of one task and seed share a stream."""

    batches: Sequence[Tensor]  # the tokens first and the labels last
    stream: Tensor  # of each member

    def __len__(self) -> int:
        return len(self.batches[0])

    def at(self, index: int) -> list[Tensor]:
        """Every member's batch."""
        return [x[index % len(self)][self.stream].long() for x in self.batches]


@dataclass(frozen=True)
class Plan:
    members: Sequence[Member]
    pairs: int | None  # None where the tasks are to track
    length: int
    steps: int
    batch: int

    def data(self, split: str, sequences: int, device: torch.device) -> Generator[None, None, Data]:
        """About `sequences` for each member. Each `split` is a different draw. Yields as it works."""
        streams = list(dict.fromkeys((member.task, member.seed) for member in self.members))
        count = math.ceil(min(sequences, _MOST_TOKENS // self.length) / self.batch)
        at_once, blocks = max(1, 4096 // self.batch), []
        for first in range(0, count, at_once):
            drawn = []
            for task, seed in streams:
                number = min(at_once, count - first) * self.batch
                drawn.append(self._draw(task, number, split, seed, first))
                yield
            parts = (torch.stack(x).unflatten(1, (-1, self.batch)) for x in zip(*drawn, strict=True))
            blocks.append([x.transpose(0, 1) for x in parts])
        batches = [torch.cat(x).to(device) for x in zip(*blocks, strict=True)]
        stream = [streams.index((member.task, member.seed)) for member in self.members]
        return Data(batches, torch.tensor(stream, device=device))

    def _draw(self, task: str, count: int, *seed: object) -> Sequence[Tensor]:
        if self.pairs is None:
            return tracking.draw(task, self.length, count, *seed)
        return mqar.draw(task, self.pairs, self.length, count, *seed)

    def stretched(self, length: int) -> "Plan":
        """For a test on longer sequences, with about as many tokens in a batch."""
        return replace(self, length=length, batch=max(1, self.batch * self.length // length))

    def trainer(self, nets: Sequence[Net], data: Data, graphs: bool) -> Trainer:
        rates = [each.learning_rate for each in self.members]
        return Trainer(nets, rates, self.steps, data.at, self.loss, graphs)

    def logits(self, net: Net, *given: Tensor) -> Tensor:
        return tracking.logits(net, *given) if self.pairs is None else mqar.logits(net, *given)

    def loss(self, net: Net, *batch: Tensor) -> Tensor:
        logits, labels = self.logits(net, *batch[:-1]).flatten(0, 1).float(), batch[-1].flatten()
        return cross_entropy(logits, labels, label_smoothing=tracking.SMOOTHING * (self.pairs is None))

    def marks(self, nets: Sequence[Net], data: Data) -> Generator[None, None, Tensor]:
        """1 for each answer that is right and otherwise 0, [nets, sequences, answers]."""
        right = []
        for *given, labels in map(data.at, range(len(data))):
            # Gradients stay on so that the kernels compiled for training serve here too.
            with torch.enable_grad(), precision(labels.device):
                answers = [self.logits(*each).argmax(-1) for each in zip(nets, *given, strict=True)]
            right.append(torch.stack(answers) == labels)
            yield
        return torch.cat(right, dim=1).cpu().float()
