"""The delta rule's forward pass. `core/attention/delta.py` has the same equations in PyTorch.

Inside a chunk, what the tokens write solves a triangular system, (I + L) u = β (v − k S). Its inverse does
not depend on S, so `_prepare` finds it for all chunks at once, and `_scan` is left with matrix products.
q and k enter every product as they are; their lengths are divided out afterwards, in fp32.

A segment maps its incoming state to M S + B. To split a sequence, `_scan` first runs each segment on the
state [0 | I] with the values [v | 0], which yields [B | M]; `_chain` then composes those maps.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..common import gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch, view
from ..common.plans import Plan, ahead_plan, measured, room, segments_for, tile, walk_chunk, walk_plan

# What `_prepare` leaves for each token, as [B, H, FACTORS, N]: the factors on k S, q S and u, and the decay.
FACTORS = tl.constexpr(4)


@triton.jit
def _bounded_dot(a, b, PRECISION: tl.constexpr):
    """For entries near 1 or below, where fp16 has the range and three more bits than bf16."""
    if PRECISION == "fp32":
        return tiles.dot(a, b, None, PRECISION)
    else:
        return tl.dot(a.to(tl.float16), b.to(tl.float16))


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _prepare(
    q, k, beta, gate, inverses, scores, factors, bounds, H, N, segments,
    F: tl.constexpr, LEVELS: tl.constexpr, PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    _, batch, head, first, count = tiles.locate(tl.program_id(0), bounds, H, N, segments, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    t = tl.arange(0, C)
    rows, columns, live = t[:, None], t[None, :], t < count

    kk, qk = tl.zeros([C, C], tl.float32), tl.zeros([C, C], tl.float32)
    q_squared, k_squared = tl.zeros([C], tl.float32), tl.zeros([C], tl.float32)
    for f0 in range(0, F, BF):
        f = f0 + tl.arange(0, BF)
        q_c = tiles.operand(tiles.load(q, 0, live, f, F), PRECISION)
        k_c = tiles.operand(tiles.load(k, 0, live, f, F), PRECISION)
        kk, qk = tiles.dot(k_c, tl.trans(k_c), kk, PRECISION), tiles.dot(q_c, tl.trans(k_c), qk, PRECISION)
        q_squared += tl.sum(q_c.to(tl.float32) * q_c.to(tl.float32), 1)
        k_squared += tl.sum(k_c.to(tl.float32) * k_c.to(tl.float32), 1)
    q_unit = 1 / tl.maximum(tl.sqrt(q_squared), tiles.SHORTEST)[:, None]
    k_unit = 1 / tl.maximum(tl.sqrt(k_squared), tiles.SHORTEST)

    if gate is None:
        since, until = tl.full([C, 1], 1, tl.float32), tl.full([C, 1], 1, tl.float32)
        reach = tl.where(rows >= columns, k_unit[None, :], 0.0)
    else:
        g = gates.load(gate, batch, head, first, live, t, F, "head")
        since, until, _total = gates.fades(g, "head", PRECISION)
        reach = gates.between(g, False, PRECISION) * k_unit[None, :]
    beta = tiles.seek(beta, batch, head, first)
    strength = (tl.load(beta[0] + t * beta[1], live, 0).to(tl.float32) * k_unit)[:, None]
    tiles.store(tiles.seek(scores, batch, head, first), 0, live, t, C, qk * reach * q_unit)
    factors += (batch * H + head) * FACTORS * N + first + rows
    tl.store(factors, strength * since, live[:, None])
    tl.store(factors + N, q_unit * since, live[:, None])
    tl.store(factors + 2 * N, k_unit[:, None] * until, live[:, None])
    tl.store(factors + 3 * N, since, live[:, None])

    # Invert by blocks that double: [[X, 0], [L, Y]]⁻¹ has −Y⁻¹ L X⁻¹ in its corner. Unlike the series
    # I − L + L² − …, this stays small when keys repeat.
    L = tl.where(rows > columns, kk * reach * strength, 0.0)
    inverse = tl.where(rows == columns, 1.0, tl.where(gates.meet_at(0, rows, columns), -L, 0.0))
    for level in range(1, LEVELS):
        corner = _bounded_dot(inverse, tl.where(gates.meet_at(level, rows, columns), L, 0.0), PRECISION)
        inverse -= _bounded_dot(corner, inverse, PRECISION)
    # Without its diagonal, so that the main term of u is never rounded.
    tiles.store(
        tiles.seek(inverses, batch, head, first), 0, live, t, C, tl.where(rows > columns, inverse, 0.0)
    )


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _scan(
    q, k, v, beta, inverses, scores, factors, S_in, out, S_out, bounds, H, N, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    """With `out`, the forward pass. Without, each segment's [B | M], COLUMNS wide, goes to S_out."""
    program, block = tl.program_id(0) // tl.cdiv(COLUMNS, BV), tl.program_id(0) % tl.cdiv(COLUMNS, BV)
    if out is None:
        program += program // (segments - 1)  # nothing follows the last segment, so skip it
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    v, beta = tiles.seek(v, batch, head, first), tiles.seek(beta, batch, head, first)
    inverses, scores = tiles.seek(inverses, batch, head, first), tiles.seek(scores, batch, head, first)
    factors += (batch * H + head) * FACTORS * N + first
    t, f, j = tl.arange(0, C), tl.arange(0, BF), block * BV + tl.arange(0, BV)

    if out is None:
        S = (f[:, None] + (COLUMNS - F) == j[None, :]).to(tl.float32)
    else:
        S = tiles.load_state(S_in, program, f[:, None], j[None, :], F, DV)
    for n in range(0, count, C):
        live = t < count - n
        k_c = tiles.operand(tiles.load(k, n, live, f, F), PRECISION)
        v_c = tiles.load(v, n, t < tl.where(block * BV < DV, count - n, 0), j, DV).to(tl.float32)
        inverse = tiles.operand(tiles.load(inverses, n, live, t, C), PRECISION)
        beta_c = tl.load(beta[0] + (n + t).to(tl.int64) * beta[1], live, 0).to(tl.float32)
        S_c = tiles.operand(S, PRECISION)

        recalled = tiles.dot(k_c, S_c, None, PRECISION) * tl.load(factors + n + t, live, 0)[:, None]
        missing = beta_c[:, None] * v_c - recalled
        u = tiles.dot(inverse, tiles.operand(missing, PRECISION), missing, PRECISION)
        if out is not None:
            q_c = tiles.operand(tiles.load(q, n, live, f, F), PRECISION)
            A = tiles.operand(tiles.load(scores, n, live, t, C), PRECISION)
            o = tiles.dot(q_c, S_c, None, PRECISION) * tl.load(factors + N + n + t, live, 0)[:, None]
            o = tiles.dot(A, tiles.operand(u, PRECISION), o, PRECISION)
            tiles.store(tiles.seek(out, batch, head, first), n, live, j, DV, o)
        u *= tl.load(factors + 2 * N + n + t, live, 0)[:, None]
        S *= tl.load(factors + 3 * N + tl.minimum(n + C, count) - 1)
        S = tiles.dot(tl.trans(k_c), tiles.operand(u, PRECISION), S, PRECISION)

    if out is None:
        tiles.store_state(S_out, program, f[:, None], j[None, :], F, COLUMNS, S)
    elif program % segments == segments - 1:
        tiles.store_state(S_out, row, f[:, None], j[None, :], F, DV, S)


@triton.jit(do_not_specialize=["segments"])
def _chain(
    S_first, maps, S_starts, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    f, j = tl.arange(0, BF), block * BV + tl.arange(0, BV)
    S = tiles.load_state(S_first, row, f[:, None], j[None, :], F, DV)
    tiles.store_state(S_starts, row * segments, f[:, None], j[None, :], F, DV, S)
    for index in range(row * segments, row * segments + segments - 1):
        M = tiles.load_state(maps, index, f[:, None], COLUMNS - F + f[None, :], F, COLUMNS)
        S = tiles.dot(M, S, tiles.load_state(maps, index, f[:, None], j[None, :], F, COLUMNS), "fp32")
        tiles.store_state(S_starts, index + 1, f[:, None], j[None, :], F, DV, S)


_MEASURED = {(gate, D): Plan(32, D, 64, 4, 3) for gate in (None, "head") for D in (64, 128)}


def delta_plan(x: Call) -> tuple[Problem, Plan]:
    p = Problem.of(x)
    # Narrow keys overlap so much that each write mostly cancels a read, which magnifies rounding.
    if p.half and p.F <= 32:
        p = p._replace(precision="tf32")
    plan = measured(p, _MEASURED, x.chunk) or walk_plan(p, walk_chunk(p, x.chunk), squares=2)
    # Splitting a sequence multiplies F × F matrices.
    return p, plan if room(p) >= 2 * tile(p.F) ** 2 else plan._replace(resident=0)


def delta_forward(x: Call) -> tuple[Tensor, Tensor]:
    (p, plan), S = delta_plan(x), x.S
    C, blocks = plan.chunk, -(-p.Dv // plan.values)
    inverses, scores = x.v.new_empty(2, p.B, p.H, p.N, C, dtype=p.operand_dtype)
    factors = x.v.new_empty(p.B, p.H, FACTORS.value, p.N, dtype=torch.float32)
    prepare = ahead_plan(p, C)
    launch(
        _prepare, p.rows * p.chunks(C), prepare,
        (*map(view, (x.q, x.k, x.beta, x.gate, inverses, scores)), factors, None, p.H, p.N, p.chunks(C)),
        (p.F, C.bit_length() - 1, p.precision, C, prepare.features),
    )  # fmt: skip

    segments = segments_for(p, plan, blocks)
    tensors = (*map(view, (x.q, x.k, x.v, x.beta, inverses, scores)), factors)
    sizes, block = (None, p.H, p.N, segments), (p.precision, C, plan.features, plan.values)
    if segments > 1:
        columns = blocks * plan.values + p.F
        maps = factors.new_empty(p.rows, segments, p.F, columns)
        programs = p.rows * (segments - 1) * -(-columns // plan.values)
        launch(_scan, programs, plan, (*tensors, None, None, maps, *sizes), (p.F, p.Dv, columns, *block))
        starts, F = factors.new_empty(p.rows, segments, p.F, p.Dv), tile(p.F)
        chain = Plan(0, F, min(F, 64) if p.gpu.capability == 90 else 16, 8 if F > 64 else 4, 1)
        launch(
            _chain, p.rows * -(-p.Dv // chain.values), chain,
            (S, maps, starts, segments), (p.F, p.Dv, columns, chain.features, chain.values),
        )  # fmt: skip
        S = starts
    out, S_out = x.v.new_empty(x.v.shape), factors.new_empty(p.B, p.H, p.F, p.Dv)
    programs = p.rows * segments * blocks
    launch(_scan, programs, plan, (*tensors, S, view(out), S_out, *sizes), (p.F, p.Dv, p.Dv, *block))
    return out, S_out
