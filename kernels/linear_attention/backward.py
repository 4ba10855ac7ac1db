"""The backward pass without a gate: three more walks along the sequence, each with a state in registers.

The gradient of the unnormalised weight of query t on key s is (do_t·v_s + d_log_denom_t) · inv_denom_t,
where do is the gradient of the output and `normaliser.py` has the other two. Summing it against keys or
queries, and the weights against do, is linear attention again:

    dφ(q)   forwards, carrying S and z            `backward_features.py`
    dφ(k)   backwards, carrying dS and dz         the same kernel, mirrored
    dv      backwards, carrying dS                here

A gate's gradient needs S and dS side by side, which is the work of `gated_delta/`.
"""

import triton
import triton.language as tl

from ..common import features, gates, tiles
from ..common.call import Call, Gradients, Problem, Upstream, laid_out_as
from ..common.launch import launch
from ..common.plans import segments_for, walk_chunk, walk_plan
from .backward_features import FeatureWalk
from .carry import incoming_states
from .normaliser import Saved, denominator_gradient


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _value_gradient(
    q, k, do, dv, inv_denom, dS_in, bounds, H, N, segments,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr,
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
            q_c *= tl.load(inv_denom + (batch * H + head) * N + first + n + t, live, 0)[:, None]
        q_c = tiles.shared_operand(q_c, PRECISION)

        # The forward pass's C × C matrix, transposed.
        A = gates.mask(tiles.dot(k_c, tl.trans(q_c), None, PRECISION), None, True, PRECISION)
        A = tiles.operand(A, PRECISION)
        far = tiles.dot(k_c, tiles.operand(dS, PRECISION), None, PRECISION)
        tiles.store(dv, n, live, j, DV, tiles.dot(A, do_c, far, PRECISION))
        dS = tiles.dot(tl.trans(q_c), do_c, dS, PRECISION)


def backward(x: Call, saved: Saved, up: Upstream) -> Gradients:
    p = Problem(x)
    # The three walks share a chunk that fits them all.
    plan = walk_plan(p, walk_plan(p, walk_chunk(p, None)).chunk, by_features=True)
    C, segments = plan.chunk, segments_for(p, plan, -(-p.F // plan.features))
    denominator = denominator_gradient(x, up.d_out, saved)
    walk = FeatureWalk(p, plan, segments, denominator)

    S, z = incoming_states(p, x, C, segments)
    dq = walk.run(x._replace(S=S, z=z), up.d_out)
    mirrored = x._replace(q=x.k, k=x.q, v=up.d_out, S=up.dS, z=up.dz)
    dS, dz = incoming_states(p, mirrored, C, segments, reverse=denominator)
    dS_first, dz_first = (None, None) if x.S is None else x.empty_state()
    dk = walk.run(mirrored._replace(S=dS, z=dz), x.v, reverse=True, last=(dS_first, dz_first))

    plan, dv = walk_plan(p, C), laid_out_as(x.v, p.H)
    launch(
        _value_gradient, p.rows * segments * -(-p.Dv // plan.values), plan,
        (*p.views(x.q, x.k, up.d_out, dv), denominator.inv_denom, dS, p.bounds, p.H, p.N, segments),
        (p.F, p.Dv, x.phi, p.precision, C, plan.features, plan.values),
    )  # fmt: skip
    return Gradients(dq, dk, dv, S=dS_first, z=dz_first)
