"""Built-in rules, as a user would register them."""

import torch
import torch.nn.functional as F

import linlens


def unit_read(S, q):
    return (F.normalize(q, dim=-1)[..., None] * S).sum(-2)


def delta(S, k, v, beta):
    k = F.normalize(k, dim=-1) * k.any(-1, keepdim=True)  # a key of zero has no gradient
    return S + (beta[..., None] * k)[..., None] * (v - (k[..., None] * S).sum(-2))[..., None, :]


def register():
    """`my_delta` is `delta` at β = 0.5 in a probe, and `deltanet` in a layer."""
    linlens.register("my_delta", write=delta, read=unit_read, per_head={"beta": 0.5})
    linlens.register("my_softmax", weights=lambda scores: torch.softmax(scores, -1))
