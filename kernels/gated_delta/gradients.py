"""The gradients of q, k, β and the gate, for all chunks at once, from what the two walks recorded.

A query reads and a key writes, and in the delta rule a key reads too. Each gets a *near* part from the pairs
inside its chunk, and a *far* part through the state.

A gate's gradient is the sum over every pair that spans it: a running sum, from the end, of what tokens gain
by reading less what they gain by writing. Over a whole sequence the rounding in that sum would grow with the
length. Here it starts afresh in each chunk, from S · dS, and both ends of a pair are rounded alike.
"""

from math import gcd

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Upstream, laid_out_as
from ..common.launch import launch
from .plans import gradient_plan, heads_in_turn
from .prepare import BETA, K_UNIT, ONWARD, Q_UNIT, READ, RECALL, WRITE, Chunks, factor

_SMALL_BETA = tl.constexpr(2.0**-10)  # under this, fp16 has lost digits of its corrections


@triton.jit(do_not_specialize=["H", "N", "slots"])
def _gradients(
    q, k, gate, do, w, dv, S, dS, factors, dq, dk, dg, dbeta, bounds, H, N, slots, scale,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    slot, batch, head, first, count = tiles.locate_chunk(tl.program_id(0), bounds, H, N, slots, C)
    if count <= 0:
        return
    DELTA: tl.constexpr = dbeta is not None
    do, w = tiles.seek(do, batch, head, first), tiles.seek(w, batch, head, first)
    t, f = tl.arange(0, C), tl.arange(0, BF)
    live, ones = t < count, tl.full([C], 1, tl.float32)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    if STAGES > 1:  # where shared memory has room, they arrive during the loop
        q_c, k_c = tiles.load(q, 0, live, f, F), tiles.load(k, 0, live, f, F)
    g = gates.load(gate, batch, head, first, live) if GATE == "head" else None

    # All that sums over value columns: the gradients of q kᵀ and k kᵀ, and the far parts.
    d_qk, d_kk = tl.zeros([C, C], tl.float32), tl.zeros([C, C], tl.float32)
    WIDE: tl.constexpr = C == 64 and BF >= 128  # see `tiles.wide_dot`
    far_q = tl.zeros([BF, C] if WIDE else [C, BF], tl.float32)
    far_k, far_read, passing = far_q, far_q, tl.zeros([BF], tl.float32)
    for j0 in tl.range(0, DV, BV, num_stages=STAGES):
        j = j0 + tl.arange(0, BV)
        do_c, w_c = tiles.load(do, 0, live, j, DV), tiles.load(w, 0, live, j, DV)
        S_c = tiles.rounded(tiles.load_state(S, slot, j[:, None], f[None, :], DV, F))
        dS_c = tiles.rounded(tiles.load_state(dS, slot, j[:, None], f[None, :], DV, F))
        do_c, w_c = tiles.operand(do_c, PRECISION), tiles.operand(w_c, PRECISION)
        d_qk = tiles.dot(do_c, tl.trans(w_c), d_qk, PRECISION)
        far_q, far_k = _far(do_c, S_c, far_q, PRECISION), _far(w_c, dS_c, far_k, PRECISION)
        if DELTA:
            dv_c = tiles.operand(tiles.load(tiles.seek(dv, batch, head, first), 0, live, j, DV), PRECISION)
            d_kk = tiles.dot(dv_c, tl.trans(w_c), d_kk, PRECISION)
            far_read = _far(dv_c, S_c, far_read, PRECISION)
        passing += tl.sum(S_c.to(tl.float32) * dS_c.to(tl.float32), 0)
    if WIDE:
        far_q, far_k, far_read = tl.trans(far_q), tl.trans(far_k), tl.trans(far_read)
    if STAGES == 1:
        q_c, k_c = tiles.load(q, 0, live, f, F), tiles.load(k, 0, live, f, F)

    g_c = tiles.load(tiles.seek(gate, batch, head, first), 0, live, f, F) if GATE == "feature" else None
    beta = tl.load(factor(factors, slot, BETA, t, C)) if DELTA else ones
    q_unit = tl.load(factor(factors, slot, Q_UNIT, t, C)) if DELTA else ones
    k_unit = tl.load(factor(factors, slot, K_UNIT, t, C)) if DELTA else ones
    far_q *= tl.load(factor(factors, slot, READ, t, C))[:, None]
    far_k *= tl.load(factor(factors, slot, ONWARD if DELTA else WRITE, t, C))[:, None]
    reach = gates.mask(tl.broadcast_to((beta * k_unit)[None, :], [C, C]), g, False, PRECISION)
    d_qk = tiles.operand(d_qk * reach * (q_unit * scale)[:, None], PRECISION)
    if DELTA:
        far_read *= -tl.load(factor(factors, slot, RECALL, t, C))[:, None]
        by_value = tiles.diagonal(d_kk)
        d_kk = tl.where(t[:, None] > t[None, :], d_kk * reach * -k_unit[:, None], 0.0)
    d_kk = tiles.operand(d_kk, PRECISION) if DELTA else None

    real = None if F == BF else (f < F)[None, :]
    q_c, k_c, far = features.phi(q_c, real, PHI), features.phi(k_c, real, PHI), (far_q, far_k, far_read)
    if GATE == "feature":
        g_c = gates.floor(g_c)
        dq_c, dk_c, by_writing, dg_c = _by_feature(q_c, k_c, g_c, d_qk, d_kk, far, passing, PRECISION)
        along_q, along_k = tl.sum(q_c * dq_c, 1), tl.sum(k_c * dk_c, 1)
        if dg is not None:
            tiles.store(tiles.seek(dg, batch, head, first), 0, live, f, F, dg_c)
    else:
        dq_c, dk_c, along_q, by_reading, by_writing, leaving = _by_head(q_c, k_c, d_qk, d_kk, far, PRECISION)
        along_k = by_reading + by_writing
        if dg is not None:
            through = tl.sum(passing, 0) * tiles.exp(tl.sum(g, 0)) + leaving
            dg_c = tl.cumsum(along_q + by_reading - by_writing, 0, reverse=True) + through
            tiles.store_numbers(tiles.seek(dg, batch, head, first), live, dg_c)
    if DELTA:  # a vector's length does not matter, so its gradient loses the part along it
        tiles.store_numbers(tiles.seek(dbeta, batch, head, first), live, of_beta(beta, by_value, by_writing))
        dq_c -= q_c * (along_q * q_unit * q_unit)[:, None]
        dk_c -= k_c * (along_k * k_unit * k_unit)[:, None]
    tiles.store(tiles.seek(dq, batch, head, first), 0, live, f, F, features.gradient(dq_c, q_c, PHI))
    tiles.store(tiles.seek(dk, batch, head, first), 0, live, f, F, features.gradient(dk_c, k_c, PHI))


@triton.jit
def of_beta(beta, by_value, by_key):
    """β scales the product of a key and its w, so β dβ is what either gains. dv·w has less cancellation."""
    return tl.where(tl.abs(beta) < _SMALL_BETA, by_key, by_value) / beta


@triton.jit
def _far(x, S, total, PRECISION: tl.constexpr):
    """total + x S, transposed if `total` is. Triton 3.6 cannot pipeline a loop that transposes its sum."""
    if total.shape[0] == x.shape[0]:
        return tiles.dot(x, S, total, PRECISION)
    else:
        return tiles.dot(tl.trans(S), tl.trans(x), total, PRECISION)


@triton.jit
def _near(queries, keys, d_pairs, to_queries, to_keys, PRECISION: tl.constexpr):
    """Add what the gradient of queries keysᵀ gives to each."""
    to_queries = tiles.wide_dot(d_pairs, keys, to_queries, PRECISION)
    return to_queries, tiles.wide_dot(tl.trans(d_pairs), queries, to_keys, PRECISION)


@triton.jit
def _by_head(q, k, d_qk, d_kk, far, PRECISION: tl.constexpr):
    """(dq, dk, each token's gains by its query, by reading and by writing, all tokens' by writing onwards)."""
    q, k = tiles.operand(q, PRECISION), tiles.operand(k, PRECISION)
    leaving = tl.sum(tl.sum(k * far[1], 0), 0)
    dq, written = _near(q, k, d_qk, far[0], far[1], PRECISION)
    if d_kk is None:  # only the difference of the two gains is needed, which is one sum
        return dq, written, tl.sum(q * dq - k * written, 1), 0.0, 0.0, leaving
    else:
        read, written = _near(k, k, d_kk, far[2], written, PRECISION)
        return dq, read + written, tl.sum(q * dq, 1), tl.sum(k * read, 1), tl.sum(k * written, 1), leaving


@triton.jit
def _by_feature(q, k, g, d_qk, d_kk, far, passing, PRECISION: tl.constexpr):
    """(dq, dk, each token's gain by writing, dg). The near parts take the rounds of `gates.factorise`."""
    C: tl.constexpr = g.shape[0]
    since, until, total = gates.feature_fades(g, PRECISION)
    dq, dk = far[0] * since, far[1] * until
    through = passing * total + tl.sum(k * dk, 0)
    gained, by_writing = q * dq - k * dk, tl.sum(k * dk, 1)
    if d_kk is not None:
        read = far[2] * since
        dk, gained = dk + read, gained + k * read

    t, block = tl.arange(0, C), tl.full([], C, tl.int32)
    while block > 0:
        of_query, of_key, mild = gates.factorise(g, block, PRECISION)
        served, nothing = gates.served(t[:, None], t[None, :], block, mild), tl.zeros_like(d_qk)
        queries, keys = tiles.operand(q * of_query, PRECISION), tiles.operand(k * of_key, PRECISION)
        read, written = _near(queries, keys, tl.where(served, d_qk, nothing), None, None, PRECISION)
        dq, gained = dq + of_query * read, gained + queries * read
        if d_kk is not None:
            queries = tiles.operand(k * of_query, PRECISION)
            read, written = _near(queries, keys, tl.where(served, d_kk, nothing), None, written, PRECISION)
            dk, gained = dk + of_query * read, gained + queries * read
        dk, gained = dk + of_key * written, gained - keys * written
        by_writing += tl.sum(keys * written, 1)
        block = tl.where(mild, 0, block // 2)

    # The running sum as a matrix product. Its terms cancel, so what rounding takes off them is added too.
    later = tiles.operand(tl.where(gates.causal(C, True), 1.0, 0.0), PRECISION)
    rounded = tiles.operand(gained, PRECISION)
    dg = tiles.wide_dot(later, rounded, None, PRECISION)
    if PRECISION != "fp32":
        dg = tiles.wide_dot(later, tiles.operand(gained - rounded, PRECISION), dg, PRECISION)
    return dq, dk, by_writing, dg + through[None, :]


def chunk_gradients(
    x: Call, up: Upstream, chunks: Chunks, w: Tensor, dv: Tensor, S: Tensor, dS: Tensor
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """(dq, dk, dg, dβ). On Hopper the first two are summed over a group of heads, or a part of it."""
    p, C = chunks.p, chunks.C
    plan, (summed, turns) = gradient_plan(p, C), heads_in_turn(p, p.H // x.k.shape[1])
    dq, dk = (laid_out_as(t, p.H // gcd(summed, p.H // t.shape[1])) for t in (x.q, x.k))
    dg = laid_out_as(x.gate, p.H) if x.gate is not None and up.to_gate else None
    dbeta = None if x.beta is None else laid_out_as(x.beta, p.H)
    kernel = _gradients
    more: tuple[object, ...] = p.F, p.Dv, x.phi, p.gate, p.precision, C, plan.features, plan.values, plan.stages
    if p.hopper:
        from .hopper import by_feature, by_head

        kernel = by_feature.gradients_by_feature if p.gate == "feature" else by_head.gradients_by_head
        more = chunks.kept, turns
    launch(
        kernel, len(chunks.scores) // turns, plan,
        (*p.views(x.q, x.k, x.gate, up.d_out, w, dv), S, dS, chunks.factors, *p.views(dq, dk, dg, dbeta),
         *p.extent(C), x.scale),
        more,
    )  # fmt: skip
    return dq, dk, dg, dbeta
