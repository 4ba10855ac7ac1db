"""State tracking: each token moves a ball, and the label at every position is where the ball is now.

    parity   two places. A 1 swaps them and a 0 does not, so the place is the parity of the bits so far
    cups     three places, of which each token swaps two

The ball starts in place 0. A swap is a reflection, and so is the delta rule's write at β = 2, where
I − β k kᵀ has the eigenvalue −1 (Grazzi et al., arXiv 2411.12537).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...runs.sampling import seed_of
from ...training.net import Net
from .config import TRACKING

# For each token, where it takes a ball from each place. There are as many tokens as places.
MOVES = {"parity": ((0, 1), (1, 0)), "cups": ((1, 0, 2), (2, 1, 0), (0, 2, 1))}
# With hard labels the loss is soon 0, and nothing then corrects a state that drifts with the length.
SMOOTHING = 0.1


class Batch(NamedTuple):
    tokens: Tensor  # [..., length]
    labels: Tensor  # [..., length]


def vocabulary(task: str) -> int:
    """The moves, then the places, then the start token."""
    return 2 * TRACKING[task] + 1


def chance(task: str) -> float:
    return 1 / TRACKING[task]


def draw(task: str, length: int, count: int, *seed: object) -> Batch:
    """`count` sequences as int16 on the CPU, so that every device trains on the same data."""
    source, moves = torch.Generator().manual_seed(seed_of(task, length, *seed)), torch.tensor(MOVES[task])
    tokens = torch.randint(len(moves), (count, length), generator=source)
    places = [tokens.new_zeros(count)]
    for token in tokens.T:
        places.append(moves[token, places[-1]])
    return Batch(tokens.to(torch.int16), torch.stack(places[1:], 1).to(torch.int16))


def logits(net: Net, tokens: Tensor) -> Tensor:
    """[B, length, places]. The start token gives a state its first value, and softmax a place to count by."""
    return net.logits(net.read(net.started(tokens))[:, 1:])[..., net.shape.vocabulary // 2 : -1]


def stretches(right: Tensor, length: int) -> dict[int, Tensor]:
    """The mean of `right` [..., positions] over each stretch of positions, by the position that ends it.

    They lengthen as they go, and none reaches across the training `length`.
    """
    last = right.shape[-1]
    usual = (size << power for power in range(last.bit_length()) for size in (2, 3))
    ends = sorted({length, last, *(end for end in usual if end < last)})
    return {end: right[..., start:end].mean(-1) for start, end in zip([0, *ends], ends, strict=False)}
