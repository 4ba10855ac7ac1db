"""`gated_delta/gradients.py`, under a gate on each feature."""

import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...common import gates, tiles
from ..gradients import of_beta
from ..prepare import BETA, K_UNIT, Q_UNIT
from . import heads, parts
from .heads import SQUARE, WIDE, dots, halves
from .parts import C, D, add_product, await_products, by_column, by_row, multiply, widened

_LEFT = gl.constexpr(gl.DotOperandLayout(0, WIDE.value, 2))
_ROWS, _COLUMNS = (gl.constexpr(gl.SliceLayout(side, WIDE.value)) for side in (1, 0))


@gluon.jit(do_not_specialize=["H", "N", "slots", "turns"])
def gradients_by_feature(
    q, k, gate, do, w, dv, S, dS, factors, dq, dk, dg, dbeta, bounds, H, N, slots, scale, kept, turns
):  # fmt: skip
    DELTA: gl.constexpr = dbeta is not None
    first_head, here = heads.locate(bounds, H, N, slots, turns)
    if here[2] <= 0:
        return
    held, given = heads.allocate(), (do, w, dv, S, dS, q, k, factors)
    do_c, w_c, dv_c, _, _, qs, ks, numbers = held
    heads.fetch_values(held, given, here, first_head, DELTA)
    heads.fetch_rest(held, given, here, first_head, 0)

    for i in tl.range(turns, disable_licm=True):  # what would be hoisted would spill
        head = first_head + i
        q_c, k_c, by = qs.index(i % 2), ks.index(i % 2), numbers.index(i % 2)
        g, t = _cells(gate, here, head, parts.dense(D, 8))
        g = parts.shared(gates.floor(gl.load(g, t < here[2], 0)).to(gl.float16))
        parts.await_copies(0)
        parts.publish()

        d_qk = multiply(do_c, w_c.permute((1, 0)), SQUARE)
        row, column = parts.indices(C, C, SQUARE)
        if DELTA:
            d_qk, d_kk = await_products(0, (d_qk, multiply(dv_c, w_c.permute((1, 0)), SQUARE)))
            by_value = gl.convert_layout(gl.sum(gl.where(row == column, d_kk, 0.0), 1), _ROWS)
            keyed = by_column(by, BETA, SQUARE) * by_column(by, K_UNIT, SQUARE)
            d_qk *= keyed * by_row(by, Q_UNIT, SQUARE)
            d_kk = parts.shared(gl.where(row > column, d_kk * keyed * -by_row(by, K_UNIT, SQUARE), 0.0))
        else:
            d_qk = await_products(0, (d_qk,))
        d_qk = parts.shared(gl.where(row >= column, d_qk * scale, 0.0))
        total = kept + (here[3] + head * here[4]) * D
        found, through = _far(held, q_c, k_c, g, by, total, scale, DELTA)
        parts.barrier()
        if i + 1 < turns:
            heads.fetch_rest(held, given, here, head + 1, (i + 1) % 2)

        dq_c, dk_c, gained, by_key = _near(held, q_c, k_c, g, (d_qk, d_kk if DELTA else d_qk), found, DELTA)
        if dg is not None:
            _store_gate(dg, here, head, held, gained, through)
        parts.barrier()
        if i + 1 < turns:
            heads.fetch_values(held, given, here, head + 1, DELTA)
            parts.commit()

        if DELTA:  # a vector's length does not matter, so its gradient loses the part along it
            along_q, along_k, by_key, _unused = heads.whole(
                dots(q_c, dq_c), dots(k_c, dk_c), by_key, by_key, _ROWS
            )
            beta = by.slice(BETA * C, C).load(_ROWS)
            heads.store_numbers(dbeta, here, head, of_beta(beta, by_value, by_key))
            dq_c -= widened(q_c, WIDE) * (
                along_q[:, None] * by_row(by, Q_UNIT, WIDE) * by_row(by, Q_UNIT, WIDE)
            )
            dk_c -= widened(k_c, WIDE) * (
                along_k[:, None] * by_row(by, K_UNIT, WIDE) * by_row(by, K_UNIT, WIDE)
            )
        heads.add(dq, here, head, parts.shared(dq_c))
        heads.add(dk, here, head, parts.shared(dk_c))


@gluon.jit
def _far(held, q, k, g, by, total, scale, DELTA: gl.constexpr):
    """The far parts, as (dq, dk, gained, each token's gain by writing), and what passes through the chunk."""
    do, w, dv, S, dS = held[0], held[1], held[2], held[3], held[4]
    t, s = parts.indices(C, C, _LEFT)
    until, dk = _sums(s > t, g), multiply(w, dS, WIDE)
    passing = widened(S.slice(0, C), WIDE) * widened(dS.slice(0, C), WIDE)
    passing += widened(S.slice(C, C), WIDE) * widened(dS.slice(C, C), WIDE)
    passing = _now(passing * gl.load(total + gl.arange(0, D, _COLUMNS))[None, :])
    until, dk = await_products(0, (until, dk))
    dk *= tiles.exp(until)
    if DELTA:
        dk *= by_row(by, BETA, WIDE) * by_row(by, K_UNIT, WIDE)
    spent = widened(k, WIDE) * dk
    through = gl.allocate_shared_memory(gl.float32, [D], parts.FLAT, gl.sum(passing + spent, 0))

    since, dq = await_products(0, (_sums(s <= t, g), multiply(do, S, WIDE)))
    if DELTA:
        read = multiply(dv, S, WIDE)
    since = tiles.exp(since)
    dq *= since * (by_row(by, Q_UNIT, WIDE) * scale if DELTA else scale)
    gained = widened(q, WIDE) * dq - spent
    if DELTA:
        read = await_products(0, (read,)) * since * -by_row(by, K_UNIT, WIDE)
        dk, gained = dk + read, gained + widened(k, WIDE) * read
    return _settled(dq, dk, gained, halves(spent)), through


@gluon.jit
def _near(held, q, k, g, pairs, found, DELTA: gl.constexpr):
    """Adds the near parts, in the rounds of `gates.factorise`. Mild gates need only one, and no masks."""
    x, mild = _exponents(g, C)
    if mild:
        found = _round(held, q, k, x, pairs, found, None, DELTA)
    else:
        block = gl.to_tensor(C)
        while block > 0:
            x, mild = _exponents(g, block)
            found = _round(held, q, k, x, pairs, found, (block, mild), DELTA)
            block = gl.where(mild, 0, block // 2)
    return found


@gluon.jit
def _exponents(g, block):
    t, s = parts.indices(C, C, _LEFT)
    middle = (t & -block) + (block - 1) // 2
    x = await_products(0, (_sums(gl.where(s <= t, 1.0, 0.0) - gl.where(s <= middle, 1.0, 0.0), g),))
    return x, gl.max(gl.abs(x)) <= gates.MILD


@gluon.jit
def _round(held, q, k, x, pairs, found, serves, DELTA: gl.constexpr):
    """The values are used up, so their places take the operands."""
    queries, keys, recallers = held[0], held[1], held[2]
    dq, dk, gained, by_key = found
    of_query, of_key = tiles.exp(gl.minimum(x, gates.MILD)), tiles.exp(gl.minimum(-x, gates.MILD))
    queries.store(parts.bf16(widened(q, WIDE) * of_query))
    keys.store(parts.bf16(widened(k, WIDE) * of_key))
    if DELTA:
        recallers.store(parts.bf16(widened(k, WIDE) * of_query))
    parts.publish()

    written = multiply(_served(pairs[0].permute((1, 0)), serves, True), queries, WIDE)
    if DELTA:
        written = add_product(_served(pairs[1].permute((1, 0)), serves, True), recallers, written)
    written = await_products(0, (written,))
    spent = widened(keys, WIDE) * written
    dq, dk, gained, by_key = _settled(dq, dk + of_key * written, gained - spent, by_key + halves(spent))
    read = await_products(0, (multiply(_served(pairs[0], serves, False), keys, WIDE),))
    dq, gained = _now(dq + of_query * read), _now(gained + widened(queries, WIDE) * read)
    if DELTA:
        read = await_products(0, (multiply(_served(pairs[1], serves, False), keys, WIDE),))
        dk, gained = _now(dk + of_query * read), _now(gained + widened(recallers, WIDE) * read)
    found = dq, dk, gained, by_key
    parts.barrier()
    return found


@gluon.jit
def _settled(dq, dk, gained, by_key):
    """Worked out here. The compiler would put that off, and keep all that they are made of in registers."""
    return _now(dq), _now(dk), _now(gained), _now(by_key)


@gluon.jit
def _now(x):
    return (
        x
        if tiles.INTERPRETED
        else gl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], x.dtype, False, 1)
    )


@gluon.jit
def _served(pairs, serves, TRANSPOSED: gl.constexpr):
    if serves is None:
        return pairs
    else:
        t, s = parts.indices(C, C, _LEFT)
        served = gates.served(s if TRANSPOSED else t, t if TRANSPOSED else s, serves[0], serves[1])
        return gl.where(served, pairs.load(_LEFT), 0.0)


@gluon.jit
def _store_gate(dg, here, head, held, gained, through):
    """The running sum as a matrix product. Its terms cancel, so what rounding takes off them is added too."""
    rounded, rest = held[0], held[1]
    rounded.store(parts.bf16(gained))
    rest.store(parts.bf16(gained - parts.bf16(gained)))
    parts.publish()
    t, s = parts.indices(C, C, _LEFT)
    later = parts.bf16(gl.where(s >= t, 1.0, 0.0))
    sums = await_products(0, (add_product(later, rest, multiply(later, rounded, WIDE)),))
    pointers, t = _cells(dg, here, head, WIDE)
    gl.store(pointers, (sums + through.load(_COLUMNS)[None, :]).to(pointers.dtype.element_ty), t < here[2])


@gluon.jit
def _cells(view, here, head, layout: gl.constexpr):
    pointer, stride = tiles.seek(view, here[0], head, here[1])
    t, f = parts.indices(C, D, layout)
    return pointer + (t * stride + f), t


@gluon.jit
def _sums(spans, g):
    return multiply((spans * 1.0).to(gl.float16), g, WIDE)
