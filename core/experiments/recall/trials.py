"""The protocol that every probe shares: write random pairs, then read some of them back.

Keys are random directions of length √d. Each value is one of 256 random unit vectors, the codebook. A read
is right when the stored entry has the largest inner product with the output.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize as unit

from ...mechanisms.rule import Memory, Rule
from ...runs.sampling import seed_of
from .ladder import CODEBOOK
from .points import Layout

_GROUP = 64  # trials run side by side


@dataclass(frozen=True)
class Draw:
    """Where the random pairs come from. Drawn on the CPU, they are the same on every device."""

    dim: int
    key_scale: float
    seed: int
    device: torch.device
    on_device: bool = False

    @property
    def block(self) -> int:
        """Numbers in one block of keys. Memory is bounded by this, not by the length."""
        return 2**26 if self.on_device else 2**20

    def generator(self, *parts: object) -> torch.Generator:
        source = torch.Generator(self.device if self.on_device else "cpu")
        return source.manual_seed(seed_of(self.seed, self.dim, *parts))

    def directions(self, source: torch.Generator, *shape: int) -> Tensor:
        drawn = torch.randn(*shape, self.dim, generator=source, device=source.device)
        return unit(drawn, dim=-1).to(self.device)

    def keys(self, source: torch.Generator, *shape: int) -> Tensor:
        return self.directions(source, *shape).mul_(self.key_scale * math.sqrt(self.dim))

    def entries(self, source: torch.Generator, *shape: int) -> Tensor:
        return torch.randint(CODEBOOK, shape, generator=source, device=source.device).to(self.device)


def measure(
    rules: Sequence[Rule], layout: Layout, trials: int, draw: Draw
) -> Generator[float, None, list[Tensor]]:
    """Which reads are right, [trials, asked] for each rule. Yields the fraction done as it works.

    Every rule sees the same pairs.
    """
    # Softmax keeps every pair, so long sequences go fewer at a time.
    size = max(1, min(_GROUP, 32 * draw.block // (layout.length * draw.dim)))
    groups = []
    for first in range(0, trials, size):
        count = min(size, trials - first)
        source = draw.generator(layout.length, len(layout.rounds), first)
        codebook = draw.directions(source, count, CODEBOOK)
        queries = draw.keys(source, count, len(layout.rounds[0]))
        entries = draw.entries(source, count, len(layout.rounds), queries.shape[1])
        memories: list[Memory | None] = [None] * len(rules)
        for end, k, v, wanted in _blocks(layout, draw, source, codebook, queries, entries):
            for i, rule in enumerate(rules):
                for piece in _pieces(rule, draw, k, v, wanted):
                    memories[i] = _write(rule, memories[i], *piece)
                    yield (first + count * end / layout.length) / trials
        answers = [_read(*each, queries, codebook, draw) for each in zip(rules, memories, strict=True)]
        groups.append((torch.stack(answers) == entries[:, -1]).cpu())
    return list(torch.cat(groups, dim=1))


def _blocks(
    layout: Layout, draw: Draw, source: torch.Generator, codebook: Tensor, queries: Tensor, entries: Tensor
) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
    """The sequence a block at a time: where it ends, k and v [T, 1, n, d], and which pairs are wanted."""
    count, positions = len(codebook), torch.tensor(layout.rounds, device=draw.device)
    trial = torch.arange(count, device=draw.device)[:, None]
    step = max(128, draw.block // (count * draw.dim) // 128 * 128)
    for start in range(0, layout.length, step):
        n = min(step, layout.length - start)
        k, entry = draw.keys(source, count, n), draw.entries(source, count, n)
        turn, key = ((positions >= start) & (positions < start + n)).nonzero(as_tuple=True)
        here = positions[turn, key] - start
        k[:, here], entry[:, here] = queries[:, key], entries[:, turn, key]
        wanted = k.new_full((count, 1, n, 1), float(not layout.filler)).index_fill_(2, here, 1.0)
        yield start + n, k[:, None], codebook[trial, entry][:, None], wanted


def _pieces(rule: Rule, draw: Draw, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The tensors cut along N, so that a wide feature map takes little more room than a block."""
    step = max(16, 4 * draw.block // (len(tensors[0]) * rule.features(draw.dim)))
    return zip(*(x.split(step, dim=2) for x in tensors), strict=True)


def _write(rule: Rule, memory: Memory | None, k: Tensor, v: Tensor, wanted: Tensor) -> Memory:
    if not rule.told:
        return rule.write(k, v, rule.gates(k), memory)
    # The best that a token's gate and β could learn: at filler they neither forget nor write.
    return rule.write(k, v * wanted, rule.gates(k, wanted[..., 0], wanted[..., 0]), memory)


def _read(rule: Rule, memory: Memory | None, queries: Tensor, codebook: Tensor, draw: Draw) -> Tensor:
    assert memory is not None
    out = torch.cat([rule.read(q, memory) for (q,) in _pieces(rule, draw, queries[:, None])], dim=2)
    return (out[:, 0] @ codebook.mT).argmax(-1)
