"""The baseline: causal softmax attention, scaled by 1/√D, also with a window or a recency bias."""

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.functional import scaled_dot_product_attention as sdpa

from . import checks
from .gates import sum_after
from .state import working_dtype


def softmax_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """q, k [B, H, N, D] and v [B, H, N, Dv] to [B, H, N, Dv]."""
    checks.sequence(q, k, v)
    return sdpa(q, k, v, is_causal=True)


def score_bias(at: Tensor, N: int, window: int | None = None, log_gate: Tensor | None = None) -> Tensor:
    """[..., M, N]: what queries at the positions `at` [..., M] add to their scores on N keys.

    It is −∞ for a key in the future or outside the window, and otherwise the log gates [..., N] in between.
    """
    age = at[..., None] - torch.arange(N, device=at.device)
    bias = 0.0 if log_gate is None else sum_after(torch.where(age >= 0, log_gate[..., None, :], 0).mT).mT
    return torch.where((age >= 0) & (age < (window or N)), bias, -torch.inf)


def softmax_weights(
    q: Tensor, k: Tensor, window: int | None = None, log_gate: Tensor | None = None, at: Tensor | None = None
) -> Tensor:
    """The [..., M, N] weights of M queries that stand at the positions `at`, or else at the last M."""
    dtype, M, N = working_dtype(q), q.shape[-2], k.shape[-2]
    at = torch.arange(N - M, N, device=q.device) if at is None else at
    scores = q.to(dtype) @ k.to(dtype).mT * q.shape[-1] ** -0.5
    return (scores + score_bias(at, N, window, log_gate)).softmax(-1)


def band(window: int, like: Tensor) -> Tensor:
    """[window, 2·window]: the mask of a block of queries over the block before it and its own."""
    return score_bias(torch.arange(window, 2 * window, device=like.device), 2 * window, window).to(like.dtype)


def sliding(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Softmax in the window of `mask`, a `band`, in time linear in N. N must exceed the window."""
    (B, H, N, D), w = q.shape, len(mask)
    if N % w:
        q, k, v = (pad(x, (0, 0, 0, -N % w)) for x in (q, k, v))
    first = sdpa(q[:, :, :w], k[:, :, :w], v[:, :, :w], is_causal=True)
    blocks = q[:, :, w:].reshape(B * H, -1, w, D)
    k, v = (x.flatten(0, 1).unfold(1, 2 * w, w).mT for x in (k, v))  # overlapping views, [B·H, blocks, 2w, D]
    rest = sdpa(blocks, k, v, attn_mask=mask)
    return torch.cat([first, rest.reshape(B, H, -1, v.shape[-1])], dim=2)[:, :, :N]
