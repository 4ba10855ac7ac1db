"""`gated_delta/prepare.py`, with one warp to a chunk.

It works on blocks of 16 × 16, and only on the ten up to the diagonal. That is half the instructions of four
warps on the whole square, and no warp waits for another.
"""

# mypy: disable-error-code=assignment
# Tuples of blocks grow in loops that are unrolled at compile time.

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mma_v2

from ...common import gates, tiles
from ..prepare import ALIKE, BETA, K_UNIT, KEPT, Q_UNIT, READ, RECALL, SUM, WRITE, divisible, factor, over
from . import parts
from .parts import C, D

_BLOCK = gl.constexpr(gl.NVMMADistributedLayout([2, 0], [1, 1], [16, 8]))
_ROWS, _COLUMNS = gl.constexpr(gl.SliceLayout(1, _BLOCK.value)), gl.constexpr(gl.SliceLayout(0, _BLOCK.value))
_LEFT, _RIGHT = (gl.constexpr(gl.DotOperandLayout(side, _BLOCK.value, 2)) for side in (0, 1))
_STORED = gl.constexpr(
    gl.BlockedLayout([1, 4], [8, 4], [1, 1], [1, 0])
)  # so that a store fills whole sectors
_LINE = gl.constexpr(parts.line(1))
_TRANSPOSE = gl.constexpr("movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;")


@gluon.jit(do_not_specialize=["H", "N", "slots"])
def prepare_chunks(
    q, k, beta, gate, readers, writers, recallers, scores, corrections, factors, kept,
    bounds, H, N, slots, scale, KEY_EPS: gl.constexpr,
):  # fmt: skip
    slot, batch, head, first, count = tiles.locate_chunk(gl.program_id(0), bounds, H, N, slots, C)
    if count <= 0:
        return
    t = gl.arange(0, C, _LINE)
    ones = gl.full([C], 1, gl.float32, _LINE)
    g = 0 * ones if gate is None else _numbers(tiles.seek(gate, batch, head, first), t, count)
    beta_c = ones if beta is None else _numbers(tiles.seek(beta, batch, head, first), t, count)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    # Two places for q's four blocks let eight programs share a multiprocessor.
    qs = gl.allocate_shared_memory(gl.bfloat16, [2, 16, D], parts.TILE)
    ks = gl.allocate_shared_memory(gl.bfloat16, [4, 16, D], parts.TILE)
    for i in gl.static_range(4):
        if i < 2:
            parts.fetch(qs.index(i), q, 16 * i, count)
        parts.fetch(ks.index(i), k, 16 * i, count)
        if i % 3 == 0:
            parts.commit()

    g = gates.floor(g)
    G, total = parts.running_sum(g) * tiles.LOG2_E, gl.sum(g, 0) * tiles.LOG2_E
    by = gl.allocate_shared_memory(gl.float32, [4 * C], parts.FLAT)  # the rows from BETA on
    _row(by, SUM).store(G)
    _row(by, BETA).store(beta_c)
    row, column = parts.indices(16, 16, _BLOCK)
    L, largest = (), gl.zeros([16, 16], gl.float32, _BLOCK)
    for i in gl.static_range(4):
        parts.await_copies(1)
        queries, keys = qs.index(i % 2).load(_LEFT), ks.index(i).load(_LEFT)
        if beta is not None:
            own = _pairs(keys, ks.index(i))
            q_unit, k_unit = _unit(_pairs(queries, qs.index(i % 2)), KEY_EPS), _unit(own, KEY_EPS)
            _of(by, Q_UNIT, i).store(q_unit)
            _of(by, K_UNIT, i).store(k_unit)
        if i < 2:
            parts.fetch(qs.index(i), q, 16 * (i + 2), count)
        parts.commit()
        for j in gl.static_range(i + 1):
            reach = gl.exp2(_of(by, SUM, i).load(_ROWS)[:, None] - _columns(by, SUM, j))
            reach = gl.where(row >= column, reach, 0.0) if i == j else reach
            if beta is None:
                _store(scores, slot, i, j, _pairs(queries, ks.index(j)) * reach * scale)
            else:
                reach *= _columns(by, BETA, j) * _columns(by, K_UNIT, j)
                block = gl.where(row == column, 0.0, own) if i == j else _pairs(keys, ks.index(j))
                L += (block * reach * -k_unit[:, None],)
                largest = gl.maximum(largest, gl.abs(L[len(L) - 1]))
                _store(scores, slot, i, j, _pairs(queries, ks.index(j)) * reach * (q_unit * scale)[:, None])

    q_unit, k_unit, alike = ones, ones, False
    if beta is not None:
        alike = gl.max(gl.max(largest, 1), 0) > ALIKE
        if alike:
            _solve(L, by, corrections, slot, True)
        else:
            _solve(L, by, corrections, slot, False)
        q_unit, k_unit = _row(by, Q_UNIT).load(_LINE), _row(by, K_UNIT).load(_LINE)

    gl.store(factor(factors, slot, READ, t, C), q_unit * scale * gl.exp2(G))
    gl.store(factor(factors, slot, RECALL, t, C), k_unit * gl.exp2(G))
    gl.store(factor(factors, slot, WRITE, t, C), beta_c * k_unit * gl.exp2(total - G))
    # A walk needs only the first of this row, so the second tells it whether the keys are alike.
    gl.store(factor(factors, slot, KEPT, t, C), gl.where(t == 0, gl.exp2(total), gl.where(alike, 1.0, 0.0)))
    gl.store(factor(factors, slot, BETA, t, C), divisible(beta_c))
    gl.store(factor(factors, slot, Q_UNIT, t, C), q_unit)
    gl.store(factor(factors, slot, K_UNIT, t, C), k_unit)
    gl.store(factor(factors, slot, SUM, t, C), G)


@gluon.jit
def _numbers(rows, t, count):
    return gl.load(rows[0] + t * rows[1], t < count, 0).to(gl.float32)


@gluon.jit
def _row(by, ROW: gl.constexpr):
    return by.slice((ROW - BETA) * C, C)


@gluon.jit
def _of(by, ROW: gl.constexpr, BLOCK: gl.constexpr):
    return by.slice((ROW - BETA) * C + 16 * BLOCK, 16)


@gluon.jit
def _columns(by, ROW: gl.constexpr, BLOCK: gl.constexpr):
    return _of(by, ROW, BLOCK).load(_COLUMNS)[None, :]


@gluon.jit
def _pairs(a, tile):
    return mma_v2(a, tile.permute((1, 0)).load(_RIGHT), gl.zeros([16, 16], gl.float32, _BLOCK))


@gluon.jit
def _unit(own, KEY_EPS: gl.constexpr):
    """Of the vectors whose products with each other are `own`."""
    row, column = parts.indices(16, 16, _BLOCK)
    return tiles.inverse_length(gl.sum(gl.where(row == column, own, 0.0), 1), KEY_EPS)


@gluon.jit
def _store(matrices, slot, DOWN: gl.constexpr, ACROSS: gl.constexpr, x):
    row, column = parts.indices(16, 16, _STORED)
    pointers = parts.triangle(matrices, slot, 16 * DOWN + row, 16 * ACROSS + column)
    gl.store(pointers, gl.convert_layout(parts.bf16(x), _STORED))


@gluon.jit
def _right(x):
    """A product's result as a right operand. Transposing its four quarters takes an instruction each."""
    if tiles.INTERPRETED:
        return x
    else:
        x = gl.inline_asm_elementwise(_TRANSPOSE, "=r,r", [x], gl.float16, False, 2)
        return gl.convert_layout(
            x.reshape([2, 8, 2, 8]).permute((0, 3, 2, 1)).reshape([16, 16]), _RIGHT, True
        )


@gluon.jit
def _product(a, b, total, CAREFUL: gl.constexpr):
    """total + a b in fp16. Alike keys make these sums cancel, so then what it rounds off counts too."""
    high_a, high_b = a.to(gl.float16), b.to(gl.float16)
    if CAREFUL:
        total = _product(a - high_a, high_b, _product(high_a, b - high_b, total, False), False)
    return mma_v2(parts.left(high_a), _right(high_b), total)


@gluon.jit
def _solve(L, by, corrections, slot, CAREFUL: gl.constexpr):
    """L's blocks come row by row. Those on the diagonal are inverted by doubling, and the rest follow."""
    row, column = parts.indices(16, 16, _BLOCK)
    apart, zero, inverses = row ^ column, gl.zeros([16, 16], gl.float32, _BLOCK), ()
    for i in gl.static_range(4):
        own = L[i * (i + 3) // 2]
        inverse = gl.where(apart == 0, 1.0, gl.where(apart == 1, own, 0.0))
        for level in gl.static_range(1, 4):
            corner = _product(own * gl.where(apart >> level == 1, 1.0, 0.0), inverse, zero, CAREFUL)
            inverse = _product(inverse, corner, inverse, CAREFUL)
        inverses += (inverse,)

    for i in gl.static_range(4):
        found = (inverses[i],)  # this row's blocks, from the diagonal leftwards
        lost = _lost(inverses[i], L, by, i, i)
        for j in gl.static_range(i - 1, -1, -1):
            total = zero
            for m in gl.static_range(j + 1, i + 1):
                total = _product(found[i - m], L[m * (m + 1) // 2 + j], total, CAREFUL)
            found += (_product(total, inverses[j], zero, CAREFUL),)
            lost += _lost(found[i - j], L, by, i, j)
            _store(corrections, slot, i, j, found[i - j])
        _store(
            corrections,
            slot,
            i,
            i,
            gl.where(apart == 0, gl.sum(lost, 1)[:, None] if CAREFUL else 0.0, inverses[i]),
        )


@gluon.jit
def _lost(X, L, by, DOWN: gl.constexpr, ACROSS: gl.constexpr):
    """See `_compensated`."""
    return (parts.bf16(X) - X) * L[DOWN * (DOWN + 1) // 2 + ACROSS] * over(_columns(by, BETA, ACROSS))
