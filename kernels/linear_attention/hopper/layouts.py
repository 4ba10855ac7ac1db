"""Which thread holds which part of a tile. D is the width of a tile, and D / 16 warps multiply it."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...gated_delta.hopper.parts import C, dense


@gluon.constexpr_function
def stacked(D, columns):
    """The layout of a product whose rows are shared out. Where it has only 64, eight warps do it twice."""
    return gl.NVMMADistributedLayout([3, 0], [D // 16, 1], [16, columns, 16])


@gluon.jit
def as_left(x, layout: gl.constexpr):
    """x as the left operand of a product in that layout. No register moves, and shared memory stays."""
    if isinstance(x, gl.tensor):
        x = gl.convert_layout(x, gl.DotOperandLayout(0, layout, 2), True)
    return x


@gluon.jit
def per_row(x, layout: gl.constexpr):
    """x as a number for each row of that layout. No register moves."""
    return gl.convert_layout(x, gl.SliceLayout(1, layout), True)


@gluon.jit
def axes(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    return gl.arange(0, ROWS, gl.SliceLayout(1, layout)), gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))


@gluon.jit
def tile(rows, c, count, WIDTH: gl.constexpr, D: gl.constexpr, WARPS: gl.constexpr):
    """(pointers, mask) of chunk c of `count` tokens. Nothing of it is live if c is negative."""
    t, f = axes(C, D, dense(D, WARPS))
    # What tells a thread's rows apart is kept by itself, so that it is compiled in and takes no registers.
    low, high = t & (256 // D * WARPS - 1), t & -(256 // D * WARPS)
    pointers = rows[0] + gl.cast(c * C, gl.int64) * rows[1] + (low[:, None] * rows[1] + f[None, :])
    live = (high < gl.where(c < 0, 0, count - c * C) - low)[:, None]
    return pointers + (high * rows[1])[:, None], live if WIDTH == D else live & (f < WIDTH)[None, :]
