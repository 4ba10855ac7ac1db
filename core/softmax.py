"""The baseline: causal softmax attention, scaled by 1/√D."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from linlens.core import checks
from linlens.core.reference import working_dtype


def softmax_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """q, k [B, H, N, D] and v [B, H, N, Dv] to [B, H, N, Dv]."""
    checks.sequence(q, k, v)
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def softmax_weights(q: Tensor, k: Tensor, bias: Tensor | None = None) -> Tensor:
    """The [..., M, N] weights of M queries that stand at the last M of the N positions."""
    dtype = working_dtype(q)
    M, N = q.shape[-2], k.shape[-2]
    scores = q.to(dtype) @ k.to(dtype).mT * q.shape[-1] ** -0.5
    future = torch.ones(M, N, dtype=torch.bool, device=q.device).triu(N - M + 1)
    return (scores if bias is None else scores + bias).masked_fill(future, -torch.inf).softmax(-1)
