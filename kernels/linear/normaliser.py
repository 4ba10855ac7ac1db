"""What the normaliser adds to the backward pass: two numbers for each token, from its denominator d."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import tiles
from ..common.call import Problem
from ..common.launch import launch, view
from ..common.plans import Plan, tile


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _denominator_gradient(
    do, out, remainder, denominators, inv_denom, d_log_denom, H, N, segments,
    DV: tl.constexpr, C: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, batch, head, first, count = tiles.locate(tl.program_id(0), None, H, N, segments, C)
    t, j = tl.arange(0, C), tl.arange(0, BV)
    live, tokens = t < count, row * N + first + t
    o = tiles.load(tiles.seek(out, batch, head, first), 0, live, j, DV).to(tl.float32)
    if remainder is not None:
        o += tiles.load(tiles.seek(remainder, batch, head, first), 0, live, j, DV).to(tl.float32)
    d_log_denom_c = -tl.sum(
        o * tiles.load(tiles.seek(do, batch, head, first), 0, live, j, DV).to(tl.float32), 1
    )
    d = tl.load(denominators + tokens, live, 1)
    tl.store(inv_denom + tokens, 1 / tl.maximum(d, tiles.EPS), live)
    tl.store(d_log_denom + tokens, tl.where(d < tiles.EPS, 0.0, d_log_denom_c), live)


class Saved(NamedTuple):
    """What the forward pass leaves for the backward pass."""

    out: Tensor
    remainder: Tensor | None  # what rounding took off `out`
    denominators: Tensor | None


class Denominator(NamedTuple):
    """Each [B, H, N], or None without a normaliser."""

    inv_denom: Tensor | None = None  # 1 / max(d, 1e-6)
    d_log_denom: Tensor | None = None  # the gradient of log d: −do · o, or 0 where that clamp binds


def denominator_gradient(p: Problem, do: Tensor, saved: Saved) -> Denominator:
    if (d := saved.denominators) is None:
        return Denominator()
    plan = Plan(4096 // min(tile(p.Dv), 128), 0, tile(p.Dv), 4, 1)
    found, chunks = Denominator(d.new_empty(d.shape), d.new_empty(d.shape)), -(-p.N // plan.chunk)
    launch(
        _denominator_gradient, p.B * p.H * chunks, plan,
        (view(do), view(saved.out), view(saved.remainder), d, *found, p.H, p.N, chunks),
        (p.Dv, plan.chunk, plan.values),
    )  # fmt: skip
    return found
