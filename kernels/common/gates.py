"""Gates inside a chunk, exact at any strength. `GATE` is None, "head" or "feature".

No exponent here can overflow, and no sum over a span comes from a lossy difference, so a reset leaves no
trace on the tokens after it.
"""

import triton
import triton.language as tl

from . import tiles

# exp of this is exactly 0 in fp32, so raising -inf to it changes no result and keeps the sums finite.
RESET = tl.constexpr(-128.0)
# The largest exponent that a factor may have. It is far from overflowing, and fp32 still holds it to 2e-6.
MILD = tl.constexpr(31.0)


@triton.jit
def floor(g):
    g = g.to(tl.float32)
    return tl.where(g < RESET, RESET, g)


@triton.jit
def load(gate, batch, head, token, live):
    """A chunk of a head's log gates, and 0 past the last token."""
    return floor(tiles.load_numbers(tiles.seek(gate, batch, head, token), live))


@triton.jit
def causal(C: tl.constexpr, REVERSE: tl.constexpr):
    """Which keys (columns) a query (row) sees. With REVERSE, rows are keys and columns are queries."""
    t = tl.arange(0, C)
    return t[:, None] <= t[None, :] if REVERSE else t[:, None] >= t[None, :]


@triton.jit
def fades(g, PRECISION: tl.constexpr):
    """(since, until, total): what a head's gate leaves of the incoming state at each token, of each token at
    the chunk's end, and of the incoming state at the end. Shapes [C], [C] and [1]."""
    coarse, fine = _split(g, PRECISION)
    coarse_sum, coarse_all = tl.cumsum(coarse, 0), tl.sum(coarse, 0, keep_dims=True)
    since, until, total = coarse_sum, coarse_all - coarse_sum, coarse_all
    if PRECISION != "bf16":
        fine_sum, fine_all = tl.cumsum(fine, 0), tl.sum(fine, 0, keep_dims=True)
        since, until, total = since + fine_sum, until + (fine_all - fine_sum), total + fine_all
    return tiles.exp(since), tiles.exp(until), tiles.exp(total)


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
def _sums(spans, g, PRECISION: tl.constexpr):
    """Each feature's gates, summed for token t with the weights spans[t, u] of 0 or ±1: a matrix product."""
    spans, high = spans.to(tl.float16), g.to(tl.float16)
    total = tiles.wide_dot(spans, high, None, "tf32")
    if PRECISION != "bf16":
        total += tiles.wide_dot(spans, ((g - high.to(tl.float32)) * 1024).to(tl.float16), None, "tf32") / 1024
    return total


@triton.jit
def feature_fades(g, PRECISION: tl.constexpr):
    """`fades` for a gate on each feature."""
    seen = causal(g.shape[0], False)
    since, until = _sums(seen, g, PRECISION), _sums(~seen, g, PRECISION)
    return tiles.exp(since), tiles.exp(until), tiles.exp(tl.sum(g, 0))


@triton.jit
def factorise(g, block, PRECISION: tl.constexpr):
    """A feature's decay from key s to query t of one block of tokens, as of_query[t] · of_key[s].

    Both are measured from the block's middle. If the gates are `mild`, that serves every pair in the block.
    If not they would overflow, except for the pairs that cross the middle, where both are at most 1. A caller
    takes those, and leaves the others to blocks of half the size. Returns (of_query, of_key, mild).
    """
    t, s = tl.arange(0, g.shape[0])[:, None], tl.arange(0, g.shape[0])[None, :]
    middle = (t & -block) + (block - 1) // 2
    x = _sums(tl.where(s <= t, 1.0, 0.0) - tl.where(s <= middle, 1.0, 0.0), g, PRECISION)
    mild = tl.max(tl.max(tl.abs(x), 1), 0) <= MILD
    return tiles.exp(tl.minimum(x, MILD)), tiles.exp(tl.minimum(-x, MILD)), mild


@triton.jit
def served(t, s, block, mild):
    """Whether `factorise` holds for query t and key s."""
    middle = (t & -block) + (block - 1) // 2
    return (s >= t & -block) & (s <= tl.where(mild, t, tl.where(t > middle, middle, -1)))
