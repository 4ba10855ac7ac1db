"""Runs every kernel on shapes that fill no tile, for a memory checker to watch.

    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck python -m tests.kernels.ragged

Without PyTorch's cache each tensor is an allocation of its own, so a stray access cannot land in a neighbour.
"""

import sys
from functools import partial

import torch

import linlens
from tests.exact import KERNEL, bf16, draw, draw_delta, gradients

if __name__ == "__main__":
    for name in sys.argv[1:] or ["none", "head", "feature"]:
        gate, attend = None if name == "none" else name, partial(linlens.attention, **KERNEL)
        options = {"H": 1, "dtype": bf16, "gate": gate}
        gradients(attend, draw(1001, 60, 40, state=True, **options))
        gradients(partial(attend, cu_seqlens=[0, 0, 5, 5, 70]), draw(70, 32, 16, state=4, **options))
        attend(**draw(65, 112, 80, **options))
        attend(**draw(1, 60, 40, state=True, **options))
        for N in (1, 1001) if gate != "feature" else ():
            linlens.delta_attention(**draw_delta(N, 60, 40, state=True, **options), **KERNEL)
        torch.cuda.synchronize()
        print(f"gate {name}: done")
