"""Splitting a sequence among programs, in one pass over memory.

A program takes a segment of `span` tokens. It sums the segment from an empty state, posts that sum for later
programs, looks back at earlier posts for its own starting state, and only then walks. If the segment is
short, its keys and values are still on the chip by then. It waits only for programs that started before it.

Passing the whole state from each segment to the next would take too long, so only every `group`-th does.
Those between post the sums of a Fenwick tree. Who adds what is fixed, and so are the bits of the result.
With a group of 0 nothing is summed: each program posts the state at the end of its walk, as in a relay.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...common import tiles
from ...common.call import Problem
from ...common.launch import launch
from ...common.plans import Plan
from .plans import Cut

_BLOCK = tl.constexpr(1024)


class Segment(NamedTuple):
    row: Any  # of the state
    batch: Any
    head: Any
    index: Any  # in its sequence; −1 for a spare program
    first: Any
    count: Any  # of tokens
    followed: Any  # by another segment, in which case it is a full one


class Board(NamedTuple):
    """A segment's place among the posts. Each holds z, what the gates keep of an earlier state, and S."""

    posts: Any
    flags: Any  # set once a post is complete
    number: Any  # its own flag
    stride: Any  # from there back to the previous segment's
    lane: Any  # where only the next segment reads a post, they all take turns in this one, which stays in L2
    group: Any


@triton.jit
def locate(program, order, bounds, B, H, N, span):
    """A program's `Segment`. Heads come fastest, so that a segment starts well after the one before it."""
    head, place = (program % H).to(tl.int64), program // H
    if bounds is None:
        batch, index = (place % B).to(tl.int64), place // B
        sequence, start, length, most = batch, 0, N, span
    else:
        batch, sequence, index, most = 0 * head, place, 0 * place, N
        if order is not None:
            entry = order + 3 * place
            sequence, index, most = tl.load(entry), tl.load(entry + 1), tl.load(entry + 2)
        start, length = tiles.sequence_of(bounds, sequence, N)
    first, rest = (start + index * span).to(tl.int64), length - index * span
    row = sequence.to(tl.int64) * H + head
    return Segment(row, batch, head, index, first, tl.minimum(most, rest), most < rest)


@triton.jit
def board_of(at, posts, flags, span, group, B, H):
    number = (at.first // span * B + at.batch) * H + at.head
    return Board(posts, flags, number.to(tl.int32), B * H, at.row.to(tl.int32), group)


@triton.jit
def _cells(board, number, f, j):
    """Pointers to (S, z, kept). S lies in strips of eight columns, as the tensor cores hold it."""
    BF: tl.constexpr = f.shape[0]
    post = board.posts + tl.where(board.group > 1, number, board.lane).to(tl.int64) * (BF * (j.shape[0] + 2))
    # The strip is added by itself, so that it is compiled in. In registers it would leave none to load with.
    S = post + 2 * BF + (f[:, None] * 8 + (j % 8)[None, :]) + (j // 8 * (8 * BF))[None, :]
    return S, post + f, post + BF + f


@triton.jit
def _post(board, f, j, S, z, kept):
    S_cells, z_cells, kept_cells = _cells(board, board.number, f, j)
    tl.debug_barrier()  # every warp has read what this may overwrite
    tl.store(S_cells, S)
    tl.store(z_cells, z)
    tl.store(kept_cells, kept)
    tl.debug_barrier()
    tl.atomic_xchg(board.flags + board.number, 1, sem="release")


@triton.jit
def _reach(index, board):
    """How many segments the post of this one sums. The group is a power of two."""
    return tl.where(index & tl.maximum(board.group - 1, 0) == 0, index + 1, index & -index)


@triton.jit
def _gather(board, index, earlier, stop, f, j, S, z, left):
    """Add the segments from `earlier` back to `stop`, which is left out. The gates since keep `left`."""
    while earlier > stop:
        number = board.number - (index - earlier) * board.stride
        ready = 0
        while ready == 0:
            ready = tl.atomic_add(board.flags + number, 0, sem="acquire")
        S_cells, z_cells, kept_cells = _cells(board, number, f, j)
        S += left[:, None] * tl.load(S_cells, cache_modifier=".cg")
        z += left * tl.load(z_cells, cache_modifier=".cg")
        left *= tl.load(kept_cells, cache_modifier=".cg")
        earlier -= _reach(earlier, board)
    return earlier, S, z, left


@triton.jit
def given_state(S_in, z_in, at, f, j, F: tl.constexpr, DV: tl.constexpr):
    """The caller's (S, z) for a sequence's first segment, and zeros for any other."""
    f = tl.where(at.index == 0, f, F)
    S = tiles.load_state(S_in, at.row, f[:, None], j[None, :], F, DV)
    return S, tiles.load_state(z_in, at.row, f, 0, F, 1)


@triton.jit
def look_back(board, at, f, j, S, z, own):
    """A segment's starting (S, z), from the caller's for the first and from zeros for any other.

    On the way it posts its own sum, if it was to make one. f and j count the rows and columns of S.
    """
    own_S, own_z, kept = own
    earlier, left = at.index - 1, (0 * f + 1).to(tl.float32)
    if at.followed & (board.group > 0):
        stop = at.index - _reach(at.index, board)
        earlier, S, z, left = _gather(board, at.index, earlier, stop, f, j, S, z, left)
        _post(board, f, j, own_S + kept[:, None] * S, own_z + kept * z, kept * left)
    earlier, S, z, left = _gather(board, at.index, earlier, -1, f, j, S, z, left)
    return S, z


@triton.jit
def hand_over(board, f, j, S, z):
    """In a relay, post the state at the end of a walk."""
    if board.group == 0:
        _post(board, f, j, S, z, 0.0)


@triton.jit
def _pieces(bounds, sequence, sequences, N, span, whole):
    """(how many segments a packed sequence has, its rank in the order)."""
    length = tiles.sequence_of(bounds, tl.minimum(sequence, sequences - 1), N)[1]
    pieces = tl.where(length > whole, tl.cdiv(length, span), 1)
    return tl.where(sequence < sequences, pieces, 0), tl.where(length > whole, -1, length)


@triton.jit
def _assign(order, places, mask, sequence, index, most):
    tl.store(order + 3 * places, sequence, mask)
    tl.store(order + 3 * places + 1, index, mask)
    tl.store(order + 3 * places + 2, most, mask)


@triton.jit(do_not_specialize=["posts", "sequences", "places", "N", "span", "whole"])
def _schedule(flags, order, bounds, posts, sequences, places, N, span, whole):
    """Clear the flags, and put packed sequences in order: one program here places one sequence.

    Those of up to `whole` tokens stay whole and start first, the longest of them before all. The segments
    of the others then fill the gaps.
    """
    program, i = tl.program_id(0), tl.arange(0, _BLOCK)
    cells = program.to(tl.int64) * _BLOCK + i
    tl.store(flags + cells, 0, cells < posts)
    if bounds is not None:  # noqa: SIM102 (this test is settled at compile time)
        if program < sequences:
            pieces, rank = _pieces(bounds, program, sequences, N, span, whole)
            before, total = 0, 0
            for first in range(0, sequences, _BLOCK):
                theirs, ranks = _pieces(bounds, first + i, sequences, N, span, whole)
                ahead = (ranks > rank) | ((ranks == rank) & (first + i < program))
                before, total = before + tl.sum(tl.where(ahead, theirs, 0)), total + tl.sum(theirs)
            most = tl.where(rank < 0, span, N)
            for first in range(0, pieces, _BLOCK):
                fits = first + i < tl.minimum(pieces, places - before)
                _assign(order, before + first + i, fits, program, first + i, most)
            for first in range(total + program * _BLOCK, places, sequences * _BLOCK):
                _assign(order, first + i, first + i < places, 0, -1, 0)


class Split(NamedTuple):
    """The kernel's arguments of these names. Where no sequence is cut, there are no tensors."""

    posts: Tensor | None
    flags: Tensor | None
    order: Tensor | None  # of packed sequences: (sequence, index, most tokens) for each program of a head
    span: int
    group: int


def split(p: Problem, plan: Plan, cut: Cut) -> tuple[int, Split]:
    """(how many programs to launch, their arguments)."""
    if cut.span >= p.N:
        return p.rows, Split(None, None, None, p.N, 0)
    full = p.B * p.H * (p.N // cut.span)  # only full segments post
    posts = p.floats(full if cut.group > 1 else p.rows, plan.features * (plan.values + 2))
    flags, order = posts.new_empty(full, dtype=torch.int32), None
    places, schedulers = p.B * -(-p.N // cut.span), -(-full // _BLOCK.value)
    if p.bounds is not None:  # the lengths are on the GPU, so this allows for any
        places, schedulers = p.sequences + p.N // cut.span, max(schedulers, p.sequences)
        order = flags.new_empty(places, 3)
    launch(
        _schedule, schedulers, Plan(0, 0, 0, 4, 1),
        (flags, order, p.bounds, full, p.sequences, places, p.N, cut.span, max(cut.span, cut.whole)), (),
    )  # fmt: skip
    return places * p.H, Split(posts, flags, order, cut.span, cut.group)
