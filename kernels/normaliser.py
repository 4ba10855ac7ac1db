"""What the normaliser adds to the backward pass: two numbers for each token.

share_t = 1 / max(d_t, 1e-6)        pull_t = −do_t · o_t, or 0 where that clamp binds
"""

import triton
import triton.language as tl
from torch import Tensor

from linlens.kernels import tiles
from linlens.kernels.launch import Problem, launch, view
from linlens.kernels.plans import plan_for


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _pulls(
    do, out, remainder, denominators, shares, pulls, H, N, segments,
    DV: tl.constexpr, C: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, batch, head, first, count = tiles.locate(tl.program_id(0), None, H, N, segments, C)
    t, j = tl.arange(0, C), tl.arange(0, BV)
    live, tokens = t < count, row * N + first + t
    o = tiles.load(tiles.seek(out, batch, head, first), 0, live, j, DV).to(tl.float32)
    if remainder is not None:
        o += tiles.load(tiles.seek(remainder, batch, head, first), 0, live, j, DV).to(tl.float32)
    pull = -tl.sum(o * tiles.load(tiles.seek(do, batch, head, first), 0, live, j, DV).to(tl.float32), 1)
    d = tl.load(denominators + tokens, live, 1)
    tl.store(shares + tokens, 1 / tl.maximum(d, tiles.EPS), live)
    tl.store(pulls + tokens, tl.where(d < tiles.EPS, 0.0, pull), live)


def shares_and_pulls(
    p: Problem, do: Tensor, out: Tensor, remainder: Tensor | None, denominators: Tensor
) -> tuple[Tensor, Tensor]:
    """Each [B, H, N]. `remainder` is what rounding took off `out`, where the forward pass kept it."""
    plan = plan_for("pulls", p, None)
    shares, pulls = denominators.new_empty(denominators.shape), denominators.new_empty(denominators.shape)
    chunks = -(-p.N // plan.chunk)
    launch(
        _pulls, p.B * p.H * chunks, plan,
        (view(do), view(out), view(remainder), denominators, shares, pulls, p.H, p.N, chunks),
        (p.Dv, plan.chunk, plan.values),
    )  # fmt: skip
    return shares, pulls
