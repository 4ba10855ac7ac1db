"""The softmax rule: keep every pair, and weigh them all afresh for each query."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as sdpa

from ..attention.gates import sum_after
from ..attention.softmax import band, score_bias, sliding, softmax_attention, softmax_weights
from .gates import Gates

if TYPE_CHECKING:
    from .mixer import Mixer


class Cache(NamedTuple):
    """The KV cache."""

    k: Tensor  # [B, H, N, D]
    v: Tensor  # [B, H, N, Dv]
    log_gate: Tensor | None  # [B, H, N]


def attend(mixer: "Mixer", q: Tensor, k: Tensor, v: Tensor, gates: Gates) -> Tensor:
    N, window = k.shape[2], mixer.window_for(k.shape[3], v.shape[3])
    if gates.log_gate is not None:
        bias = score_bias(torch.arange(N, device=q.device), N, window, gates.log_gate)
        return sdpa(q, k, v, attn_mask=bias.to(q.dtype))
    return sliding(q, k, v, band(window, q)) if window and window < N else softmax_attention(q, k, v)


def weights(mixer: "Mixer", q: Tensor, k: Tensor, gates: Gates) -> Tensor:
    return softmax_weights(q, k, mixer.window_for(k.shape[3], k.shape[3]), gates.log_gate)


def write(mixer: "Mixer", k: Tensor, v: Tensor, gates: Gates, cache: Cache | None) -> Cache:
    parts: list[Any] = [k, v, gates.log_gate]
    if cache is not None:
        parts = [x if x is None else torch.cat([x, parts[i]], dim=2) for i, x in enumerate(cache)]
    first = -(mixer.window_for(k.shape[3], v.shape[3]) or 0)
    return Cache._make(None if x is None else x[:, :, first:] for x in parts)


def read(mixer: "Mixer", q: Tensor, cache: Cache) -> Tensor:
    bias = None if cache.log_gate is None else sum_after(cache.log_gate[..., None]).mT.to(q.dtype)
    return sdpa(q, cache.k, cache.v, attn_mask=bias)
