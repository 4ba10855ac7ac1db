"""The jobs that the kernel benchmark times: the same inputs for linlens and for fla-core."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

import linlens
from linlens.core.attention import oracle
from linlens.core.experiments.throughput import fla

CHECKED_TOKENS = 256
Inputs = dict[str, Tensor]  # keyword arguments for linlens, [B, H, N, …]
Attend = Callable[..., Tensor]


class Layer(NamedTuple):
    gate: str | None = None
    delta: bool = False
    elu: bool = False  # φ = elu + 1 and the normaliser; otherwise neither


LAYERS = {
    "Head gate": Layer("head"),
    "Feature gate": Layer("feature"),
    "Gated DeltaNet": Layer("head", delta=True),
    "KDA": Layer("feature", delta=True),
    "elu+1": Layer(elu=True),
    "elu+1, head gate": Layer("head", elu=True),
    "elu+1, feature gate": Layer("feature", elu=True),
}


class Shape(NamedTuple):
    B: int
    N: int
    H: int
    D: int
    group: int = 1  # value heads for each head of q and k

    def __str__(self) -> str:
        heads = self.H if self.group == 1 else f"({self.H // self.group}→{self.H})"
        return f"{self.B}×{self.N}×{heads}×{self.D}"


class Job(NamedTuple):
    layer: str
    shape: Shape
    train: bool = False
    as_in_models: bool = False  # stored tokens first, with gates in fp32; otherwise heads first

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Job":
        return cls(row["layer"], Shape(*row["shape"]), row["train"], row["as_in_models"])

    def draw(self) -> Inputs:
        torch.manual_seed(0)
        layer, (B, N, H, D, group) = LAYERS[self.layer], self.shape

        def normal(heads: int, *width: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
            x = torch.randn(B, N, heads, *width, device="cuda", dtype=dtype).transpose(1, 2)
            return x if self.as_in_models else x.contiguous()

        x = {"q": normal(H // group, D), "k": normal(H // group, D), "v": normal(H, D)}
        if layer.gate == "head":
            x["log_gate"] = logsigmoid(normal(H, dtype=torch.float32)) / 16
        elif layer.gate == "feature":
            dtype = torch.float32 if self.as_in_models else torch.bfloat16
            x["log_gate"] = logsigmoid(normal(H, D, dtype=dtype)) / 16
        return x | ({"beta": normal(H).sigmoid()} if layer.delta else {})

    def floor_bytes(self, x: Inputs) -> int:
        """Forward reads the inputs and writes the output; backward reads as much and writes gradients."""
        inputs, output = sum(t.nbytes for t in x.values()), x["v"].nbytes
        return 3 * inputs + 2 * output if self.train else inputs + output

    def error(self, x: Inputs, out: Tensor) -> float:
        """Against the fp64 recurrence, on the opening tokens of the last sequence."""
        layer, part = LAYERS[self.layer], (slice(-1, None), slice(None), slice(CHECKED_TOKENS))
        x = {name: t[part].repeat_interleave(self.shape.H // t.shape[1], 1) for name, t in x.items()}
        right = oracle.delta(**x) if layer.delta else oracle.linear(**x, feature_map=_map(layer))
        return oracle.relative_error(out[part], right[0])


LONG, BATCHED = Shape(1, 16384, 32, 128), Shape(8, 2048, 32, 128)
TODAY = [
    Job(layer, shape, train, as_in_models=True)
    for layer in ("Head gate", "Feature gate", "Gated DeltaNet", "KDA")
    for shape in (LONG, BATCHED, *[LONG._replace(group=2)] * LAYERS[layer].delta)
    for train in (False, True)
]
SHAPES = [
    *(Shape(B, N, H, 64) for B, N, H in ((32, 2048, 16), (4, 4096, 16), (4, 16384, 16), (1, 65536, 16))),
    Shape(1, 262144, 4, 64),
    *(Shape(B, N, 16, 128) for B, N in ((32, 2048), (8, 8192), (1, 65536))),
]
TEXTBOOK = [Job("elu+1", shape, train) for shape in SHAPES for train in (False, True)]
GATED = [
    Job(layer, shape)
    for shape in SHAPES
    for layer in ("elu+1, head gate", "elu+1, feature gate", "Gated DeltaNet")
]
TINY = [Job(layer, Shape(1, 128, 4, 64), train) for layer in LAYERS for train in (False, True)]
# How a tiny job's host time is taken: (train, layers that share one backward pass, autograd has its thread)
HOST_CALLS = {
    "Forward": (False, 1, True),
    "Training": (True, 1, True),
    "Training, one of 12 layers": (True, 12, True),
    "Training on one thread": (True, 1, False),
}


def ours(job: Job) -> dict[str, Attend]:
    layer = LAYERS[job.layer]
    call = linlens.delta_attention if layer.delta else partial(linlens.attention, feature_map=_map(layer))
    return {"linlens": lambda **x: call(**x, backend="triton")[0]}


def theirs(job: Job) -> dict[str, Attend]:
    """fla-core's ops for the job, in its own layout. "bare" ops leave out φ and the normaliser."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    from fla.ops.gla import chunk_gla
    from fla.ops.kda import chunk_kda
    from fla.ops.linear_attn import chunk_linear_attn, fused_chunk_linear_attn
    from fla.ops.simple_gla import chunk_simple_gla, fused_chunk_simple_gla

    def op(function: Callable[..., tuple[Tensor, Tensor]], **options: bool) -> Attend:
        def attend(log_gate: Tensor | None = None, **x: Tensor) -> Tensor:
            return function(**x, **({} if log_gate is None else {"g": log_gate}), scale=1.0, **options)[0]

        return attend

    if job.layer == "elu+1":
        bare = {"bare chunk": chunk_linear_attn, "bare fused chunk": fused_chunk_linear_attn}
        more = {} if job.train else {name: op(each, normalize=False) for name, each in bare.items()}
        return fla.candidates(job.shape.N) | more
    unit = partial(op, use_qk_l2norm_in_kernel=True)
    return {
        "Head gate": {"chunk": op(chunk_simple_gla), "fused chunk": op(fused_chunk_simple_gla)},
        "Feature gate": {"chunk": op(chunk_gla)},
        "Gated DeltaNet": {"chunk": unit(chunk_gated_delta_rule)},
        "KDA": {"chunk": unit(chunk_kda), "chunk, safe gate": unit(chunk_kda, safe_gate=True)},
    }.get(job.layer, {})  # its gated ops have neither φ nor a normaliser


def timed_call(job: Job, attend: Attend, x: Inputs) -> Callable[[], Tensor]:
    if not job.train:
        return partial(attend, **x)
    upstream, leaves = torch.randn_like(x["v"]), {name: t.detach().requires_grad_() for name, t in x.items()}

    def step() -> Tensor:
        out = attend(**leaves)
        torch.autograd.grad(out, list(leaves.values()), upstream)
        return out.detach()

    return step


def _map(layer: Layer) -> str:
    return "elu" if layer.elu else "identity"
