"""Top-k attention (Zhao et al., 2019): linlens --plugin examples/top_k.py serve"""

import linlens


def top4(scores):
    fourth = scores.topk(4).values[..., -1:]
    return scores.masked_fill(scores < fourth, -float("inf")).softmax(-1)


linlens.register("top4", weights=top4, label="Top 4")
