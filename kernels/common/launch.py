"""The host's side of a launch: passing its tensors, and noting it for `replay.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from .plans import Plan

View = tuple[Tensor, int, int, int]


def with_dense_rows(x: Tensor) -> Tensor:
    """x, or a copy if `view` could not take it: offsets within a tile are 32-bit, and its rows are dense."""
    far_apart = x.ndim >= 3 and x.stride(2) >= 2**23
    if far_apart or (x.ndim == 4 and x.stride(3) != 1 and x.shape[3] > 1):
        return x.clone(memory_format=torch.contiguous_format)
    return x


def view(x: Tensor | None) -> View | None:
    """x [B, H, N] or [B, H, N, D] as the kernels take it. Any strides will do for B, H and N."""
    return None if x is None else (x, x.stride(0), x.stride(1), x.stride(2))


class Launched(NamedTuple):
    compiled: Any
    programs: int
    arguments: tuple[Any, ...]


_notes: ContextVar[list[Launched] | None] = ContextVar("launches", default=None)


@contextmanager
def noting() -> Iterator[list[Launched]]:
    """The launches that this thread makes inside the block."""
    launches: list[Launched] = []
    token = _notes.set(launches)
    try:
        yield launches
    finally:
        _notes.reset(token)


def launch(
    kernel: Any, programs: int, plan: Plan, arguments: tuple[Any, ...], constants: tuple[Any, ...]
) -> None:
    """Run `kernel` on a one-dimensional grid (the other axes stop at 65,535)."""
    # A token stride does not change with the length, and as a constant it frees the registers of addresses.
    fixed = tuple((*x[:3], tl.constexpr(x[3])) if type(x) is tuple else x for x in arguments)
    compiled = dispatch(kernel, programs, plan, (*fixed, *constants))
    if (launches := _notes.get()) is not None:
        launches.append(Launched(compiled, programs, (*arguments, *constants)))


def dispatch(kernel: Any, programs: int, plan: Plan, arguments: tuple[Any, ...]) -> Any:
    """Compile if need be, and run. Returns the compiled kernel, or None in the interpreter."""
    return kernel[(programs,)](*arguments, num_warps=plan.warps, num_stages=plan.stages)
