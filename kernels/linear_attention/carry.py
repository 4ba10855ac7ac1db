"""The state with which each segment starts, for when there are too few heads to fill the GPU.

Every segment but the last is summed from an empty state, all at once; a short scan then chains the sums.
The backward pass does the same from the other end, with q for k and the output's gradient for v.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch
from ..common.plans import Plan, measured, tile
from .normaliser import Denominator


@triton.jit(do_not_specialize=["H", "N", "slots", "segments"])
def _summarise(
    k, v, gate, fades, inv_denom, d_log_denom, S_sums, z_sums, kept, bounds, H, N, slots, segments,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, REVERSE: tl.constexpr,
    PRECISION: tl.constexpr, SEGMENT_CHUNK: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
    STAGES: tl.constexpr,
):  # fmt: skip
    """`fades` is what a gate on each feature leaves of the state in each chunk."""
    blocks = tl.cdiv(F, BF) * tl.cdiv(DV, BV)
    program, block = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    program += program // (segments - 1) + REVERSE  # nothing follows the last segment, so skip it
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, SEGMENT_CHUNK)
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    k, v = tiles.seek(k, batch, head, first), tiles.seek(v, batch, head, first)
    t = tl.arange(0, C)
    f = block // tl.cdiv(DV, BV) * BF + tl.arange(0, BF)
    j = block % tl.cdiv(DV, BV) * BV + tl.arange(0, BV)

    S = tl.zeros([BF, BV], tl.float32)
    z = tl.zeros([C, BF], tl.float32)  # summed over its rows once, after the loop
    left = tl.full(
        [1, BF] if GATE == "feature" else [C, 1], 1, tl.float32
    )  # of this chunk's state, at the end
    chunks = tl.cdiv(count, C)
    for i in tl.range(chunks, num_stages=STAGES):
        # Against the direction of the main pass, so that what it reads first is still in L2.
        n = (i if REVERSE else chunks - 1 - i) * C
        live = t < count - n
        k_c = features.load(k, n, live, f, F, PHI)
        v_c = tiles.operand(tiles.load(v, n, live, j, DV), PRECISION)
        tokens = (batch * H + head) * N + first + n + t
        if inv_denom is not None:
            k_c *= tl.load(inv_denom + tokens, live, 0)[:, None]
        if GATE == "feature":
            k_c *= left
            left *= tiles.load_state(fades, first_slot + n // C, f, 0, F, 1)[None, :]
        elif GATE == "head":
            g = gates.load(gate, batch, head, first + n, live)
            _since, until, total = gates.fades(g, PRECISION)
            k_c *= left * until[:, None]
            left *= total[:, None]
        k_c = tiles.shared_operand(k_c, PRECISION)
        if not REVERSE:
            z += k_c.to(tl.float32)
        elif d_log_denom is not None:
            z += k_c.to(tl.float32) * tl.load(d_log_denom + tokens, live, 0)[:, None]
        S = tiles.dot(tl.trans(k_c), v_c, S, PRECISION)

    following = program + (-1 if REVERSE else 1)
    tiles.store_state(S_sums, following, f[:, None], j[None, :], F, DV, S)
    if block % tl.cdiv(DV, BV) == 0:
        tiles.store_state(z_sums, following, f, 0, F, 1, tl.sum(z, 0))
        if GATE is not None:
            tiles.store_state(kept, following, f, 0, F, 1, tl.broadcast_to(tl.max(left, 0), [BF]))


@triton.jit(do_not_specialize=["segments"])
def _chain(
    S_first, z_first, S_sums, z_sums, kept, segments,
    F: tl.constexpr, DV: tl.constexpr, REVERSE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """In place, from each segment's predecessor's sum to its own incoming state. The last block does z."""
    blocks = tl.cdiv(F * DV, BLOCK) + 1
    row, block = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks
    if block == blocks - 1:
        _chain_cells(z_first, z_sums, kept, row, tl.arange(0, BLOCK), segments, F, 1, REVERSE)
    else:
        _chain_cells(
            S_first, S_sums, kept, row, block * BLOCK + tl.arange(0, BLOCK), segments, F, DV, REVERSE
        )


@triton.jit
def _chain_cells(
    initial, sums, kept, row, cells, segments, F: tl.constexpr, DV: tl.constexpr, REVERSE: tl.constexpr
):  # fmt: skip
    inside = cells < F * DV
    state = tiles.load_state(initial, row, cells, 0, F * DV, 1)
    start = row * segments + (segments - 1 if REVERSE else 0)
    tl.store(sums + start * (F * DV) + cells, state, inside)
    for i in tl.range(1, segments, num_stages=8):
        index = start - i if REVERSE else start + i
        if kept is not None:
            state *= tl.load(kept + index * F + cells // DV, inside, 0)
        state += tl.load(sums + index * (F * DV) + cells, inside, 0)
        tl.store(sums + index * (F * DV) + cells, state, inside)


_MEASURED = {
    (None, 64): Plan(64, 64, 64, 4, 4),
    (None, 128): Plan(64, 128, 128, 8, 4),
    ("head", 128): Plan(64, 64, 128, 4, 3),
    ("feature", 128): Plan(64, 64, 128, 4, 3),
}
_CHAIN = Plan(0, 0, 256, 4, 1)


def incoming_states(
    p: Problem,
    x: Call,
    C: int,
    segments: int,
    fades: Tensor | None = None,
    reverse: Denominator | None = None,
) -> tuple[Tensor | None, Tensor | None]:
    """S [rows, segments, F, Dv] and z [rows, segments, F]. The backward pass gives `reverse`."""
    if segments == 1:
        return x.S, x.z
    backwards = reverse is not None
    S_sums, z_sums = p.floats(p.rows, segments, p.F, p.Dv), p.floats(p.rows, segments, p.F)
    kept = None if x.gate is None else p.floats(p.rows, segments, p.F)
    by_rule = Plan(64 if p.half else 32, min(tile(p.F), 64), min(tile(p.Dv), 64), 4, 3 if p.half else 1)
    plan = measured(p, _MEASURED, None) or by_rule
    plan = plan if fades is None else plan._replace(chunk=C)
    blocks = -(-p.F // plan.features) * -(-p.Dv // plan.values)
    launch(
        _summarise, p.rows * (segments - 1) * blocks, plan,
        (*p.views(x.k, x.v, x.gate), fades, *(reverse or Denominator()), S_sums, z_sums, kept,
         *p.extent(C), segments),
        (p.F, p.Dv, x.phi, p.gate, int(backwards), p.precision, C, plan.chunk, plan.features, plan.values,
         plan.stages),
    )  # fmt: skip
    launch(
        _chain, p.rows * (-(-p.F * p.Dv // _CHAIN.values) + 1), _CHAIN,
        (x.S, x.z, S_sums, z_sums, kept, segments),
        (p.F, p.Dv, backwards, _CHAIN.values),
    )  # fmt: skip
    return S_sums, z_sums
