"""The jobs that the kernel benchmark times: the same inputs for linlens and for fla-core."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

import linlens
from linlens.core.attention import oracle
from linlens.core.experiments.throughput import fla

Shape = tuple[int, int, int, int]
Call = Callable[[], Tensor]

SHAPES: list[Shape] = [
    (32, 16, 2048, 64),
    (4, 16, 4096, 64),
    (4, 16, 16384, 64),
    (1, 16, 65536, 64),
    (1, 4, 262144, 64),
    (32, 16, 2048, 128),
    (8, 16, 8192, 128),
    (1, 16, 65536, 128),
]
JOBS = ("forward", "train", "head gate", "feature gate", "delta")
CHECKED_TOKENS = 256


def floor_bytes(shape: Shape) -> int:
    """Reading q, k and v and writing the output, in bf16."""
    return 4 * 2 * math.prod(shape)


@dataclass
class Inputs:
    """bf16 tensors, [B, H, N, …]. `log_gate` and `beta` are None where the job has none."""

    q: Tensor
    k: Tensor
    v: Tensor
    log_gate: Tensor | None
    beta: Tensor | None

    @classmethod
    def draw(cls, job: str, shape: Shape) -> "Inputs":
        torch.manual_seed(0)
        normal = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
        q, k, v = (normal(shape) for _ in range(3))
        gate = None
        if job in ("head gate", "delta"):
            gate = logsigmoid(normal(shape[:3]).float()) / 16
        elif job == "feature gate":
            gate = logsigmoid(normal(shape)) / 16
        return cls(q, k, v, gate, normal(shape[:3]).sigmoid() if job == "delta" else None)

    def error(self, out: Tensor) -> float:
        """Against the fp64 recurrence, on the opening tokens of the last sequence."""
        part = (slice(-1, None), slice(None), slice(CHECKED_TOKENS))
        q, k, v = self.q[part], self.k[part], self.v[part]
        gate = None if self.log_gate is None else self.log_gate[part]
        if self.beta is None:
            return oracle.relative_error(out[part], oracle.linear(q, k, v, log_gate=gate)[0])
        return oracle.relative_error(out[part], oracle.delta(q, k, v, self.beta[part], log_gate=gate)[0])


def ours(job: str, x: Inputs) -> dict[str, Call]:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if x.beta is not None:
            return linlens.delta_attention(q, k, v, x.beta, log_gate=x.log_gate, backend="triton")[0]
        return linlens.attention(q, k, v, log_gate=x.log_gate, backend="triton")[0]

    return {"linlens": _call(job, attend, x.q, x.k, x.v)}


def theirs(job: str, x: Inputs) -> dict[str, Call]:
    """fla-core's ops for the job, in its own layout. "bare" ops leave out φ and the normaliser."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    from fla.ops.gla import chunk_gla
    from fla.ops.linear_attn import chunk_linear_attn, fused_chunk_linear_attn
    from fla.ops.simple_gla import chunk_simple_gla

    g, beta = (None if t is None else fla.native(t) for t in (x.log_gate, x.beta))

    def gated(op: Callable[..., tuple[Tensor, Tensor]], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        wide = fla.compiled(_with_ones)(fla.rows(v)).view(*v.shape[:3], -1)
        out = op(*fla.features(q, k), wide, g=g, scale=1.0)[0]
        return fla.compiled(_normalised)(fla.rows(out)).view(v.shape)

    def bare(op: Callable[..., tuple[Tensor, Tensor]], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return op(q, k, v, scale=1.0, normalize=False)[0]

    def delta(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return chunk_gated_delta_rule(q, k, v, g, beta, scale=1.0, use_qk_l2norm_in_kernel=True)[0]

    textbook = fla.candidates(x.q.shape[2])
    without = {
        "bare chunk": partial(bare, chunk_linear_attn),
        "bare fused chunk": partial(bare, fused_chunk_linear_attn),
    }
    ops = {
        "forward": textbook | without,
        "train": textbook,
        "head gate": {"chunk_simple_gla": partial(gated, chunk_simple_gla)},
        "feature gate": {"chunk_gla": partial(gated, chunk_gla)},
        "delta": {"chunk_gated_delta_rule": delta},
    }[job]
    q, k, v = (fla.native(t) for t in (x.q, x.k, x.v))
    calls = {name: _call(job, op, q, k, v) for name, op in ops.items()}
    return {name: partial(lambda call: call().transpose(1, 2), call) for name, call in calls.items()}


def _call(job: str, attend: fla.Attend, q: Tensor, k: Tensor, v: Tensor) -> Call:
    if job != "train":
        return partial(attend, q, k, v)
    upstream = torch.randn_like(v)

    def step() -> Tensor:
        leaves = [t.detach().requires_grad_() for t in (q, k, v)]
        out = attend(*leaves)
        torch.autograd.grad(out, leaves, upstream)
        return out.detach()

    return step


def _with_ones(v: Tensor) -> Tensor:
    """The gated ops have no normaliser, so v gets columns of ones: 16, as one would misalign the rows."""
    return pad(v, (0, 16), value=1.0)


def _normalised(out: Tensor) -> Tensor:
    return (out[:, :-16].float() / out[:, -1:].float().clamp(min=1e-6)).to(out.dtype)
