"""The gradients of q and k. One kernel serves q and, mirrored in time, k.

            own    other            a     b     state, transposed
forwards    φ(q)   φ(k)             do    v     S, z
REVERSE     φ(k)   φ(q)·inv_denom   v     do    dS, dz
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem, laid_out_as
from ..common.launch import launch
from ..common.plans import Plan
from .normaliser import Denominator


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _feature_gradient(
    own, other, a, b, d_own, inv_denom, d_log_denom, S_in, z_in, S_out, z_out, bounds, H, N, segments,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, REVERSE: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(F, BF), tl.program_id(0) % tl.cdiv(F, BF)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    own, other = tiles.seek(own, batch, head, first), tiles.seek(other, batch, head, first)
    a, b = tiles.seek(a, batch, head, first), tiles.seek(b, batch, head, first)
    d_own = tiles.seek(d_own, batch, head, first)
    t, f, j = tl.arange(0, C), block * BF + tl.arange(0, BF), tl.arange(0, BV)

    S = tiles.load_state(S_in, program, f[None, :], j[:, None], F, DV)  # [BV, BF]
    z = tiles.load_state(z_in, program, f[None, :], 0 * t[:, None], F, 1)  # in every one of C rows
    chunks = tl.cdiv(count, C)
    for i in tl.range(chunks, num_stages=STAGES):  # stated here, so that `own` is fetched ahead too
        n = (chunks - 1 - i if REVERSE else i) * C
        live = t < count - n
        a_c = tiles.operand(tiles.load(a, n, live, j, DV), PRECISION)
        b_c = tiles.operand(tiles.load(b, n, live, j, DV), PRECISION)
        inv_denom_c, d_log_denom_c = tl.full([C], 1, tl.float32), tl.zeros([C], tl.float32)
        if inv_denom is not None:
            tokens = (batch * H + head) * N + first + n + t
            inv_denom_c = tl.load(inv_denom + tokens, live, 0)
            d_log_denom_c = tl.load(d_log_denom + tokens, live, 0)
        if REVERSE:
            other_c = tiles.shared_operand(
                features.load(other, n, live, f, F, PHI) * inv_denom_c[:, None], PRECISION
            )
        else:
            other_c = features.writers(other, n, live, f, F, PHI, PRECISION)

        # Pairs inside the chunk, and pairs that reach it through the state.
        pairs = tiles.dot(a_c, tl.trans(b_c), None, PRECISION) + (
            d_log_denom_c[None, :] if REVERSE else d_log_denom_c[:, None]
        )
        pairs = tl.where(gates.causal(C, REVERSE), pairs, 0.0)
        far = tiles.dot(
            a_c, tiles.operand(S, PRECISION), z if REVERSE else z * d_log_denom_c[:, None], PRECISION
        )
        gradient = tiles.dot(tiles.operand(pairs, PRECISION), other_c, far, PRECISION)
        own_c = features.phi(tiles.load(own, n, live, f, F), None, PHI)  # late, to spare registers
        if not REVERSE:
            gradient *= inv_denom_c[:, None]
        tiles.store(d_own, n, live, f, F, features.gradient(gradient, own_c, PHI))

        summed = (
            tl.broadcast_to(d_log_denom_c[None, :], [C, C]) if REVERSE else tl.full([C, C], 1, tl.float32)
        )
        z = tiles.dot(tiles.operand(summed, PRECISION), other_c, z, PRECISION)
        S = tiles.dot(tl.trans(b_c), other_c, S, PRECISION)

    if S_out is not None:  # noqa: SIM102 (the outer test is settled at compile time)
        if program % segments == 0:
            tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)
            tiles.store_state(z_out, row, f[None, :], t[:, None], F, 1, z)


class FeatureWalk(NamedTuple):
    """What the walks for q and for k have in common. Programs divide the features, and hold all values."""

    p: Problem
    plan: Plan
    segments: int
    denominator: Denominator

    def run(
        self, x: Call, a: Tensor, reverse: bool = False, last: tuple[Tensor | None, ...] = (None, None)
    ) -> Tensor:
        """The gradient of x.q, with x.k for `other` and x.v for `b`. `last` gets the final states."""
        p, plan, d_own = self.p, self.plan, laid_out_as(x.q, self.p.H)
        launch(
            _feature_gradient, p.rows * self.segments * -(-p.F // plan.features), plan,
            (*p.views(x.q, x.k, a, x.v, d_own), *self.denominator, x.S, x.z, *last,
             p.bounds, p.H, p.N, self.segments),
            (p.F, p.Dv, x.phi, reverse, p.precision, plan.chunk, plan.features, plan.values, plan.stages),
        )  # fmt: skip
        return d_own
