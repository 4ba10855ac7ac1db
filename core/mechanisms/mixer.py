"""A mechanism with its settings, ready to run. Tensors are [B, H, N, D]."""

import math
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from ...kernels.common.call import Call
from ..attention.backend import pick_backend
from ..attention.state import Scanned, State, working_dtype
from ..runs.errors import InputError
from . import delta, linear, softmax
from .gates import Gates, gates_for
from .table import MECHANISMS, Mechanism, equal_window

Memory = softmax.Cache | linear.Summary | State  # what a rule keeps between a write and a read
_RULES: dict[str, ModuleType] = {"softmax": softmax, "linear": linear, "delta": delta}


@dataclass(frozen=True)
class Mixer:
    mechanism: Mechanism
    gamma: float = 0.98  # what a constant gate keeps at each token
    window: int | None = None  # None: as many pairs as fit in the bytes of a D × Dv state
    beta: float = 1.0  # how much of what a key held the delta rule replaces
    backend: str = "auto"
    form: str = "chunked"
    chunk: int | None = None

    @property
    def _rule(self) -> ModuleType:
        return _RULES[self.mechanism.rule]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates) -> Tensor:
        """The causal output, [B, H, N, Dv]."""
        return self._rule.attend(self, q, k, v, gates)

    def resume(
        self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, memory: Memory | None
    ) -> tuple[Tensor, Memory]:
        """`attend` after the tokens in `memory`, and the memory with these added. q may have more heads."""
        return self._rule.resume(self, q, k, v, gates, memory)

    def weights(self, q: Tensor, k: Tensor, gates: Gates) -> Tensor:
        """w [B, H, N, N] in fp32 or better, with w @ v equal to `attend`."""
        return self._rule.weights(self, q, k, gates)

    def write(self, k: Tensor, v: Tensor, gates: Gates, memory: Memory | None = None) -> Memory:
        """`memory` with the pairs added. Call it block by block to stream a long sequence."""
        return self._rule.write(self, k, v, gates, memory)

    def read(self, q: Tensor, memory: Memory) -> Tensor:
        """What each query gets back, [B, H, M, Dv]. Nothing is written."""
        return self.finite(self._rule.read(self, q, memory))

    def scan(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State | None = None) -> Scanned:
        """For a rule with a state: the output and the state after it, through the public call."""
        return self._rule.scan(self, q, k, v, gates, state)

    def oracle(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State | None = None) -> Scanned:
        """`scan` by its definition, token by token in fp64."""
        return self._rule.oracle(self, q, k, v, gates, state)

    def gates(self, k: Tensor, gate_scale: Tensor | None = None, beta_scale: Tensor | None = None) -> Gates:
        """γ and β for these keys. A row that takes them by token gets γ^gate_scale and β · beta_scale."""
        log_gamma = math.log(self.gamma) if self.gamma > 0 else -math.inf
        log_gate, beta = (k.new_full((), x, dtype=working_dtype(k)) for x in (log_gamma, self.beta))
        by_token = Gates(
            log_gate if gate_scale is None else (log_gate * gate_scale).where(gate_scale > 0, 0),
            beta if beta_scale is None else beta * beta_scale,
        )
        return gates_for(self.mechanism, k, Gates(log_gate, beta), by_token)

    def untrained_gates(self, k: Tensor) -> Gates:
        """For heads that learned no gate, a fixed direction stands in: γ to the power 2σ(Σk / √D).

        With no gate to vary, a β for each token is β times that σ.
        """
        share = torch.sigmoid(k.sum(-1) * k.shape[-1] ** -0.5)
        return self.gates(k, 2 * share, None if self.mechanism.gate else share)

    def finite(self, x: Tensor) -> Tensor:
        """`x`, unless it overflowed, as a registered map such as exp can. That must not pass for a result."""
        if not self.mechanism.built_in and not x.isfinite().all():
            raise InputError(
                f"{self.mechanism.name} overflows on these keys; lower the scale, or bound its map"
            )
        return x

    def window_for(self, D: int, Dv: int) -> int | None:
        return (self.window or equal_window(D, Dv)) if self.mechanism.windowed else None

    def backend_for(self, k: Tensor) -> str:
        """What `attend` and `write` run on with keys like `k`. It raises if that cannot be `backend`."""
        m = self.mechanism
        if not m.has_state:
            return "torch"
        return pick_backend(
            k, m.features(k.shape[-1]), form=self.form, chunk=self.chunk, backend=self.backend
        )

    def kernel_chunk(self, k: Tensor) -> int:
        """What the kernels make of `chunk` with keys like `k`."""
        from ..attention.triton_backend import chunk_used

        features = k.new_empty(*k.shape[:3], self.mechanism.features(k.shape[3]))
        return chunk_used(Call(features, features, k, *self.gates(k), chunk=self.chunk))


SOFTMAX = Mixer(MECHANISMS["softmax"])
