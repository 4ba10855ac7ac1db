"""The backward pass: three more walks along the sequence, each with a state in registers.

The gradient of the unnormalised weight of query t on key s is (do_t·v_s + pull_t) · share_t, where do is the
gradient of the output and `normaliser.py` has the other two. Summing it against keys or queries, and the
weights against do, is linear attention again:

    dφ(q)   forwards, carrying S and z            `backward_features.py`
    dφ(k)   backwards, carrying dS and dz         the same kernel, mirrored
    dv      backwards, carrying dS                here
"""

import triton
import triton.language as tl
from torch import Tensor

from linlens.kernels import features, gates, tiles
from linlens.kernels.backward_features import GateGradient, feature_gradient
from linlens.kernels.carry import incoming_states
from linlens.kernels.launch import Problem, launch, view
from linlens.kernels.normaliser import shares_and_pulls
from linlens.kernels.plans import plan_for, segments_for
from linlens.kernels.scores import chunk_scores


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _value_gradient(
    q, k, do, gate, scores, shares, dS_in, dv, bounds, H, N, segments,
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
        if shares is not None:
            share = tl.load(shares + (batch * H + head) * N + first + n + t, live, 0)[:, None]
            q_c *= share
        q_c = tiles.shared_operand(q_c, PRECISION)
        g = None if GATE is None else gates.load(gate, batch, head, first + n, live, f, F, GATE)
        if GATE is not None:
            since, until, total = gates.fades(g, GATE, PRECISION)

        # The forward pass's C × C matrix, transposed.
        if GATE == "feature":
            A = tiles.load(tiles.seek(scores, batch, head, first), n, live, t, C)
            A = tl.trans(A if shares is None else A * share)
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


def backward(
    p: Problem,
    inputs: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None],
    saved: tuple[Tensor, Tensor | None, Tensor | None],
    upstream: tuple[Tensor, Tensor | None, Tensor | None],
    gate_needs_grad: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor, Tensor]:
    """The gradients of `inputs`, (q, k, v, gate, S, z), from `upstream`, those of the returned (out, S, z).

    `saved` is the forward pass's (out, remainder, denominators). The gate's comes as `GateGradient.parts`.
    """
    (q, k, v, gate, S, z), (out, remainder, denominators), (do, dS, dz) = inputs, saved, upstream
    plan = plan_for("features", p, None)
    C = plan.chunk
    segments = segments_for(p, plan, -(-p.F // plan.features))
    shares, pulls = (
        (None, None) if denominators is None else shares_and_pulls(p, do, out, remainder, denominators)
    )
    dg = GateGradient.allocate(p, plan, v) if gate_needs_grad else None
    shared = (gate, shares, pulls, dg)

    if segments > 1:
        S, z = incoming_states(p, C, segments, k, v, gate, S, z)
    dq, _, _ = feature_gradient(p, plan, segments, (q, k, do, v), S, z, *shared, reverse=False)
    if segments > 1:
        dS, dz = incoming_states(
            p, C, segments, q, do, gate, dS, dz, reverse=True, shares=shares, pulls=pulls
        )
    dk, dS_first, dz_first = feature_gradient(p, plan, segments, (k, q, v, do), dS, dz, *shared, reverse=True)

    plan = plan_for("values", p, C)
    scores = chunk_scores(p, q, k, gate, C) if gate is not None and p.gate == "feature" else None
    dv = v.new_empty(v.shape)
    launch(
        _value_gradient, p.rows * segments * -(-p.Dv // plan.values), plan,
        (view(q), view(k), view(do), view(gate), view(scores), shares, dS, view(dv),
         p.bounds, p.H, p.N, segments),
        (p.F, p.Dv, p.phi, p.gate, p.precision, C, plan.features, plan.values),
    )  # fmt: skip
    assert dS_first is not None and dz_first is not None
    return dq, dk, dv, None if dg is None else dg.parts, dS_first, dz_first
