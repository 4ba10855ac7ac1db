"""The PyTorch backend: precision, the normaliser and packed sequences, around the forms."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize as unit

from linlens.core import delta, forms
from linlens.core.features import PHI
from linlens.core.state import EPS, State
from linlens.core.widths import FEATURE_WIDTH

CHUNK = 128
# A gate per feature costs chunk² · F inside a chunk, and the delta rule solves a chunk × chunk system.
FEATURE_GATE_CHUNK = 16
DELTA_CHUNK = 64


def working_dtype(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_gate: Tensor | None,
    state: State | None,
    feature_map: str,
    normalize: bool,
    form: str,
    chunk: int | None,
) -> tuple[Tensor, State]:
    B, H, N, D = q.shape
    dtype, g = working_dtype(q), _gate(log_gate, q)
    if state is None or state.z is None:
        S = q.new_zeros(B, H, FEATURE_WIDTH[feature_map](D), v.shape[-1] + 1, dtype=dtype)
    else:
        S = torch.cat([state.S, state.z[..., None]], dim=-1).to(dtype)
    chunk = chunk or (CHUNK if g is None or g.shape[-1] == 1 else FEATURE_GATE_CHUNK)
    out = torch.cat([v.to(dtype), v.new_ones(B, H, N, 1, dtype=dtype)], dim=-1)
    if N > 0:
        with torch.autocast(q.device.type, enabled=False):
            out, S = forms.FORMS[form](q.to(dtype), k.to(dtype), out, g, S, PHI[feature_map], chunk)
    out = out[..., :-1] / out[..., -1:].clamp(min=EPS) if normalize else out[..., :-1]
    return out.to(v.dtype).contiguous(), State(S[..., :-1].contiguous(), S[..., -1].contiguous())


def packed(
    attend: Callable[..., tuple[Tensor, State]],
    bounds: list[int],
    tensors: tuple[Tensor | None, ...],
    state: State | None,
) -> tuple[Tensor, State]:
    """`attend(*tensors, state)` on each of the sequences that lie between `bounds`."""
    lengths = [end - start for start, end in pairwise(bounds)]
    cut = [[None] * len(lengths) if x is None else x.split(lengths, dim=2) for x in tensors]
    outs, states = [], []
    for i, sequence in enumerate(zip(*cut, strict=True)):
        own = None if state is None or state.z is None else State(state.S[i : i + 1], state.z[i : i + 1])
        out, own = attend(*sequence, own)
        outs.append(out)
        states.append(own)
    S, z = zip(*states, strict=True)
    return torch.cat(outs, dim=2), State(torch.cat(S), torch.cat(z))


def weights(q: Tensor, k: Tensor, log_gate: Tensor | None, feature_map: str, normalize: bool) -> Tensor:
    dtype, phi = working_dtype(q), PHI[feature_map]
    with torch.autocast(q.device.type, enabled=False):
        w = forms.scores(phi(q.to(dtype)), phi(k.to(dtype)), _gate(log_gate, q))
    return w / w.sum(-1, keepdim=True).clamp(min=EPS) if normalize else w


def delta_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_gate: Tensor | None,
    state: State | None,
    form: str,
    chunk: int | None,
) -> tuple[Tensor, State]:
    B, H, N, D = q.shape
    dtype, g = working_dtype(q), _gate(log_gate, q)
    S = q.new_zeros(B, H, D, v.shape[-1], dtype=dtype) if state is None else state.S.to(dtype, copy=True)
    out = v.to(dtype, copy=N == 0)
    if N > 0:
        q, k, beta = unit(q.to(dtype), dim=-1), unit(k.to(dtype), dim=-1), beta.to(dtype)[..., None]
        with torch.autocast(q.device.type, enabled=False):
            out, S = delta.FORMS[form](q, k, out, beta, g, S, chunk or DELTA_CHUNK)
    return out.to(v.dtype), State(S, None)


def delta_weights(q: Tensor, k: Tensor, beta: Tensor, log_gate: Tensor | None) -> Tensor:
    dtype, g = working_dtype(q), _gate(log_gate, q)
    return delta.weights(unit(q.to(dtype), dim=-1), unit(k.to(dtype), dim=-1), beta.to(dtype)[..., None], g)


def _gate(log_gate: Tensor | None, q: Tensor) -> Tensor | None:
    if log_gate is None:
        return None
    return (log_gate[..., None] if log_gate.ndim == 3 else log_gate).to(working_dtype(q))
