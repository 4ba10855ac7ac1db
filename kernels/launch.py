"""The host's side of a launch: describing the problem, passing tensors, and skipping Triton's dispatch."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor
from triton.runtime import driver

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
    matmul = torch.backends.cuda.matmul
    asked = matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    return "tf32" if asked and v.is_cuda else "fp32"


def view(x: Tensor | None) -> View | None:
    """x [B, H, N] or [B, H, N, D] as the kernels take it. Any strides will do for B, H and N."""
    if x is None:
        return None
    strides = x.stride()
    # Offsets within a tile are 32-bit, and its rows must be dense.
    if strides[2] >= 2**23 or (len(strides) == 4 and strides[3] != 1 and x.shape[3] > 1):
        x = x.clone(memory_format=torch.contiguous_format)
        strides = x.stride()
    return x, strides[0], strides[1], strides[2]


_compiled: dict[tuple[Any, ...], Any] = {}
_MOST_REMEMBERED = 4096
_NO_HOOKS = None, None, None  # for Triton's own profiler, which therefore sees only the first such call


def launch(
    kernel: Any, programs: int, plan: "Plan", arguments: tuple[Any, ...], constants: tuple[Any, ...]
) -> None:
    """Run `kernel` on a one-dimensional grid (the other axes stop at 65,535).

    Triton's own dispatch takes longer than a small kernel runs, so a call that matches an earlier one in
    everything Triton specialises on goes straight to the compiled kernel.
    """
    key: list[Any] = [kernel.fn, plan, constants]
    for x in arguments:
        if x is None or type(x) is int:
            key.append(x)
        elif type(x) is tuple:
            key.append((x[0].dtype, x[0].data_ptr() % 16, x[1:]))
        else:
            key.append((x.dtype, x.data_ptr() % 16))
            last = x
    device = (arguments[0][0] if type(arguments[0]) is tuple else last).get_device()
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return launch(kernel, programs, plan, arguments, constants)
    signature = (device, *key)
    if compiled := _compiled.get(signature):
        stream = driver.active.get_current_stream(device)
        compiled.run(
            programs, 1, 1, stream, compiled.function, compiled.packed_metadata, *_NO_HOOKS,
            *arguments, *constants,
        )  # fmt: skip
        return
    if len(_compiled) >= _MOST_REMEMBERED:
        _compiled.clear()
    # A token stride does not change with the length, and as a constant it frees the registers of addresses.
    arguments = tuple((*x[:3], tl.constexpr(x[3])) if type(x) is tuple else x for x in arguments)
    _compiled[signature] = dispatch(kernel, programs, plan, (*arguments, *constants))


def dispatch(kernel: Any, programs: int, plan: "Plan", arguments: tuple[Any, ...]) -> Any:
    """Compile if need be, and run. The interpreter returns None, so it always comes through here."""
    return kernel[(programs,)](*arguments, num_warps=plan.warps, num_stages=plan.stages)
