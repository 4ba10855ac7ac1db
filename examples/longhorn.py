"""Longhorn (Liu et al., 2024), with a β for each feature of v: linlens --plugin examples/longhorn.py serve"""

import linlens


def write(S, k, v, beta):
    step = (beta / (1 + beta * k.square().sum(-1, keepdim=True)))[..., None, :]
    return (1 - step * k.square()[..., None]) * S + step * k[..., None] * v[..., None, :]


linlens.register("longhorn", write=write, per_feature={"beta": 0.5}, label="Longhorn")
