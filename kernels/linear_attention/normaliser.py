"""What the normaliser adds to the backward pass: two numbers for each token, from its denominator d."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import tiles
from ..common.call import Call, Problem
from ..common.launch import launch
from ..common.plans import Plan, tile

MORE_COLUMNS = 16  # of which two are used; fewer would misalign the rows


class Saved(NamedTuple):
    """What the forward pass leaves for the backward pass, if it normalises."""

    out: Tensor | None = None
    remainder: Tensor | None = None  # what rounding took off `out`
    denominators: Tensor | None = None


class Denominator(NamedTuple):
    """Each [B, H, N], or None where they would be 1 and 0."""

    inv_denom: Tensor | None = None  # scale / max(d, 1e-6)
    d_log_denom: Tensor | None = None  # the gradient of log d: −do · o, or 0 where that clamp binds


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _denominator_gradient(
    do, out, denominators, inv_denom, d_log_denom, H, N, segments, scale,
    DV: tl.constexpr, C: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, batch, head, first, count = tiles.locate(tl.program_id(0), None, H, N, segments, C)
    t, j = tl.arange(0, C), tl.arange(0, BV)
    live, tokens = t < count, row * N + first + t
    d, d_log_d = tl.full([C], 1, tl.float32), tl.zeros([C], tl.float32)
    if out is not None:
        o = tiles.load(tiles.seek(out, batch, head, first), 0, live, j, DV).to(tl.float32)
        d_log_d = -tl.sum(o * tiles.load(tiles.seek(do, batch, head, first), 0, live, j, DV), 1)
        d = tl.load(denominators + tokens, live, 1)
    tl.store(inv_denom + tokens, 1 / tl.maximum(d, tiles.EPS) * scale, live)
    tl.store(d_log_denom + tokens, tl.where(d < tiles.EPS, 0.0, d_log_d), live)


def denominator_gradient(x: Call, do: Tensor, saved: Saved) -> Denominator:
    if not x.normalize and x.scale == 1:
        return Denominator()
    p, plan = Problem(x), _plan(x)
    found = Denominator(p.floats(p.B, p.H, p.N), p.floats(p.B, p.H, p.N))
    chunks = -(-p.N // plan.chunk)
    launch(
        _denominator_gradient, p.B * p.H * chunks, plan,
        (*p.views(do, saved.out), saved.denominators, *found, p.H, p.N, chunks, x.scale),
        (p.Dv, plan.chunk, plan.values),
    )  # fmt: skip
    return found


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _widen(
    v, do, out, remainder, v_wide, do_wide, denominators, H, N, segments,
    DV: tl.constexpr, MORE: tl.constexpr, PRECISION: tl.constexpr, C: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, batch, head, first, count = tiles.locate(tl.program_id(0), None, H, N, segments, C)
    v, do = tiles.seek(v, batch, head, first), tiles.seek(do, batch, head, first)
    v_wide, do_wide = tiles.seek(v_wide, batch, head, first), tiles.seek(do_wide, batch, head, first)
    t = tl.arange(0, C)
    live = t < count
    d = tl.full([C], 1, tl.float32) if out is None else tl.load(denominators + row * N + first + t, live, 1)
    dd = tl.zeros([C], tl.float32)  # the gradient of d
    for j0 in range(0, DV, BV):
        j = j0 + tl.arange(0, BV)
        tiles.store(v_wide, 0, live, j, DV, tiles.load(v, 0, live, j, DV))
        # Rounded first, so that the two terms which cancel see the same numbers.
        do_c = tiles.operand(tiles.load(do, 0, live, j, DV) / tl.maximum(d, tiles.EPS)[:, None], PRECISION)
        tiles.store(do_wide, 0, live, j, DV, do_c)
        if out is not None:
            o = tiles.load(tiles.seek(out, batch, head, first), 0, live, j, DV).to(tl.float32)
            if remainder is not None:
                o += tiles.load(tiles.seek(remainder, batch, head, first), 0, live, j, DV)
            dd -= tl.sum(o * do_c, 1)
    dd = tl.where(d < tiles.EPS, 0.0, dd)[:, None]
    more = tl.arange(0, MORE)
    rounded = tiles.operand(dd, PRECISION).to(tl.float32)
    dd = tl.where(more == 0, rounded, tl.where(more == 1, dd - rounded, 0.0))
    tiles.store((do_wide[0] + DV, do_wide[1]), 0, live, more, MORE, dd)
    tiles.store((v_wide[0] + DV, v_wide[1]), 0, live, more, MORE, tl.full([C, MORE], 1, tl.float32))


def with_ones(x: Call, do: Tensor, saved: Saved) -> tuple[Tensor, Tensor]:
    """(v, do) for kernels that know of no z: it is the state of more value columns, of ones.

    Those columns put out the denominator. Its gradient takes two of them, to keep its precision.
    """
    p, plan = Problem(x), _plan(x)
    v_wide, do_wide = (p.operands(p.B, p.H, p.N, p.Dv + MORE_COLUMNS) for _ in range(2))
    chunks = -(-p.N // plan.chunk)
    launch(
        _widen, p.B * p.H * chunks, plan,
        (*p.views(x.v, do, saved.out, saved.remainder, v_wide, do_wide), saved.denominators,
         p.H, p.N, chunks),
        (p.Dv, MORE_COLUMNS, p.precision, plan.chunk, plan.values),
    )  # fmt: skip
    return v_wide, do_wide


def _plan(x: Call) -> Plan:
    values = min(tile(x.v.shape[3]), 128)
    return Plan(4096 // values, 0, values, 4, 1)
