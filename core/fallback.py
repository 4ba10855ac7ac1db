"""For hosts where Triton is installed but may be unable to compile, such as a Space without a C compiler."""

from functools import cache

import torch

from linlens.core import attend


@cache
def try_kernels() -> str | None:
    """Launch one small kernel. If that fails, this process uses PyTorch from then on, and this says why."""
    if not torch.cuda.is_available():
        return None
    try:
        _launch()
    except Exception as error:  # the compiler, the linker and the driver each raise their own kinds
        attend._HAS_TRITON = False
        return f"Triton failed here ({type(error).__name__}), so PyTorch ran"
    return None


def _launch() -> None:
    x = torch.ones(1, 1, 64, 64, device="cuda")
    attend.attention(x, x, x)[0].sum().item()
