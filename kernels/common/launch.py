"""The host's side of a launch: passing its tensors, and noting it for `replay.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from .call import FAR_APART
from .plans import Plan


def with_dense_rows(x: Tensor) -> Tensor:
    """x, or a copy if it cannot be a view (see `tiles.py`), whose rows are dense."""
    far_apart = x.ndim >= 3 and x.stride(2) >= FAR_APART
    if far_apart or (x.ndim == 4 and x.stride(3) != 1 and x.shape[3] > 1):
        return x.clone(memory_format=torch.contiguous_format)
    return x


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
    compiled = dispatch(kernel, programs, plan, (*map(_fixed, arguments), *constants))
    if (launches := _notes.get()) is not None:
        launches.append(Launched(compiled, programs, (*arguments, *constants)))


def _fixed(x: Any) -> Any:
    """What does not change with the length is compiled in, where that frees registers or saves a product."""
    if type(x) is tuple:  # a view's token stride and group
        return *x[:3], *map(tl.constexpr, x[3:])
    return tl.constexpr(x) if type(x) is float and x == 1 else x


def dispatch(kernel: Any, programs: int, plan: Plan, arguments: tuple[Any, ...]) -> Any:
    """Compile if need be, and run. Returns the compiled kernel, or None in the interpreter."""
    return kernel[(programs,)](*arguments, **plan.options)
