"""What every kernel shares: finding its tokens, loading tiles, and the precision of products.

A tensor [B, H, N, D] arrives as a *view*: (pointer, batch stride, head stride, token stride, group),
where each of its heads serves `group` consecutive heads of the output.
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
SHORTEST = tl.constexpr(1e-12)  # a shorter q or k counts as zero in the delta rule


@triton.jit
def locate(program, bounds, H, N, segments, C: tl.constexpr):
    """A program's run of whole chunks: (state row, batch, head, first token, number of tokens).

    Indices are 64-bit, as offsets pass 2³¹ on large inputs. `bounds` is cu_seqlens, or None.
    """
    row = (program // segments).to(tl.int64)
    if bounds is None:
        batch, first, length = row // H, 0, N
    else:
        batch = 0
        first, length = sequence_of(bounds, row // H, N)
    span = tl.cdiv(tl.cdiv(length, C), segments) * C
    start = tl.minimum(program % segments * span, length)
    return row, batch, row % H, (first + start).to(tl.int64), tl.minimum(span, length - start)


@triton.jit
def first_slot(row, batch, head, first, bounds, H, slots, C: tl.constexpr):
    """Where the chunk at token `first` keeps what is worked out for it. The next chunk has the next slot."""
    return (batch * H + head) * slots + first // C + (0 if bounds is None else row // H)


@triton.jit
def locate_chunk(program, bounds, H, N, slots, C: tl.constexpr):
    """For a kernel with one program to a slot: (slot, batch, head, first token, tokens from there on).

    Packing leaves a few slots spare, and those have no tokens.
    """
    head, index, batch = (
        (program % H).to(tl.int64),
        program // H % slots,
        (program // H // slots).to(tl.int64),
    )
    _, _, first, end = chunk_of(index, bounds, N, slots, C)
    return (batch * H + head) * slots + index, batch, head, first.to(tl.int64), end - first


@triton.jit
def chunk_of(index, bounds, N, slots, C):
    """Of a row's slot: (its packed sequence, that one's first token, its own, and that one's end)."""
    if bounds is None:
        return 0 * index, 0 * index, index * C, N
    else:
        low, high = 0, slots - tl.cdiv(N, C) + 1
        while high - low > 1:  # the last sequence whose slots start at or before this one
            middle = (low + high) // 2
            before = tl.load(bounds + middle) // C + middle <= index
            low, high = tl.where(before, middle, low), tl.where(before, high, middle)
        start, length = sequence_of(bounds, low, N)
        return low, start, start + tl.maximum(index - start // C - low, 0) * C, start + length


@triton.jit
def sequence_of(bounds, index, N):
    """(first token, length). Bounds in a captured graph are not checked, so they are kept in range here."""
    first = tl.minimum(tl.maximum(tl.load(bounds + index), 0), N).to(tl.int32)
    return first, tl.minimum(tl.maximum(tl.load(bounds + index + 1), first), N).to(tl.int32) - first


@triton.jit
def seek(view, batch, head, token):
    """(pointer, token stride) of one head's rows, from `token` on."""
    return view[0] + batch * view[1] + head // view[4] * view[2] + token * view[3], view[3]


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
def load_numbers(rows, live):
    """A chunk of a tensor [B, H, N], in fp32."""
    return tl.load(rows[0] + tl.arange(0, live.shape[0]) * rows[1], live, 0).to(tl.float32)


@triton.jit
def store_numbers(rows, live, x):
    tl.store(rows[0] + tl.arange(0, live.shape[0]) * rows[1], narrow(x, rows[0].dtype.element_ty), live)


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
def square(matrices, slot, C: tl.constexpr):
    """Pointers to a slot's C × C matrix."""
    t = tl.arange(0, C)
    return matrices + slot * (C * C) + (t[:, None] * C + t[None, :])


@triton.jit
def load_square(matrices, slot, C: tl.constexpr):
    return rounded(tl.load(square(matrices, slot, C)))


@triton.jit
def rounded(x):
    """An operand that was rounded before it was stored."""
    return x.to(tl.float32) if INTERPRETED else x


@triton.jit
def diagonal(A):
    t = tl.arange(0, A.shape[0])
    return tl.sum(tl.where(t[:, None] == t[None, :], A, 0.0), 1)


@triton.jit
def inverse_length(squared, KEY_EPS: tl.constexpr):
    """1 / √(|x|² + KEY_EPS). Without that it is 0 for a zero vector, which so has no gradient."""
    if KEY_EPS != 0:
        squared += KEY_EPS
    return tl.where(squared < SHORTEST * SHORTEST, 0.0, 1 / tl.sqrt(tl.maximum(squared, SHORTEST * SHORTEST)))


@triton.jit
def exp(x):
    return tl.exp2(x * LOG2_E)  # one instruction; tl.exp spends three more on subnormals


@triton.jit
def sigmoid(x):
    return tl.fdiv(tl.full(x.shape, 1, tl.float32), 1 + exp(-x))


@triton.jit
def silu_slope(x):
    s = sigmoid(x)
    return s + x * s * (1 - s)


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


@triton.jit
def wide_dot(a, b, total, PRECISION: tl.constexpr):
    """`dot`, taken transposed where its result is 64 × 128.

    Hopper divides a product among warps by rows, 64 to each four, so eight warps would do that one twice.
    """
    if a.shape[0] == 64 and b.shape[1] >= 128:
        return tl.trans(dot(tl.trans(b), tl.trans(a), None if total is None else tl.trans(total), PRECISION))
    else:
        return dot(a, b, total, PRECISION)
