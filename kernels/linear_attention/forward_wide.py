"""The forward pass with every product transposed, for states of 128 × 128 in bf16.

Such a state needs the registers of eight warps. Hopper's tensor cores divide a product among warps by rows,
64 to each four, and a chunk has only 64 tokens. Transposed, the rows are value columns: each half of the
warps owns half of Sᵀ, which never leaves its registers, and φ is still computed only once.

A multiprocessor holds one such program, so nothing would hide the wait for a running sum of gates. `_fades`
takes those sums beforehand.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Problem
from ..common.launch import launch
from ..common.plans import Plan


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def forward_transposed(
    q, k, v, gate, out, remainder, scores, kept, denominators, S_in, z_in, S_out, z_out,
    bounds, H, N, slots, segments, scale,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, NORMALIZE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    v, out = tiles.seek(v, batch, head, first), tiles.seek(out, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    S = tiles.load_state(S_in, program, f[None, :], j[:, None], F, DV)  # [BV, BF]
    # The normaliser is one more value, of ones; it takes 16 rows, the fewest that a product can have.
    copies = tl.arange(0, 16)[:, None]
    z = tiles.load_state(z_in, program, f[None, :], 0 * copies, F, 1)
    ones = tiles.operand(tl.full([16, C], 1, tl.float32), PRECISION)

    for n in tl.range(0, count, C, num_stages=STAGES):  # stated, so that the gates come ahead too
        live, slot = t < count - n, first_slot + n // C
        q_c = features.writers(q, n, live, f, F, PHI, PRECISION)
        k_c = features.writers(k, n, live, f, F, PHI, PRECISION)
        v_c = tl.trans(tiles.operand(tiles.load(v, n, live, j, DV), PRECISION))

        if GATE == "feature":
            A = tl.trans(tiles.load_square(scores, slot, C))
        else:
            A = tiles.dot(k_c, tl.trans(q_c), None, PRECISION)
            if GATE == "head":
                G = tl.load(gates.fade(kept, slot, gates.SUM, t, C))
                A *= tl.exp2(tl.minimum(G[None, :] - G[:, None], 0.0))
            A = tiles.operand(gates.mask(A, None, True, PRECISION), PRECISION)

        weight = tiles.dot(tiles.operand(z, PRECISION), tl.trans(q_c), None, PRECISION)
        if GATE != "head":
            weight = tl.max(tiles.dot(ones, A, weight, PRECISION), 0) * scale
        o = tiles.dot(tiles.operand(S, PRECISION), tl.trans(q_c), None, PRECISION)
        if GATE == "head":
            since = tl.load(gates.fade(kept, slot, gates.SINCE, t, C))[None, :]
            weight, o = tl.max(tiles.dot(ones, A, weight * since, PRECISION), 0) * scale, o * since
        o = tiles.dot(v_c, A, o, PRECISION)
        if NORMALIZE:
            o *= (1 / tl.maximum(weight, tiles.EPS) * scale)[None, :]
            if denominators is not None:
                tl.store(
                    denominators + (batch * H + head) * N + first + n + t,
                    weight,
                    t < tl.where(block == 0, count - n, 0),
                )
        else:
            o *= scale
        tiles.store(out, n, live, j, DV, tl.trans(o))
        if remainder is not None:
            tiles.store_remainder(tiles.seek(remainder, batch, head, first), n, live, j, DV, tl.trans(o))

        counted = ones
        if GATE == "head":  # the values are faded, as they are in registers and k is not
            until = tl.load(gates.fade(kept, slot, gates.UNTIL, t, C))[None, :]
            v_c, counted = tiles.operand(v_c * until, PRECISION), tiles.operand(ones * until, PRECISION)
            S *= tl.load(gates.fade(kept, slot, gates.TOTAL, tl.arange(0, BV) % C, C))[:, None]
            z *= tl.load(gates.fade(kept, slot, gates.TOTAL, copies, C))
        elif GATE == "feature":
            total = tiles.load_state(kept, slot, f, 0, F, 1)[None, :]
            S, z = S * total, z * total
        z = tiles.dot(counted, k_c, z, PRECISION)
        S = tiles.dot(v_c, k_c, S, PRECISION)

    if program % segments == segments - 1:
        tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)
        if block == 0:
            tiles.store_state(z_out, row, f[None, :], copies, F, 1, z)


@triton.jit(do_not_specialize=["H", "N", "slots"])
def _fades(gate, fades, bounds, H, N, slots, C: tl.constexpr):
    slot, batch, head, first, count = tiles.locate_chunk(tl.program_id(0), bounds, H, N, slots, C)
    t = tl.arange(0, C)
    g = gates.load(gate, batch, head, first, t < count)
    since, until, total = gates.fades(g, "bf16")
    tl.store(gates.fade(fades, slot, gates.SUM, t, C), tl.cumsum(g, 0) * tiles.LOG2_E)
    tl.store(gates.fade(fades, slot, gates.SINCE, t, C), since)
    tl.store(gates.fade(fades, slot, gates.UNTIL, t, C), until)
    tl.store(gates.fade(fades, slot, gates.TOTAL, t, C), tl.broadcast_to(total, [C]))


def head_fades(p: Problem, gate: Tensor | None, C: int) -> Tensor:
    """[slots, FADES, C]."""
    fades = p.floats(p.B * p.H * p.slots(C), gates.FADES.value, C)
    launch(_fades, len(fades), Plan(C, 0, 0, 1, 1), (*p.views(gate), fades, *p.extent(C)), (C,))
    return fades
