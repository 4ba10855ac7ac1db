"""The backward pass. It keeps only the inputs, and works the rest out again.

With Q, K and R for q, k and k again, each times its factor, a chunk of `forward.py` and its gradient are

    r  = v − R S                    du = scoresᵀ do + K dS′
    w  = r + corrections · β r      m  = du + correctionsᵀ · β du        dv = β m,  dβ = m·w
    o  = Q S + scores · β w
    S′ = kept · S + Kᵀ β w          dS = kept · dS′ + Qᵀ do − Rᵀ β m

One walk records S and w, the walk here records dS′ and m, and `gradients.py` then has all that it needs.
"""

import triton
import triton.language as tl

from ..common import features, tiles
from ..common.call import Call, Gradients, Problem, Upstream, laid_out_as
from . import walks
from .forward import scan
from .gradients import chunk_gradients
from .plans import prepared_chunk
from .prepare import BETA, READ, RECALL, WRITE, factor, prepare


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def _scan_back(
    readers, writers, recallers, scores, corrections, factors, kept, do, out, residuals, records, S_in, S_out,
    bounds, H, N, slots, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
    COPIES: tl.constexpr,
):  # fmt: skip
    """`residuals` gets m. Without corrections that is dv."""
    program, block = walks.place(tl.program_id(0) // COPIES, segments, DV, COLUMNS, BV, True)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    readers, writers = tiles.seek(readers, batch, head, first), tiles.seek(writers, batch, head, first)
    do = tiles.seek(do, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    dS = walks.first_state(S_in, program, f, j, F, DV, COLUMNS)  # [BV, BF]
    last = tl.cdiv(count, C) - 1
    for i in tl.range(last + 1, num_stages=STAGES):
        n, slot = (last - i) * C, first_slot + (last - i)
        live = t < count - n
        q_c = features.writers(readers, n, live, f, F, PHI, PRECISION)
        k_c = features.writers(writers, n, live, f, F, PHI, PRECISION)
        do_c = tl.trans(
            tiles.operand(tiles.load(do, n, t < tl.where(block * BV < DV, count - n, 0), j, DV), PRECISION)
        )
        dS_c = tiles.operand(dS, PRECISION)
        if records is not None:
            tiles.store_state(records, slot, j[:, None], f[None, :], DV, F, dS_c)

        m = tiles.dot(dS_c, tl.trans(k_c), None, PRECISION)
        m *= tl.load(factor(factors, slot, WRITE, t, C))[None, :]
        m = tiles.dot(do_c, tiles.load_square(scores, slot, C), m, PRECISION)
        read = tiles.operand(do_c * tl.load(factor(factors, slot, READ, t, C))[None, :], PRECISION)
        dS = tiles.dot(read, q_c, walks.faded(dS, factors, kept, slot, f, F, GATE, C), PRECISION)
        if corrections is not None:
            beta = tl.load(factor(factors, slot, BETA, t, C))[None, :]
            X = tiles.load_square(corrections, slot, C)
            m = tiles.dot(tiles.operand(beta * m, PRECISION), X, m, PRECISION)
            keys = walks.recalling(recallers, k_c, batch, head, first + n, live, f, F, PRECISION)
            recall = -beta * tl.load(factor(factors, slot, RECALL, t, C))[None, :]
            dS = tiles.dot(tiles.operand(m * recall, PRECISION), keys, dS, PRECISION)
        if residuals is not None:
            tiles.store(tiles.seek(residuals, batch, head, first), n, live, j, DV, tl.trans(m))

    walks.store_last_state(S_out, dS, program, row, segments, f, j, F, DV, COLUMNS, True)


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def _both_ways(
    readers, writers, recallers, scores, corrections, factors, kept,
    v, out, w, S, S_in, S_out, do, d_out, m, dS, dS_in, dS_out, bounds, H, N, slots, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
    COPIES: tl.constexpr,
):  # fmt: skip
    """Neither walk needs the other, so where one alone would leave the GPU half idle they share a launch."""
    if tl.program_id(0) % COPIES == 0:
        scan(
            readers, writers, recallers, scores, corrections, factors, kept, v, out, w, S, S_in, S_out,
            bounds, H, N, slots, segments, F, DV, COLUMNS, PHI, GATE, PRECISION, C, BF, BV, STAGES, COPIES,
        )  # fmt: skip
    else:
        _scan_back(
            readers, writers, recallers, scores, corrections, factors, kept, do, d_out, m, dS, dS_in, dS_out,
            bounds, H, N, slots, segments, F, DV, COLUMNS, PHI, GATE, PRECISION, C, BF, BV, STAGES, COPIES,
        )  # fmt: skip


def backward(x: Call, up: Upstream) -> Gradients:
    p = Problem(x)
    chunks = prepare(x, prepared_chunk(p, x.chunk, backward=True))
    S, dS = (p.operands(len(chunks.scores), p.Dv, p.F) for _ in range(2))
    dv, dS_first = laid_out_as(x.v, p.H), None if x.S is None else x.empty_state()[0]
    w, m = (p.operands(p.B, p.H, p.N, p.Dv) for _ in range(2)) if p.delta else (None, dv)
    forth = walks.started(scan, chunks, walks.Walk(x.v, residuals=w, records=S, S_in=x.S))
    back = walks.Walk(up.d_out, residuals=m, records=dS, S_in=up.dS, S_out=dS_first)
    back = walks.started(_scan_back, chunks, back, reverse=True)
    walks.run(_both_ways, chunks, forth, back, copies=2)
    return chunk_gradients(x, up, chunks, forth, back, dv)._replace(S=dS_first)
