"""`gated_delta/gradients.py`, under a head's gate or none."""

import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ..gradients import of_beta
from ..prepare import BETA, K_UNIT, KEPT, Q_UNIT, READ, RECALL, SUM
from . import heads, parts
from .heads import SQUARE, WIDE, dots
from .parts import C, add_product, await_products, by_column, by_row, multiply, single, widened

ROWS, _LINE = gl.constexpr(gl.SliceLayout(1, WIDE.value)), gl.constexpr(parts.line(8))


@gluon.jit(do_not_specialize=["H", "N", "slots", "turns"])
def gradients_by_head(
    q, k, gate, do, w, dv, S, dS, factors, dq, dk, dg, dbeta, bounds, H, N, slots, scale, kept, turns
):  # fmt: skip
    DELTA: gl.constexpr = dbeta is not None
    first_head, here = heads.locate(bounds, H, N, slots, turns)
    if here[2] <= 0:
        return
    held, given = heads.allocate(), (do, w, dv, S, dS, q, k, factors)
    do_c, w_c, dv_c, S_c, dS_c, qs, ks, numbers = held
    heads.fetch_values(held, given, here, first_head, DELTA)
    heads.fetch_rest(held, given, here, first_head, 0)

    for i in tl.range(turns, disable_licm=True):  # what would be hoisted would spill
        head = first_head + i
        q_c, k_c, by = qs.index(i % 2), ks.index(i % 2), numbers.index(i % 2)
        parts.await_copies(0)
        d_qk, dq_c = multiply(do_c, w_c.permute((1, 0)), SQUARE), multiply(do_c, S_c, WIDE)
        if DELTA:
            d_kk = multiply(dv_c, w_c.permute((1, 0)), SQUARE)
        if dg is not None:
            through = dots(S_c.slice(0, C), widened(dS_c.slice(0, C), WIDE))
            through += dots(S_c.slice(C, C), widened(dS_c.slice(C, C), WIDE))
            through *= single(by, KEPT, 0)
        written = multiply(w_c, dS_c, WIDE)
        if DELTA:
            read = multiply(dv_c, S_c, WIDE)

        row, column = parts.indices(C, C, SQUARE)
        reach = gl.where(row >= column, gl.exp2(by_row(by, SUM, SQUARE) - by_column(by, SUM, SQUARE)), 0.0)
        reach *= by_column(by, BETA, SQUARE) * by_column(by, K_UNIT, SQUARE)
        d_qk, dq_c = await_products(2 if DELTA else 1, (d_qk, dq_c))
        d_qk = parts.shared(d_qk * reach * (by_row(by, Q_UNIT, SQUARE) * scale))
        if DELTA:
            d_kk = await_products(2, (d_kk,))
            by_value = gl.convert_layout(gl.sum(gl.where(row == column, d_kk, 0.0), 1), ROWS)
            d_kk = parts.shared(gl.where(row == column, 0.0, d_kk * reach * -by_row(by, K_UNIT, SQUARE)))
            read = await_products(0, (read,))
        written = await_products(0, (written,))
        parts.publish()
        if i + 1 < turns:
            heads.fetch_values(held, given, here, head + 1, DELTA)
            heads.fetch_rest(held, given, here, head + 1, (i + 1) % 2)

        dq_c = add_product(d_qk, k_c, dq_c * by_row(by, READ, WIDE))
        beta, k_unit = by.slice(BETA * C, C).load(ROWS), by_row(by, K_UNIT, WIDE)
        written *= beta[:, None] * k_unit * gl.exp2(single(by, SUM, C - 1) - by_row(by, SUM, WIDE))
        if dg is not None:
            through += dots(k_c, written)
        written = add_product(d_qk.permute((1, 0)), q_c, written)
        if DELTA:
            written = add_product(d_kk.permute((1, 0)), k_c, written)
            read = await_products(0, (add_product(d_kk, k_c, read * -by_row(by, RECALL, WIDE)),))
        dq_c, dk_c = await_products(0, (dq_c, written))

        by_writing = dots(k_c, dk_c)
        by_query, by_writing, by_reading, through = heads.whole(
            dots(q_c, dq_c),
            by_writing,
            dots(k_c, read) if DELTA else 0 * by_writing,
            by_writing if dg is None else through,
            ROWS,
        )
        if DELTA:
            heads.store_numbers(dbeta, here, head, of_beta(beta, by_value, by_writing))
            dq_c -= widened(q_c, WIDE) * (
                by_query[:, None] * by_row(by, Q_UNIT, WIDE) * by_row(by, Q_UNIT, WIDE)
            )
            dk_c += read - widened(k_c, WIDE) * ((by_reading + by_writing)[:, None] * k_unit * k_unit)
        dq_c, dk_c = parts.shared(dq_c), parts.shared(dk_c)
        heads.add(dq, here, head, dq_c)
        heads.add(dk, here, head, dk_c)
        if dg is not None:
            both = gl.join(by_query + by_reading - by_writing, through)
            gained, through = gl.split(
                gl.convert_layout(both, gl.BlockedLayout([2, 2], [32, 1], [8, 1], [1, 0]))
            )
            gained, through = gl.convert_layout(gained, _LINE), gl.convert_layout(through, _LINE)
            heads.store_numbers(dg, here, head, parts.running_sum(gained, True) + gl.sum(through, 0))
