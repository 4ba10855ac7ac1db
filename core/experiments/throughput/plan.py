"""Which points a run measures, in what order, and which it leaves out."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch

from ....kernels.common.call import Call
from ....kernels.common.limits import KERNEL_CHUNKS
from ...attention.torch_backend import CHUNK, FEATURE_GATE_CHUNK
from ...mechanisms.rule import Rule
from ...mechanisms.table import MECHANISMS
from ...runs.device import pick_device
from . import fla
from .config import DEFAULTS, ThroughputConfig

GAMMA, BETA = 0.98, 0.5  # no time depends on them


@dataclass(frozen=True)
class Shape:
    """The settings that every point shares, with the blanks filled in."""

    batch: int
    heads: int
    dim: int
    dtype: torch.dtype
    device: torch.device
    seed: int
    group: int = 1  # heads that share a key-value head

    @classmethod
    def of(cls, config: ThroughputConfig) -> Self:
        device = pick_device(config.device)
        blank = DEFAULTS[device.type]
        batch, heads = config.batch or blank.batch, config.heads or blank.heads
        dtype = pick_dtype(config.dtype, device)
        return cls(batch, heads, config.dim, dtype, device, config.seed, heads // config.kv_heads_for(heads))

    @property
    def kv_heads(self) -> int:
        return self.heads // self.group

    def tensor_bytes(self, length: int) -> int:
        return self.batch * self.heads * length * self.dim * self.dtype.itemsize


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


@dataclass(frozen=True)
class Line:
    """One way of doing one job."""

    job: str  # "prefill", "train" or "decode"
    mechanism: Rule
    backend: str  # "torch", "triton" or "fla"
    form: str = "chunked"
    chunk: int | None = None

    @property
    def rule(self) -> Rule:
        way = {"backend": self.backend, "form": self.form, "chunk": self.chunk}
        return self.mechanism.using(gamma=GAMMA, beta=BETA, **way)

    def span(self, length: int) -> int:
        """How many keys a query meets directly. Time grows as length × span."""
        if self.job == "decode" or self.form == "recurrent" or self.mechanism.windowed:
            return 1
        if self.form == "parallel":
            return length
        return min(length, self.chunk or CHUNK)

    def bytes_at_most(self, shape: Shape, length: int) -> int:
        """A generous guess at one call's peak, for a line that has not been measured yet."""
        m, D = self.mechanism, shape.dim
        pairs = min(length, FEATURE_GATE_CHUNK) * m.features(D) if m.gate == "feature" else min(length, CHUNK)
        numbers = length * (8 * m.features(D) + 8 * D + 4 * pairs) + 6 * m.head_numbers(length, D)
        return 4 * shape.batch * shape.heads * numbers * (3 if self.job == "train" else 1)

    def obstacle(self, shape: Shape) -> str | None:
        """Why this line cannot run here, if it cannot."""
        if self.backend == "fla":
            if fla.version() is None:
                return "fla-core is not installed"
            if shape.group > 1:
                return "fla-core's linear attention has no grouped queries"
            return None if shape.device.type == "cuda" else "fla-core needs a CUDA GPU"
        if self.backend == "triton":
            k = torch.empty(1, 1, 1, shape.dim, dtype=shape.dtype, device=shape.device)
            try:
                self.rule.backend_for(k)
            except ValueError as error:
                return str(error)
            if self.chunk and self._kernel_chunk(k) != self.chunk:
                return f"a chunk of {self.chunk} does not fit the kernel's shared memory in this shape"
        return None

    def _kernel_chunk(self, k: torch.Tensor) -> int:
        from ...attention.triton_backend import chunk_used

        features, gates = k.new_empty(*k.shape[:3], self.rule.features(k.shape[3])), self.rule.gates(k)
        return chunk_used(Call(features, features, k, gate=gates.log_gate, beta=gates.beta, chunk=self.chunk))


class Point(NamedTuple):
    mode: str
    line: Line
    length: int


def points(config: ThroughputConfig, shape: Shape) -> list[Point]:
    """Mode by mode and short to long, so that the lines of a figure grow side by side."""
    blank = DEFAULTS[shape.device.type]
    backends = config.backends or tuple(b for b in blank.backends if b != "fla" or fla.version())
    found = []
    for mode in config.modes:
        lengths = sorted(config.lengths or blank.lengths)
        if mode == "chunks":
            lengths = [config.chunk_length or blank.chunk_length]
        lines = _lines(mode, config, backends)
        found += [Point(mode, line, length) for length in lengths for line in lines]
    return found


def _lines(mode: str, config: ThroughputConfig, backends: tuple[str, ...]) -> list[Line]:
    mechanisms = [MECHANISMS[name] for name in dict.fromkeys(("softmax", *config.mechanisms))]
    ours = [backend for backend in backends if backend != "fla"]
    first = next((m for m in mechanisms if "chunked" in m.forms), MECHANISMS["elu"])
    if mode == "forms":
        lines = [Line("prefill", first, "torch", form) for form in ("recurrent", "parallel", "chunked")]
        return lines + [Line("prefill", first, "triton")] * ("triton" in backends)
    if mode == "chunks":
        return [
            Line("prefill", first, backend, chunk=chunk)
            for backend in ours or ["torch"]
            for chunk in sorted(config.chunks)
            if backend == "torch" or chunk in KERNEL_CHUNKS
        ]
    lines = []
    for m in mechanisms:
        # fla takes minutes to tune itself for each job, so it gets the textbook one only.
        asked = backends if m.name == "elu" and mode != "decode" else ours
        lines += [Line(mode, m, each, m.form) for each in (asked if len(m.backends) > 1 else m.backends)]
    return lines
