"""`gated_delta/prepare.py`. Several programs share a multiprocessor, so one solves while another loads."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mma_v2

from ...common import gates, tiles
from ..prepare import ALIKE, BETA, K_UNIT, KEPT, Q_UNIT, READ, RECALL, SUM, WRITE, factor, over
from . import parts
from .parts import C, D, add_product, await_products, left, multiply

_SQUARE, _LINE = gl.constexpr(parts.summed(64, 64, 4)), gl.constexpr(parts.line(4))
_ROWS, _COLUMNS = gl.constexpr(gl.SliceLayout(1, _SQUARE)), gl.constexpr(gl.SliceLayout(0, _SQUARE))
_BLOCKS = gl.constexpr(gl.NVMMADistributedLayout([2, 0], [4, 1, 1], [1, 16, 8]))  # 16 × 16 to each warp


@gluon.jit(do_not_specialize=["H", "N", "slots"])
def prepare_chunks(
    q, k, beta, gate, readers, writers, recallers, scores, corrections, factors, kept,
    bounds, H, N, slots, scale, KEY_EPS: gl.constexpr,
):  # fmt: skip
    slot, batch, head, first, count = tiles.locate_chunk(gl.program_id(0), bounds, H, N, slots, C)
    if count <= 0:
        return
    q_c = gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE)
    k_c = gl.allocate_shared_memory(gl.bfloat16, [C, D], parts.TILE)
    parts.fetch(q_c, tiles.seek(q, batch, head, first), 0, count)
    parts.fetch(k_c, tiles.seek(k, batch, head, first), 0, count)
    parts.commit()
    t, line = gl.arange(0, C, _ROWS), gl.arange(0, C, _LINE)
    ones = gl.full([C], 1, gl.float32, _ROWS)
    beta_c = ones if beta is None else _numbers(tiles.seek(beta, batch, head, first), t, count)
    g = 0.0 * line if gate is None else gates.floor(_numbers(tiles.seek(gate, batch, head, first), line, count))
    G, total = parts.running_sum(g) * tiles.LOG2_E, gl.sum(g, 0) * tiles.LOG2_E
    G, G_keys = gl.convert_layout(G, _ROWS), _by_column(G)

    parts.await_copies(0)
    q_unit, k_unit = ones, ones
    if beta is not None:
        qq, kk = multiply(q_c, q_c.permute((1, 0)), _SQUARE), multiply(k_c, k_c.permute((1, 0)), _SQUARE)
        q_unit = tiles.inverse_length(_diagonal(await_products(1, (qq,))), KEY_EPS)
        kk = await_products(0, (kk,))
    qk = multiply(q_c, k_c.permute((1, 0)), _SQUARE)
    row, column = parts.indices(C, C, _SQUARE)
    reach = gl.where(row >= column, gl.exp2(G[:, None] - G_keys), 0.0)
    if beta is not None:
        k_unit = tiles.inverse_length(_diagonal(kk), KEY_EPS)
        reach *= _by_column(beta_c * k_unit)
    gl.store(factor(factors, slot, READ, t, C), q_unit * scale * gl.exp2(G))
    gl.store(factor(factors, slot, RECALL, t, C), k_unit * gl.exp2(G))
    gl.store(factor(factors, slot, WRITE, t, C), beta_c * k_unit * gl.exp2(total - G))
    gl.store(factor(factors, slot, BETA, t, C), beta_c)
    gl.store(factor(factors, slot, Q_UNIT, t, C), q_unit)
    gl.store(factor(factors, slot, K_UNIT, t, C), k_unit)
    gl.store(factor(factors, slot, SUM, t, C), G)
    parts.store_triangle(scores, slot, await_products(0, (qk,)) * reach * (q_unit * scale)[:, None])

    alike = False
    if beta is not None:
        L = kk * reach * -k_unit[:, None]
        X = gl.where(row > column, _inverse(L), 0.0)
        alike = gl.max(gl.max(gl.abs(X), 1), 0) > ALIKE
        if alike:
            X = _careful(X, gl.where(row > column, L, 0.0), beta_c)
        parts.store_triangle(corrections, slot, X)
    # A walk needs only the first of this row, so the second tells it whether the keys are alike.
    gl.store(factor(factors, slot, KEPT, t, C), gl.where(t == 0, gl.exp2(total), gl.where(alike, 1.0, 0.0)))


@gluon.jit
def _numbers(rows, t, count):
    return gl.load(rows[0] + t * rows[1], t < count, 0).to(gl.float32)


@gluon.jit
def _by_column(x):
    return gl.convert_layout(x, _COLUMNS)[None, :]


@gluon.jit
def _joined(LEVEL: gl.constexpr):
    """1 where a row and a column first meet in blocks of 2^LEVEL, or by 16 at the least; 0 elsewhere."""
    row, column = parts.indices(C, C, _SQUARE)
    apart = (row // 16) ^ (column // 16)
    return gl.where(apart == 0 if LEVEL == 4 else apart >> (LEVEL - 5) == 1, 1.0, 0.0)


@gluon.jit
def _blocks(x):
    """The four 16 × 16 blocks on the diagonal. Each lies in one warp already."""
    return gl.convert_layout(gl.sum(gl.reshape(x * _joined(4), [4, 16, 4, 16]), 2), _BLOCKS)


@gluon.jit
def _apart():
    """In each block, a row's number xor a column's. Its highest bit is the level that joins the two."""
    row, column = parts.indices(16, 16, gl.SliceLayout(0, _BLOCKS))
    return (row ^ column)[None, :, :]


@gluon.jit
def _diagonal(x):
    return gl.convert_layout(gl.reshape(gl.sum(gl.where(_apart() == 0, _blocks(x), 0.0), 2), [C]), _ROWS)


@gluon.jit
def _in_warp(a, b, total):
    b = gl.convert_layout(b.to(gl.float16), gl.DotOperandLayout(1, _BLOCKS, 2))
    return mma_v2(left(a.to(gl.float16)), b, total)


@gluon.jit
def _product(a, b, total):
    """total + a b in fp16. `total` may be None."""
    a, b = left(a.to(gl.float16)), parts.shared(b.to(gl.float16))
    parts.publish()
    return await_products(0, (multiply(a, b, _SQUARE) if total is None else add_product(a, b, total),))


@gluon.jit
def _inverse(L):
    """Blocks up to 16 double inside their warps, with no barrier. Only the last two levels take all four."""
    small, apart = _blocks(L), _apart()
    inverse = gl.where(apart == 0, 1.0, gl.where(apart == 1, small, 0.0))
    for level in gl.static_range(1, 4):
        corner = _in_warp(small * gl.where(apart >> level == 1, 1.0, 0.0), inverse, gl.zeros_like(small))
        inverse = _in_warp(inverse, corner, inverse)

    grid = gl.reshape(L, [4, 16, 4, 16])
    inverse, _ = gl.broadcast(gl.convert_layout(inverse, gl.SliceLayout(2, grid.type.layout))[:, :, None, :], grid)
    whole = gl.convert_layout(gl.reshape(inverse, [C, C]), _SQUARE) * _joined(4)
    for level in gl.static_range(5, 7):
        whole = _product(whole, _product(L * _joined(level), whole, None), whole)
    return whole


@gluon.jit
def _careful(X, L, beta):
    """`_refined`, then `_compensated`."""
    X = X.to(gl.float16).to(gl.float32)
    residual = L - X + _product(L, X, None) + _product(L - L.to(gl.float16), X, None)
    X += residual + _product(X, residual, None)
    row, column = parts.indices(C, C, _SQUARE)
    lost = gl.sum((parts.bf16(X) - X) * L * _by_column(over(beta)), 1)
    return gl.where(row == column, lost[:, None], X)
