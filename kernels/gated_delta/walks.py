"""The walk with the state, and the walk back with its gradient.

With Q, K and R for q, k and k again, each times its factor, a chunk and its gradient are

    r  = v − R S                    dw = scoresᵀ do + K dS′
    w  = r + corrections · r        dv = dw + correctionsᵀ dw
    o  = Q S + scores · w
    S′ = kept · S + Kᵀ w            dS = kept · dS′ + Qᵀ do − Rᵀ dv

`core/attention/delta.py` has the left side in PyTorch. Here every product is transposed, so that its rows are
value columns. Tensor cores can take a left operand from registers, so Sᵀ, r and w then pass from one product
to the next without going through memory.
"""

import triton
import triton.language as tl

from ..common import features, tiles
from .pieces import leg, place
from .prepare import KEPT, READ, RECALL, WRITE, factor


@triton.jit(do_not_specialize=["H", "N", "slots", "pieces", "span"])
def walk(
    readers, writers, recallers, scores, corrections, factors, kept,
    v, out, w, S, S_in, S_out, S_cuts, do, dv, wide_dv, dS, dS_in, dS_out, dS_cuts,
    maps, order, bounds, H, N, slots, pieces, span,
    SURVEY: tl.constexpr, BLOCKS: tl.constexpr, COPIES: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    """Forwards if `v` is given, and back if `do` is. Neither needs the other, so they can share a launch."""
    # Neighbours share their q and k, so the second finds them in L2.
    program, j0 = tl.program_id(0) // COPIES // BLOCKS, tl.program_id(0) // COPIES % BLOCKS * BV
    piece = place(program, order, bounds, H, N, pieces, span)
    slot = tiles.first_slot(piece[0], piece[1], piece[2], piece[3], bounds, H, slots, C)
    if piece[4] < 0:
        return
    if v is not None:  # noqa: SIM102 (this test is settled at compile time)
        if (do is None) | (tl.program_id(0) % 2 == 0):
            _forth(
                readers, writers, recallers, scores, corrections, factors, kept, v, out, w, S, S_in, S_out,
                S_cuts, maps, piece, slot, j0, SURVEY, do is None and COPIES == 2, BV, STAGES,
                F, DV, PHI, GATE, PRECISION, C, BF,
            )  # fmt: skip
    if do is not None:  # noqa: SIM102
        if tl.program_id(0) % COPIES == COPIES - 1:
            _back(
                readers, writers, recallers, scores, corrections, factors, kept, do, dv, wide_dv, dS, dS_in,
                dS_out, dS_cuts, piece, slot, j0, SURVEY, BV, STAGES, F, DV, PHI, GATE, PRECISION, C, BF,
            )  # fmt: skip


@triton.jit
def _forth(
    readers, writers, recallers, scores, corrections, factors, kept, v, out, residuals, records, S_in, S_out,
    cuts, maps, piece, first_slot, j0, SURVEY: tl.constexpr, RELAY: tl.constexpr, BV: tl.constexpr,
    STAGES: tl.constexpr, F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    """The forward pass fills `out`. The backward pass asks for each chunk's S and each token's w."""
    row, batch, head, first, count, cut, opens, closes = piece
    readers, writers = tiles.seek(readers, batch, head, first), tiles.seek(writers, batch, head, first)
    v = tiles.seek(v, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), j0 + tl.arange(0, BV)
    S = _first_state(S_in, cuts, row, cut, opens, f, j, F, DV)  # [BV, BF]
    valued = count
    if SURVEY:  # the blocks past the last value find M. The first piece needs none, and the last no survey
        mapping, feature = j0 >= DV, j - tl.cdiv(DV, BV) * BV
        S = tl.where(mapping, (feature[:, None] == f[None, :]).to(tl.float32), S)
        count, valued = tl.where(closes | opens & mapping, 0, count), tl.where(mapping, 0, count)

    # KDA's faded q and k are rounded copies. It makes up for them by not rounding what it writes.
    WHOLE: tl.constexpr = GATE == "feature" and corrections is not None and records is None
    # A product with this is the quickest way to get v into the layout of a product's result.
    identity = tiles.operand((t[:, None] == t[None, :]).to(tl.float32), PRECISION)
    start, stop, last = 0, tl.cdiv(count, C), True
    if RELAY:
        start, stop, last = leg(stop)
    for reading in tl.static_range(0 if RELAY else 1, 2):
        # The stages are stated, so that the factors come ahead too.
        for i in tl.range(start if reading else 0, stop if reading else start, num_stages=STAGES):
            n, slot = i * C, first_slot + i
            live = t < count - n
            k_c = features.writers(writers, n, live, f, F, PHI, PRECISION)
            v_c = tiles.load(v, n, t < valued - n, j, DV)
            w = tiles.dot(tl.trans(tiles.operand(v_c, PRECISION)), identity, None, PRECISION)
            S_c = tiles.operand(S, PRECISION)
            if records is not None:
                tiles.store_state(records, slot, j[:, None], f[None, :], DV, F, S_c)

            if corrections is not None:
                keys = _recalling(recallers, k_c, batch, head, first + n, live, f, F, PRECISION)
                recall = tl.load(factor(factors, slot, RECALL, t, C))[None, :]
                r = w - tiles.dot(S_c, tl.trans(keys), None, PRECISION) * recall
                w = _product(r, tl.trans(tiles.load_square(corrections, slot, C)), r, WHOLE, PRECISION)
                if residuals is not None:
                    tiles.store(tiles.seek(residuals, batch, head, first), n, live, j, DV, tl.trans(w))

            if out is not None and reading:
                q_c = features.writers(readers, n, live, f, F, PHI, PRECISION)
                o = tiles.dot(S_c, tl.trans(q_c), None, PRECISION)
                o *= tl.load(factor(factors, slot, READ, t, C))[None, :]
                o = _product(w, tl.trans(tiles.load_square(scores, slot, C)), o, WHOLE, PRECISION)
                tiles.store(tiles.seek(out, batch, head, first), n, live, j, DV, tl.trans(o))
            written = w * tl.load(factor(factors, slot, WRITE, t, C))[None, :]
            S = _product(written, k_c, _faded(S, factors, kept, slot, f, F, GATE, C), WHOLE, PRECISION)

    if SURVEY:
        if mapping & ~closes:
            tiles.store_state(maps, cut + 1, f[None, :], feature[:, None], F, F, S)
        elif ~closes:
            tiles.store_state(S_out, cut + 1, f[None, :], j[:, None], F, DV, S)
    elif S_out is not None:  # noqa: SIM102 (this test is settled at compile time)
        if closes & last:
            tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)


@triton.jit
def _back(
    readers, writers, recallers, scores, corrections, factors, kept, do, dv, wide_dv, records, S_in, S_out,
    cuts, piece, first_slot, j0, SURVEY: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    """`wide_dv` gets a copy of dv, where that has too narrow a type to serve as an operand."""
    row, batch, head, first, count, cut, opens, closes = piece
    readers, writers = tiles.seek(readers, batch, head, first), tiles.seek(writers, batch, head, first)
    do = tiles.seek(do, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), j0 + tl.arange(0, BV)
    dS = _first_state(S_in, cuts, row, cut + 1, closes, f, j, F, DV)

    chunks = tl.where(opens & SURVEY, 0, tl.cdiv(count, C))
    for i in tl.range(chunks, num_stages=STAGES, disable_licm=True):  # hoisted addresses would spill
        n, slot = (chunks - 1 - i) * C, first_slot + (chunks - 1 - i)
        live = t < count - n
        q_c = features.writers(readers, n, live, f, F, PHI, PRECISION)
        k_c = features.writers(writers, n, live, f, F, PHI, PRECISION)
        do_c = tl.trans(tiles.operand(tiles.load(do, n, live, j, DV), PRECISION))
        dS_c = tiles.operand(dS, PRECISION)
        if records is not None:
            tiles.store_state(records, slot, j[:, None], f[None, :], DV, F, dS_c)

        dw = tiles.dot(dS_c, tl.trans(k_c), None, PRECISION)
        dw *= tl.load(factor(factors, slot, WRITE, t, C))[None, :]
        dv_c = tiles.dot(do_c, tiles.load_square(scores, slot, C), dw, PRECISION)
        read = tiles.operand(do_c * tl.load(factor(factors, slot, READ, t, C))[None, :], PRECISION)
        dS = tiles.dot(read, q_c, _faded(dS, factors, kept, slot, f, F, GATE, C), PRECISION)
        if corrections is not None:
            dv_c = _product(dv_c, tiles.load_square(corrections, slot, C), dv_c, False, PRECISION)
            keys = _recalling(recallers, k_c, batch, head, first + n, live, f, F, PRECISION)
            recall = tl.load(factor(factors, slot, RECALL, t, C))[None, :]
            dS = _product(dv_c * -recall, keys, dS, False, PRECISION)
        if dv is not None:
            tiles.store(tiles.seek(dv, batch, head, first), n, live, j, DV, tl.trans(dv_c))
        if wide_dv is not None:
            tiles.store(tiles.seek(wide_dv, batch, head, first), n, live, j, DV, tl.trans(dv_c))

    if S_out is not None:  # noqa: SIM102 (this test is settled at compile time)
        if opens ^ SURVEY:
            tiles.store_state(S_out, cut if SURVEY else row, f[None, :], j[:, None], F, DV, dS)


@triton.jit
def _first_state(S_in, cuts, row, cut, outermost, f, j, F: tl.constexpr, DV: tl.constexpr):
    """Sᵀ as it enters a piece. A survey has no `cuts` yet, and starts inner pieces from nothing."""
    if outermost:
        S = tiles.load_state(S_in, row, f[None, :], j[:, None], F, DV)
    else:
        S = tiles.load_state(cuts, cut, f[None, :], j[:, None], F, DV)
    return S


@triton.jit
def _faded(S, factors, kept, slot, f, F: tl.constexpr, GATE: tl.constexpr, C: tl.constexpr):
    """What a chunk's gates leave of Sᵀ."""
    if GATE == "head":  # as a vector, since the compiler fetches no single number ahead
        S *= tl.load(factor(factors, slot, KEPT, tl.arange(0, S.shape[0]) % C, C))[:, None]
    elif GATE == "feature":
        S *= tiles.load_state(kept, slot, f, 0, F, 1)[None, :]
    return S


@triton.jit
def _recalling(recallers, k_c, batch, head, token, live, f, F: tl.constexpr, PRECISION: tl.constexpr):
    """The keys with which a chunk reads the state: its own, unless there is a faded copy."""
    if recallers is None:
        return k_c
    else:
        return tiles.operand(tiles.load(tiles.seek(recallers, batch, head, token), 0, live, f, F), PRECISION)


@triton.jit
def _product(a, b, total, WHOLE: tl.constexpr, PRECISION: tl.constexpr):
    """total + a b, for an `a` in fp32. With WHOLE, a second product adds what bf16 rounds off it."""
    rounded = tiles.operand(a, PRECISION)
    if WHOLE and PRECISION == "bf16":
        total = tiles.dot(tiles.operand(a - rounded, PRECISION), b, total, PRECISION)
    return tiles.dot(rounded, b, total, PRECISION)
