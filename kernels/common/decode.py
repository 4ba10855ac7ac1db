"""One token: read the state, update it, read out, write it back. Nothing is rounded before the output."""

import triton
import triton.language as tl
from torch import Tensor

from . import features, tiles
from .call import Call, Problem
from .launch import launch, view
from .plans import Plan, tile


@triton.jit
def _token(x, row, H, columns, WIDTH: tl.constexpr):
    return tl.load(x[0] + row // H * x[1] + row % H * x[2] + columns, columns < WIDTH, 0).to(tl.float32)


@triton.jit
def _unit(x):
    return x / tl.maximum(tl.sqrt(tl.sum(x * x, 0)), tiles.SHORTEST)


@triton.jit(do_not_specialize=["H"])
def _step(
    q, k, v, gate, beta, S_in, z_in, out, S_out, z_out, H,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, NORMALIZE: tl.constexpr,
    BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, block = (tl.program_id(0) // tl.cdiv(DV, BV)).to(tl.int64), tl.program_id(0) % tl.cdiv(DV, BV)
    f, j = tl.arange(0, BF), block * BV + tl.arange(0, BV)
    S = tiles.load_state(S_in, row, f[:, None], j[None, :], F, DV)
    z = tiles.load_state(z_in, row, f, 0, F, 1)
    q_t = features.phi(_token(q, row, H, f, F), f < F, PHI)
    k_t = features.phi(_token(k, row, H, f, F), f < F, PHI)
    v_t = _token(v, row, H, j, DV)
    if GATE is not None:
        kept = tl.exp(_token(gate, row, H, f if GATE == "feature" else 0 * f, F))
        S, z = S * kept[:, None], z * kept
    if beta is not None:  # the delta rule writes only what the state gets wrong
        q_t, k_t = _unit(q_t), _unit(k_t)
        v_t = _token(beta, row, H, 0 * j, 1) * (v_t - tl.sum(k_t[:, None] * S, 0))

    S += k_t[:, None] * v_t[None, :]
    z += k_t
    tiles.store_state(S_out, row, f[:, None], j[None, :], F, DV, S)
    if z_out is not None:
        tl.store(z_out + row * F + f, z, f < tl.where(block == 0, F, 0))
    o = tl.sum(q_t[:, None] * S, 0)
    if NORMALIZE:
        o /= tl.maximum(tl.sum(q_t * z, 0), tiles.EPS)
    tiles.store_state(out, row, j, 0, DV, 1, o)


def decode(x: Call) -> tuple[Tensor, Tensor, Tensor | None]:
    """(out, S, z) after one token of linear attention or of the delta rule."""
    p = Problem.of(x)
    plan = Plan(1, tile(p.F), min(tile(p.Dv), 4096 // tile(p.F)), 4, 1)
    out, (S, z) = x.v.new_empty(x.v.shape), x.empty_state()
    results = out, S, z if x.beta is None else None
    launch(
        _step, p.rows * -(-p.Dv // plan.values), plan,
        (*map(view, (x.q, x.k, x.v, x.gate, x.beta)), x.S, x.z, *results, p.H),
        (p.F, p.Dv, x.phi, p.gate, x.normalize, plan.features, plan.values),
    )  # fmt: skip
    return results
