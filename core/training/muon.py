"""Muon (Jordan et al., 2024): momentum, with each matrix's step made nearly orthogonal.

`torch.optim.Muon` reads its rate back from the device and takes one matrix at a time. This one runs in a CUDA
graph, and takes all matrices of a shape at once.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it bring singular values from 0.003 or more near to 1
_ADAM_STEP = 0.2  # the root mean square of a usual step of AdamW, whose rate then serves here too


def orthogonal(x: Tensor) -> Tensor:
    """Each of the matrices [count, rows, columns] with its singular values near 1, by Newton–Schulz."""
    if x.shape[1] > x.shape[2]:
        return orthogonal(x.mT).mT
    x, (a, b, c) = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7), _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """For matrices of one shape. `rate` is read at each step, and `dtype` is that of the products."""

    def __init__(self, matrices: Sequence[Tensor], rate: Tensor, decay: float, dtype: torch.dtype) -> None:
        self.matrices, self._rate, self._decay, self._dtype = list(matrices), rate, decay, dtype
        self.momentum = matrices[0].new_zeros(len(matrices), *matrices[0].shape)

    @torch.no_grad()
    def step(self) -> None:
        gradient = torch.stack([cast(Tensor, x.grad) for x in self.matrices])
        ahead = gradient.lerp(self.momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
        step = orthogonal(ahead.to(self._dtype)).float() * (_ADAM_STEP * max(ahead.shape[1:]) ** 0.5)
        step = self._rate * step.add_(torch.stack(self.matrices), alpha=self._decay)
        torch._foreach_sub_(self.matrices, step.contiguous().unbind())
