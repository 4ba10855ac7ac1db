"""The gradients of q, k and the gate. One kernel serves q and, mirrored in time, k.

                own    other     a     b     state, transposed
    forwards    φ(q)   φ(k)      do    v     S, z
    REVERSE     φ(k)   φ(q)/d    v     do    dS, dz

A gate's gradient is the sum over every (key, query) pair that spans it. The usual shortcut, a running sum
of q·dq − k·dk, cancels, and in bf16 its error grows with the length. Here each pair is added where it
belongs; pairs that span a whole chunk come from S · dS, for which the forward walk records each chunk's S.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from linlens.kernels import gates, tiles
from linlens.kernels.launch import Problem, launch, view
from linlens.kernels.plans import Plan


@triton.jit(do_not_specialize=["H", "N", "segments", "slots"])
def _feature_gradient(
    own, other, a, b, gate, out, denominators, pulls, S_in, z_in, d_own, S_out, z_out,
    dg, S_record, z_record, bounds, H, N, segments, slots,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, REVERSE: tl.constexpr,
    LEVELS: tl.constexpr, PRECISION: tl.constexpr, C: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr,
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
    for i in range(chunks):
        n = (chunks - 1 - i if REVERSE else i) * C
        live = t < count - n
        a_c = tiles.operand(tiles.load(a, n, live, j, DV), PRECISION)
        b_c = tiles.operand(tiles.load(b, n, live, j, DV), PRECISION)
        own_c = tiles.phi(tiles.load(own, n, live, f, F), f, F, PHI)
        other_c = tiles.phi(tiles.load(other, n, live, f, F), f, F, PHI)

        share, pull = tl.full([C], 1, tl.float32), tl.zeros([C], tl.float32)
        if denominators is not None:
            tokens = (batch * H + head) * N + first + n + t
            d = tl.load(denominators + tokens, live, 1)
            share = 1 / tl.maximum(d, tiles.EPS)
            if REVERSE:
                pull = tl.load(pulls + tokens, live, 0)
                other_c *= share[:, None]
            else:
                o_c = tiles.load(tiles.seek(out, batch, head, first), n, live, j, DV)
                pull = tl.where(d < tiles.EPS, 0.0, -tl.sum(a_c.to(tl.float32) * o_c.to(tl.float32), 1))
                tl.store(pulls + tokens, pull, live & (block == 0))
        other_c = tiles.shared_operand(other_c, PRECISION)

        # Pairs inside the chunk, and pairs that reach it through the state.
        pairs = tiles.dot(a_c, tl.trans(b_c), None, PRECISION) + (pull[None, :] if REVERSE else pull[:, None])
        pairs = tl.where(gates.causal(C, REVERSE), pairs, 0.0)
        far = tiles.dot(a_c, tiles.operand(S, PRECISION), z if REVERSE else z * pull[:, None], PRECISION)
        if GATE is None:
            gradient = tiles.dot(tiles.operand(pairs, PRECISION), other_c, far, PRECISION)
        else:
            g = gates.load(gate, batch, head, first + n, live, f, F, GATE)
            since, until, total = gates.fades(g, GATE, PRECISION)
            weighted = own_c if REVERSE else own_c * share[:, None]
            far *= until if REVERSE else since
            if GATE == "head":
                gradient, dg_c = _head_gated(pairs, far, weighted, other_c, g, REVERSE, PRECISION)
            else:
                gradient, dg_c = _feature_gated(pairs, far, weighted, other_c, g, REVERSE, LEVELS, PRECISION)
            if dg is not None:
                slot = (batch * H + head) * slots + (first + n) // C + (0 if bounds is None else row // H)
                whole = _across_chunk(S, z, S_record, z_record, slot, t, f, j, F, DV, REVERSE) * total
                here = tiles.seek(dg, batch, head, first + n)
                _add_gate_gradient(here, dg_c, whole, live, block, f, F, GATE, REVERSE)
            S, z = S * total[None, :], z * total[None, :]
            other_c = tiles.shared_operand(other_c * (since if REVERSE else until), PRECISION)
        if not REVERSE:
            gradient *= share[:, None]
        tiles.store(d_own, n, live, f, F, tiles.through_phi(gradient, own_c, PHI))

        summed = tl.broadcast_to(pull[None, :], [C, C]) if REVERSE else tl.full([C, C], 1, tl.float32)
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
        return gradient, tl.sum(tl.where(t[None, :] < t[:, None], ends[None, :], 0.0), 1)
    else:  # a pair spans the gates up to its query, less those up to its key
        pairs *= tiles.dot(tiles.operand(own, PRECISION), tl.trans(other), None, PRECISION)
        pairs = tl.where(t[:, None] > t[None, :], pairs, 0.0)
        ends += tl.sum(pairs, 1) - tl.sum(pairs, 0)
        return gradient, tl.sum(tl.where(t[None, :] >= t[:, None], ends[None, :], 0.0), 1)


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
    S, z, S_record, z_record, slot, t, f, j, F: tl.constexpr, DV: tl.constexpr, REVERSE: tl.constexpr
):  # fmt: skip
    """Forwards, record the state that enters the chunk. In reverse, meet it with the gradient that leaves."""
    if REVERSE:
        S_before = tiles.load_state(S_record, slot, j[:, None], f[None, :], DV, F).to(tl.float32)
        z_before = tiles.load_state(z_record, slot, f[None, :], t[:, None], F, 1)  # zeros below row 0
        return tl.sum(S * S_before, 0) + tl.sum(z * z_before, 0)
    else:
        tiles.store_state(S_record, slot, j[:, None], f[None, :], DV, F, S)
        tiles.store_state(z_record, slot, f[None, :], t[:, None], F, 1, z)
        return tl.zeros([f.shape[0]], tl.float32)


@triton.jit
def _add_gate_gradient(
    rows, dg, whole, live, block, f, F: tl.constexpr, GATE: tl.constexpr, REVERSE: tl.constexpr
):  # fmt: skip
    """The forward walk writes its part and the reverse walk adds to it: no atomics, so the bits repeat."""
    if GATE == "head":
        pointers = rows[0] + tl.arange(0, live.shape[0]) * rows[1] + block
        if REVERSE:
            dg += tl.load(pointers, live, 0) + tl.sum(whole, 0)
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

    def total(self, gate: Tensor) -> Tensor:
        return (self.parts if gate.ndim == 4 else self.parts.sum(-1)).to(gate.dtype)


def feature_gradient(
    p: Problem,
    plan: Plan,
    segments: int,
    roles: tuple[Tensor, Tensor, Tensor, Tensor],
    out: Tensor | None,
    S: Tensor | None,
    z: Tensor | None,
    gate: Tensor | None,
    denominators: Tensor | None,
    pulls: Tensor | None,
    dg: GateGradient | None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """One walk. `roles` is (own, other, a, b). Given `out` it goes forwards and fills `pulls`; without, it
    goes in reverse and also returns the gradients of the initial S and z."""
    own, reverse = roles[0], out is None
    d_own = own.new_empty(own.shape)
    S_out = own.new_empty(p.sequences, p.H, p.F, p.Dv, dtype=torch.float32) if reverse else None
    z_out = own.new_empty(p.sequences, p.H, p.F, dtype=torch.float32) if reverse else None
    parts, S_record, z_record = dg or (None, None, None)
    launch(
        _feature_gradient, p.rows * segments * -(-p.F // plan.features), plan,
        (*map(view, roles), view(gate), view(out), denominators, pulls, S, z, view(d_own), S_out, z_out,
         view(parts), S_record, z_record, p.bounds, p.H, p.N, segments, dg.z_record.shape[2] if dg else 0),
        (p.F, p.Dv, p.phi, p.gate, reverse, plan.chunk.bit_length() - 1, p.precision,
         plan.chunk, plan.features, plan.values),
    )  # fmt: skip
    return d_own, S_out, z_out
