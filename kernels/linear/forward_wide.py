"""The forward pass with every product transposed, for states of 128 × 128 in bf16.

Such a state needs the registers of eight warps. Hopper's tensor cores divide a product among warps by rows,
64 to each four, and a chunk has only 64 tokens. Transposed, the rows are value columns: each half of the
warps owns half of Sᵀ, which never leaves its registers, and φ is still computed only once.
"""

import triton
import triton.language as tl

from ..common import features, gates, tiles


@triton.jit(do_not_specialize=["H", "N", "segments"])
def forward_transposed(
    q, k, v, gate, scores, S_in, z_in, out, remainder, denominators, S_out, z_out, bounds, H, N, segments,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, NORMALIZE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    v, out = tiles.seek(v, batch, head, first), tiles.seek(out, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    S = tiles.load_state(S_in, program, f[None, :], j[:, None], F, DV)  # [BV, BF]
    # The normaliser is one more value, of ones; it takes 16 rows, the fewest that a product can have.
    copies = tl.arange(0, 16)[:, None]
    z = tiles.load_state(z_in, program, f[None, :], 0 * copies, F, 1)
    ones = tiles.operand(tl.full([16, C], 1, tl.float32), PRECISION)

    for n in range(0, count, C):
        live = t < count - n
        q_c = features.writers(q, n, live, f, F, PHI, PRECISION)
        k_c = features.writers(k, n, live, f, F, PHI, PRECISION)
        v_c = tl.trans(tiles.operand(tiles.load(v, n, live, j, DV), PRECISION))
        g = None if GATE is None else gates.load(gate, batch, head, first + n, live, f, F, GATE)
        if GATE is not None:
            since, until, total = gates.fades(g, GATE, PRECISION)

        if GATE == "feature":
            A = tl.trans(tiles.load(tiles.seek(scores, batch, head, first), n, live, t, C))
        else:
            A = gates.mask(tiles.dot(k_c, tl.trans(q_c), None, PRECISION), g, True, PRECISION)
        A = tiles.operand(A, PRECISION)
        if GATE is not None:
            q_c = tiles.shared_operand(q_c * since, PRECISION)
            k_c = tiles.shared_operand(k_c * until, PRECISION)

        weight = tiles.dot(tiles.operand(z, PRECISION), tl.trans(q_c), None, PRECISION)
        weight = tl.max(tiles.dot(ones, A, weight, PRECISION), 0)
        o = tiles.dot(tiles.operand(S, PRECISION), tl.trans(q_c), None, PRECISION)
        o = tiles.dot(v_c, A, o, PRECISION)
        if NORMALIZE:
            o *= 1 / tl.maximum(weight, tiles.EPS)[None, :]
            if denominators is not None:
                tl.store(
                    denominators + (batch * H + head) * N + first + n + t,
                    weight,
                    t < tl.where(block == 0, count - n, 0),
                )
        tiles.store(out, n, live, j, DV, tl.trans(o))
        if remainder is not None:
            tiles.store_remainder(tiles.seek(remainder, batch, head, first), n, live, j, DV, tl.trans(o))

        if GATE is not None:
            S, z = S * total[None, :], z * total[None, :]
        z = tiles.dot(ones, k_c, z, PRECISION)
        S = tiles.dot(v_c, k_c, S, PRECISION)

    if program % segments == segments - 1:
        tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)
        if block == 0:
            tiles.store_state(z_out, row, f[None, :], copies, F, 1, z)
