"""One call of the kernels: its arguments, and the sizes that its launches are planned from."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor


class Call(NamedTuple):
    """What every level hands to the next, from the public call down to the launch."""

    q: Tensor
    k: Tensor
    v: Tensor
    gate: Tensor | None = None  # log gates, [B, H, N] or [B, H, N, F]
    beta: Tensor | None = None  # [B, H, N]; with it, the call is of the delta rule
    S: Tensor | None = None  # the incoming state; the kernels need it contiguous and fp32
    z: Tensor | None = None
    bounds: Tensor | None = None  # cu_seqlens
    phi: str = "identity"  # the kernels also take "elu" and "relu"
    normalize: bool = False
    chunk: int | None = None

    @property
    def traced(self) -> bool:
        """Only then does it go through a PyTorch operator, whose dispatch takes longer than the launches."""
        return torch.compiler.is_compiling() or type(self.q) is not Tensor

    def empty_state(self) -> tuple[Tensor, Tensor]:
        """S and z for each sequence."""
        B, H, _, F = self.q.shape
        shape = (B if self.bounds is None else self.bounds.shape[0] - 1, H, F)
        S = self.v.new_empty(*shape, self.v.shape[3], dtype=torch.float32)
        return S, S.new_empty(shape)


# An operator takes the same fields one by one.
SCHEMA = (
    "Tensor q, Tensor k, Tensor v, Tensor? gate, Tensor? beta, Tensor? S, Tensor? z, Tensor? bounds, "
    "str phi, bool normalize, SymInt? chunk"
)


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
    gate: str | None  # "head" or "feature"
    precision: str  # see tiles.py
    gpu: Gpu

    @classmethod
    def of(cls, x: Call) -> "Problem":
        B, H, N, F = x.q.shape
        sequences = B if x.bounds is None else len(x.bounds) - 1
        gate = None if x.gate is None else "head" if x.gate.ndim == 3 else "feature"
        return cls(B, H, N, F, x.v.shape[3], sequences, gate, _precision(x.v), gpu(x.q.get_device()))

    @property
    def half(self) -> bool:
        return self.precision == "bf16"

    @property
    def rows(self) -> int:
        """How many states there are."""
        return self.sequences * self.H

    @property
    def operand_dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.half else torch.float32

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
