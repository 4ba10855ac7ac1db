"""Running a mechanism of the registry: attend, give the weights, write pairs, read without writing."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize as unit
from torch.nn.functional import scaled_dot_product_attention

from linlens.core import gates, reference
from linlens.core.attend import attention, delta_attention, pick_backend
from linlens.core.features import PHI, Phi
from linlens.core.mechanisms import Mechanism, equal_window
from linlens.core.softmax import softmax_attention, softmax_weights
from linlens.core.state import EPS, State


@dataclass(frozen=True)
class Cache:
    """What softmax keeps: the pairs themselves."""

    k: Tensor  # [B, H, N, D]
    v: Tensor  # [B, H, N, Dv]
    bias: Tensor | None  # [B, H, N], the log gates summed since each pair was written


@dataclass(frozen=True)
class Summary:
    """What the other mechanisms keep. The values' sum is there for the centred read."""

    state: State
    value_sum: Tensor  # [B, H, 1, Dv]
    count: int


Memory = Cache | Summary


@dataclass(frozen=True)
class Mixer:
    """A mechanism with its settings. Tensors are [B, H, N, D].

    `log_gate` [B, H, N] is for a mechanism whose gate depends on the token; the others ignore it.
    """

    mechanism: Mechanism
    gamma: float = 0.98  # the constant gate
    window: int | None = None  # None: as many pairs as fit in the bytes of a D × Dv state
    backend: str = "auto"

    @property
    def log_gamma(self) -> float:
        return math.log(self.gamma) if self.gamma > 0 else -math.inf

    def backend_for(self, k: Tensor) -> str:
        """The backend that `attend` and `write` use on keys like `k`."""
        m = self.mechanism
        if m.rule == "softmax":
            return "torch"
        F = m.features(k.shape[-1])
        return pick_backend(k, F, backend=self.backend, delta=m.rule == "delta", needs_grad=k.requires_grad)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, log_gate: Tensor | None = None) -> Tensor:
        """The causal output, [B, H, N, Dv]."""
        m, g = self.mechanism, self._gate(k, log_gate)
        if m.rule != "softmax":
            out = self._scan(q, k, v, g, None)[0]
            return out - (v.float().cumsum(2) / _counts(k)).to(v.dtype) if m.centred else out
        bias = self._bias(k, v.shape[-1], g)
        if bias is None:
            return softmax_attention(q, k, v)
        return scaled_dot_product_attention(q, k, v, attn_mask=bias.to(q.dtype))

    def weights(self, q: Tensor, k: Tensor, log_gate: Tensor | None = None) -> Tensor:
        """w [B, H, N, N] in fp32 or better, with w @ v equal to `attend` (for Dv = D)."""
        m, g = self.mechanism, self._gate(k, log_gate)
        if m.rule == "softmax":
            return softmax_weights(q, k, self._bias(k, k.shape[-1], g))
        if m.rule == "delta":
            return reference.delta_weights(q, k, torch.ones_like(k[..., 0]), g)
        w = reference.weights(q, k, g, m.feature_map, m.normalized)
        return (w - 1 / _counts(k)).tril() if m.centred else w

    def write(
        self, k: Tensor, v: Tensor, memory: Memory | None = None, log_gate: Tensor | None = None
    ) -> Memory:
        """`memory` with the pairs added. Call it block by block to stream a long sequence."""
        g = self._gate(k, log_gate)
        if self.mechanism.rule == "softmax":
            assert not isinstance(memory, Summary)
            return self._append(k, v, g, memory)
        assert not isinstance(memory, Cache)
        state = memory.state if memory else None
        if self.mechanism.rule == "linear" and self.backend_for(k) == "torch":
            state = _absorb(PHI[self.mechanism.feature_map], k, v, g, state)
        else:
            state = self._scan(k, k, v, g, state)[1]
        total = v.sum(2, keepdim=True, dtype=state.S.dtype)
        if memory is None:
            return Summary(state, total, k.shape[2])
        return Summary(state, memory.value_sum + total, memory.count + k.shape[2])

    def read(self, q: Tensor, memory: Memory) -> Tensor:
        """What each query gets back, [B, H, M, Dv]. Nothing is written."""
        m = self.mechanism
        if isinstance(memory, Cache):
            bias = None if memory.bias is None else memory.bias[:, :, None].to(q.dtype)
            return scaled_dot_product_attention(q, memory.k, memory.v, attn_mask=bias)
        S, z = memory.state
        q = unit(q.to(S.dtype), dim=-1) if m.rule == "delta" else PHI[m.feature_map](q.to(S.dtype))
        out = q @ S
        if m.normalized and z is not None:
            out = out / (q @ z[..., None]).clamp(min=EPS)
        return out - memory.value_sum / memory.count if m.centred else out

    def _gate(self, k: Tensor, log_gate: Tensor | None) -> Tensor | None:
        if self.mechanism.gate == "constant":
            return k.new_full(k.shape[:3], self.log_gamma, dtype=reference.working_dtype(k))
        if self.mechanism.gate == "token" and log_gate is None:
            raise ValueError(f"{self.mechanism.name} needs a log_gate for each token")
        return log_gate if self.mechanism.gate else None

    def _scan(
        self, q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, state: State | None
    ) -> tuple[Tensor, State]:
        if self.mechanism.rule == "delta":
            beta = k.new_ones(k.shape[:3])
            return delta_attention(q, k, v, beta, log_gate=g, state=state, backend=self.backend)
        phi = self.mechanism.feature_map
        return attention(q, k, v, feature_map=phi, log_gate=g, state=state, backend=self.backend)

    def _bias(self, k: Tensor, Dv: int, g: Tensor | None) -> Tensor | None:
        """What a window or a recency bias adds to softmax's N × N scores, causal mask included."""
        if g is None and not self.mechanism.windowed:
            return None
        position = torch.arange(k.shape[2], device=k.device)
        age = position[:, None] - position
        hidden = age < 0
        if self.mechanism.windowed:
            hidden |= age >= (self.window or equal_window(k.shape[-1], Dv))
        bias = k.new_zeros(age.shape) if g is None else torch.where(age > 0, g[..., None], 0).cumsum(-2)
        return bias.masked_fill(hidden, -torch.inf)

    def _append(self, k: Tensor, v: Tensor, g: Tensor | None, cache: Cache | None) -> Cache:
        bias = None
        if g is not None:
            later = torch.cat([g[..., 1:], torch.zeros_like(g[..., :1])], dim=-1)
            bias = later.flip(-1).cumsum(-1).flip(-1)
            if cache is not None and cache.bias is not None:
                bias = torch.cat([cache.bias + g.sum(-1, keepdim=True), bias], dim=-1)
        if cache is not None:
            k, v = torch.cat([cache.k, k], dim=2), torch.cat([cache.v, v], dim=2)
        if self.mechanism.windowed:
            newest = slice(-(self.window or equal_window(k.shape[-1], v.shape[-1])), None)
            return Cache(k[:, :, newest], v[:, :, newest], None if bias is None else bias[..., newest])
        return Cache(k, v, bias)


def _absorb(phi: Phi, k: Tensor, v: Tensor, g: Tensor | None, state: State | None) -> State:
    """The state that attention would return, as one product: a write has no use for the outputs."""
    dtype = reference.working_dtype(k)
    k, kept = phi(k.to(dtype)), k.new_ones(k.shape[:2], dtype=dtype)
    if g is not None:
        left = gates.until_end(g.to(dtype)[..., None])
        # Denormal numbers make a CPU's matrix product many times slower.
        k, kept = k * left.masked_fill(left < 1e-25, 0), g.to(dtype).sum(-1).exp()
    S, z = k.mT @ v.to(dtype), k.sum(2)
    if state is None or state.z is None:
        return State(S, z)
    return State(S + kept[..., None, None] * state.S, z + kept[..., None] * state.z)


def _counts(k: Tensor) -> Tensor:
    """[N, 1]: how many tokens each position has seen."""
    return torch.arange(1, k.shape[2] + 1, device=k.device, dtype=reference.working_dtype(k))[:, None]
