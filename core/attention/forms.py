"""Linear attention three ways. All compute

    S_t = diag(exp(g_t)) S_{t-1} + φ(k_t) v_tᵀ        o_t = φ(q_t)ᵀ S_t

with q, k [B, H, N, D], v [B, H, N, Dv], S [B, H, F, Dv], and g None or [B, H, N, 1 or F].
The normaliser needs no code of its own: it is one more value column, of ones (see `torch_backend.py`).
"""

import torch
from torch import Tensor

from . import gates
from .features import Phi

_DIRECT = 16  # tokens up to which `scores` holds a decay for every pair and feature


def recurrent(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, S: Tensor, phi: Phi, chunk: int
) -> tuple[Tensor, Tensor]:
    """One token at a time: an RNN whose state never grows."""
    out = []
    for q_t, k_t, v_t, g_t in pieces(1, q, k, v, g):
        if g_t is not None:
            S = g_t.exp().mT * S
        S = S + phi(k_t).mT * v_t
        out.append(phi(q_t) @ S)
    return torch.cat(out, dim=2), S


def parallel(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, S: Tensor, phi: Phi, chunk: int
) -> tuple[Tensor, Tensor]:
    """All tokens at once, through the masked N × N matrix, as softmax does it."""
    q, k = phi(q), phi(k)
    within = scores(q, k, g) @ v
    if g is None:
        return within + q @ S, S + k.mT @ v
    kept = gates.since_start(g)
    return within + (q * kept) @ S, kept[..., -1:, :].mT * S + (k * gates.until_end(g)).mT @ v


def chunked(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, S: Tensor, phi: Phi, chunk: int
) -> tuple[Tensor, Tensor]:
    """Parallel inside a chunk, recurrent across chunks. This is what the Triton kernel does."""
    out = []
    for q_c, k_c, v_c, g_c in pieces(chunk, q, k, v, g):
        o_c, S = parallel(q_c, k_c, v_c, g_c, S, phi, chunk)
        out.append(o_c)
    return torch.cat(out, dim=2), S


FORMS = {"chunked": chunked, "recurrent": recurrent, "parallel": parallel}


def scores(q: Tensor, k: Tensor, g: Tensor | None) -> Tensor:
    """The causal N × N matrix of weights, before normalising, from features q and k."""
    if g is None:
        return (q @ k.mT).tril()
    if g.shape[-1] == 1:
        return (q @ k.mT * gates.between(g)[..., 0]).tril()
    # Each feature fades at its own rate, so the decay sits inside the dot product.
    if q.shape[-2] <= _DIRECT:
        return (q[..., :, None, :] * k[..., None, :, :] * gates.between(g)).sum(-1).tril()
    # From the first half to the second, it splits at the midpoint into the key's part and the query's.
    (q1, q2), (k1, k2), (g1, g2) = (x.chunk(2, dim=-2) for x in (q, k, g))
    across = (q2 * gates.since_start(g2)) @ (k1 * gates.until_end(g1)).mT
    top = torch.nn.functional.pad(scores(q1, k1, g1), (0, q2.shape[-2]))
    return torch.cat([top, torch.cat([across, scores(q2, k2, g2)], dim=-1)], dim=-2)


def pieces(size: int | list[int], *tensors: Tensor | None) -> list[tuple[Tensor, ...]]:
    """The tensors cut along N, side by side; None stays None.

    `split` has one backward for all its pieces, where slicing would make the backward quadratic in N.
    """
    cut = [None if x is None else x.split(size, dim=2) for x in tensors]
    count = len(cut[0] or ())
    return list(zip(*(x or [None] * count for x in cut), strict=True))
