"""One token: read the state, update it, read out, write it back. Nothing is rounded before the output."""

import triton
import triton.language as tl
from torch import Tensor

from . import features, tiles
from .call import Call, Pool, Problem
from .launch import launch
from .plans import Plan, tile


@triton.jit
def _token(x, batch, head, columns, WIDTH: tl.constexpr):
    return tl.load(tiles.seek(x, batch, head, 0)[0] + columns, columns < WIDTH, 0).to(tl.float32)


@triton.jit
def _unit(x, KEY_EPS: tl.constexpr):
    return x * tiles.inverse_length(tl.sum(x * x, 0), KEY_EPS)


@triton.jit
def _pointers(states, slot, head, f, j):
    """`states` is (pointer, and the strides of slots, heads, features and values)."""
    within = f.to(tl.int64) * states[3] + tl.cast(j, tl.int64) * states[4]
    return states[0] + slot * states[1] + head * states[2] + within


@triton.jit
def _read(states, slot, head, f, j, mask):
    if states is None:
        return tl.zeros(mask.shape, tl.float32)
    else:
        return tl.load(_pointers(states, slot, head, f, j), mask, 0)


@triton.jit(do_not_specialize=["H", "slots", "index_stride"])
def _step(
    q, k, v, gate, beta, out, S_in, z_in, S_out, z_out, indices, index_stride, slots, H, scale,
    F: tl.constexpr, DV: tl.constexpr, PHI: tl.constexpr, GATE: tl.constexpr, NORMALIZE: tl.constexpr,
    KEY_EPS: tl.constexpr, READERS: tl.constexpr, BF: tl.constexpr, BV: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    """H states, each of which is read by READERS heads of q. A program takes TILES tiles of one state.

    With `indices`, the states are slots of a pool, and are written where they were read.
    """
    blocks = tl.cdiv(DV, BV * TILES)
    row, block = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks
    batch, own, head = row // H, row % H, row % H * READERS
    f = tl.arange(0, BF)
    slot, held = batch, f < F
    if indices is not None:
        slot = tl.load(indices + batch * index_stride).to(tl.int64)
        live = (slot >= 0) & (slot < slots)
        held = f < tl.where(live, F, 0)
    for part in range(TILES):
        j = (block * TILES + part) * BV + tl.arange(0, BV)
        mask = held[:, None] & (j < DV)[None, :]
        S = _read(S_in, slot, own, f[:, None], j[None, :], mask)
        z = _read(z_in, slot, own, f, 0, held)
        q_t = _token(q, batch, head, f, F)
        k_t = features.phi(_token(k, batch, head, f, F), f < F, PHI)
        v_t = _token(v, batch, head, j, DV)
        if GATE is not None:
            kept = tl.exp(_token(gate, batch, head, f if GATE == "feature" else 0 * f, F))
            S, z = S * kept[:, None], z * kept
        if beta is not None:  # the delta rule writes only what the state gets wrong
            k_t = _unit(k_t, KEY_EPS)
            v_t = _token(beta, batch, head, 0 * j, 1) * (v_t - tl.sum(k_t[:, None] * S, 0))

        S += k_t[:, None] * v_t[None, :]
        z += k_t
        if indices is not None:  # several warps may load one number, so none stores before all have loaded
            tl.debug_barrier()
        tl.store(_pointers(S_out, slot, own, f[:, None], j[None, :]), S, mask)
        if z_out is not None:
            last = block * TILES + part == blocks * TILES - 1
            tl.store(_pointers(z_out, slot, own, f, 0), z, held & (f < tl.where(last, F, 0)))
        for reader in range(READERS):
            query = features.phi(q_t, f < F, PHI)
            query = (query if beta is None else _unit(query, KEY_EPS)) * scale
            if reader + 1 < READERS:
                q_t = _token(q, batch, head + reader + 1, f, F)
            o = tl.sum(query[:, None] * S, 0)
            if NORMALIZE:
                o /= tl.maximum(tl.sum(query * z, 0), tiles.EPS)
            if indices is not None:
                o = tl.where(live, o, 0)
            tiles.store_state(tiles.seek(out, batch, head + reader, 0)[0], 0, j, 0, DV, 1, o)


def decode(x: Call) -> tuple[Tensor, Tensor, Tensor | None]:
    """(out, S, z) after one token of linear attention or of the delta rule."""
    after = x.empty_state(x.state_heads)
    return _launch(x, (x.S, x.z, *after), None), *after


def decode_in_place(x: Call, pool: Pool) -> tuple[Tensor]:
    """(out,) after one token, from and into the pool's slots."""
    return (_launch(x, (pool.S, pool.z, pool.S, pool.z), pool),)


def _launch(x: Call, states: tuple[Tensor | None, ...], pool: Pool | None) -> Tensor:
    p, H, out = Problem(x), x.state_heads, x.empty_output()
    plan = Plan(1, tile(p.F), min(tile(p.Dv), 8192 // tile(p.F)), 4, 1)
    across = -(-p.Dv // plan.values)
    # Under a normaliser every tile needs the old z. Programs cannot wait for each other before it is
    # overwritten, so there one program takes all tiles, and writes z with the last.
    each = across if pool and x.normalize else 1
    strided = [None if t is None else (t, *t.stride(), 0)[:5] for t in states]  # z has no axis of values
    picks = (pool.indices, pool.indices.stride(0), pool.S.shape[0]) if pool else (None, 0, 0)
    launch(
        _step, p.B * H * across // each, plan,
        (*p.views(x.q, x.k, x.v, x.gate, x.beta, out), *strided, *picks, H, x.scale),
        (p.F, p.Dv, x.phi, p.gate, x.normalize, x.eps, p.H // H, plan.features, plan.values, each),
    )  # fmt: skip
    return out
