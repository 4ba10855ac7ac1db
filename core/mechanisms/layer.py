"""A trainable attention layer for any mechanism: project, convolve, mix, normalise, project back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad, rms_norm

from ..attention import checks
from ..attention.backend import BACKENDS
from ..attention.state import working_dtype
from .gates import Gates, gates_for
from .mixer import Memory, Mixer
from .table import MECHANISMS

_ROTARY_BASE = 10_000.0
# The heads' gates start between these logits, which keep 88% and 99.8% at each token.
_GATE_START = 2.0, 6.0


class LayerState(NamedTuple):
    """All that a layer keeps of the tokens so far."""

    memory: Memory  # the mechanism's state, or its KV cache
    recent: Tensor  # [B, taps − 1, channels]: what the convolution still needs
    length: int


class Attention(nn.Module):
    """Causal attention by the named mechanism, from x [B, N, dim] to (y [B, N, dim], state).

    Pass the state back in to go on, by one token or many. docs/api.md describes the options.
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        mechanism: str = "gated_deltanet",
        *,
        head_dim: int | None = None,
        kv_heads: int | None = None,
        taps: int = 4,
        window: int | None = None,
        rotary: bool | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        checks.one_of("mechanism", mechanism, MECHANISMS)
        checks.one_of("backend", backend, BACKENDS)
        m = MECHANISMS[mechanism]
        _check_sizes(dim, heads, head_dim, kv_heads, taps, window)
        if window and not m.windowed:
            raise ValueError(f"window is for the mechanism 'window', not {mechanism!r}")
        self.mixer = Mixer(m, window=window, backend=backend)
        self.dim, self.head_dim = dim, head_dim or dim // heads
        self.heads = heads, kv_heads or heads, kv_heads or heads  # of q, k and v
        # A state or a gate tells near tokens from far ones. Plain softmax needs to be told.
        self.rotary = not (m.has_state or m.gate) if rotary is None else rotary

        H, channels = self.heads[1], sum(self.heads) * self.head_dim
        self.qkv = nn.Linear(dim, channels, bias=False)
        self.taps = nn.Parameter(torch.empty(taps, channels).uniform_(-(taps**-0.5), taps**-0.5))
        self.gate = self.beta = None
        if m.gate and not m.own_gate:
            start = torch.linspace(*_GATE_START, H) if H > 1 else torch.tensor([sum(_GATE_START) / 2])
            by_feature = start[:, None].repeat(1, m.features(self.head_dim))
            self.gate = _Logits(dim, by_feature if m.gate == "feature" else start, m.gate != "constant")
        if m.beta:
            self.beta = _Logits(dim, torch.zeros(H), m.beta != "constant")
        self.norm = nn.Parameter(torch.ones(self.head_dim))
        self.out = nn.Linear(heads * self.head_dim, dim, bias=False)

    def forward(self, x: Tensor, state: LayerState | None = None) -> tuple[Tensor, LayerState]:
        if self.training and torch.is_grad_enabled() and self.norm.requires_grad:
            self.mixer.mechanism.check_trainable()
        q, k, v, gates, recent = self.project(x, state)
        o, memory = self.mixer.resume(q, k, v, gates, state.memory if state else None)
        o = rms_norm(o.transpose(1, 2).to(working_dtype(o)), (self.head_dim,), eps=1e-6) * self.norm
        length = x.shape[1] + (state.length if state else 0)
        return self.out(o.flatten(2).to(v.dtype)), LayerState(memory, recent, length)

    def project(
        self, x: Tensor, state: LayerState | None = None
    ) -> tuple[Tensor, Tensor, Tensor, Gates, Tensor]:
        """What the mechanism is given: q, k and v [B, H, N, D] and the gates. Then the next `recent`."""
        self._check(x, state)
        qkv, N, earlier = self.qkv(x), x.shape[1], len(self.taps) - 1
        seen = torch.cat([state.recent.to(qkv.dtype), qkv], 1) if state else pad(qkv, (0, 0, earlier, 0))
        mixed = seen[:, :N] * self.taps[0]
        for i in range(1, earlier + 1):
            mixed = mixed + seen[:, i : i + N] * self.taps[i]
        q, k, v = mixed.unflatten(2, (sum(self.heads), self.head_dim)).split(self.heads, 2)
        if self.rotary:
            q, k = (_rotated(t, state.length if state else 0) for t in (q, k))
        q, k, v = (t.to(qkv.dtype).transpose(1, 2) for t in (q, k, v))
        log_gate = logsigmoid(self.gate(x)) if self.gate else None
        learned = Gates(log_gate, self.beta(x).sigmoid() if self.beta else None)
        return q, k, v, gates_for(self.mixer.mechanism, k, learned, learned), seen[:, N:].clone()

    def extra_repr(self) -> str:
        return f"{self.mixer.mechanism.name}, heads={self.heads[0]}, head_dim={self.head_dim}"

    def _check(self, x: Tensor, state: LayerState | None) -> None:
        checks.floating("x", x)
        if x.ndim != 3 or x.shape[2] != self.dim:
            raise ValueError(f"x must be [B, N, {self.dim}], not {list(x.shape)}")
        if state is not None and not isinstance(state, LayerState):
            raise TypeError(
                f"state must come from an earlier call of this layer, not be a {type(state).__name__}"
            )
        if state is not None and state.recent.shape != (len(x), len(self.taps) - 1, self.taps.shape[1]):
            raise ValueError(f"state is from another layer, or from a batch of other than {len(x)} sequences")


class _Logits(nn.Module):
    """A bias for each head, or each of its features, to which the token may add. [B, H, N, …] in fp32."""

    def __init__(self, dim: int, start: Tensor, by_token: bool) -> None:
        super().__init__()
        self.bias = nn.Parameter(start)
        self.project = nn.Linear(dim, start.numel(), bias=False) if by_token else None

    def forward(self, x: Tensor) -> Tensor:
        logits = self.bias.to(working_dtype(x))[None, None]
        if self.project is not None:
            logits = logits + self.project(x).unflatten(2, self.bias.shape)
        return logits.transpose(1, 2)


def _rotated(x: Tensor, first: int) -> Tensor:
    """Rotary positions for x [B, N, H, D]: each pair of features turns by its own angle at every token."""
    half, like = x.shape[3] // 2, {"device": x.device, "dtype": working_dtype(x)}
    speeds = _ROTARY_BASE ** -(torch.arange(half, **like) / half)  # type: ignore
    angles = torch.arange(first, first + x.shape[1], **like)[:, None, None] * speeds  # type: ignore
    a, b, odd = x.split([half, half, x.shape[3] % 2], 3)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos(), odd], 3)


def _check_sizes(
    dim: int, heads: int, head_dim: int | None, kv_heads: int | None, taps: int, window: int | None
) -> None:
    optional = {"head_dim": head_dim, "kv_heads": kv_heads, "window": window}
    for name, size in {"dim": dim, "heads": heads, "taps": taps, **optional}.items():
        if size is not None or name not in optional:
            checks.count(name, size)
    if head_dim is None and dim % heads:
        raise ValueError(f"dim ({dim}) must be a multiple of heads ({heads}), unless head_dim is given")
    if heads % (kv_heads or heads):
        raise ValueError(f"heads ({heads}) must be a multiple of kv_heads ({kv_heads})")
