"""The feature maps φ. Each takes [..., D] to [..., F] and expects fp32 or fp64."""

from collections.abc import Callable

import torch
from torch import Tensor

Phi = Callable[[Tensor], Tensor]


def elu(x: Tensor) -> Tensor:
    # elu(x) + 1 cancels to 0 for negative x, and without the clamp a large x has a NaN gradient.
    return torch.where(x > 0, x + 1, x.clamp(max=0).exp())


def identity(x: Tensor) -> Tensor:
    return x


def taylor(x: Tensor) -> Tensor:
    """φ(q)·φ(k) = 1 + s + s²/2 for the softmax score s = q·k / √D."""
    D = x.shape[-1]
    y = x * D**-0.25
    i, j = torch.triu_indices(D, D, offset=1, device=x.device)
    products = y.index_select(-1, i) * y.index_select(-1, j)
    return torch.cat([torch.ones_like(y[..., :1]), y, y * y * 0.5**0.5, products], dim=-1)


def dpfp(x: Tensor) -> Tensor:
    """Deterministic parameter-free projection, ν = 1: sparse, so different keys overlap less."""
    r = torch.cat([x, -x], dim=-1).relu()
    return r * r.roll(1, dims=-1)


PHI: dict[str, Phi] = {"elu": elu, "relu": torch.relu, "identity": identity, "taylor": taylor, "dpfp": dpfp}
