"""Runs every kernel on shapes that fill no tile, for a memory checker to watch.

    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck python -m tests.kernels.ragged

Without PyTorch's cache each tensor is an allocation of its own, so a stray access cannot land in a neighbour.
"""

import sys
from functools import partial
from itertools import product

import torch

from tests.exact import KERNEL, bf16, call_for, draw, draw_delta, gradients, tokens_first, with_heads


def attend(**x):
    return call_for(x)(**x, **KERNEL)


if __name__ == "__main__":
    for name, make in product(sys.argv[1:] or ["none", "head", "feature"], (draw, draw_delta)):
        make = partial(make, H=1, dtype=bf16, gate=None if name == "none" else name)
        gradients(attend, make(1001, 60, 40, state=True))
        grouped = tokens_first(with_heads(make(70, 32, 16, H=2, state=4), q=1, k=1))
        gradients(partial(attend, cu_seqlens=[0, 0, 5, 5, 70]), grouped)
        wide = tokens_first(with_heads(make(1001, 128, H=2, state=4), q=1, k=1))  # for gated_delta/hopper/
        plain = {} if "beta" in wide else {"feature_map": "identity", "state": None}
        wide = {name: t for name, t in (wide | plain).items() if t is not None}
        gradients(partial(attend, cu_seqlens=[0, 0, 5, 900, 1001]), wide, through_state="beta" in wide)
        attend(**make(65, 112, 80))
        attend(**make(1, 60, 40, state=True))
        torch.cuda.synchronize()
        print(f"gate {name}, {make.func.__name__}: done")
