"""Which backward pass a call takes, and what PyTorch adds before and after it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .common.call import Call, Gradients, Upstream, laid_out_as
from .common.replay import replayed
from .gated_delta import passes as gated
from .gated_delta.passes import Kept
from .linear_attention import backward as ungated
from .linear_attention.normaliser import MORE_COLUMNS, Saved, with_ones


def gradients(x: Call, saved: Saved, kept: Kept, up: Upstream) -> Gradients:
    """Each in the shape, dtype and layout of its input."""
    if x.gate is None and x.beta is None:
        found = Gradients(*replayed(ungated.backward, x, saved, up))
    elif x.normalize or up.dz is not None:
        found = _through_z(x, saved, up)
    else:
        found = Gradients(*replayed(gated.backward, x, kept, up))
        if x.z is not None:
            found = found._replace(z=torch.zeros_like(x.z))
    if x.q.shape[1] == x.k.shape[1] == x.v.shape[1]:
        return found
    return found._replace(**{name: _summed(getattr(found, name), t) for name, t in x.by_token.items()})


def _summed(gradient: Tensor | None, of: Tensor) -> Any:
    """A head gets the gradients of all the heads that it serves."""
    if gradient is None or gradient.shape[1] == (heads := of.shape[1]):
        return gradient
    return torch.sum(gradient.unflatten(1, (heads, -1)), 2, out=laid_out_as(of, heads))


def _through_z(x: Call, saved: Saved, up: Upstream) -> Gradients:
    Dv, S, dS = x.v.shape[3], None, None
    if x.S is not None and x.z is not None:
        S = torch.cat([x.S, x.z[..., None].expand(*x.z.shape, MORE_COLUMNS)], 3)
    if up.dS is not None:
        dS = pad(up.dS, (0, MORE_COLUMNS))
    if up.dz is not None:
        only_z = pad(up.dz[..., None], (Dv, MORE_COLUMNS - 1))
        dS = only_z if dS is None else dS + only_z
    found = Gradients(*replayed(_widened, x._replace(S=S, z=None), saved, up._replace(dS=dS, dz=None)))
    found = found._replace(v=laid_out_as(x.v, x.heads).copy_(found.v[..., :Dv]))
    if found.S is None:
        return found
    return found._replace(S=found.S[..., :Dv].contiguous(), z=found.S[..., Dv:].sum(3))


def _widened(x: Call, saved: Saved, up: Upstream) -> Gradients:
    v, do = with_ones(x, up.d_out, saved)
    return gated.backward(x._replace(v=v), Kept(), up._replace(d_out=do))
