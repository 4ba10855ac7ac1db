"""What the walks in the two directions share: their states, and cutting a long sequence into segments.

A segment maps its incoming state to M S + B. When there are too few heads to fill the GPU, a walk first runs
each segment on the state [0 | I] with the values [v | 0], which yields [B | M]; `_chain` composes those maps.
The state is then COLUMNS wide. Otherwise COLUMNS is DV.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..common import tiles
from ..common.call import Problem
from ..common.launch import launch
from .plans import chain_plan, scan_plan, scan_segments
from .prepare import KEPT, Chunks, factor


@triton.jit
def place(index, segments, DV: tl.constexpr, COLUMNS: tl.constexpr, BV: tl.constexpr, REVERSE: tl.constexpr):
    """(program, block of value columns). Neighbours share their q and k, so the second finds them in L2."""
    program, block = index // tl.cdiv(COLUMNS, BV), index % tl.cdiv(COLUMNS, BV)
    if COLUMNS != DV:  # nothing follows the last segment, so it needs no map
        program += program // (segments - 1) + (1 if REVERSE else 0)
    return program, block


@triton.jit
def first_state(S_in, program, f, j, F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr):
    if COLUMNS != DV:
        return (f[None, :] + (COLUMNS - F) == j[:, None]).to(tl.float32)
    else:
        return tiles.load_state(S_in, program, f[None, :], j[:, None], F, DV)


@triton.jit
def store_last_state(
    S_out, S, program, row, segments, f, j,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, REVERSE: tl.constexpr,
):  # fmt: skip
    if COLUMNS != DV:
        tiles.store_state(S_out, program, f[None, :], j[:, None], F, COLUMNS, S)
    elif S_out is not None:  # noqa: SIM102 (this test is settled at compile time)
        if program % segments == (0 if REVERSE else segments - 1):
            tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)


@triton.jit
def faded(S, factors, kept, slot, f, F: tl.constexpr, GATE: tl.constexpr, C: tl.constexpr):
    """What a chunk's gates leave of Sᵀ."""
    if GATE == "head":  # as a vector, since the compiler fetches no single number ahead
        S *= tl.load(factor(factors, slot, KEPT, tl.arange(0, S.shape[0]) % C, C))[:, None]
    elif GATE == "feature":
        S *= tiles.load_state(kept, slot, f, 0, F, 1)[None, :]
    return S


@triton.jit
def recalling(recallers, k_c, batch, head, token, live, f, F: tl.constexpr, PRECISION: tl.constexpr):
    """The keys with which a chunk reads the state: its own, unless there is a faded copy."""
    if recallers is None:
        return k_c
    else:
        return tiles.operand(tiles.load(tiles.seek(recallers, batch, head, token), 0, live, f, F), PRECISION)


@triton.jit(do_not_specialize=["segments"])
def _chain(
    S_first, maps, S_starts, segments,
    F: tl.constexpr, DV: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
    BF: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    row, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    f, j = tl.arange(0, BF), block * BV + tl.arange(0, BV)
    S = tiles.load_state(S_first, row, f[:, None], j[None, :], F, DV)
    start = row * segments + (0 if STEP == 1 else segments - 1)
    tiles.store_state(S_starts, start, f[:, None], j[None, :], F, DV, S)
    for i in range(segments - 1):
        index = start + i * STEP
        M = tiles.load_state(maps, index, f[:, None], COLUMNS - F + f[None, :], F, COLUMNS)
        S = tiles.dot(M, S, tiles.load_state(maps, index, f[:, None], j[None, :], F, COLUMNS), "fp32")
        tiles.store_state(S_starts, index + STEP, f[:, None], j[None, :], F, DV, S)


class Walk(NamedTuple):
    """What a walk reads and fills. Backwards, each is the gradient of its namesake."""

    values: Tensor
    out: Tensor | None = None
    residuals: Tensor | None = None
    records: Tensor | None = None  # Sᵀ for each slot, [slots, Dv, F]
    S_in: Tensor | None = None
    S_out: Tensor | None = None

    def arguments(self, p: Problem) -> tuple[object, ...]:
        return *p.views(self.values, self.out, self.residuals), self.records, self.S_in, self.S_out


def run(kernel: Any, chunks: Chunks, *walks: Walk, copies: int = 1, map_columns: int = 0) -> None:
    """One launch, with `copies` programs to each block of a state. With `map_columns` it finds the maps."""
    p, C = chunks.p, chunks.C
    plan, columns = scan_plan(p, C), map_columns or p.Dv
    segments = scan_segments(p, plan)
    programs = p.rows * (segments - bool(map_columns)) * -(-columns // plan.values)
    tensors = [each for walk in walks for each in walk.arguments(p)]
    launch(
        kernel, copies * programs, plan,
        (*chunks.arguments(), *tensors, *p.extent(C), segments),
        (p.F, p.Dv, columns, chunks.phi, p.gate, p.precision, C, plan.features, plan.values, plan.stages,
         copies),
    )  # fmt: skip


def started(kernel: Any, chunks: Chunks, walk: Walk, reverse: bool = False) -> Walk:
    """`walk`, with the state that enters each of its segments."""
    p = chunks.p
    plan, chain = scan_plan(p, chunks.C), chain_plan(p)
    if (segments := scan_segments(p, plan)) == 1:
        return walk
    columns = -(-p.Dv // plan.values) * plan.values + p.F
    maps, starts = p.floats(p.rows, segments, p.F, columns), p.floats(p.rows, segments, p.F, p.Dv)
    run(kernel, chunks, Walk(walk.values, S_out=maps), map_columns=columns)
    launch(
        _chain, p.rows * -(-p.Dv // chain.values), chain, (walk.S_in, maps, starts, segments),
        (p.F, p.Dv, columns, -1 if reverse else 1, chain.features, chain.values),
    )  # fmt: skip
    return walk._replace(S_in=starts)
