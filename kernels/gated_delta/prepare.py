"""What can be known of a chunk without the state. With q and k at unit length:

    scores[t, s] = scale · q_t·k_s β_s, faded from s to t, for s ≤ t
    L[t, s]      = −k_t·k_s β_s, faded likewise, for s < t
    corrections  = (I − L)⁻¹ − I

A token of the delta rule writes β w, where w is what the state gets wrong about its value. If r is what the
state that entered the chunk gets wrong, w = r + L w, whose solution is w = r + corrections · r.
So β w = T r, and T = β (I + corrections) is the UT transform (docs/kernel.md).

Lengths and a head's gate are one number for each token, so q and k enter every product unrounded and those
`factors` follow in fp32. A gate on each feature cannot follow, so there the walks get faded copies.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch
from .plans import prepare_plan

# A chunk's rows of factors: on q S, on k S, on what joins the state, on the state itself. Then for the
# gradients a `divisible` β, 1/|q|, 1/|k|, and WRITE with that β.
READ, RECALL, WRITE, KEPT, BETA, Q_UNIT, K_UNIT, ONWARD, FACTORS = map(tl.constexpr, range(9))
SUM = ONWARD  # hopper/ keeps the gates' running sum there instead, in bits
ALIKE = tl.constexpr(0.75)  # a correction this large comes only from two keys that nearly coincide
_LEAST_BETA = tl.constexpr(2.0**-40)
TRIANGLE = 10 * 16 * 16  # hopper/ stores only the blocks of a matrix up to its diagonal


@triton.jit
def factor(factors, slot, ROW: tl.constexpr, t, C: tl.constexpr):
    """Pointers to tokens t in one row of a chunk's factors."""
    return factors + (slot * FACTORS + ROW) * C + t


@triton.jit(do_not_specialize=["H", "N", "slots"])
def _prepare(
    q, k, beta, gate, readers, writers, recallers, scores, corrections, factors, kept,
    bounds, H, N, slots, scale, KEY_EPS: tl.constexpr,
    F: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, PRECISION: tl.constexpr,
    LEVELS: tl.constexpr, C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    slot, batch, head, first, count = tiles.locate_chunk(tl.program_id(0), bounds, H, N, slots, C)
    if count <= 0:
        return
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    t = tl.arange(0, C)
    live, ones = t < count, tl.full([C], 1, tl.float32)
    g = gates.load(gate, batch, head, first, live) if GATE == "head" else None
    beta_c = ones if beta is None else tiles.load_numbers(tiles.seek(beta, batch, head, first), live)

    qk, kk = tl.zeros([C, C], tl.float32), tl.zeros([C, C], tl.float32)
    q_squared, k_squared = tl.zeros([C], tl.float32), tl.zeros([C], tl.float32)
    if GATE == "feature":
        for f0 in range(0, F, BF):
            f = f0 + tl.arange(0, BF)
            # All three are asked for before any is used, so that they travel together.
            g_c = tiles.load(tiles.seek(gate, batch, head, first), 0, live, f, F)
            q_c, k_c = tiles.load(q, 0, live, f, F), tiles.load(k, 0, live, f, F)
            g_c = gates.floor(g_c)
            since_c, until_c, total_c = gates.feature_fades(g_c, PRECISION)
            real = None if F % BF == 0 else (f < F)[None, :]
            q_c, k_c = features.phi(q_c, real, PHI), features.phi(k_c, real, PHI)
            tiles.store(tiles.seek(readers, batch, head, first), 0, live, f, F, q_c * since_c)
            tiles.store(tiles.seek(writers, batch, head, first), 0, live, f, F, k_c * until_c)
            tiles.store_state(kept, slot, f, 0, F, 1, total_c)
            if beta is not None:
                tiles.store(tiles.seek(recallers, batch, head, first), 0, live, f, F, k_c * since_c)
                q_squared, k_squared = q_squared + tl.sum(q_c * q_c, 1), k_squared + tl.sum(k_c * k_c, 1)
            qk, kk = _faded_products(q_c, k_c, g_c, qk, kk, PRECISION)
        qk = gates.mask(qk, None, False, PRECISION)  # what lies above the diagonal may have overflowed
    else:
        qq = tl.zeros([C, C], tl.float32)  # only for its diagonal, which tensor cores sum for nearly nothing
        for f0 in range(0, F, BF):
            f = f0 + tl.arange(0, BF)
            q_c = features.writers(q, 0, live, f, F, PHI, PRECISION)
            k_c = features.writers(k, 0, live, f, F, PHI, PRECISION)
            qq = tiles.dot(q_c, tl.trans(q_c), qq, PRECISION)
            qk = tiles.dot(q_c, tl.trans(k_c), qk, PRECISION)
            kk = tiles.dot(k_c, tl.trans(k_c), kk, PRECISION)
        q_squared, k_squared = tiles.diagonal(qq), tiles.diagonal(kk)

    q_unit = ones if beta is None else tiles.inverse_length(q_squared, KEY_EPS)
    k_unit = ones if beta is None else tiles.inverse_length(k_squared, KEY_EPS)
    reach = gates.mask(tl.broadcast_to((beta_c * k_unit)[None, :], [C, C]), g, False, PRECISION)
    tl.store(tiles.square(scores, slot, C), tiles.operand(qk * reach * (q_unit * scale)[:, None], PRECISION))
    if factors is not None:
        since, until = ones, ones
        if GATE == "head":
            since, until, total = gates.fades(g, PRECISION)
            tl.store(factor(factors, slot, KEPT, t, C), total * ones)
        tl.store(factor(factors, slot, READ, t, C), q_unit * scale * since)
        tl.store(factor(factors, slot, WRITE, t, C), beta_c * k_unit * until)
        if beta is not None:
            tl.store(factor(factors, slot, RECALL, t, C), k_unit * since)
            tl.store(factor(factors, slot, BETA, t, C), divisible(beta_c))
            tl.store(factor(factors, slot, Q_UNIT, t, C), q_unit)
            tl.store(factor(factors, slot, K_UNIT, t, C), k_unit)
            tl.store(factor(factors, slot, ONWARD, t, C), divisible(beta_c) * k_unit * until)
            X = _solve(kk * reach * -k_unit[:, None], beta_c, LEVELS, PRECISION)
            tl.store(tiles.square(corrections, slot, C), tiles.operand(X, PRECISION))


@triton.jit
def _faded_products(q, k, g, qk, kk, PRECISION: tl.constexpr):
    """Add these features to q kᵀ and k kᵀ. Each has its own gate, so the decay sits inside the product."""
    C: tl.constexpr = g.shape[0]
    of_query, of_key, mild = gates.factorise(g, C, PRECISION)
    if mild:
        qk, kk = _products(q * of_query, k * of_query, k * of_key, qk, kk, PRECISION)
    else:
        block = tl.full([], C, tl.int32)
        while block > 0:
            of_query, of_key, mild = gates.factorise(g, block, PRECISION)
            qk_all, kk_all = _products(q * of_query, k * of_query, k * of_key, qk, kk, PRECISION)
            served = gates.served(tl.arange(0, C)[:, None], tl.arange(0, C)[None, :], block, mild)
            qk, kk = tl.where(served, qk_all, qk), tl.where(served, kk_all, kk)
            block = tl.where(mild, 0, block // 2)
    return qk, kk


@triton.jit
def _products(queries, recallers, keys, qk, kk, PRECISION: tl.constexpr):
    keys = tl.trans(tiles.operand(keys, PRECISION))
    qk = tiles.dot(tiles.operand(queries, PRECISION), keys, qk, PRECISION)
    return qk, tiles.dot(tiles.operand(recallers, PRECISION), keys, kk, PRECISION)


@triton.jit
def _solve(L, beta, LEVELS: tl.constexpr, PRECISION: tl.constexpr):
    """The corrections, for the part of L below its diagonal.

    The inverse is built from blocks that double: [[X, 0], [−L, Y]]⁻¹ has Y⁻¹ L X⁻¹ in its corner. Unlike the
    series I + L + L² + …, this stays small when keys repeat. No entry passes 2 while β is in [0, 2], so fp16
    has the range, and three more bits than bf16.
    """
    t = tl.arange(0, L.shape[0])
    dtype: tl.constexpr = tl.float32 if PRECISION == "fp32" else tl.float16
    L = tl.where(t[:, None] > t[None, :], L, 0.0)
    apart = t[:, None] ^ t[None, :]  # its highest bit is the level at which two tokens' blocks are joined
    rounded, inverse = L.to(dtype), tl.where(apart == 0, 1.0, tl.where(apart == 1, L, 0.0))
    for level in range(1, LEVELS):
        blocks = inverse.to(dtype)
        joining = tl.where(apart >> level == 1, rounded, tl.zeros_like(rounded))
        inverse = tiles.dot(blocks, tiles.dot(joining, blocks, None, PRECISION).to(dtype), inverse, PRECISION)
    X = tl.where(apart == 0, 0.0, inverse)
    if PRECISION != "fp32":  # noqa: SIM102 (this test is settled at compile time)
        if tl.max(tl.max(tl.abs(X), 1), 0) > ALIKE:
            X = _compensated(_refined(X.to(dtype), L, PRECISION), L * over(beta)[None, :], PRECISION)
    return X


@triton.jit
def divisible(beta):
    """β, or in place of 0 a number too small to count, which its gradient can divide out again."""
    return tl.where(tl.abs(beta) < _LEAST_BETA, _LEAST_BETA, beta)


@triton.jit
def over(beta):
    return 1 / tl.maximum(beta, 1e-6)


@triton.jit
def _refined(X, L, PRECISION: tl.constexpr):
    """One Newton step on X = L + L X. Alike keys make its sums cancel, which magnifies fp16's rounding."""
    high = L.to(tl.float16)
    residual = tiles.dot(high, X, None, PRECISION)
    residual = tiles.dot((L - high).to(tl.float16), X, residual, PRECISION) - (X - L)
    return tiles.dot(X, residual.to(tl.float16), None, PRECISION) - (-X - residual)


@triton.jit
def _compensated(X, P, PRECISION: tl.constexpr):
    """X, with what rounding will take off each row put on its empty diagonal.

    Alike keys make X's entries alike, so they all round the same way and the errors add up. But their tokens
    also read alike from the state, in proportion to their cosine −P, so one token can stand in for the rest.
    """
    t = tl.arange(0, X.shape[0])
    lost = tl.sum((tiles.operand(X, PRECISION) - X) * P, 1)
    return tl.where(t[:, None] == t[None, :], lost[:, None], X)


class Chunks(NamedTuple):
    """What the walks are given. `tiles.first_slot` says which slot a chunk has."""

    p: Problem
    C: int
    readers: Tensor  # q, or its faded copy
    writers: Tensor  # k, or its copy faded to the chunk's end
    recallers: Tensor | None  # k faded from the chunk's start, where the delta rule needs a copy
    scores: Tensor  # [slots, C × C]
    corrections: Tensor | None  # likewise
    factors: Tensor | None  # [slots, FACTORS, C]
    kept: Tensor | None  # [slots, F]: what a gate on each feature leaves of the state
    phi: str  # what is still to be applied to the readers and the writers

    def arguments(self) -> tuple[object, ...]:
        views = self.p.views(self.readers, self.writers, self.recallers)
        return *views, self.scores, self.corrections, self.factors, self.kept


def empty_chunks(x: Call, p: Problem, C: int, with_factors: bool = True) -> Chunks:
    slots, square, copied = (
        p.B * p.H * p.slots(C),
        TRIANGLE if p.hopper and p.gate != "feature" else C * C,
        p.gate == "feature",
    )
    return Chunks(
        p,
        C,
        readers=p.operands(p.B, p.H, p.N, p.F) if copied else x.q,
        writers=p.operands(p.B, p.H, p.N, p.F) if copied else x.k,
        recallers=p.operands(p.B, p.H, p.N, p.F) if copied and p.delta else None,
        scores=p.operands(slots, square),
        corrections=p.operands(slots, square) if p.delta else None,
        factors=p.floats(slots, FACTORS.value, C) if with_factors else None,
        kept=p.floats(slots, p.F) if copied else None,
        phi="identity" if copied else x.phi,
    )


def prepare(x: Call, chunks: Chunks) -> Chunks:
    """Fills them."""
    p, C = chunks.p, chunks.C
    plan = prepare_plan(p, C)
    kernel = _prepare
    constants: tuple[object, ...] = p.F, x.phi, p.gate, p.precision, C.bit_length() - 1, C, plan.features
    if p.hopper and p.gate != "feature":
        from .hopper.prepare import prepare_chunks

        kernel, constants = prepare_chunks, ()
    launch(
        kernel, len(chunks.scores), plan,
        (*p.views(x.q, x.k, x.beta, x.gate), *chunks.arguments(), *p.extent(C), x.scale), (x.eps, *constants),
    )  # fmt: skip
    return chunks
