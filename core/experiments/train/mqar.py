"""Multi-query associative recall (MQAR; Arora et al., Zoology), and two harder forms of it.

Keys come from 1 … V/2 − 1 and values from V/2 … V − 1, without replacement. The sequence opens with the
pairs, key then value. Each key is then asked once, at an even offset drawn from a power law, and the label
is its value. What stands between the queries depends on the task:

    plain       token 0
    filler      random tokens, never one of the sequence's keys
    overwrite   token 0; the pairs are written twice, in a new order with new values, and the newer counts
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...runs.sampling import seed_of
from ...training.net import Net
from .config import VOCABULARY

POWER = 0.01  # slot g is drawn with weight (g + 1)^(POWER − 1)
_HALF = VOCABULARY // 2
CHANCE = 1 / _HALF


class Batch(NamedTuple):
    tokens: Tensor  # [..., length]
    asked: Tensor  # [..., pairs], the positions of the queries
    labels: Tensor  # [..., pairs]


def draw(task: str, pairs: int, length: int, count: int, *seed: object) -> Batch:
    """`count` sequences as int16 on the CPU, so that every device trains on the same data."""
    source = torch.Generator().manual_seed(seed_of(task, pairs, length, *seed))

    def choose(choices: int, number: int, weights: Tensor | float = 1.0) -> Tensor:
        """A weighted draw without replacement: the first to finish in a race of exponential clocks."""
        clocks = -torch.rand(count, choices, generator=source).log() / weights
        return clocks.topk(number, largest=False).indices

    writes = 2 if task == "overwrite" else 1
    keys, values = 1 + choose(_HALF - 1, pairs), _HALF + choose(_HALF, writes * pairs)
    written = torch.cat([keys.gather(1, choose(pairs, pairs)), keys], dim=1) if writes == 2 else keys
    context = torch.stack([written, values], dim=-1).flatten(1)
    start = context.shape[1]
    rest = torch.zeros(count, length - start, dtype=torch.int64)
    if task == "filler":
        # Count among the tokens that are not keys, then step over each key that lies at or below.
        rest = torch.randint(VOCABULARY - pairs, rest.shape, generator=source)
        rest += torch.searchsorted(keys.sort().values - torch.arange(pairs), rest, right=True)
    slots = (length - start) // 2
    offsets = 2 * choose(slots, pairs, torch.arange(1, slots + 1) ** (POWER - 1))
    # The race returns early slots first; left so, a query's rank would tell which pair it asks for.
    offsets = offsets.gather(1, choose(pairs, pairs))
    tokens = torch.cat([context, rest.scatter(1, offsets, keys)], dim=1)
    return Batch(*(x.to(torch.int16) for x in (tokens, start + offsets, values[:, -pairs:])))


def logits(net: Net, tokens: Tensor, asked: Tensor) -> Tensor:
    """[B, pairs, V]: at the queries alone."""
    return net.logits(net.read(tokens).take_along_dim(asked[..., None], 1))
