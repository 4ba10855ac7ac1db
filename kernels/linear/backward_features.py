"""The gradients of q, k and the gate. One kernel serves q and, mirrored in time, k.

                own    other            a     b     state, transposed
    forwards    φ(q)   φ(k)             do    v     S, z
    REVERSE     φ(k)   φ(q)·inv_denom   v     do    dS, dz

A gate's gradient is the sum over every (key, query) pair that spans it. The usual shortcut, a running sum
of q·dq − k·dk, cancels, and in bf16 its error grows with the length. Here each pair is added where it
belongs; pairs that span a whole chunk come from S · dS, for which the forward walk records each chunk's S.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..common import features, gates, tiles
from ..common.call import Call, Problem
from ..common.launch import launch, view
from ..common.plans import Plan, tile, walk_chunk, walk_plan
from .normaliser import Denominator


@triton.jit(do_not_specialize=["H", "N", "segments", "slots"])
def _feature_gradient(
    own, other, a, b, gate, inv_denom, d_log_denom, S_in, z_in, d_own, S_out, z_out,
    dg, S_record, z_record, bounds, H, N, segments, slots,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, REVERSE: tl.constexpr,
    LEVELS: tl.constexpr, PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
    STAGES: tl.constexpr,
):  # fmt: skip
    program, block = tl.program_id(0) // tl.cdiv(F, BF), tl.program_id(0) % tl.cdiv(F, BF)
    row, batch, head, first, count = tiles.locate(program, bounds, H, N, segments, C)
    own, other = tiles.seek(own, batch, head, first), tiles.seek(other, batch, head, first)
    a, b = tiles.seek(a, batch, head, first), tiles.seek(b, batch, head, first)
    d_own = tiles.seek(d_own, batch, head, first)
    t, f, j = tl.arange(0, C), block * BF + tl.arange(0, BF), tl.arange(0, BV)

    S = tiles.load_state(S_in, program, f[None, :], j[:, None], F, DV)  # [BV, BF]
    z = tiles.load_state(z_in, program, f[None, :], 0 * t[:, None], F, 1)  # in every one of C rows
    chunks = tl.cdiv(count, C)
    for i in tl.range(chunks, num_stages=STAGES):  # stated here, so that `own` is fetched ahead too
        n = (chunks - 1 - i if REVERSE else i) * C
        live = t < count - n
        a_c = tiles.operand(tiles.load(a, n, live, j, DV), PRECISION)
        b_c = tiles.operand(tiles.load(b, n, live, j, DV), PRECISION)
        inv_denom_c, d_log_denom_c = tl.full([C], 1, tl.float32), tl.zeros([C], tl.float32)
        if inv_denom is not None:
            tokens = (batch * H + head) * N + first + n + t
            inv_denom_c = tl.load(inv_denom + tokens, live, 0)
            d_log_denom_c = tl.load(d_log_denom + tokens, live, 0)
        if REVERSE:
            other_c = tiles.shared_operand(
                features.load(other, n, live, f, F, PHI) * inv_denom_c[:, None], PRECISION
            )
        else:
            other_c = features.writers(other, n, live, f, F, PHI, PRECISION)

        # Pairs inside the chunk, and pairs that reach it through the state.
        pairs = tiles.dot(a_c, tl.trans(b_c), None, PRECISION) + (
            d_log_denom_c[None, :] if REVERSE else d_log_denom_c[:, None]
        )
        pairs = tl.where(gates.causal(C, REVERSE), pairs, 0.0)
        far = tiles.dot(
            a_c, tiles.operand(S, PRECISION), z if REVERSE else z * d_log_denom_c[:, None], PRECISION
        )
        if GATE is None:
            gradient = tiles.dot(tiles.operand(pairs, PRECISION), other_c, far, PRECISION)
        own_c = features.phi(tiles.load(own, n, live, f, F), None, PHI)  # late, to spare registers
        if GATE is not None:
            g = gates.load(gate, batch, head, first + n, live, f, F, GATE)
            since, until, total = gates.fades(g, GATE, PRECISION)
            weighted = own_c if REVERSE else own_c * inv_denom_c[:, None]
            far *= until if REVERSE else since
            if GATE == "head":
                gradient, dg_c = _head_gated(pairs, far, weighted, other_c, g, REVERSE, PRECISION)
            else:
                gradient, dg_c = _feature_gated(pairs, far, weighted, other_c, g, REVERSE, LEVELS, PRECISION)
            if dg is not None:
                slot = (batch * H + head) * slots + (first + n) // C + (0 if bounds is None else row // H)
                whole = _across_chunk(S, z, S_record, z_record, slot, t, f, j, F, DV, GATE, REVERSE)
                here = tiles.seek(dg, batch, head, first + n)
                _add_gate_gradient(here, dg_c, whole * total, live, block, f, F, GATE, REVERSE)
            S, z = S * total[None, :], z * total[None, :]
            other_c = tiles.shared_operand(other_c * (since if REVERSE else until), PRECISION)
        if not REVERSE:
            gradient *= inv_denom_c[:, None]
        tiles.store(d_own, n, live, f, F, features.gradient(gradient, own_c, PHI))

        summed = (
            tl.broadcast_to(d_log_denom_c[None, :], [C, C]) if REVERSE else tl.full([C, C], 1, tl.float32)
        )
        z = tiles.dot(tiles.operand(summed, PRECISION), other_c, z, PRECISION)
        S = tiles.dot(tl.trans(b_c), other_c, S, PRECISION)

    if REVERSE:  # noqa: SIM102 (the outer test is settled at compile time)
        if program % segments == 0:
            tiles.store_state(S_out, row, f[None, :], j[:, None], F, DV, S)
            tiles.store_state(z_out, row, f[None, :], t[:, None], F, 1, z)


@triton.jit
def _head_gated(pairs, far, own, other, g, REVERSE: tl.constexpr, PRECISION: tl.constexpr):
    """(the gradient of `own`, this side's part of the gate's [C])."""
    t = tl.arange(0, g.shape[0])
    pairs *= gates.between(g, REVERSE, PRECISION)
    gradient = tiles.dot(tiles.operand(pairs, PRECISION), other, far, PRECISION)
    ends = tl.sum(own * far, 1)
    if REVERSE:  # a key's pairs with later chunks span the gates after it
        return gradient, tl.cumsum(ends, 0) - ends
    else:  # a pair spans the gates up to its query, less those up to its key
        pairs *= tiles.dot(tiles.operand(own, PRECISION), tl.trans(other), None, PRECISION)
        pairs = tl.where(t[:, None] > t[None, :], pairs, 0.0)
        ends += tl.sum(pairs, 1) - tl.sum(pairs, 0)
        return gradient, tl.cumsum(ends, 0, reverse=True)


@triton.jit
def _feature_gated(
    pairs, far, own, other, g, REVERSE: tl.constexpr, LEVELS: tl.constexpr, PRECISION: tl.constexpr
):  # fmt: skip
    """The same for [C, features] gates, level by level as in `scores.py`."""
    t = tl.arange(0, g.shape[0])
    rows, columns = t[:, None], t[None, :]
    gradient = far + tl.sum(tl.where(rows == columns, pairs, 0.0), 1)[:, None] * other
    spanned = tiles.operand((rows > columns if REVERSE else rows <= columns).to(tl.float32), PRECISION)
    dg = tiles.dot(spanned, tiles.operand(own * far, PRECISION), None, PRECISION)
    for level in range(LEVELS):
        fade = gates.over(gates.to_midpoint(level, rows, columns), g, PRECISION)
        met = tiles.operand(tl.where(gates.meet_at(level, rows, columns), pairs, 0.0), PRECISION)
        near = fade * tiles.dot(met, tiles.operand(other * fade, PRECISION), None, PRECISION)
        gradient += near
        spanned = tiles.operand(gates.to_midpoint(level, columns, rows).to(tl.float32), PRECISION)
        dg = tiles.dot(spanned, tiles.operand(own * near, PRECISION), dg, PRECISION)
    return gradient, dg


@triton.jit
def _across_chunk(
    S, z, S_record, z_record, slot, t, f, j, F: tl.constexpr, DV: tl.constexpr,
    GATE: tl.constexpr, REVERSE: tl.constexpr,
):  # fmt: skip
    """Forwards, record the state that enters the chunk. In reverse, meet it with the gradient that leaves."""
    if REVERSE:
        S_before = tiles.load_state(S_record, slot, j[:, None], f[None, :], DV, F).to(tl.float32)
        z_before = tiles.load_state(z_record, slot, f[None, :], t[:, None], F, 1)  # zeros below row 0
        if GATE == "head":  # along rows first, which stays inside a warp
            return tl.sum(tl.sum(S * S_before, 1), 0) + tl.sum(tl.sum(z * z_before, 1), 0)
        else:
            return tl.sum(S * S_before, 0) + tl.sum(z * z_before, 0)
    else:
        tiles.store_state(S_record, slot, j[:, None], f[None, :], DV, F, S)
        tiles.store_state(z_record, slot, f[None, :], t[:, None], F, 1, z)
        return 0.0


@triton.jit
def _add_gate_gradient(
    rows, dg, whole, live, block, f, F: tl.constexpr, GATE: tl.constexpr, REVERSE: tl.constexpr
):  # fmt: skip
    """The forward walk writes its part and the reverse walk adds to it: no atomics, so the bits repeat."""
    if GATE == "head":
        pointers = rows[0] + tl.arange(0, live.shape[0]) * rows[1] + block
        if REVERSE:
            dg += tl.load(pointers, live, 0) + whole
        tl.store(pointers, dg, live)
    else:
        if REVERSE:
            dg += tiles.load(rows, 0, live, f, F) + whole[None, :]
        tiles.store(rows, 0, live, f, F, dg)


class GateGradient(NamedTuple):
    parts: Tensor  # [B, H, N, F], or for a head's gate one column for each block of features
    S_record: Tensor  # [B, H, slots, Dv, F]
    z_record: Tensor  # [B, H, slots, F]

    @classmethod
    def allocate(cls, p: Problem, plan: Plan, v: Tensor) -> "GateGradient":
        slots = p.N // plan.chunk + p.sequences // p.B  # each packed sequence may end in a part chunk
        columns = p.F if p.gate == "feature" else -(-p.F // plan.features)
        return cls(
            v.new_empty(p.B, p.H, p.N, columns, dtype=torch.float32),
            v.new_empty(p.B, p.H, slots, p.Dv, p.F, dtype=p.operand_dtype),
            v.new_empty(p.B, p.H, slots, p.F, dtype=torch.float32),
        )


def feature_plan(p: Problem, longest: int) -> Plan:
    """Programs divide the features here, and each holds whole rows of values."""
    C = min(walk_chunk(p, 32 if p.gate == "feature" else None), longest)
    return walk_plan(p, C, state_tile=(min(tile(p.F), 64 if p.half else 32), tile(p.Dv)))


class FeatureWalk(NamedTuple):
    """What the walks for q and for k have in common."""

    plan: Plan
    segments: int
    denominator: Denominator
    dg: GateGradient | None

    def run(self, x: Call, a: Tensor, reverse: bool) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The gradient of x.q, with x.k for `other` and x.v for `b`. In reverse, the first state's too."""
        p, plan, d_own = Problem.of(x), self.plan, x.q.new_empty(x.q.shape)
        S_out, z_out = x.empty_state() if reverse else (None, None)
        parts, S_record, z_record = self.dg or (None, None, None)
        slots = 0 if z_record is None else z_record.shape[2]
        launch(
            _feature_gradient, p.rows * self.segments * -(-p.F // plan.features), plan,
            (*map(view, (x.q, x.k, a, x.v, x.gate)), *self.denominator, x.S, x.z, view(d_own), S_out, z_out,
             view(parts), S_record, z_record, x.bounds, p.H, p.N, self.segments, slots),
            (p.F, p.Dv, x.phi, p.gate, reverse, plan.chunk.bit_length() - 1, p.precision,
             plan.chunk, plan.features, plan.values, plan.stages),
        )  # fmt: skip
        return d_own, S_out, z_out
