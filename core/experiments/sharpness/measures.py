"""How sharp a row of weights is. Rows are the last axis, and NaN means that a row has no weight at all.

Signed weights are no distribution, so every measure starts from p = w / Σ|w|.
For weights that are positive and sum to 1, p is w.
"""

import torch
from torch import Tensor


def normalised(w: Tensor) -> Tensor:
    return w / w.abs().sum(-1, keepdim=True)


def effective_keys(p: Tensor) -> Tensor:
    """exp of the entropy: 1 if one key has all the weight, n if n keys have equal parts."""
    size = p.abs()
    # The clamp makes 0 · log 0 equal 0.
    return (-(size * size.clamp(min=1e-30).log()).sum(-1)).exp()


def top_weight(p: Tensor) -> Tensor:
    return p.abs().amax(-1)


def divergence(p: Tensor, softmax: Tensor) -> Tensor:
    """Total variation distance: the part of the weight that lies elsewhere, from 0 to 1.

    KL divergence would be infinite for a window or relu, and undefined for signed weights.
    """
    return (p - softmax).abs().sum(-1) / 2


def output_error(out: Tensor, softmax_out: Tensor) -> Tensor:
    """‖o − o_softmax‖ / ‖o_softmax‖ over the last axis."""
    return (out.double() - softmax_out.double()).norm(dim=-1) / softmax_out.double().norm(dim=-1)


def without_first(w: Tensor, signed: bool) -> Tensor:
    """`w` [..., N, N] with key 0 at zero. Unless signed, the other keys are scaled up to take its part."""
    rest = torch.nn.functional.pad(w[..., 1:], (1, 0))
    return rest if signed else normalised(rest).nan_to_num(0.0) * w.sum(-1, keepdim=True)


def pool_peaks(w: Tensor, block: int) -> Tensor:
    """`w` [N, N] in block × block cells, each holding its weight of largest size, with its sign."""
    if block == 1:
        return w
    high, low = (torch.max_pool2d(x[None], block, ceil_mode=True)[0] for x in (w, -w))
    return torch.where(high >= low, high, -low)
