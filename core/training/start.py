"""How a layer starts. From random weights alone, whether a small model ever looks back is luck."""

import math

import torch

from ..mechanisms.layer import Attention
from ..mechanisms.layer_gates import Decay

_TAPS = 0.0, 0.35, 0.5, 0.7  # the spread of a query's taps, from three tokens back to the present one
_FORGETS = 0.001, 0.3  # of the state at each token, in the first head and in the last


@torch.no_grad()
def start_as_induction_head(layer: Attention) -> None:
    """Each key is the query of the token before, so a query finds what followed its last three tokens.

    The idea is mimetic initialisation (Trockman et al., arXiv 2410.11135).
    """
    q, k, _ = layer.qkv.weight.split(layer.widths)
    k.copy_(q)
    q, k, v = layer.taps.split(layer.widths, 1)
    q.copy_(torch.randn_like(q) * torch.tensor(_TAPS)[:, None])
    k.copy_(q.roll(-1, 0))
    v.zero_()[-1] = 1
    if isinstance(gate := layer.gate, Decay):
        forgets = torch.linspace(math.log(_FORGETS[0]), math.log(_FORGETS[1]), len(gate.bias)).exp()
        gate.log_rate.zero_()
        gate.bias.view(len(forgets), -1).copy_(forgets.logit()[:, None])  # exp(−softplus(b)) = 1 − σ(b)
