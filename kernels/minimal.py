"""Chunked linear attention as one Triton kernel, with nothing but the algorithm. docs/kernel.md walks it.

    o_t = φ(q_t)ᵀ S_t / φ(q_t)ᵀ z_t        S_t = Σ_{s≤t} φ(k_s) v_sᵀ        z_t = Σ_{s≤t} φ(k_s)

The app runs `linear_attention/forward.py`, which is this walk with gates, any head dimension, and more speed.
"""

import torch
import triton
import triton.language as tl


@triton.jit
def phi(x):
    return tl.where(x > 0, x + 1, tl.exp(tl.minimum(x, 0)))  # elu(x) + 1, without the cancellation


@triton.jit
def dot(a, b):
    return tl.dot(a, b, input_precision="ieee")  # the default would cut fp32 to ten bits


@triton.jit
def _walk(q, k, v, out, N, D: tl.constexpr, C: tl.constexpr):
    """One program walks along one head, C tokens at a time."""
    t, d = tl.arange(0, C), tl.arange(0, D)
    head = tl.program_id(0).to(tl.int64) * N * D
    S = tl.zeros([D, D], tl.float32)  # the state stays in registers for the whole walk
    z = tl.zeros([D], tl.float32)

    for n in range(0, N, C):
        # 1. Load a chunk. The last may be short, and its padding reaches no real token: it comes after them.
        chunk, live = head + (n + t[:, None]) * D + d[None, :], n + t[:, None] < N
        Q = phi(tl.load(q + chunk, live, 0).to(tl.float32))  # [C, D]
        K = phi(tl.load(k + chunk, live, 0).to(tl.float32))
        V = tl.load(v + chunk, live, 0).to(tl.float32)

        # 2. Inside the chunk: a small causal matrix of weights, as in softmax attention.
        A = tl.where(t[:, None] >= t[None, :], dot(Q, tl.trans(K)), 0)  # [C, C]

        # 3. Before the chunk: one product with the state stands for every earlier token.
        numerator = dot(A, V) + dot(Q, S)
        denominator = tl.sum(A, 1) + tl.sum(Q * z[None, :], 1)
        tl.store(out + chunk, numerator / tl.maximum(denominator, 1e-6)[:, None], live)

        # 4. Add the chunk to the state.
        S += dot(tl.trans(K), V)
        z += tl.sum(K, 0)


def minimal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, chunk: int = 32) -> torch.Tensor:
    """q, k and v are [B, H, N, D]. D and `chunk` are powers of two, from 16."""
    B, H, N, D = q.shape
    out = v.new_empty(B, H, N, D)
    _walk[(B * H,)](q.contiguous(), k.contiguous(), v.contiguous(), out, N, D, chunk)
    return out
