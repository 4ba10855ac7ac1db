"""A rule that is given as one token's write. `attention/stepwise.py` has the loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .. import attention as maths
from .rule import DEFINITION, Attended, Gates, Memory, Rule

if TYPE_CHECKING:
    from torch import Tensor

    from ..attention.stepwise import Step

TOKEN_BY_TOKEN = "torch (token by token)"


@dataclass(frozen=True)
class Stepwise(Rule):
    writes: Callable[..., Tensor]  # (S, k, v, **numbers) to the next S
    reads: Callable[[Tensor, Tensor], Tensor] | None = None  # (S, q) to an output; None is Sᵀq

    family, forms = "Token by token", ("recurrent",)

    @property
    def _step(self) -> Step:
        return maths.stepwise.Step(self.writes, self.reads, tuple(each.name for each in self.numbers))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, memory: Memory = None) -> Attended:
        plain = self.form == DEFINITION
        return maths.stepwise.scan(self._step, q, k, v, gates.numbers, memory, plain)

    def write(self, k: Tensor, v: Tensor, gates: Gates, memory: Memory = None) -> Memory:
        return self.attend(k[:, :0], k, v, gates, memory)[1]  # with no heads of queries, nothing is read

    def read(self, q: Tensor, memory: Memory) -> Tensor:
        return self.finite(maths.stepwise.read(self._step, memory.S, q))

    def weights(self, q: Tensor, k: Tensor, gates: Gates) -> Tensor:
        return maths.stepwise.weights(self._step, q, k, gates.numbers)

    def backend_for(self, k: Tensor) -> str:
        if self.settings.backend == "triton":
            raise ValueError(f"backend='triton' cannot run {self.name}: it runs token by token in PyTorch")
        return TOKEN_BY_TOKEN

    # A step passes over the whole state several times, at the speed of memory.

    def token_work(self, D: int) -> int:
        return 64 * (D * D + 512)

    def weights_work(self, N: int, D: int) -> int:
        return 32 * N * (N + D) * (D + 16)

    def head_numbers(self, N: int, D: int) -> int:
        return D * (N + 8 * D * math.isqrt(N))
