"""The host's side of a launch: describing the problem, and passing its tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

if TYPE_CHECKING:
    from linlens.kernels.plans import Plan

View = tuple[Tensor, int, int, int]


class Gpu(NamedTuple):
    capability: int  # 90 for an H100
    multiprocessors: int


@cache
def gpu(index: int) -> Gpu:
    if index < 0:  # the interpreter: an H100's plans, on a GPU small enough that short tests get split
        return Gpu(90, 4)
    properties = torch.cuda.get_device_properties(index)
    return Gpu(properties.major * 10 + properties.minor, properties.multi_processor_count)


class Problem(NamedTuple):
    B: int
    H: int
    N: int
    F: int
    Dv: int
    sequences: int  # B, or how many are packed
    bounds: Tensor | None  # cu_seqlens
    phi: str  # "elu", "relu" or "identity"
    gate: str | None  # "head" or "feature"
    normalize: bool
    precision: str  # see tiles.py
    chunk: int | None
    gpu: Gpu

    @classmethod
    def of(
        cls,
        q: Tensor,
        v: Tensor,
        gate: Tensor | None,
        bounds: Tensor | None = None,
        phi: str = "identity",
        normalize: bool = False,
        chunk: int | None = None,
    ) -> "Problem":
        B, H, N, F = q.shape
        sequences = B if bounds is None else len(bounds) - 1
        kind = None if gate is None else "head" if gate.ndim == 3 else "feature"
        device = gpu(q.get_device())
        return cls(
            B, H, N, F, v.shape[3], sequences, bounds, phi, kind, normalize, _precision(v), chunk, device
        )

    @property
    def rows(self) -> int:
        """How many states there are."""
        return self.sequences * self.H

    @property
    def operand_dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def chunks(self, C: int) -> int:
        """In a sequence of average length."""
        return max(1, -(-self.N * self.B // (self.sequences * C)))


def _precision(v: Tensor) -> str:
    if v.dtype != torch.float32:
        return "bf16" if v.dtype == torch.bfloat16 else "tf32"
    return "tf32" if v.is_cuda and tf32_allowed() else "fp32"


def tf32_allowed() -> bool:
    matmul = torch.backends.cuda.matmul
    return matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32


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
    kernel: Any, programs: int, plan: "Plan", arguments: tuple[Any, ...], constants: tuple[Any, ...]
) -> None:
    """Run `kernel` on a one-dimensional grid (the other axes stop at 65,535)."""
    # A token stride does not change with the length, and as a constant it frees the registers of addresses.
    fixed = tuple((*x[:3], tl.constexpr(x[3])) if type(x) is tuple else x for x in arguments)
    compiled = dispatch(kernel, programs, plan, (*fixed, *constants))
    if (launches := _notes.get()) is not None:
        launches.append(Launched(compiled, programs, (*arguments, *constants)))


def dispatch(kernel: Any, programs: int, plan: "Plan", arguments: tuple[Any, ...]) -> Any:
    """Compile if need be, and run. Returns the compiled kernel, or None in the interpreter."""
    return kernel[(programs,)](*arguments, num_warps=plan.warps, num_stages=plan.stages)
