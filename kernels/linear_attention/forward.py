"""The forward pass: φ, both products, the gate and the normaliser in one walk along the sequence.

A program owns one head, a segment of its tokens and a block of value columns. It keeps S and z in
registers, so q, k and v are read once and only the output is written. `kernels/minimal.py` is
the same walk with none of the options, and `hopper/` is the same again for an H100 or H200.

A gate on each feature is too much work for a walk. `gated_delta/prepare.py` then fades q and k beforehand,
and supplies each chunk's scores and what it leaves of the state, `kept`.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch
from ..common.plans import Plan, segments_for, walk_chunk, walk_plan
from ..gated_delta.plans import prepared_chunk
from ..gated_delta.prepare import empty_chunks, prepare
from .carry import incoming_states
from .hopper.fades import head_fades
from .hopper.plans import cut_for, hopper_plan
from .hopper.split import split


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def _forward(
    q, k, v, gate, out, remainder, scores, kept, denominators, S_in, z_in, S_out, z_out,
    bounds, H, N, slots, segments, scale,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, NORMALIZE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    # Neighbouring programs share their q and k, so the second to ask finds them in L2.
    program, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    v, out = tiles.seek(v, batch, head, first), tiles.seek(out, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    S = tiles.load_state(S_in, program, f[:, None], j[None, :], F, DV)
    # z is repeated in C rows and updated by a product with ones. A sum over tokens would cross warps.
    z = tiles.load_state(z_in, program, f[None, :], 0 * t[:, None], F, 1)
    ones = tiles.operand(tl.full([C, C], 1, tl.float32), PRECISION)

    for n in range(0, count, C):
        live = t < count - n
        q_c = features.readers(q, n, live, f, F, PHI, PRECISION)
        k_c = features.writers(k, n, live, f, F, PHI, PRECISION)
        v_c = tiles.operand(tiles.load(v, n, live, j, DV), PRECISION)
        g = gates.load(gate, batch, head, first + n, live) if GATE == "head" else None
        if GATE == "head":
            since, until, total = gates.fades(g, PRECISION)
            since, until = since[:, None], until[:, None]

        # Inside the chunk: the masked C × C matrix.
        if GATE == "feature":
            A = tiles.load_square(scores, first_slot + n // C, C)
            total = tiles.load_state(kept, first_slot + n // C, f, 0, F, 1)
        else:
            A = gates.mask(tiles.dot(q_c, tl.trans(k_c), None, PRECISION), g, False, PRECISION)
        A = tiles.operand(A, PRECISION)

        # Before the chunk: everything is in the state.
        o = tiles.dot(q_c, tiles.operand(S, PRECISION), None, PRECISION)
        z_c = z if PRECISION == "bf16" else tiles.operand(z, PRECISION)
        weight = tl.sum(q_c.to(tl.float32) * z_c, 1)[:, None]
        if GATE == "head":
            o, weight = o * since, weight * since
        o = tiles.dot(A, v_c, o, PRECISION)
        if NORMALIZE:
            weight = (weight + tl.sum(A.to(tl.float32), 1)[:, None]) * scale
            o *= 1 / tl.maximum(weight, tiles.EPS) * scale
            if denominators is not None:
                here = denominators + (batch * H + head) * N + first + n
                tl.store(here + t[:, None], weight, t[:, None] < tl.where(block == 0, count - n, 0))
        else:
            o *= scale
        tiles.store(out, n, live, j, DV, o)
        if remainder is not None:
            tiles.store_remainder(tiles.seek(remainder, batch, head, first), n, live, j, DV, o)

        if GATE is not None:
            S, z = S * total[:, None], z * total[None, :]
        if GATE == "head":
            k_c = tiles.shared_operand(k_c * until, PRECISION)
        z = tiles.dot(ones, k_c, z, PRECISION)
        S = tiles.dot(tl.trans(k_c), v_c, S, PRECISION)

    if program % segments == segments - 1:
        tiles.store_state(S_out, row, f[:, None], j[None, :], F, DV, S)
        if block == 0:
            tiles.store_state(z_out, row, f[None, :], t[:, None], F, 1, z)


def forward_plan(p: Problem, chunk: int | None) -> Plan:
    return walk_plan(p, prepared_chunk(p, chunk) if p.gate == "feature" else walk_chunk(p, chunk, 128))


def forward(
    x: Call, remainder: Tensor | None = None, denominators: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """(out, S, z). The last two arguments are filled for the backward pass, if they are given."""
    p = Problem(x)
    plan = forward_plan(p, x.chunk)
    C, blocks = plan.chunk, -(-p.Dv // plan.values)
    out, state, scores, kept = x.empty_output(), x.empty_state(), None, None
    if p.gate == "feature":
        chunks = prepare(x._replace(scale=1.0), empty_chunks(x, p, C, with_factors=False))
        x = x._replace(q=chunks.readers, k=chunks.writers, phi=chunks.phi)
        scores, kept = chunks.scores, chunks.kept
    if hopper := hopper_plan(p, x, C):
        from .hopper.walk import forward_hopper

        fades = head_fades(p, x.gate, C) if p.gate == "head" else kept
        programs, cut = split(p, hopper, cut_for(p, hopper))
        launch(
            forward_hopper, programs, hopper,
            (*p.views(x.q, x.k, x.v, out, remainder), scores, fades, denominators, x.S, x.z, *state,
             *cut, p.B, *p.extent(C), x.scale),
            (p.F, p.Dv, x.phi, p.gate, x.normalize, hopper.features, hopper.stages),
        )  # fmt: skip
    else:
        segments = segments_for(p, plan, blocks)
        launch(
            _forward, p.rows * segments * blocks, plan,
            (*p.views(x.q, x.k, x.v, x.gate, out, remainder), scores, kept, denominators,
             *incoming_states(p, x, C, segments, kept), *state, *p.extent(C), segments, x.scale),
            (p.F, p.Dv, x.phi, p.gate, x.normalize, p.precision, C, plan.features, plan.values),
        )  # fmt: skip
    return out, *state
