"""A trainable attention layer for any mechanism: project, convolve, mix, normalise, project back."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad, rms_norm

from ..attention import checks
from ..attention.backend import BACKENDS
from ..attention.state import working_dtype
from .rule import Gates, Memory, Rule
from .table import MECHANISMS

_ROTARY_BASE = 10_000.0
# The heads' gates start between these logits, which keep 88% and 99.8% at each token.
_GATE_START = 2.0, 6.0
_NEAREST = 1e-3  # to 0 or 1 that a rule's own number starts, since a sigmoid there cannot learn
Projected = tuple[Tensor, Tensor, Tensor, Gates, Tensor]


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
        mechanism: str | Rule = "gated_deltanet",
        *,
        head_dim: int | None = None,
        kv_heads: int | None = None,
        taps: int = 4,
        window: int | None = None,
        rotary: bool | None = None,
        bias: bool = False,
        convolve_gates: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        if not isinstance(mechanism, Rule):
            checks.one_of("mechanism", mechanism, MECHANISMS)
            mechanism = MECHANISMS[mechanism]
        checks.one_of("backend", backend, BACKENDS)
        optional = {"head_dim": head_dim, "kv_heads": kv_heads, "window": window}
        for name, size in {"dim": dim, "heads": heads, "taps": taps, **optional}.items():
            if size is not None or name not in optional:
                checks.count(name, size)
        if head_dim is None and dim % heads:
            raise ValueError(f"dim ({dim}) must be a multiple of heads ({heads}), unless head_dim is given")
        if heads % (kv_heads or heads):
            raise ValueError(f"heads ({heads}) must be a multiple of kv_heads ({kv_heads})")
        if window and not mechanism.windowed:
            raise ValueError(f"window is for the mechanism 'window', not {mechanism.name!r}")
        self.rule = rule = mechanism.using(window=window, backend=backend)
        self.dim, self.head_dim = dim, head_dim or dim // heads
        self.heads = heads, kv_heads or heads, kv_heads or heads  # of q, k and v
        self.rotary = not rule.knows_order if rotary is None else rotary

        H, channels = self.heads[1], sum(self.heads) * self.head_dim
        self.qkv = nn.Linear(dim, channels, bias=False)
        self.taps = _taps(taps, channels)
        self.bias = nn.Parameter(torch.zeros(channels)) if bias else None

        def logits(start: Tensor, features: int, by_token: bool) -> _Logits:
            start = start[:, None].repeat(1, features) if features else start
            return _Logits(start, dim if by_token else 0, taps if convolve_gates else 0)

        self.gate = self.beta = None
        if rule.gate and not rule.own_gate:
            start = torch.linspace(*_GATE_START, H) if H > 1 else torch.tensor([sum(_GATE_START) / 2])
            features = rule.features(self.head_dim) if rule.gate == "feature" else 0
            self.gate = logits(start, features, rule.gate != "constant")
        if rule.beta:
            self.beta = logits(torch.zeros(H), 0, rule.beta != "constant")
        self.numbers = nn.ModuleList(
            logits(torch.full((H,), x.value).logit(_NEAREST), self.head_dim * x.per_feature, True)
            for x in rule.numbers
        )
        self.norm = nn.Parameter(torch.ones(self.head_dim))
        self.out = nn.Linear(heads * self.head_dim, dim, bias=False)

    def forward(self, x: Tensor, state: LayerState | None = None) -> tuple[Tensor, LayerState]:
        if self.training and torch.is_grad_enabled() and self.norm.requires_grad:
            self.rule.check_trainable()
        q, k, v, gates, recent = self.project(x, state)
        o, memory = self.rule.attend(q, k, v, gates, state.memory if state else None)
        o = rms_norm(o.transpose(1, 2).to(working_dtype(o)), (self.head_dim,), eps=1e-6) * self.norm
        length = x.shape[1] + (state.length if state else 0)
        return self.out(o.flatten(2).to(v.dtype)), LayerState(memory, recent, length)

    def project(self, x: Tensor, state: LayerState | None = None) -> Projected:
        """What the mechanism is given: q, k and v [B, H, N, D] and the gates. Then the next `recent`."""
        self._check(x, state)
        gates = [each for each in (self.gate, self.beta, *self.numbers) if isinstance(each, _Logits)]
        # The convolution takes q, k and v, and with them the logits of any gates that have taps.
        wide = [each for each in gates if each.taps is not None]
        taps: Tensor = self.taps
        qkv, N = self.qkv(x), x.shape[1]
        if wide:
            qkv = torch.cat([qkv, *(each.project(x) for each in wide)], 2)
            taps = torch.cat([taps, *(each.taps for each in wide)], 1)
        if state and state.recent.shape != (len(x), len(taps) - 1, taps.shape[1]):
            raise ValueError(f"state is from another layer, or from a batch of other than {len(x)} sequences")
        before = len(taps) - 1
        seen = torch.cat([state.recent.to(qkv.dtype), qkv], 1) if state else pad(qkv, (0, 0, before, 0))
        mixed = seen[:, :N] * taps[0]
        for i in range(1, len(taps)):
            mixed = mixed + seen[:, i : i + N] * taps[i]
        mixed, *convolved = mixed.split([self.taps.shape[1], *(each.bias.numel() for each in wide)], 2)
        mixed = mixed if self.bias is None else mixed + self.bias
        q, k, v = mixed.unflatten(2, (sum(self.heads), self.head_dim)).split(self.heads, 2)
        if self.rotary:
            q, k = (_rotated(t, state.length if state else 0) for t in (q, k))
        q, k, v = (t.to(qkv.dtype).transpose(1, 2) for t in (q, k, v))
        logits = [each(x, convolved.pop(0) if each.taps is not None else None) for each in gates]
        log_gate = logsigmoid(logits.pop(0)) if self.gate else None
        beta = logits.pop(0).sigmoid() if self.beta else None
        learned = Gates(log_gate, beta, tuple(each.sigmoid() for each in logits))
        return q, k, v, self.rule.taken(k, learned, learned), seen[:, N:].clone()

    def extra_repr(self) -> str:
        return f"{self.rule.name}, heads={self.heads[0]}, head_dim={self.head_dim}"

    def _check(self, x: Tensor, state: LayerState | None) -> None:
        checks.floating("x", x)
        if x.ndim != 3 or x.shape[2] != self.dim:
            raise ValueError(f"x must be [B, N, {self.dim}], not {list(x.shape)}")
        if state is not None and not isinstance(state, LayerState):
            kind = type(state).__name__
            raise TypeError(f"state must come from an earlier call of this layer, not be a {kind}")


class _Logits(nn.Module):
    """A bias for each head, or each of its features, to which a token of `dim` numbers may add."""

    def __init__(self, start: Tensor, dim: int, taps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(start)
        self.project: Any = nn.Linear(dim, start.numel(), bias=False) if dim else None
        self.taps: Any = _taps(taps, start.numel()) if dim and taps else None

    def forward(self, x: Tensor, convolved: Tensor | None) -> Tensor:
        """[B, H, N, …] in fp32."""
        logits = self.bias.to(working_dtype(x))[None, None]
        if self.project is not None:
            added = self.project(x) if convolved is None else convolved
            logits = logits + added.unflatten(2, self.bias.shape)
        return logits.transpose(1, 2)


def _taps(taps: int, channels: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(taps, channels).uniform_(-(taps**-0.5), taps**-0.5))


def _rotated(x: Tensor, first: int) -> Tensor:
    """Rotary positions for x [B, N, H, D]: each pair of features turns by its own angle at every token."""
    half, like = x.shape[3] // 2, {"device": x.device, "dtype": working_dtype(x)}
    speeds = _ROTARY_BASE ** -(torch.arange(half, **like) / half)  # type: ignore
    angles = torch.arange(first, first + x.shape[1], **like)[:, None, None] * speeds  # type: ignore
    a, b, odd = x.split([half, half, x.shape[3] % 2], 3)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos(), odd], 3)
