"""What the two kernels for the gradients share.

A program takes one chunk through several heads in turn, and fetches each while it works on the one before.
Its eight warps halve every product by columns, so that all of a head's sums fit the registers at once.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...common import tiles
from ..prepare import FACTORS
from . import parts
from .parts import C, D

WIDE, SQUARE = gl.constexpr(parts.summed(64, 128, 8)), gl.constexpr(parts.summed(64, 64, 8))


@gluon.jit
def locate(bounds, H, N, slots, turns):
    """(first head, here), where `here` is (batch, first token, tokens, the slot of head 0, slots)."""
    _, batch, run, first, count = tiles.locate_chunk(gl.program_id(0), bounds, H // turns, N, slots, C)
    return run * turns, (
        batch,
        first,
        count,
        batch * H * slots + gl.program_id(0) // (H // turns) % slots,
        slots,
    )


@gluon.jit
def allocate():
    """For do, w, dv, S and dS, which are used up early. Then two places each for q, k and the factors."""
    return (
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [D, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [D, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [2, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [2, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.float32, [2, FACTORS * C], parts.FLAT),
    )


@gluon.jit
def fetch_values(held, given, here, head, DELTA: gl.constexpr):
    for i in gl.static_range(3 if DELTA else 2):
        parts.fetch(held[i], tiles.seek(given[i], here[0], head, here[1]), 0, here[2])


@gluon.jit
def fetch_rest(held, given, here, head, place):
    slot = here[3] + head * here[4]
    for i in gl.static_range(3, 5):
        parts.fetch(held[i], (given[i] + slot * (D * D), D), 0, None)
    for i in gl.static_range(5, 7):
        parts.fetch(held[i].index(place), tiles.seek(given[i], here[0], head, here[1]), 0, here[2])
    parts.fetch_numbers(held[7].index(place), given[7] + slot * (FACTORS * C))
    parts.commit()


@gluon.jit
def halves(x):
    """[C, 2]: each row's sum, in the two halves that warps hold."""
    return gl.sum(gl.reshape(x, [C, 2, x.shape[1] // 2]), 2)


@gluon.jit
def dots(tile, x):
    return halves(parts.widened(tile, WIDE if x.shape[1] == D else SQUARE) * x)


@gluon.jit
def whole(a, b, c, d, ROWS: gl.constexpr):
    """Four sums from their `halves`, in one exchange between the warps."""
    first, second = gl.split(gl.sum(gl.join(gl.join(a, b), gl.join(c, d)), 1))
    a, b = gl.split(first)
    c, d = gl.split(second)
    return (
        gl.convert_layout(a, ROWS),
        gl.convert_layout(b, ROWS),
        gl.convert_layout(c, ROWS),
        gl.convert_layout(d, ROWS),
    )


@gluon.jit
def store_numbers(view, here, head, x):
    pointer, stride = tiles.seek(view, here[0], head, here[1])
    t = gl.arange(0, C, x.type.layout)
    gl.store(pointer + t * stride, x.to(pointer.dtype.element_ty), t < here[2])


@gluon.jit
def add(view, here, head, tile):
    """A group's first head stores its gradient. The same threads add the others', so their order is fixed."""
    pointers, t = parts.cells(tiles.seek(view, here[0], head, here[1]), 0, C, D)
    x = tile.load(pointers.type.layout)
    if head % view[4] == 0:
        gl.store(pointers, x, t < here[2])
    else:
        gl.atomic_add(pointers, x, t < here[2], sem="relaxed")
