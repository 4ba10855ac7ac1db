"""Layouts, and moving tiles between global memory, shared memory and registers."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper

from ...common import tiles
from ...common.call import HOPPER_CHUNK, HOPPER_WIDTH
from ..prepare import TRIANGLE

C, D = gl.constexpr(HOPPER_CHUNK), gl.constexpr(HOPPER_WIDTH)
_TRIANGLE = gl.constexpr(TRIANGLE)
_WIDEN = gl.constexpr("shl.b32 $0, $2, 16; and.b32 $1, $2, 0xffff0000;")
TILE = gl.constexpr(gl.NVMMASharedLayout(128, 16, 2))  # as the tensor cores read shared memory
FLAT = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))

# Two names changed between releases.
barrier = getattr(gl, "barrier", None) or gl.thread_barrier
copy = getattr(hopper.async_copy, "async_load", None) or hopper.async_copy.async_copy_global_to_shared
commit, await_products = hopper.async_copy.commit_group, hopper.warpgroup_mma_wait


@gluon.constexpr_function
def summed(rows, columns, warps):
    """The layout of a product. Four warps take 64 rows, and share the columns with any that are left."""
    across = warps * 16 // rows
    return gl.NVMMADistributedLayout([3, 0], [rows // 16, across], [16, columns // across, 16])


@gluon.constexpr_function
def dense(columns, warps):
    """The layout in which each thread moves 16 bytes of a row."""
    return gl.BlockedLayout([1, 8], [256 // columns, columns // 8], [warps, 1], [1, 0])


@gluon.constexpr_function
def line(warps):
    """The layout of a number for each token. Every warp has them all, so a running sum needs no barrier."""
    return gl.BlockedLayout([2], [32], [warps], [0])


@gluon.jit
def indices(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows, columns = (
        gl.arange(0, ROWS, gl.SliceLayout(1, layout)),
        gl.arange(0, COLUMNS, gl.SliceLayout(0, layout)),
    )
    return rows[:, None], columns[None, :]


@gluon.jit
def multiply(a, b, layout: gl.constexpr):
    """Start a b. `await_products` has the result."""
    unused = gl.full([gl.constexpr(a.shape[0]), gl.constexpr(b.shape[1])], 0, gl.float32, layout)
    return hopper.warpgroup_mma(a, b, unused, use_acc=False, is_async=True)


@gluon.jit
def add_product(a, b, total):
    """Start total + a b."""
    return hopper.warpgroup_mma(a, b, total, is_async=True)


@gluon.jit
def bf16(x):
    return tiles.operand(x, "bf16").to(gl.bfloat16)


@gluon.jit
def widened(tile, layout: gl.constexpr):
    """A tile's numbers in fp32. A plain cast would take three instructions for two of them."""
    x = tile.load(layout)
    if tiles.INTERPRETED:
        return x.to(gl.float32)
    else:
        return gl.inline_asm_elementwise(_WIDEN, "=&r,=r,r", [x], gl.float32, True, 2)


@gluon.jit
def left(x):
    """A product's result as the left operand of the next, in bf16 unless it is fp16. No register moves."""
    return gl.convert_layout(
        x if x.dtype == gl.float16 else bf16(x), gl.DotOperandLayout(0, x.type.layout, 2)
    )


@gluon.jit
def await_copies(PENDING: gl.constexpr):
    """Of all threads, except the groups last committed."""
    hopper.async_copy.wait_group(PENDING)
    barrier()


@gluon.jit
def publish():
    """Let the tensor cores read what threads have stored in shared memory."""
    hopper.fence_async_shared()
    barrier()


@gluon.jit
def cells(rows, n, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    """(pointers, row numbers) from row n on. Split so, all of a thread's addresses share one register."""
    t, j = indices(ROWS, COLUMNS, dense(COLUMNS, gl.num_warps()))
    AT_ONCE: gl.constexpr = 256 * gl.num_warps() // COLUMNS
    first = rows[0] + gl.cast(n, gl.int64) * rows[1] + ((t & AT_ONCE - 1) * rows[1] + j)
    return gl.multiple_of(first + (t & -AT_ONCE) * rows[1], [16, 16]), t


@gluon.jit
def fetch(tile, rows, n, count):
    """Start copying the rows from n on into `tile`, with zeros from row `count` on."""
    pointers, t = cells(rows, n, tile.shape[0], tile.shape[1])
    copy(tile, pointers, None if count is None else t < count - n)


@gluon.jit
def shared(x):
    """x in shared memory, in bf16 unless it is fp16."""
    x = x if x.dtype == gl.float16 else bf16(x)
    return gl.allocate_shared_memory(x.dtype, x.shape, TILE, x)


@gluon.jit
def store(rows, n, count, tile):
    pointers, t = cells(rows, n, tile.shape[0], tile.shape[1])
    gl.store(pointers, tile.load(pointers.type.layout), None if count is None else t < count - n)


@gluon.jit
def triangle(matrices, slot, t, s):
    """Pointers into a slot's C × C matrix. Each row ends with its 16 × 16 block on the diagonal."""
    start = ((t & -16) + 16) * (t // 16 * 8 + (t & 15))
    return gl.max_contiguous(gl.multiple_of(matrices + slot * _TRIANGLE + (start + s), [16, 16]), [1, 8])


@gluon.jit
def fetch_triangle(tile, matrices, slot):
    t, s = indices(C, C, dense(C, gl.num_warps()))
    copy(tile, triangle(matrices, slot, t, s), s // 16 <= t // 16)


@gluon.jit
def fetch_numbers(numbers, first):
    copy(numbers, first + gl.arange(0, numbers.shape[0], gl.BlockedLayout([4], [32], [gl.num_warps()], [0])))


@gluon.jit
def by_row(numbers, ROW: gl.constexpr, layout: gl.constexpr):
    """One row of a chunk's factors, to scale the rows of a tile."""
    return numbers.slice(ROW * C, C).load(gl.SliceLayout(1, layout))[:, None]


@gluon.jit
def by_column(numbers, ROW: gl.constexpr, layout: gl.constexpr):
    return numbers.slice(ROW * C, C).load(gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def single(numbers, ROW: gl.constexpr, TOKEN: gl.constexpr):
    return gl.max(
        numbers.slice(ROW * C + TOKEN, 1).load(gl.BlockedLayout([1], [32], [gl.num_warps()], [0])), 0
    )


@gluon.jit
def _add(a, b):
    return a + b


@gluon.jit
def running_sum(x, REVERSE: gl.constexpr = False):
    return gl.associative_scan(x, 0, _add, REVERSE)
