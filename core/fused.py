"""The Triton backend: what has to happen in PyTorch before and after the kernels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from linlens.core.features import PHI
from linlens.core.state import State
from linlens.kernels import ops
from linlens.kernels.delta import with_enough_precision
from linlens.kernels.launch import Problem
from linlens.kernels.plans import plan_for

FUSED_MAPS = ("elu", "relu", "identity")


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_gate: Tensor | None,
    state: State | None,
    bounds: Tensor | None,
    feature_map: str,
    normalize: bool,
    chunk: int | None,
    needs_grad: bool,
) -> tuple[Tensor, State]:
    S, z = (None, None) if state is None else (_dense(state.S), _dense(state.z))
    if bounds is not None:
        bounds = bounds.to(q.device).contiguous()
    if feature_map in FUSED_MAPS:
        out, S, z = ops.linear(q, k, v, log_gate, S, z, bounds, feature_map, normalize, chunk, needs_grad)
        return out, State(S, z)

    # The other maps mix features, so PyTorch computes them. Their squares would overflow fp16.
    dtype = torch.bfloat16 if q.dtype == torch.bfloat16 else torch.float32
    q, k = PHI[feature_map](q.float()).to(dtype), PHI[feature_map](k.float()).to(dtype)
    F = q.shape[3]
    if spare := -F % 16:  # rows load several times faster when they are aligned
        q, k = pad(q, (0, spare)), pad(k, (0, spare))
        if log_gate is not None and log_gate.ndim == 4:
            log_gate = pad(log_gate, (0, spare))
        if S is not None and z is not None:
            S, z = pad(S, (0, 0, 0, spare)), pad(z, (0, spare))
    out, S, z = ops.linear(q, k, v, log_gate, S, z, bounds, "identity", normalize, chunk, needs_grad)
    return out, State(S[:, :, :F].contiguous(), z[:, :, :F].contiguous())


def delta_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_gate: Tensor | None,
    state: State | None,
    chunk: int | None,
) -> tuple[Tensor, State]:
    out, S = ops.delta_rule(q, k, v, beta, log_gate, None if state is None else _dense(state.S), chunk)
    return out, State(S, None)


def chunk_used(v: Tensor, F: int, chunk: int, delta: bool) -> int:
    """What the kernels make of `chunk`, with values like `v`: it is halved until it fits shared memory."""
    p = Problem.of(v, v, None)._replace(F=F)
    return (
        plan_for("delta", with_enough_precision(p), chunk) if delta else plan_for("forward", p, chunk)
    ).chunk


def _dense(x: Tensor | None) -> Tensor | None:
    return None if x is None else x.float().contiguous()
