"""One call of the kernels: its arguments, and the sizes that its launches are planned from."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

View = tuple[Tensor, int, int, int, int]  # see tiles.py
FAR_APART = 2**23  # offsets within a tile are 32-bit, so tokens this many elements apart are copied first
# Keys narrower than this overlap so much that each write of the delta rule mostly cancels a read. That
# magnifies rounding, so they are not multiplied in bf16.
_NARROW_KEYS = 56
# The releases of Triton whose private launcher and experimental Gluon dialect are as we expect them.
KNOWN_RELEASES = ("3.6.", "3.7.", "3.8.", "3.9.")
HOPPER_CHUNK, HOPPER_WIDTH = 64, 128  # what the kernels of gated_delta/hopper/ take


class Call(NamedTuple):
    """What every level hands to the next, from the public call down to the launch.

    A tensor with fewer heads than another serves that one's in consecutive groups.
    """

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
    scale: float = 1.0
    eps: float = 0.0  # the delta rule adds it to the squared lengths of q and k

    @property
    def by_token(self) -> dict[str, Any]:
        """The fields that are [B, heads, N, …], less those that are None."""
        named = {"q": self.q, "k": self.k, "v": self.v, "gate": self.gate, "beta": self.beta}
        return {name: t for name, t in named.items() if t is not None}

    @property
    def state(self) -> dict[str, Any]:
        return {name: t for name, t in (("S", self.S), ("z", self.z)) if t is not None}

    @property
    def heads(self) -> int:
        """Of the output."""
        return max(self.q.shape[1], self.state_heads)

    @property
    def state_heads(self) -> int:
        return max(self.k.shape[1], self.v.shape[1])

    @property
    def traced(self) -> bool:
        """Only then does it go through a PyTorch operator, whose dispatch takes longer than the launches."""
        return torch.compiler.is_compiling() or type(self.q) is not Tensor

    @property
    def tokens_first(self) -> bool:
        """Whether the output is stored so. It follows v, or q where that has more heads."""
        return _tokens_first(self.q if self.q.shape[1] > self.v.shape[1] else self.v)

    def empty_output(self) -> Tensor:
        return laid_out_as(self.v, self.heads, self.tokens_first)

    def empty_state(self, heads: int | None = None) -> tuple[Tensor, Tensor | None]:
        """S and z for each sequence. The delta rule has no z."""
        B, _, _, F = self.q.shape
        shape = (B if self.bounds is None else self.bounds.shape[0] - 1, heads or self.heads, F)
        S = self.v.new_empty(*shape, self.v.shape[3], dtype=torch.float32)
        return S, S.new_empty(shape) if self.beta is None else None


def laid_out_as(x: Tensor, heads: int, tokens_first: bool | None = None) -> Tensor:
    """An empty x with this many heads, stored tokens first if x is: transposing it back needs no copy."""
    tokens_first = _tokens_first(x) if tokens_first is None else tokens_first
    order = ((0, 2, 1, 3) if tokens_first else (0, 1, 2, 3))[: x.ndim]
    return torch.empty_permuted((x.shape[0], heads, *x.shape[2:]), order, dtype=x.dtype, device=x.device)


def _tokens_first(x: Tensor) -> bool:
    return 0 < x.stride(1) < x.stride(2) < FAR_APART and (x.ndim == 3 or x.stride(3) == 1)


class Upstream(NamedTuple):
    """The gradients of what the forward pass returned."""

    d_out: Tensor
    dS: Tensor | None
    dz: Tensor | None
    to_gate: bool  # whether the gate needs its own


class Gradients(NamedTuple):
    """Of the call's fields of these names. The kernels give each as many heads as the output has."""

    q: Tensor
    k: Tensor
    v: Tensor
    gate: Tensor | None = None
    beta: Tensor | None = None
    S: Tensor | None = None
    z: Tensor | None = None


class Pool(NamedTuple):
    """States that a call updates in place. They may have any strides, and are never copied."""

    S: Tensor  # [slots, H, F, Dv]
    z: Tensor | None
    indices: Tensor  # each sequence's slot; one outside the pool marks padding


class Gpu(NamedTuple):
    capability: int  # 90 for an H100
    multiprocessors: int
    gluon: bool = False  # whether Triton has that dialect, in a release that the kernels in it were built for


@cache
def gpu(index: int) -> Gpu:
    if index < 0:  # the interpreter: an H100's plans, on a GPU small enough that short tests get split
        return Gpu(90, 4)
    import triton  # not above, since the PyTorch forms take a `Call` too

    properties = torch.cuda.get_device_properties(index)
    known = triton.__version__.startswith(KNOWN_RELEASES) and not triton.knobs.runtime.interpret
    return Gpu(properties.major * 10 + properties.minor, properties.multi_processor_count, known)


class Problem:
    """What a call's launches are planned from."""

    def __init__(self, x: Call, backward: bool = False) -> None:
        self.B, _, self.N, self.F = x.q.shape
        self.H, self.Dv, self.bounds = x.heads, x.v.shape[3], x.bounds
        self.sequences = self.B if x.bounds is None else len(x.bounds) - 1
        self.rows = self.sequences * self.H  # how many states there are
        self.gate = None if x.gate is None else "head" if x.gate.ndim == 3 else "feature"
        self.delta, self.backward = x.beta is not None, backward
        self.precision = _precision(x)  # see tiles.py
        self.half = self.precision == "bf16"
        self.device, self.gpu = x.q.device, gpu(x.q.get_device())
        # Whether gated_delta/hopper/ takes the call. It has no forward pass for a gate on each feature.
        self.hopper = (
            self.gpu.capability == 90
            and self.gpu.gluon
            and x.q.dtype == x.k.dtype == x.v.dtype == torch.bfloat16
            and self.F == self.Dv == HOPPER_WIDTH
            and x.phi == "identity"
            and (x.chunk or HOPPER_CHUNK) >= HOPPER_CHUNK
            and (backward or self.gate != "feature")
        )

    def views(self, *tensors: Tensor | None) -> list[View | None]:
        """Tensors [B, heads, N] or [B, heads, N, D] as the kernels take them, whatever their strides."""
        return [None if x is None else (x, *x.stride()[:3], self.H // x.shape[1]) for x in tensors]  # type: ignore

    def floats(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def operands(self, *shape: int) -> Tensor:
        """A buffer for what has been rounded for a product."""
        return torch.empty(shape, dtype=torch.bfloat16 if self.half else torch.float32, device=self.device)

    def chunks(self, C: int) -> int:
        """In a sequence of average length."""
        return max(1, -(-self.N * self.B // (self.sequences * C)))

    def slots(self, C: int) -> int:
        """Room for every chunk of one row of the batch. Each packed sequence may end in a part chunk."""
        return -(-self.N // C) + self.sequences // self.B - 1

    def extent(self, C: int) -> tuple[Tensor | None, int, int, int]:
        """The arguments `bounds, H, N, slots`, from which a program finds its tokens."""
        return self.bounds, self.H, self.N, self.slots(C)


def _precision(x: Call) -> str:
    if x.q.dtype == torch.bfloat16:
        return "tf32" if x.beta is not None and x.q.shape[3] < _NARROW_KEYS else "bf16"
    return "tf32" if torch.float16 in (x.q.dtype, x.v.dtype) or (x.q.is_cuda and tf32_allowed()) else "fp32"


def tf32_allowed() -> bool:
    matmul = torch.backends.cuda.matmul
    return matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
