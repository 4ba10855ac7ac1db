"""`gated_delta/gradients.py`. A program takes one chunk through a run of heads, fetching each in the last's time.

Its eight warps halve every product by columns, so that all five sums fit the registers at once.
"""

import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...common import tiles
from ..gradients import divisible, of_beta
from ..prepare import BETA, FACTORS, K_UNIT, KEPT, Q_UNIT, READ, RECALL, SUM
from . import parts
from .parts import C, D, add_product, await_products, by_column, by_row, multiply, single, widened

_WIDE, _SQUARE = gl.constexpr(parts.summed(64, 128, 8)), gl.constexpr(parts.summed(64, 64, 8))
_ROWS, _LINE = gl.constexpr(gl.SliceLayout(1, _WIDE)), gl.constexpr(parts.line(8))


@gluon.jit(do_not_specialize=["H", "N", "slots", "heads"])
def gradients(
    q, k, gate, do, w, dv, S, dS, factors, dq, dk, dg, dbeta, bounds, H, N, slots, heads, scale
):  # fmt: skip
    DELTA: gl.constexpr = dbeta is not None
    _, batch, run, first, count = tiles.locate_chunk(gl.program_id(0), bounds, H // heads, N, slots, C)
    if count <= 0:
        return
    here = batch, first, count, batch * H * slots + gl.program_id(0) // (H // heads) % slots, slots
    # The first five are used up early, and so can take the next head's. The others have two places.
    held = (
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [D, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [D, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [2, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [2, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.float32, [2, FACTORS * C], parts.FLAT),
    )
    do_c, w_c, dv_c, S_c, dS_c, qs, ks, numbers = held
    given = do, w, dv, S, dS, q, k, factors
    _fetch(held, given, here, run * heads, 0, DELTA)

    for i in tl.range(heads, disable_licm=True):  # what would be hoisted would spill
        head = run * heads + i
        q_c, k_c, by = qs.index(i % 2), ks.index(i % 2), numbers.index(i % 2)
        parts.await_copies(0)
        d_qk, dq_c = multiply(do_c, w_c.permute((1, 0)), _SQUARE), multiply(do_c, S_c, _WIDE)
        if DELTA:
            d_kk = multiply(dv_c, w_c.permute((1, 0)), _SQUARE)
        if dg is not None:
            through = _dots(S_c.slice(0, C), widened(dS_c.slice(0, C), _WIDE))
            through += _dots(S_c.slice(C, C), widened(dS_c.slice(C, C), _WIDE))
            through *= single(by, KEPT, 0)
        written = multiply(w_c, dS_c, _WIDE)
        if DELTA:
            read = multiply(dv_c, S_c, _WIDE)

        row, column = parts.indices(C, C, _SQUARE)
        reach = gl.where(row >= column, gl.exp2(by_row(by, SUM, _SQUARE) - by_column(by, SUM, _SQUARE)), 0.0)
        reach *= divisible(by_column(by, BETA, _SQUARE)) * by_column(by, K_UNIT, _SQUARE)
        d_qk, dq_c = await_products(2 if DELTA else 1, (d_qk, dq_c))
        d_qk = parts.shared(d_qk * reach * (by_row(by, Q_UNIT, _SQUARE) * scale))
        if DELTA:
            d_kk = await_products(2, (d_kk,))
            by_value = gl.convert_layout(gl.sum(gl.where(row == column, d_kk, 0.0), 1), _ROWS)
            d_kk = parts.shared(gl.where(row == column, 0.0, d_kk * reach * -by_row(by, K_UNIT, _SQUARE)))
            read = await_products(0, (read,))
        written = await_products(0, (written,))
        parts.publish()
        if i + 1 < heads:
            _fetch(held, given, here, head + 1, (i + 1) % 2, DELTA)

        dq_c = add_product(d_qk, k_c, dq_c * by_row(by, READ, _WIDE))
        beta, k_unit = divisible(by.slice(BETA * C, C).load(_ROWS)), by_row(by, K_UNIT, _WIDE)
        written *= beta[:, None] * k_unit * gl.exp2(single(by, SUM, C - 1) - by_row(by, SUM, _WIDE))
        if dg is not None:
            through += _dots(k_c, written)
        written = add_product(d_qk.permute((1, 0)), q_c, written)
        if DELTA:
            written = add_product(d_kk.permute((1, 0)), k_c, written)
            read = await_products(0, (add_product(d_kk, k_c, read * -by_row(by, RECALL, _WIDE)),))
        dq_c, dk_c = await_products(0, (dq_c, written))

        # Four sums along each row, taken together, since they cross between the halves of the warps.
        sums = gl.join(_dots(q_c, dq_c), _dots(k_c, dk_c))
        by_reading = _dots(k_c, read) if DELTA else 0 * gl.split(sums)[0]
        sums = gl.sum(gl.join(sums, gl.join(by_reading, by_reading if dg is None else through)), 1)
        first_two, last_two = gl.split(sums)
        by_query, by_writing = _each(first_two)
        by_reading, through = _each(last_two)
        if DELTA:
            _store_numbers(dbeta, here, head, of_beta(beta, by_value, by_writing))
            dq_c -= widened(q_c, _WIDE) * (by_query[:, None] * by_row(by, Q_UNIT, _WIDE) * by_row(by, Q_UNIT, _WIDE))
            dk_c += read - widened(k_c, _WIDE) * ((by_reading + by_writing)[:, None] * k_unit * k_unit)
        dq_c, dk_c = parts.shared(dq_c), parts.shared(dk_c)
        _add(dq, here, head, dq_c)
        _add(dk, here, head, dk_c)
        if dg is not None:
            both = gl.join(by_query + by_reading - by_writing, through)
            gained, through = gl.split(gl.convert_layout(both, gl.BlockedLayout([2, 2], [32, 1], [8, 1], [1, 0])))
            gained, through = gl.convert_layout(gained, _LINE), gl.convert_layout(through, _LINE)
            _store_numbers(dg, here, head, parts.running_sum(gained, True) + gl.sum(through, 0))


@gluon.jit
def _fetch(held, given, here, head, place, DELTA: gl.constexpr):
    batch, first, count, slot, slots = here
    slot += head * slots
    for i in gl.static_range(3 if DELTA else 2):
        parts.fetch(held[i], tiles.seek(given[i], batch, head, first), 0, count)
    for i in gl.static_range(3, 5):
        parts.fetch(held[i], (given[i] + slot * (D * D), D), 0, None)
    for i in gl.static_range(5, 7):
        parts.fetch(held[i].index(place), tiles.seek(given[i], batch, head, first), 0, count)
    parts.fetch_factors(held[7].index(place), given[7] + slot * (FACTORS * C))
    parts.commit()


@gluon.jit
def _dots(tile, x):
    """[C, 2]: the dot product of each row of a tile with x's, in the two halves that warps hold."""
    return gl.sum(gl.reshape(widened(tile, _WIDE) * x, [C, 2, D // 2]), 2)


@gluon.jit
def _each(pair):
    a, b = gl.split(pair)
    return gl.convert_layout(a, _ROWS), gl.convert_layout(b, _ROWS)


@gluon.jit
def _store_numbers(view, here, head, x):
    pointer, stride = tiles.seek(view, here[0], head, here[1])
    t = gl.arange(0, C, x.type.layout)
    gl.store(pointer + t * stride, x.to(pointer.dtype.element_ty), t < here[2])


@gluon.jit
def _add(view, here, head, tile):
    """The first head of a group stores its gradient, and the others add theirs."""
    rows = tiles.seek(view, here[0], head, here[1])
    if head % view[4] == 0:
        parts.store(rows, 0, here[2], tile)
    else:
        parts.store(rows, 0, here[2], tile, True)
