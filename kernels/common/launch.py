"""The host's side of a launch: passing its tensors, and noting it for `replay.py`."""

from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from .call import FAR_APART, HOPPER_WIDTH, laid_out_as
from .plans import Plan


def with_dense_rows(x: Tensor) -> Tensor:
    """x, or a copy if it cannot be a view (see `tiles.py`), whose rows are dense, or is misaligned."""
    far_apart = x.ndim >= 3 and x.stride(2) >= FAR_APART
    if far_apart or (x.ndim == 4 and x.stride(3) != 1 and x.shape[3] > 1):
        return x.clone(memory_format=torch.contiguous_format)
    by_16_bytes = x.ndim == 4 and x.shape[3] == HOPPER_WIDTH and x.dtype == torch.bfloat16
    if by_16_bytes and (x.data_ptr() % 16 or any(x.stride(i) % 8 for i in range(3))):
        return laid_out_as(x, x.shape[1]).copy_(x)
    return x


class Launched(NamedTuple):
    compiled: Any
    programs: int
    arguments: tuple[Any, ...]


# Where a context sets a list here, its launches are added to it.
notes: ContextVar[list[Launched] | None] = ContextVar("launches", default=None)


def launch(
    kernel: Any, programs: int, plan: Plan, arguments: tuple[Any, ...], constants: tuple[Any, ...]
) -> None:
    """Run `kernel` on a one-dimensional grid (the other axes stop at 65,535)."""
    compiled = dispatch(kernel, programs, plan, (*map(_fixed, arguments), *constants))
    if (launches := notes.get()) is not None:
        launches.append(Launched(compiled, programs, (*arguments, *constants)))


def _fixed(x: Any) -> Any:
    """What does not change with the length is compiled in, where that frees registers or saves a product."""
    if type(x) is tuple:  # a view
        tensor, batch_stride, head_stride, token_stride, group = x
        return tensor, batch_stride, head_stride, tl.constexpr(token_stride), tl.constexpr(group)
    return tl.constexpr(x) if type(x) is float and x == 1 else x


def dispatch(kernel: Any, programs: int, plan: Plan, arguments: tuple[Any, ...]) -> Any:
    """Compile if need be, and run. Returns the compiled kernel, or None in the interpreter."""
    return kernel[(programs,)](*arguments, **plan.options)
