"""The feature maps φ. Each takes [..., D] to [..., F] and expects fp32 or fp64.

This module loads without torch, so that settings are checked against the widths at once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

Phi = Callable[["Tensor"], "Tensor"]


class FeatureMap(NamedTuple):
    function: Phi
    width: Callable[[int], int] = lambda D: D  # F, for a head dimension D
    positive: bool = True  # only then can the weights be normalised


def elu(x: Tensor) -> Tensor:
    # elu(x) + 1 cancels to 0 for negative x, and without the clamp a large x has a NaN gradient.
    return (x + 1).where(x > 0, x.clamp(max=0).exp())


def taylor(x: Tensor) -> Tensor:
    """φ(q)·φ(k) = 1 + s + s²/2 for the softmax score s = q·k / √D."""
    import torch

    D = x.shape[-1]
    y = x * D**-0.25
    i, j = torch.triu_indices(D, D, offset=1, device=x.device)
    products = y.index_select(-1, i) * y.index_select(-1, j)
    return torch.cat([torch.ones_like(y[..., :1]), y, y * y * 0.5**0.5, products], dim=-1)


def dpfp(x: Tensor) -> Tensor:
    """Deterministic parameter-free projection, ν = 1: sparse, so different keys overlap less."""
    import torch

    r = torch.cat([x, -x], dim=-1).relu()
    return r * r.roll(1, dims=-1)


FEATURE_MAPS = {
    "elu": FeatureMap(elu),
    "relu": FeatureMap(lambda x: x.relu()),
    "identity": FeatureMap(lambda x: x, positive=False),
    "taylor": FeatureMap(taylor, lambda D: (D + 1) * (D + 2) // 2),
    "dpfp": FeatureMap(dpfp, lambda D: 2 * D),
}
