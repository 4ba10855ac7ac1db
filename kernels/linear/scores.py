"""The weights inside each chunk when every feature has its own gate.

The decay then sits inside the dot product: Σ_f q_tf k_sf exp(G_tf − G_sf), with G the gates' running sum.
Under mild gates that is one matrix product, of q·exp(G) and k·exp(−G). Under strong gates exp(−G) overflows,
and log₂ C products take its place (see `gates.meet_at`). Chunks are independent here, so this runs ahead of
the forward pass, on the whole GPU.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch, view
from ..common.plans import ahead_plan

# The least that a chunk's log gates may sum to for the single product. Down to here exp(−G) is far from
# overflowing, and fp32 still holds G to 2e-6.
MILD = tl.constexpr(-30.0)


@triton.jit(do_not_specialize=["H", "N", "segments"])
def _scores(
    q, k, gate, scores, bounds, H, N, segments,
    F: tl.constexpr, PHI: tl.constexpr, LEVELS: tl.constexpr, PRECISION: tl.constexpr,
    C: tl.constexpr, BF: tl.constexpr,
):  # fmt: skip
    _, batch, head, first, count = tiles.locate(tl.program_id(0), bounds, H, N, segments, C)
    q, k = tiles.seek(q, batch, head, first), tiles.seek(k, batch, head, first)
    scores = tiles.seek(scores, batch, head, first)
    t = tl.arange(0, C)
    for n in range(0, count, C):
        live = t < count - n
        A = tl.zeros([C, C], tl.float32)
        for f0 in range(0, F, BF):
            f = f0 + tl.arange(0, BF)
            q_c = features.load(q, n, live, f, F, PHI)
            k_c = features.load(k, n, live, f, F, PHI)
            g = gates.load(gate, batch, head, first + n, live, f, F, "feature")
            if tl.min(tl.sum(g, 0), 0) > MILD:
                since = gates.over(gates.causal(C, False), g, PRECISION)
                q_l, k_l = tiles.operand(q_c * since, PRECISION), tiles.operand(k_c / since, PRECISION)
                A = tiles.dot(q_l, tl.trans(k_l), A, PRECISION)
            else:
                A += tl.where(t[:, None] == t[None, :], tl.sum(q_c * k_c, 1)[:, None], 0.0)
                for level in range(LEVELS):
                    fade = gates.over(gates.to_midpoint(level, t[:, None], t[None, :]), g, PRECISION)
                    q_l, k_l = tiles.operand(q_c * fade, PRECISION), tiles.operand(k_c * fade, PRECISION)
                    pairs = tiles.dot(q_l, tl.trans(k_l), None, PRECISION)
                    A += tl.where(gates.meet_at(level, t[:, None], t[None, :]), pairs, 0.0)
        tiles.store(scores, n, live, t, C, tiles.operand(tl.where(gates.causal(C, False), A, 0.0), PRECISION))


def chunk_scores(x: Call, C: int) -> Tensor | None:
    """[B, H, N, C]: each query's weights on the keys of its own chunk. Other gates need none."""
    if (p := Problem.of(x)).gate != "feature":
        return None
    plan, segments = ahead_plan(p, C), p.chunks(C)
    scores = x.q.new_empty(p.B, p.H, p.N, C, dtype=p.operand_dtype)
    launch(
        _scores, p.rows * segments, plan,
        (*map(view, (x.q, x.k, x.gate, scores)), x.bounds, p.H, p.N, segments),
        (p.F, x.phi, C.bit_length() - 1, p.precision, C, plan.features),
    )  # fmt: skip
    return scores
