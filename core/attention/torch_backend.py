"""The PyTorch backend: precision, the normaliser and packed sequences, around the forms."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize as unit

from ...kernels.common.call import Call
from . import delta, forms
from .features import FEATURE_MAPS
from .state import EPS, Scanned, State, working_dtype

CHUNK = 128
# A gate per feature costs chunk² · F inside a chunk, and the delta rule solves a chunk × chunk system.
FEATURE_GATE_CHUNK = 16
DELTA_CHUNK = 64


def attention(x: Call, form: str) -> Scanned:
    if x.bounds is not None:
        return _packed(x, x.bounds.tolist(), form)
    (B, H, N, D), phi = x.q.shape, FEATURE_MAPS[x.phi]
    dtype, g = working_dtype(x.q), _gate(x.gate, x.q)
    if x.S is None or x.z is None:
        S = x.q.new_zeros(B, H, phi.width(D), x.v.shape[-1] + 1, dtype=dtype)
    else:
        S = torch.cat([x.S, x.z[..., None]], dim=-1).to(dtype)
    chunk = _chunk(x, CHUNK)
    out = torch.cat([x.v.to(dtype), x.v.new_ones(B, H, N, 1, dtype=dtype)], dim=-1)
    if N > 0:
        with torch.autocast(x.q.device.type, enabled=False):
            out, S = forms.FORMS[form](x.q.to(dtype), x.k.to(dtype), out, g, S, phi.function, chunk)
    out = out[..., :-1] / out[..., -1:].clamp(min=EPS) if x.normalize else out[..., :-1]
    return out.to(x.v.dtype).contiguous(), State(S[..., :-1].contiguous(), S[..., -1].contiguous())


def _packed(x: Call, bounds: list[int], form: str) -> Scanned:
    """Each of the sequences that lie between `bounds`, on its own."""
    lengths = [end - start for start, end in pairwise(bounds)]
    tokens = forms.pieces(lengths, x.q, x.k, x.v, x.gate)
    states = ([None] * len(lengths) if t is None else t.split(1) for t in (x.S, x.z))
    outs, after = zip(*(
        attention(x._replace(q=q, k=k, v=v, gate=g, S=S, z=z, bounds=None), form)
        for (q, k, v, g), S, z in zip(tokens, *states, strict=True)
    ), strict=True)  # fmt: skip
    return torch.cat(outs, dim=2), State(*map(torch.cat, zip(*after, strict=True)))


def weights(q: Tensor, k: Tensor, log_gate: Tensor | None, feature_map: str, normalize: bool) -> Tensor:
    dtype, phi = working_dtype(q), FEATURE_MAPS[feature_map].function
    with torch.autocast(q.device.type, enabled=False):
        w = forms.scores(phi(q.to(dtype)), phi(k.to(dtype)), _gate(log_gate, q))
    return w / w.sum(-1, keepdim=True).clamp(min=EPS) if normalize else w


def delta_attention(x: Call, form: str) -> Scanned:
    assert x.beta is not None
    (B, H, N, D), dtype, g = x.q.shape, working_dtype(x.q), _gate(x.gate, x.q)
    S = x.q.new_zeros(B, H, D, x.v.shape[-1], dtype=dtype) if x.S is None else x.S.to(dtype, copy=True)
    out = x.v.to(dtype, copy=N == 0)
    if N > 0:
        q, k, beta = unit(x.q.to(dtype), dim=-1), unit(x.k.to(dtype), dim=-1), x.beta.to(dtype)[..., None]
        with torch.autocast(q.device.type, enabled=False):
            out, S = delta.FORMS[form](q, k, out, beta, g, S, _chunk(x, DELTA_CHUNK))
    return out.to(x.v.dtype), State(S, None)


def delta_weights(q: Tensor, k: Tensor, beta: Tensor, log_gate: Tensor | None) -> Tensor:
    dtype, g = working_dtype(q), _gate(log_gate, q)
    return delta.weights(unit(q.to(dtype), dim=-1), unit(k.to(dtype), dim=-1), beta.to(dtype)[..., None], g)


def _gate(log_gate: Tensor | None, q: Tensor) -> Tensor | None:
    if log_gate is None:
        return None
    return (log_gate[..., None] if log_gate.ndim == 3 else log_gate).to(working_dtype(q))


def _chunk(x: Call, usual: int) -> int:
    return x.chunk or (FEATURE_GATE_CHUNK if x.gate is not None and x.gate.ndim == 4 else usual)
