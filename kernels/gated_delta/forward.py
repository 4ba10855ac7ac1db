"""The walk with the state. `core/attention/delta.py` has the same equations in PyTorch.

Every product is transposed, so that its rows are value columns. Tensor cores can take a left operand from
registers, so Sᵀ, r, w and u then pass from one product to the next without going through memory.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, tiles
from ..common.call import Call, Problem
from . import walks
from .plans import prepared_chunk, relay_pays
from .prepare import BETA, READ, RECALL, WRITE, factor, prepare

_FIRST_LEG = tl.constexpr(72)  # percent of a relay's chunks, at which both programs finish together


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def scan(
    readers, writers, recallers, scores, corrections, factors, kept, v, out, residuals, records, S_in, S_out,
    bounds, H, N, slots, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
    COPIES: tl.constexpr,
):  # fmt: skip
    """The forward pass fills `out`. The backward pass asks for each chunk's S and each token's w."""
    program, block = walks.place(tl.program_id(0) // COPIES, segments, DV, COLUMNS, BV, False)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    readers, writers = tiles.seek(readers, batch, head, first), tiles.seek(writers, batch, head, first)
    v = tiles.seek(v, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    # KDA's faded q and k are rounded copies. It makes up for them by not rounding what it writes.
    WHOLE: tl.constexpr = GATE == "feature" and corrections is not None and records is None
    S = walks.first_state(S_in, program, f, j, F, DV, COLUMNS)  # [BV, BF]
    # A product with this is the quickest way to get v into the layout of a product's result.
    identity = tiles.operand((t[:, None] == t[None, :]).to(tl.float32), PRECISION)

    # In a relay the first program stops at the handover, and the second reads nothing out before it.
    RELAY: tl.constexpr = out is not None and COPIES == 2
    start, stop, last = 0, tl.cdiv(count, C), True
    if RELAY:
        handover, last = stop * _FIRST_LEG // 100, tl.program_id(0) % 2 == 1
        start, stop = tl.where(last, handover, 0), tl.where(last, stop, handover)
    for reading in tl.static_range(0 if RELAY else 1, 2):
        # The stages are stated, so that the factors come ahead too.
        for i in tl.range(start if reading else 0, stop if reading else start, num_stages=STAGES):
            n, slot = i * C, first_slot + i
            live = t < count - n
            k_c = features.writers(writers, n, live, f, F, PHI, PRECISION)
            v_c = tiles.load(v, n, t < tl.where(block * BV < DV, count - n, 0), j, DV)
            u = tiles.dot(tl.trans(tiles.operand(v_c, PRECISION)), identity, None, PRECISION)
            S_c = tiles.operand(S, PRECISION)
            if records is not None:
                tiles.store_state(records, slot, j[:, None], f[None, :], DV, F, S_c)

            if corrections is not None:
                keys = walks.recalling(recallers, k_c, batch, head, first + n, live, f, F, PRECISION)
                beta = tl.load(factor(factors, slot, BETA, t, C))[None, :]
                recall = tl.load(factor(factors, slot, RECALL, t, C))[None, :]
                r = u - tiles.dot(S_c, tl.trans(keys), None, PRECISION) * recall
                X = tiles.load_square(corrections, slot, C)
                w = _product(beta * r, tl.trans(X), r, WHOLE, PRECISION)
                if residuals is not None:
                    tiles.store(tiles.seek(residuals, batch, head, first), n, live, j, DV, tl.trans(w))
                u = beta * w

            if out is not None and reading:
                q_c = features.writers(readers, n, live, f, F, PHI, PRECISION)
                o = tiles.dot(S_c, tl.trans(q_c), None, PRECISION)
                o *= tl.load(factor(factors, slot, READ, t, C))[None, :]
                A = tiles.load_square(scores, slot, C)
                o = _product(u, tl.trans(A), o, WHOLE, PRECISION)
                tiles.store(tiles.seek(out, batch, head, first), n, live, j, DV, tl.trans(o))
            written = u * tl.load(factor(factors, slot, WRITE, t, C))[None, :]
            S = _product(written, k_c, walks.faded(S, factors, kept, slot, f, F, GATE, C), WHOLE, PRECISION)

    if last:
        walks.store_last_state(S_out, S, program, row, segments, f, j, F, DV, COLUMNS, False)


@triton.jit
def _product(a, b, total, WHOLE: tl.constexpr, PRECISION: tl.constexpr):
    """total + a b, for an `a` in fp32. With WHOLE, a second product adds what bf16 rounds off it."""
    rounded = tiles.operand(a, PRECISION)
    if WHOLE and PRECISION == "bf16":
        total = tiles.dot(tiles.operand(a - rounded, PRECISION), b, total, PRECISION)
    return tiles.dot(rounded, b, total, PRECISION)


def forward(x: Call) -> tuple[Tensor, Tensor, None]:
    """(out, S, no z) of the delta rule."""
    p = Problem(x)
    C = prepared_chunk(p, x.chunk)
    chunks = prepare(x, C)
    out, (S, _) = x.empty_output(), x.empty_state()
    walk = walks.started(scan, chunks, walks.Walk(x.v, out=out, S_in=x.S, S_out=S))
    walks.run(scan, chunks, walk, copies=2 if relay_pays(p, C) else 1)
    return out, S, None
