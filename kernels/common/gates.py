"""Gates inside a chunk, exact at any strength. `GATE` is None, "head" or "feature".

No exponent here is ever positive, so nothing overflows, and no sum over a span comes from a lossy
difference, so a reset leaves no trace on the tokens after it.
"""

import triton
import triton.language as tl

from . import tiles

# exp of this is exactly 0 in fp32, so raising -inf to it changes no result and keeps the sums finite.
RESET = tl.constexpr(-128.0)


@triton.jit
def load(gate, batch, head, token, live, f, F: tl.constexpr, GATE: tl.constexpr):
    """A chunk's log gates: [C] for a head, [C, features] for features, and 0 past the last token."""
    rows = tiles.seek(gate, batch, head, token)
    if GATE == "head":
        g = tl.load(rows[0] + tl.arange(0, live.shape[0]) * rows[1], live, 0).to(tl.float32)
    else:
        g = tiles.load(rows, 0, live, f, F).to(tl.float32)
    return tl.where(g < RESET, RESET, g)


@triton.jit
def causal(C: tl.constexpr, REVERSE: tl.constexpr):
    """Which keys (columns) a query (row) sees. With REVERSE, rows are keys and columns are queries."""
    t = tl.arange(0, C)
    return t[:, None] <= t[None, :] if REVERSE else t[:, None] >= t[None, :]


@triton.jit
def fades(g, GATE: tl.constexpr, PRECISION: tl.constexpr):
    """(since, until, total): what is left of the incoming state at each token, of each token at the
    chunk's end, and of the incoming state at the end. Shapes [C, G], [C, G] and [G], G = 1 for a head."""
    if GATE == "head":
        coarse, fine = _split(g, PRECISION)
        coarse_sum, coarse_all = tl.cumsum(coarse, 0), tl.sum(coarse, 0, keep_dims=True)
        since, until, total = coarse_sum, coarse_all - coarse_sum, coarse_all
        if PRECISION != "bf16":
            fine_sum, fine_all = tl.cumsum(fine, 0), tl.sum(fine, 0, keep_dims=True)
            since, until, total = since + fine_sum, until + (fine_all - fine_sum), total + fine_all
        return tiles.exp(since)[:, None], tiles.exp(until)[:, None], tiles.exp(total)
    else:
        seen = causal(g.shape[0], False)
        return over(seen, g, PRECISION), over(~seen, g, PRECISION), tiles.exp(tl.sum(g, 0))


@triton.jit
def between(g, REVERSE: tl.constexpr, PRECISION: tl.constexpr):
    """[C, C]: what a head's gate leaves of each key at each query, and 0 where the key comes later."""
    coarse, fine = _split(g, PRECISION)
    coarse = tl.cumsum(coarse, 0)
    span = coarse[:, None] - coarse[None, :]
    if PRECISION != "bf16":
        fine = tl.cumsum(fine, 0)
        span += fine[:, None] - fine[None, :]
    return tiles.exp(tl.where(causal(g.shape[0], REVERSE), -span if REVERSE else span, RESET))


@triton.jit
def mask(A, g, REVERSE: tl.constexpr, PRECISION: tl.constexpr):
    """A chunk's C × C matrix, made causal and faded by a head's gate g, which may be None."""
    if g is None:
        return tl.where(causal(A.shape[0], REVERSE), A, 0.0)
    else:
        return A * between(g, REVERSE, PRECISION)


@triton.jit
def _split(g, PRECISION: tl.constexpr):
    """g as sixteenths, whose sums and differences are exact in fp32, plus a small rest.

    bf16 needs no such care: a chunk full of resets costs an exponent 1e-3 at most, under its own rounding.
    """
    coarse = g if PRECISION == "bf16" else tl.floor(g * 16 + 0.5) / 16
    return coarse, g - coarse


@triton.jit
def over(spans, g, PRECISION: tl.constexpr):
    """exp of each feature's gates, summed for row t over the tokens u where spans[t, u]: a product."""
    spans = spans.to(tl.float16)
    high = g.to(tl.float16)
    total = tl.dot(spans, high)
    if PRECISION != "bf16":
        total += tl.dot(spans, ((g - high.to(tl.float32)) * 1024).to(tl.float16)) / 1024
    return tiles.exp(total)


@triton.jit
def meet_at(level, t, s):
    """Whether tokens t and s lie in the two halves of one block of 2 · 2^level tokens.

    Every pair of different tokens does at exactly one level. Its decay then factors at the block's
    midpoint into a part for the key and a part for the query, each at most 1.
    """
    return (t ^ s) >> level == 1


@triton.jit
def to_midpoint(level, t, u):
    """Whether the gate of token u lies between token t and the midpoint of t's block."""
    second_half = (t >> level & 1) == 1
    return ((t ^ u) >> level == 0) & (second_half == (u <= t))
