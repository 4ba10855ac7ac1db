"""The forward and backward passes: which kernels run, in what order, and on what."""

from typing import NamedTuple

from torch import Tensor

from ..common.call import Call, Gradients, Problem, Upstream, laid_out_as
from ..common.launch import launch
from . import pieces, walks
from .gradients import chunk_gradients
from .plans import piece_length, prepared_chunk, relay_pays, scan_plan
from .prepare import Chunks, empty_chunks, prepare


class Walk(NamedTuple):
    """What a walk reads and fills. Backwards, each is the gradient of its namesake."""

    values: Tensor | None = None
    out: Tensor | None = None  # backwards, the gradient of the values
    residuals: Tensor | None = None  # w
    records: Tensor | None = None  # Sᵀ for each slot, [slots, Dv, F]
    S_in: Tensor | None = None
    S_out: Tensor | None = None
    cuts: Tensor | None = None  # see pieces.py


class Kept(NamedTuple):
    """What the forward pass leaves for the backward pass: parts of `Chunks`, and what a survey found."""

    scores: Tensor | None = None
    corrections: Tensor | None = None
    factors: Tensor | None = None
    cuts: Tensor | None = None
    maps: Tensor | None = None


_NONE = Walk()


def forward(x: Call) -> tuple[Tensor, Tensor, Kept]:
    """(out, S, what training keeps) of the delta rule."""
    chunks = prepare(x, chunks_for(x))
    out, (S, _), (cuts, maps) = x.empty_output(), x.empty_state(), _empty_survey(chunks)
    forth = Walk(x.v, out=out, S_in=x.S, S_out=S, cuts=cuts)
    _find_cuts(chunks, forth, maps)
    _run(chunks, forth, copies=2 if relay_pays(chunks.p, chunks.C) else 1)
    return out, S, kept_of(x, chunks, cuts, maps)


def backward(x: Call, kept: Kept, up: Upstream) -> Gradients:
    """It works out what was not `kept`, and always the states, which would double a layer's activations."""
    chunks, cuts, maps = chunks_for(x, backward=True), kept.cuts, kept.maps
    if kept.scores is None:
        prepare(x, chunks)
    else:
        chunks = chunks._replace(scores=kept.scores, corrections=kept.corrections, factors=kept.factors)
    if cuts is None:
        cuts, maps = _empty_survey(chunks)
        _find_cuts(chunks, Walk(x.v, S_in=x.S, cuts=cuts), maps)

    p = chunks.p
    S, dS = (p.operands(len(chunks.scores), p.Dv, p.F) for _ in range(2))
    dv, dS_first = laid_out_as(x.v, p.H), None if x.S is None else x.empty_state()[0]
    w = p.operands(p.B, p.H, p.N, p.Dv) if p.delta else None
    wide_dv = p.operands(p.B, p.H, p.N, p.Dv) if p.delta and dv.dtype != S.dtype else None
    back = Walk(up.d_out, dv, wide_dv, dS, up.dS, dS_first, None if cuts is None else p.floats(*cuts.shape))
    _find_cuts(chunks, back, maps, backwards=True)
    _run(chunks, Walk(x.v, None, w, S, x.S, None, cuts), back, copies=2)
    recorded = x.v if w is None else w, dv if wide_dv is None else wide_dv, S, dS
    dq, dk, dg, dbeta = chunk_gradients(x, up, chunks, *recorded)
    return Gradients(dq, dk, dv, dg, dbeta, dS_first)


def chunks_for(x: Call, backward: bool = False) -> Chunks:
    """Still empty."""
    p = Problem(x, backward)
    return empty_chunks(x, p, prepared_chunk(p, x.chunk))


def kept_of(x: Call, chunks: Chunks, *survey: Tensor | None) -> Kept:
    """Nothing under a gate on each feature, which would need its faded copies too: as much as q, k and v."""
    if chunks.p.gate == "feature" or prepared_chunk(Problem(x, backward=True), x.chunk) != chunks.C:
        return Kept()
    return Kept(chunks.scores, chunks.corrections, chunks.factors, *survey)


def _empty_survey(chunks: Chunks) -> tuple[Tensor, Tensor] | tuple[None, None]:
    """Room for the state and the map at each cut, if there are any."""
    p, span = chunks.p, piece_length(chunks.p, chunks.C)
    if span > p.N:
        return None, None
    cuts = p.B, p.H, -(-p.N // span), p.F
    return p.floats(*cuts, p.Dv), p.floats(*cuts, p.F)


def _find_cuts(chunks: Chunks, walk: Walk, maps: Tensor | None, backwards: bool = False) -> None:
    """Fills the walk's cuts, if it has any. Forwards it fills `maps`, and backwards it needs them."""
    if walk.cuts is None:
        return
    survey = Walk(walk.values, S_in=walk.S_in, S_out=walk.cuts)
    if backwards:
        _run(chunks, back=survey, survey=True)
    else:
        _run(chunks, survey, survey=True, maps=maps)
    pieces.chain(chunks.p, piece_length(chunks.p, chunks.C), walk.cuts, maps, backwards)


def _run(
    chunks: Chunks, forth: Walk = _NONE, back: Walk = _NONE, copies: int = 1, survey: bool = False,
    maps: Tensor | None = None,
) -> None:  # fmt: skip
    """One launch, with `copies` programs to each block of a state."""
    p, C = chunks.p, chunks.C
    span = piece_length(p, C)
    count = p.slots(span) + (p.bounds is not None)  # an empty last sequence may need one more piece
    plan = scan_plan(p, C, p.B * p.H * count * copies * (1 if maps is None else 2))
    blocks = -(-p.Dv // plan.values) + (0 if maps is None else -(-p.F // plan.values))
    kernel = walks.walk
    constants: tuple[object, ...] = p.F, p.Dv, chunks.phi, p.gate, p.precision, C, plan.features
    if p.hopper:
        from .hopper.walks import walk

        kernel, constants = walk, ()
    launch(
        kernel, copies * p.B * p.H * count * blocks, plan,
        (*chunks.arguments(), *p.views(*forth[:3]), *forth[3:], *p.views(*back[:3]), *back[3:], maps,
         pieces.longest_first(p, span), *p.extent(C), count, span),
        (survey, blocks, copies, plan.values, plan.stages, *constants),
    )  # fmt: skip
