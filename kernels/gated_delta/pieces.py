"""Sharing out the walks: cutting long sequences into pieces, and putting packed ones in order.

A piece maps the state that enters it to M S + B. When there are too few heads to fill the GPU, a *survey*
first walks each piece from an empty state, which yields B, and from the state I with no values, which yields
M. `chain` composes those maps into the state at each *cut*, and all pieces can then be walked at once.
The state's gradient crosses a piece by the transpose of the same M, so backwards a survey finds only B.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..common import tiles
from ..common.call import Problem
from ..common.launch import launch
from ..common.plans import Plan
from .plans import chain_plan

_FIRST_LEG = tl.constexpr(72)  # percent of a relay's chunks, at which both programs finish together


@triton.jit
def place(program, order, bounds, H, N, pieces, span):
    """A program's piece: (state row, batch, head, first token, tokens, its cut, opens, closes its sequence).

    Cuts lie at least `span` apart, so their tokens number them. A spare piece has −1 tokens.
    """
    head, piece = (program % H).to(tl.int64), program // H % pieces
    batch = (program // H // pieces).to(tl.int64)
    if order is not None:
        piece = tl.load(order + piece)
    packed, start, first, end = tiles.chunk_of(piece, bounds, N, pieces - 1, span)
    count = tl.where((first == start) | (first < end), tl.minimum(end - first, span), -1)
    cut = (batch * H + head) * tl.cdiv(N, span) + first // span
    row = (batch + packed) * H + head
    return row, batch, head, first.to(tl.int64), count, cut, first == start, end - first <= span


@triton.jit
def leg(chunks):
    """On a half idle GPU two programs share a walk as a relay: (where this one reads from, its end, is last).

    The first stops at the handover. The second reads nothing out before it, and so is quicker to get there.
    """
    handover, last = chunks * _FIRST_LEG // 100, tl.program_id(0) % 2 == 1
    return tl.where(last, handover, 0), tl.where(last, chunks, handover), last


@triton.jit(do_not_specialize=["H", "N", "span"])
def _chain(
    cuts, maps, bounds, H, N, span,
    F: tl.constexpr, DV: tl.constexpr, BACK: tl.constexpr, PRECISION: tl.constexpr,
    BF: tl.constexpr, BV: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(DV, BV), tl.program_id(0) % tl.cdiv(DV, BV)
    _, batch, head, first, count = tiles.locate(program, bounds, H, N, 1, 1)
    inner = tl.cdiv(count, span) - 2  # the outermost piece was surveyed from its true state
    if inner <= 0:
        return
    # Transposed, as in the walks.
    f, j = tl.arange(0, BF)[None, :], block * BV + tl.arange(0, BV)[:, None]
    start = (batch * H + head) * tl.cdiv(N, span) + first // span + (inner + 1 if BACK else 1)
    S = tiles.load_state(cuts, start, f, j, F, DV)
    for i in tl.range(1, inner + 1, num_stages=STAGES):
        if BACK:
            cut, M = start - i, tiles.load_state(maps, start - i + 1, tl.trans(f), f, F, F)
        else:
            cut, M = start + i, tiles.load_state(maps, start + i, f, tl.trans(f), F, F)
        B = tiles.load_state(cuts, cut, f, j, F, DV)
        S = tiles.dot(tiles.operand(S, PRECISION), tiles.operand(M, PRECISION), B, PRECISION)
        tiles.store_state(cuts, cut, f, j, F, DV, S)


def chain(p: Problem, span: int, cuts: Tensor, maps: Tensor | None, back: bool) -> None:
    """In place, from the B that a survey left at each cut to the state there. A piece's M is at its end."""
    plan = chain_plan(p)
    launch(
        _chain, p.rows * -(-p.Dv // plan.values), plan, (cuts, maps, p.bounds, p.H, p.N, span),
        (p.F, p.Dv, back, "tf32" if p.half else "fp32", plan.features, plan.values, plan.stages),
    )  # fmt: skip


@triton.jit(do_not_specialize=["sequences"])
def _rank(bounds, order, sequences, BLOCK: tl.constexpr):
    mine, ahead = tl.program_id(0), 0
    length = _length(bounds, mine, sequences)
    for start in range(0, sequences, BLOCK):
        i = start + tl.arange(0, BLOCK)
        others = _length(bounds, i, sequences)
        ahead += tl.sum(tl.where(i < mine, others >= length, others > length).to(tl.int32))
    tl.store(order + ahead, mine)


@triton.jit
def _length(bounds, i, sequences):
    return tl.maximum(tl.load(bounds + i + 1, i < sequences, 0) - tl.load(bounds + i, i < sequences, 0), 0)


def longest_first(p: Problem, span: int) -> Tensor | None:
    """An order for packed sequences that are walked whole, so that no long one is left to run alone."""
    if p.bounds is None or span <= p.N:
        return None
    order = p.bounds.new_empty(p.sequences + 1, dtype=torch.int32)
    launch(_rank, len(order), Plan(0, 0, 0, 4, 1), (p.bounds, order, p.sequences), (512,))
    return order
