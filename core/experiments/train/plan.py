"""Several nets of one shape, each with its own task, seed and learning rate: data, training and scores."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...training.net import Net
from ...training.trainer import Trainer, precision
from . import mqar

_MOST_TOKENS = 2**25  # of training data for one task and seed; a longer run goes round it again


class Member(NamedTuple):
    task: str
    seed: int
    learning_rate: float


@dataclass(frozen=True)
class Data:
    """Batches on the device, as [batches, streams, B, ·]. Members of one task and seed share a stream."""

    batches: mqar.Batch
    stream: Tensor  # of each member

    def __len__(self) -> int:
        return len(self.batches.tokens)

    def at(self, index: int) -> mqar.Batch:
        """Every member's batch."""
        return mqar.Batch(*(x[index % len(self)][self.stream].long() for x in self.batches))


@dataclass(frozen=True)
class Plan:
    members: Sequence[Member]
    pairs: int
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
                drawn.append(mqar.draw(task, self.pairs, self.length, number, split, seed, first))
                yield
            parts = (torch.stack(x).unflatten(1, (-1, self.batch)) for x in zip(*drawn, strict=True))
            blocks.append([x.transpose(0, 1) for x in parts])
        batches = mqar.Batch(*(torch.cat(x).to(device) for x in zip(*blocks, strict=True)))
        stream = [streams.index((member.task, member.seed)) for member in self.members]
        return Data(batches, torch.tensor(stream, device=device))

    def trainer(self, nets: Sequence[Net], data: Data, graphs: bool) -> Trainer:
        return Trainer(nets, [each.learning_rate for each in self.members], self.steps, data.at, loss, graphs)


def logits(net: Net, tokens: Tensor, asked: Tensor) -> Tensor:
    """[B, pairs, V]: at the queries alone."""
    return net.logits(net.read(tokens).take_along_dim(asked[..., None], 1))


def loss(net: Net, tokens: Tensor, asked: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits(net, tokens, asked).flatten(0, 1).float(), labels.flatten())


def scores(nets: Sequence[Net], data: Data) -> Generator[None, None, Tensor]:
    """The fraction of queries that each net gets right in each sequence, [nets, sequences]."""
    right = []
    for tokens, asked, labels in map(data.at, range(len(data))):
        # Gradients stay on so that the kernels compiled for training serve here too.
        with torch.enable_grad(), precision(tokens.device):
            answers = [logits(*each).argmax(-1) for each in zip(nets, tokens, asked, strict=True)]
        right.append((torch.stack(answers) == labels).float().mean(-1))
        yield
    return torch.cat(right, dim=1).cpu()
