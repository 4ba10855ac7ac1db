"""RWKV-7's state (Peng et al., 2025), with ξ = α = 1: linlens --plugin examples/rwkv7.py serve"""

from torch.nn.functional import normalize

import linlens


def write(S, k, v, decay, rate):
    w = (-0.6065306597 * decay).exp()  # exp(−0.5) times a sigmoid
    removal = normalize(k, dim=-1)
    held = (removal[..., None] * S).sum(-2, keepdim=True)
    return w[..., None] * S - (rate * removal)[..., None] * held + (rate * k)[..., None] * v[..., None, :]


linlens.register("rwkv7", write=write, per_feature={"decay": 0.01, "rate": 0.5}, label="RWKV-7")
