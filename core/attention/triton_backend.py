"""The Triton backend: what has to happen in PyTorch before and after the kernels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...kernels import pool as in_place
from ...kernels.common.call import Call, Pool, Problem
from ...kernels.gated_delta.plans import prepared_chunk
from ...kernels.linear_attention.forward import forward_plan
from ...kernels.ops import attend
from .features import FEATURE_MAPS
from .state import State

FUSED_MAPS = ("elu", "relu", "identity")


def run(x: Call, needs_grad: bool) -> tuple[Tensor, State]:
    x = _dense(x)
    if x.phi in FUSED_MAPS:
        out, S, z = attend(x, needs_grad)
        return out, State(S, z)

    x = _mapped(x)
    F = x.q.shape[3]
    if spare := -F % 16:  # rows load several times faster when they are aligned
        x = x._replace(q=pad(x.q, (0, spare)), k=pad(x.k, (0, spare)))
        if x.gate is not None and x.gate.ndim == 4:
            x = x._replace(gate=pad(x.gate, (0, spare)))
        if x.S is not None and x.z is not None:
            x = x._replace(S=pad(x.S, (0, 0, 0, spare)), z=pad(x.z, (0, spare)))
    out, S, z = attend(x, needs_grad)
    assert z is not None
    return out, State(S[:, :, :F].contiguous(), z[:, :, :F].contiguous())


def step(x: Call, pool: Pool) -> Tensor:
    """One token's output, with the pool updated in place."""
    return in_place.step(x if x.phi in FUSED_MAPS else _mapped(x), pool)


def chunk_used(x: Call) -> int:
    """What the kernels make of `x.chunk`: it is halved until it fits shared memory."""
    p = Problem(x)
    return prepared_chunk(p, x.chunk) if p.delta else forward_plan(p, x.chunk).chunk


def _mapped(x: Call) -> Call:
    """The other maps mix features, so PyTorch computes them. Their squares would overflow fp16."""
    dtype = torch.bfloat16 if x.q.dtype == torch.bfloat16 else torch.float32
    q, k = (FEATURE_MAPS[x.phi].function(each.float()).to(dtype) for each in (x.q, x.k))
    return x._replace(q=q, k=k, phi="identity")


def _dense(x: Call) -> Call:
    if x.bounds is not None:
        x = x._replace(bounds=x.bounds.to(x.q.device).contiguous())
    if x.S is not None and (x.S.dtype != torch.float32 or not x.S.is_contiguous()):
        x = x._replace(S=x.S.float().contiguous())
    if x.z is not None and (x.z.dtype != torch.float32 or not x.z.is_contiguous()):
        x = x._replace(z=x.z.float().contiguous())
    return x
