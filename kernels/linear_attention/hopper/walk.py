"""The kernel, and the warps that multiply. The equations are those of `../forward.py`.

z is a state of eight value columns that are all ones, the fewest that a product can have.
"""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared

from ...common import tiles
from ...gated_delta.hopper import parts
from ...gated_delta.hopper.parts import (
    TILE,
    C,
    add_product,
    await_products,
    barrier,
    dense,
    multiply,
    publish,
)
from . import split
from .fades import FADES, SUM, UNTIL
from .layouts import as_left, axes, per_row, stacked, tile
from .supply import WARPS, Sources, release, rings_for, supply, take

_ONES = gl.constexpr(8)
# With the widest q in registers too, this release runs short of them, and has each product wait for the last.
_FEW_REGISTERS = gl.constexpr(triton.__version__.startswith("3.9."))


@gluon.jit(do_not_specialize=["span", "group", "B", "H", "N", "slots"])
def forward_hopper(
    q, k, v, out, remainder, scores, fades, denominators, S_in, z_in, S_out, z_out,
    posts, flags, order, span, group, B, bounds, H, N, slots, scale,
    F: gl.constexpr, DV: gl.constexpr, PHI: gl.constexpr, GATE: gl.constexpr, NORMALIZE: gl.constexpr,
    D: gl.constexpr, HELD: gl.constexpr,
):  # fmt: skip
    at = split.locate(gl.program_id(0), order, bounds, B, H, N, span)
    if at.index < 0:
        return
    slot = tiles.first_slot(at.row, at.batch, at.head, at.first, bounds, H, slots, C)
    sources = Sources(
        tiles.seek(q, at.batch, at.head, at.first),
        tiles.seek(k, at.batch, at.head, at.first),
        tiles.seek(v, at.batch, at.head, at.first),
        0 if GATE is None else fades + slot * (F if GATE == "feature" else FADES * C),
        scores + slot * (C * C) if GATE == "feature" else 0,
    )
    results = (
        tiles.seek(out, at.batch, at.head, at.first),
        None if remainder is None else tiles.seek(remainder, at.batch, at.head, at.first),
        None if denominators is None else denominators + (at.batch * H + at.head) * N + at.first,
    )
    rings, summed = rings_for(D, GATE, HELD), gl.where(at.followed & (group > 0), at.count // C, 0)
    board = () if posts is None else split.board_of(at, posts, flags, span, group, B, H)
    gl.warp_specialize(
        [
            (_multiply, (rings, at, board, results, S_in, z_in, S_out, z_out, summed, scale,
                         F, DV, GATE, NORMALIZE)),
            (supply, (rings, sources, summed, at.count, F, DV, PHI, GATE)),
        ],
        [WARPS], [88 if D == 128 else 64],  # the registers of each that supplies
    )  # fmt: skip


@gluon.jit
def _multiply(
    rings, at, board, results, S_in, z_in, S_out, z_out, summed, scale,
    F: gl.constexpr, DV: gl.constexpr, GATE: gl.constexpr, NORMALIZE: gl.constexpr,
):  # fmt: skip
    D: gl.constexpr = rings.k.shape[2]
    f, j = axes(D, D, stacked(D, D))
    # Transposed, its rows are as long as any other operand's (see WARP_GROUP).
    ones = gl.allocate_shared_memory(gl.bfloat16, [C, _ONES], gl.NVMMASharedLayout(128, 16, transposed=True))
    ones.store(gl.full([C, _ONES], 1, gl.bfloat16, stacked(D, _ONES)))
    publish()
    if len(board) > 0:
        own = _summarise(rings, ones, summed, GATE)
    S, z = split.given_state(S_in, z_in, at, f, j, F, DV)
    if len(board) > 0:
        S, z = split.look_back(board, at, f, j, S, z, own)
    S, z = _walk(rings, ones, results, S, z, summed, at.count, scale, DV, GATE, NORMALIZE)
    if not at.followed:
        tiles.store_state(S_out, at.row, f[:, None], j[None, :], F, DV, S)
        tiles.store_state(z_out, at.row, f, 0, F, 1, z)
    elif len(board) > 0:
        split.hand_over(board, f, j, S, z)


@gluon.jit
def _summarise(rings, ones, summed, GATE: gl.constexpr):
    """(S, z, what the gates leave of an earlier state) of `summed` chunks, from the last to the first."""
    D: gl.constexpr = rings.k.shape[2]
    STATE: gl.constexpr = stacked(D, D)
    SUMS: gl.constexpr = stacked(D, _ONES)
    KEYS: gl.constexpr = gl.DotOperandLayout(0, STATE, 2)
    S, z = gl.zeros([D, D], gl.float32, STATE), gl.zeros([D, _ONES], gl.float32, SUMS)
    left = gl.full([D], 1, gl.float32, gl.SliceLayout(1, STATE))
    for step in range(summed):
        place = (summed - 1 - step) % rings.k.shape[0]
        take(rings, step)
        kT, fades = rings.k.index(place).permute((1, 0)).load(KEYS), rings.fades.index(place)
        if GATE is not None:
            faded = per_row(left, KEYS)[:, None]
            if GATE == "head":
                faded *= fades.slice(UNTIL * C, C).load(gl.SliceLayout(0, KEYS))[None, :]
            kT, left = tiles.operand(kT * faded, "bf16"), left * _total(fades, gl.SliceLayout(1, STATE), GATE)
        S_next = add_product(kT, rings.v.index(place), S)
        z_next = add_product(as_left(kT, SUMS), ones, z)
        S, z = await_products(0, [S_next, z_next])
        release(rings, step)
    return S, per_row(gl.max(z, 1), STATE), left


@gluon.jit
def _walk(
    rings, ones, results, S, z, summed, count, scale,
    DV: gl.constexpr, GATE: gl.constexpr, NORMALIZE: gl.constexpr,
):  # fmt: skip
    """`await_products(n)` returns once only the n latest are still running."""
    D: gl.constexpr = rings.k.shape[2]
    STATE: gl.constexpr = stacked(D, D)
    SUMS: gl.constexpr = stacked(D, _ONES)
    SCORES: gl.constexpr = stacked(D, C)
    OUT: gl.constexpr = parts.summed(C, D, D // 16)
    z = per_row(z, SUMS)[:, None] + gl.zeros([D, _ONES], gl.float32, SUMS)
    S_shared = gl.allocate_shared_memory(gl.bfloat16, [D, D], TILE, S.to(gl.bfloat16))
    z_shared = gl.allocate_shared_memory(gl.bfloat16, [D, _ONES], ones.layout, z.to(gl.bfloat16))
    leaving = gl.allocate_shared_memory(gl.bfloat16, [C, D], TILE)  # a chunk's output
    publish()
    for c in range(gl.cdiv(count, C)):
        step, place = summed + c, c % rings.k.shape[0]
        kT, v_c, fades = rings.k.index(place).permute((1, 0)), rings.v.index(place), rings.fades.index(place)
        take(rings, step)

        # All that needs q, which then leaves its registers to the keys.
        if _FEW_REGISTERS and D == 128 and NORMALIZE and GATE != "feature":
            q_c = rings.q.index(step % 2)
        else:
            q_c = rings.q.index(step % 2).load(gl.DotOperandLayout(0, OUT, 2))
        if GATE != "feature":
            A = multiply(as_left(q_c, SCORES), kT, SCORES)
        o, weight = multiply(q_c, S_shared, OUT), gl.zeros([C, _ONES], gl.float32, SUMS)
        if NORMALIZE:
            weight = multiply(as_left(q_c, SUMS), z_shared, SUMS)
        if GATE != "feature":
            A = await_products(1 + NORMALIZE, [A])
        o, weight = await_products(0, [o, weight])

        # The state is written while the scores are masked.
        S_next, z_next = _write(S, z, kT, v_c, ones, fades, GATE)
        if GATE == "feature":
            A = rings.scores.index(place).load(gl.DotOperandLayout(0, OUT, 2))
        else:
            t, s = axes(C, C, SCORES)
            if GATE == "head":
                G = fades.slice(SUM * C, C)
                G_t = G.load(t.type.layout)
                A *= gl.exp2(G_t[:, None] - G.load(s.type.layout)[None, :])
            seen = t[:, None] - (s & 7)[None, :] >= (s & -8)[None, :]  # t ≥ s, with constants on the right
            A = as_left(tiles.operand(gl.where(seen, A, 0.0), "bf16"), OUT)
        if GATE == "head":
            since = gl.exp2(G_t)
            o, weight = o * per_row(since, OUT)[:, None], weight * per_row(since, SUMS)[:, None]
        o = add_product(A, v_c, o)
        if NORMALIZE:
            weight = add_product(as_left(A, SUMS), ones, weight)

        # While those run, the previous output leaves, and the new state takes the place of the old.
        _store(results[0], c - 1, count, DV, leaving)
        barrier()
        S, z = await_products(1 + NORMALIZE, [S_next, z_next])
        S_shared.store(S.to(gl.bfloat16))
        if NORMALIZE:
            z_shared.store(z.to(gl.bfloat16))
        o, weight = await_products(0, [o, weight])
        _finish(results, leaving, o, weight, c, count, scale, DV, NORMALIZE)
        fence_async_shared()
        release(rings, step)
    _store(results[0], gl.cdiv(count, C) - 1, count, DV, leaving)
    return S, per_row(gl.max(z, 1), STATE)


@gluon.jit
def _write(S, z, keys, v_c, ones, fades, GATE: gl.constexpr):
    """Start adding a chunk to S and to z."""
    SUMS: gl.constexpr = z.type.layout
    kT = keys.load(gl.DotOperandLayout(0, S.type.layout, 2))
    if GATE == "head":
        until = fades.slice(UNTIL * C, C).load(gl.SliceLayout(0, kT.type.layout))
        kT = tiles.operand(kT * until[None, :], "bf16")
    if GATE is not None:
        total = _total(fades, gl.SliceLayout(1, S.type.layout), GATE)
        S, z = S * total[:, None], z * per_row(total, SUMS)[:, None]
    return add_product(kT, v_c, S), add_product(as_left(kT, SUMS), ones, z)


@gluon.jit
def _total(fades, layout: gl.constexpr, GATE: gl.constexpr):
    """What a chunk's gates leave of the state: of all its rows, or of each."""
    return gl.exp2(fades.slice(SUM * C + C - 1, 1).load(layout)) if GATE == "head" else fades.load(layout)


@gluon.jit
def _finish(results, leaving, o, weight, c, count, scale, DV: gl.constexpr, NORMALIZE: gl.constexpr):
    """Put a chunk's output in `leaving`, and store what the backward pass needs besides."""
    OUT: gl.constexpr = o.type.layout
    if NORMALIZE:
        d = gl.max(weight, 1) * scale
        o *= per_row(1 / gl.maximum(d, tiles.EPS) * scale, OUT)[:, None]
        if results[2] is not None:
            n = c * C + gl.arange(0, C, d.type.layout)
            gl.store(results[2] + n, d, n < count)
    else:
        o *= scale
    rounded = tiles.operand(o, "bf16")
    if results[1] is not None:
        leaving.store((o - rounded.to(gl.float32)).to(gl.bfloat16))
        _store(results[1], c, count, DV, leaving)
    leaving.store(rounded)


@gluon.jit
def _store(rows, c, count, DV: gl.constexpr, x):
    D: gl.constexpr = x.shape[1]
    pointers, mask = tile(rows, c, count, DV, D, D // 16)
    gl.store(pointers, x.load(dense(D, D // 16)), mask, eviction_policy="evict_first")
