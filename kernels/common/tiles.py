"""What every kernel shares: finding its tokens, loading tiles, and the precision of products.

A tensor [B, H, N, D] arrives as a *view*, the tuple (pointer, batch stride, head stride, token stride).
`PRECISION` says what the operands of a product are rounded to; sums are always fp32:

    "bf16"   for bf16 input
    "tf32"   for fp16 input: the same ten bits as fp16, but S and the scores would overflow fp16 itself
    "fp32"   for fp32 input: three tf32 products, which together are as good as fp32
"""

import triton
import triton.language as tl

INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))
EPS = tl.constexpr(1e-6)  # the least a normaliser can be
LOG2_E = tl.constexpr(1.4426950408889634)
SHORTEST = tl.constexpr(1e-12)  # the least length that the delta rule divides q or k by


@triton.jit
def locate(program, bounds, H, N, segments, C: tl.constexpr):
    """A program's run of whole chunks: (state row, batch, head, first token, number of tokens).

    Indices are 64-bit, as offsets pass 2³¹ on large inputs. `bounds` is cu_seqlens, or None.
    """
    row = (program // segments).to(tl.int64)
    if bounds is None:
        batch, first, length = row // H, 0, N
    else:
        # Bounds inside a captured graph cannot be checked on the host, so they are kept in range here.
        batch = 0
        first = tl.minimum(tl.maximum(tl.load(bounds + row // H), 0), N).to(tl.int32)
        length = tl.minimum(tl.maximum(tl.load(bounds + row // H + 1), first), N).to(tl.int32) - first
    span = tl.cdiv(tl.cdiv(length, C), segments) * C
    start = tl.minimum(program % segments * span, length)
    return row, batch, row % H, (first + start).to(tl.int64), tl.minimum(span, length - start)


@triton.jit
def seek(view, batch, head, token):
    """(pointer, token stride) of one head's rows, from `token` on."""
    return view[0] + batch * view[1] + head * view[2] + token * view[3], view[3]


@triton.jit
def tile(rows, n, live, columns, WIDTH: tl.constexpr):
    """(pointers, mask) of the chunk that starts at token n."""
    t = tl.arange(0, live.shape[0])
    pointers = rows[0] + tl.cast(n, tl.int64) * rows[1] + (t[:, None] * rows[1] + columns[None, :])
    if tl.constexpr(WIDTH) % columns.shape[0] == 0:
        return pointers, live[:, None]
    else:
        return pointers, live[:, None] & (columns < WIDTH)[None, :]


@triton.jit
def load(rows, n, live, columns, WIDTH: tl.constexpr):
    """That chunk, with zeros past the last token and the last column."""
    pointers, mask = tile(rows, n, live, columns, WIDTH)
    return tl.load(pointers, mask, 0)


@triton.jit
def store(rows, n, live, columns, WIDTH: tl.constexpr, x):
    pointers, mask = tile(rows, n, live, columns, WIDTH)
    tl.store(pointers, narrow(x, rows[0].dtype.element_ty), mask)


@triton.jit
def store_remainder(rows, n, live, columns, WIDTH: tl.constexpr, x):
    """What `store` rounds off x."""
    store(rows, n, live, columns, WIDTH, x - narrow(x, rows[0].dtype.element_ty).to(tl.float32))


@triton.jit
def narrow(x, dtype: tl.constexpr):
    if INTERPRETED and dtype == tl.bfloat16:  # the interpreter truncates where a GPU rounds
        x = operand(x, "bf16")
    return x.to(dtype)


@triton.jit
def load_state(S, index, f, j, F: tl.constexpr, DV: tl.constexpr):
    """Features f and value columns j of state number `index`; zeros if S is None.

    f and j are two-dimensional, so that a caller can ask for the transpose.
    """
    if S is None:
        return (f * j * 0).to(tl.float32)
    else:
        return tl.load(S + tl.cast(index, tl.int64) * (F * DV) + (f * DV + j), (f < F) & (j < DV), 0)


@triton.jit
def store_state(S, index, f, j, F: tl.constexpr, DV: tl.constexpr, x):
    pointers = S + tl.cast(index, tl.int64) * (F * DV) + (f * DV + j)
    tl.store(pointers, narrow(x, S.dtype.element_ty), (f < F) & (j < DV))


@triton.jit
def exp(x):
    return tl.exp2(x * LOG2_E)  # one instruction; tl.exp spends three more on subnormals


@triton.jit
def operand(x, PRECISION: tl.constexpr):
    """x rounded for a product. Rounding it here lets a numerator and its normaliser see the same numbers."""
    if PRECISION == "bf16" and not INTERPRETED:
        return x if x.dtype == tl.bfloat16 else _to_bf16(x, True)
    elif PRECISION == "fp32" or x.dtype == tl.float16:
        return x.to(tl.float32)
    else:
        # Tensor cores would truncate to tf32. The interpreter has no bf16 product, so it imitates one.
        DROPPED: tl.constexpr = 16 if PRECISION == "bf16" else 13
        x = x.to(tl.float32)
        bits = x.to(tl.int32, bitcast=True)
        bits = (bits + ((1 << DROPPED - 1) - 1) + (bits >> DROPPED & 1)) >> DROPPED << DROPPED
        return tl.where(x == x, bits.to(tl.float32, bitcast=True), x)


@triton.jit
def shared_operand(x, PRECISION: tl.constexpr):
    """`operand` for a tile that feeds two products.

    Left alone, the compiler reloads the tile and repeats φ for each product's layout. It will not move an
    instruction with side effects, so a copy that claims to have some makes it compute the tile once.
    """
    if PRECISION == "bf16" and not INTERPRETED and x.dtype != tl.bfloat16:
        return _to_bf16(x, False)
    else:
        return operand(x, PRECISION)


@triton.jit
def _to_bf16(x, MOVABLE: tl.constexpr):
    """Two at a time. A plain cast whose result is widened again compiles to a much slower instruction."""
    return tl.inline_asm_elementwise("cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,r,r", [x], tl.bfloat16, MOVABLE, 2)


@triton.jit
def dot(a, b, total, PRECISION: tl.constexpr):
    """total + a @ b. `total` may be None."""
    if PRECISION == "fp32":
        return tl.dot(a, b, total, input_precision="tf32x3")
    else:
        return tl.dot(a, b, total, input_precision="tf32")
