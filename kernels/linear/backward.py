"""The backward pass: three more walks along the sequence, each with a state in registers.

The gradient of the unnormalised weight of query t on key s is (do_t·v_s + d_log_denom_t) · inv_denom_t,
where do is the gradient of the output and `normaliser.py` has the other two. Summing it against keys or
queries, and the weights against do, is linear attention again:

    dφ(q)   forwards, carrying S and z            `backward_features.py`
    dφ(k)   backwards, carrying dS and dz         the same kernel, mirrored
    dv      backwards, carrying dS                here
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch, view
from ..common.plans import Plan, segments_for, walk_chunk, walk_plan
from .backward_features import FeatureWalk, GateGradient, feature_plan
from .carry import incoming_states
from .normaliser import Saved, denominator_gradient
from .scores import chunk_scores


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _value_gradient(
    q, k, do, gate, scores, inv_denom, dS_in, dv, bounds, H, N, segments,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr,
    PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    _, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    do, dv = tiles.seek(do, batch, head, first), tiles.seek(dv, batch, head, first)
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    dS = tiles.load_state(dS_in, program, f[:, None], j[None, :], F, DV)
    chunks = tl.cdiv(count, C)
    for i in range(chunks):
        n = (chunks - 1 - i) * C
        live = t < count - n
        k_c = features.readers(k, n, live, f, F, PHI, PRECISION)
        q_c = features.load(q, n, live, f, F, PHI)
        do_c = tiles.operand(tiles.load(do, n, live, j, DV), PRECISION)
        if inv_denom is not None:
            inv_denom_c = tl.load(inv_denom + (batch * H + head) * N + first + n + t, live, 0)[:, None]
            q_c *= inv_denom_c
        q_c = tiles.shared_operand(q_c, PRECISION)
        g = None if GATE is None else gates.load(gate, batch, head, first + n, live, f, F, GATE)
        if GATE is not None:
            since, until, total = gates.fades(g, GATE, PRECISION)

        # The forward pass's C × C matrix, transposed.
        if GATE == "feature":
            A = tiles.load(tiles.seek(scores, batch, head, first), n, live, t, C)
            A = tl.trans(A if inv_denom is None else A * inv_denom_c)
            k_c = tiles.operand(k_c * until, PRECISION)
        else:
            A = gates.mask(tiles.dot(k_c, tl.trans(q_c), None, PRECISION), g, True, PRECISION)
        A = tiles.operand(A, PRECISION)

        dv_c = tiles.dot(k_c, tiles.operand(dS, PRECISION), None, PRECISION)
        if GATE == "head":
            dv_c *= until
        tiles.store(dv, n, live, j, DV, tiles.dot(A, do_c, dv_c, PRECISION))

        if GATE is not None:
            dS *= total[:, None]
            q_c = tiles.operand(q_c * since, PRECISION)
        dS = tiles.dot(tl.trans(q_c), do_c, dS, PRECISION)


class Upstream(NamedTuple):
    """The gradients of what the forward pass returned."""

    do: Tensor
    dS: Tensor | None
    dz: Tensor | None
    to_gate: bool  # whether the gate needs its own


def value_plan(p: Problem, chunk: int | None) -> Plan:
    return walk_plan(p, walk_chunk(p, chunk), squares=p.gate == "feature")


def backward(x: Call, saved: Saved, up: Upstream) -> tuple[Tensor | None, ...]:
    """The gradients of (q, k, v, gate, S, z). The gate's comes as `GateGradient.parts`."""
    p = Problem.of(x)
    # The three walks share a chunk, and the last needs the most room.
    plan = feature_plan(p, longest=value_plan(p, None).chunk)
    C, segments = plan.chunk, segments_for(p, plan, -(-p.F // plan.features))
    denominator = denominator_gradient(p, up.do, saved)
    dg = GateGradient.allocate(p, plan, x.v) if up.to_gate else None
    walk = FeatureWalk(plan, segments, denominator, dg)

    S, z = incoming_states(x, C, segments)
    dq, _, _ = walk.run(x._replace(S=S, z=z), up.do, reverse=False)
    mirrored = x._replace(q=x.k, k=x.q, v=up.do, S=up.dS, z=up.dz)
    dS, dz = incoming_states(mirrored, C, segments, reverse=denominator)
    dk, dS_first, dz_first = walk.run(mirrored._replace(S=dS, z=dz), x.v, reverse=True)

    plan, scores, dv = value_plan(p, C), chunk_scores(x, C), x.v.new_empty(x.v.shape)
    launch(
        _value_gradient, p.rows * segments * -(-p.Dv // plan.values), plan,
        (*map(view, (x.q, x.k, up.do, x.gate, scores)), denominator.inv_denom, dS, view(dv),
         x.bounds, p.H, p.N, segments),
        (p.F, p.Dv, x.phi, p.gate, p.precision, C, plan.features, plan.values),
    )  # fmt: skip
    return dq, dk, dv, None if dg is None else dg.parts, dS_first, dz_first
