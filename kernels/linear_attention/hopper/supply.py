"""The warps that bring each chunk into shared memory, with φ taken, a step ahead of those that multiply.

A segment's first `summed` steps bring its keys and values from the last chunk to the first, and the rest
bring whole chunks in order. So the walk's first few keys and values are still there, and need no φ.
"""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from ...common import features
from ...gated_delta.hopper.parts import FLAT, TILE, C, await_copies, barrier, commit, copy, dense, publish
from .fades import FADES
from .layouts import tile

WARPS = gl.constexpr(4)
_PREFETCH = gl.constexpr("{ .reg .pred p; setp.ne.b32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.b32 $0, 0; }")


class Sources(NamedTuple):
    """A segment's inputs in global memory."""

    q: Any
    k: Any
    v: Any
    fades: Any  # a head's `FADES`, or what a gate on each feature keeps of the state
    scores: Any  # with a gate on each feature


class Rings(NamedTuple):
    """Their places in shared memory. q and the two barriers alternate by step; the others go by chunk."""

    q: Any
    k: Any
    v: Any
    fades: Any
    scores: Any
    ready: Any
    done: Any


@gluon.jit
def rings_for(D: gl.constexpr, GATE: gl.constexpr, HELD: gl.constexpr):
    rings = Rings(
        gl.allocate_shared_memory(gl.bfloat16, [2, C, D], TILE),
        gl.allocate_shared_memory(gl.bfloat16, [HELD, C, D], TILE),
        gl.allocate_shared_memory(gl.bfloat16, [HELD, C, D], TILE),
        gl.allocate_shared_memory(gl.float32, [HELD, FADES * C if GATE == "head" else D], FLAT),
        gl.allocate_shared_memory(gl.bfloat16, [HELD, C, C], TILE) if GATE == "feature" else 0,
        gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout()),
        gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout()),
    )
    for turn in gl.static_range(2):
        mbarrier.init(rings.ready.index(turn), 1)
        mbarrier.init(rings.done.index(turn), 1)
    return rings


@gluon.jit
def take(rings, step):
    """Wait until that step has been supplied."""
    mbarrier.wait(rings.ready.index(step % 2), step // 2 % 2)


@gluon.jit
def release(rings, step):
    """Give its places back."""
    barrier()
    mbarrier.arrive(rings.done.index(step % 2))


@gluon.jit
def supply(
    rings, sources, summed, count,
    F: gl.constexpr, DV: gl.constexpr, PHI: gl.constexpr, GATE: gl.constexpr,
):  # fmt: skip
    HELD: gl.constexpr = rings.k.shape[0]
    D: gl.constexpr = rings.k.shape[2]
    for step in range(HELD - 2):
        _fetch(rings, sources, step, summed, count, F, DV, GATE)
    for step in range(summed + gl.cdiv(count, C)):
        pointers, mask = tile(sources.q, step - summed, count, F, D, WARPS)
        q_c = gl.load(pointers, mask, 0, eviction_policy="evict_first")
        mbarrier.wait(rings.done.index(step % 2), (step // 2 + 1) % 2)  # for the step before the last
        _fetch(rings, sources, step + HELD - 2, summed, count, F, DV, GATE)
        if D == 64:  # a step is then shorter than the wait for memory
            _prefetch(sources.q, step + 2 - summed, count)
        await_copies(HELD - 2)
        c, new = _keys_of(step, summed, HELD)
        if PHI != "identity":  # noqa: SIM102 (this test is settled at compile time)
            if new:
                k_c, real = rings.k.index(c % HELD), tile(sources.k, c, count, F, D, WARPS)[1]
                k_c.store(_phi(k_c.load(dense(D, WARPS)), real, PHI))
        if step >= summed:
            rings.q.index(step % 2).store(_phi(q_c, None, PHI))
        publish()
        mbarrier.arrive(rings.ready.index(step % 2))


@gluon.jit
def _keys_of(step, summed, HELD: gl.constexpr):
    """(a step's chunk, whether its keys and values have yet to be fetched)."""
    c = gl.where(step < summed, summed - 1 - step, step - summed)
    return c, (step < summed) | (summed == 0) | (c >= HELD)


@gluon.jit
def _fetch(rings, sources, step, summed, count, F: gl.constexpr, DV: gl.constexpr, GATE: gl.constexpr):
    """Start the copies of all that a step needs, except q."""
    HELD: gl.constexpr = rings.k.shape[0]
    D: gl.constexpr = rings.k.shape[2]
    c, new = _keys_of(step, summed, HELD)
    if new & (c * C < count):
        pointers, mask = tile(sources.k, c, count, F, D, WARPS)
        copy(rings.k.index(c % HELD), pointers, mask)
        pointers, mask = tile(sources.v, c, count, DV, D, WARPS)
        copy(rings.v.index(c % HELD), pointers, mask)
        if GATE is not None:
            WIDTH: gl.constexpr = F if GATE == "feature" else FADES * C
            i = gl.arange(0, rings.fades.shape[1], gl.BlockedLayout([4], [32], [WARPS], [0]))
            copy(rings.fades.index(c % HELD), sources.fades + c * WIDTH + i, i < WIDTH)
        if GATE == "feature":  # noqa: SIM102 (this test is settled at compile time)
            if (step >= summed) | (c < HELD):
                copy(rings.scores.index(c % HELD), tile((sources.scores, C), c, count, C, C, WARPS)[0])
    commit()


@gluon.jit
def _prefetch(rows, c, count):
    """Bring chunk c into L2, where each of its rows is two halves of a line."""
    i = gl.arange(0, 2 * C, gl.BlockedLayout([1], [32], [WARPS], [0]))
    pointers = rows[0] + gl.cast(c * C, gl.int64) * rows[1] + (i // 2 * rows[1] + i % 2 * 32)
    live = (i // 2 < count - c * C) & (c >= 0)
    gl.inline_asm_elementwise(_PREFETCH, "=r,l,r", [pointers, live.to(gl.int32)], gl.int32, False, 1)


@gluon.jit
def _phi(x, real, PHI: gl.constexpr):
    """φ(x) in bf16, and 0 outside the mask `real`, if there is one."""
    if PHI == "elu":
        ones = gl.full(x.shape, 1, x.dtype, x.type.layout)
        if real is not None:
            ones = gl.where(real, ones, gl.zeros_like(ones))
        x = gl.inline_asm_elementwise(features.ELU_PAIR, "=r,r,r", [x, ones], x.dtype, True, 2)
    elif PHI == "relu":
        x = gl.where(x < 0, gl.zeros_like(x), x)
    return x
