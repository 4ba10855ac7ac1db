"""The jobs that the kernel benchmark times: the same inputs for linlens and for its peers."""

import random
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import logsigmoid, scaled_dot_product_attention

import linlens
from linlens.core.attention import oracle
from linlens.core.experiments.throughput import fla

CHECKED_TOKENS = 256
TURNS = 4  # batches of states that decode steps take in turn, so that each has left the cache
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
    packed: bool = False  # its one row holds many sequences

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Job":
        return cls(row["layer"], Shape(*row["shape"]), row["train"], row["as_in_models"], row["packed"])

    @property
    def bounds(self) -> list[int]:
        """Where a row's sequences meet. Packed lengths are log-normal, like those of documents."""
        if not self.packed:
            return [0, self.shape.N]
        bounds, chance = [0], random.Random(0)
        while bounds[-1] < self.shape.N:
            bounds.append(min(self.shape.N, bounds[-1] + 1 + int(chance.lognormvariate(6, 1.2))))
        return bounds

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
        B, N, H, D, _ = self.shape
        if N == 1:  # a decode step reads and writes S, and z under a normaliser, in fp32
            return 2 * 4 * B * H * D * (D + LAYERS[self.layer].elu)
        inputs, output = sum(t.nbytes for t in x.values()), x["v"].nbytes
        return 3 * inputs + 2 * output if self.train else inputs + output

    def error(self, x: Inputs, out: Tensor) -> float:
        """Against the fp64 recurrence, on the opening tokens of the last sequence."""
        layer, first = LAYERS[self.layer], self.bounds[-2]
        part = (slice(-1, None), slice(None), slice(first, first + CHECKED_TOKENS))
        x = {name: t[part].repeat_interleave(self.shape.H // t.shape[1], 1) for name, t in x.items()}
        right = oracle.delta(**x) if layer.delta else oracle.linear(**x, feature_map=_map(layer))
        return oracle.relative_error(out[part], right[0])


LONG, BATCHED = Shape(1, 16384, 32, 128), Shape(8, 2048, 32, 128)
GROUPED = [Shape(1, 16384, 32, 128, 2), Shape(8, 2048, 32, 128, 2), Shape(1, 32768, 8, 128, 2)]
_TODAY = {
    "Head gate": [LONG, BATCHED],
    "Feature gate": [LONG, BATCHED],
    "Gated DeltaNet": [LONG, BATCHED, *GROUPED],
    "KDA": [LONG, BATCHED, GROUPED[0]],
}
TODAY = [
    Job(layer, shape, train, as_in_models=True)
    for layer, shapes in _TODAY.items()
    for shape in shapes
    for train in (False, True)
]
PACKED = [
    Job(layer, LONG, train, as_in_models=True, packed=True)
    for layer in (*_TODAY, "elu+1")
    for train in (False, True)
]
UNPACKED = [job._replace(shape=shape, packed=False) for job in PACKED for shape in (LONG, BATCHED)]
SHAPES = [
    *(Shape(B, N, H, 64) for B, N, H in ((32, 2048, 16), (4, 4096, 16), (4, 16384, 16), (1, 65536, 16))),
    Shape(1, 262144, 4, 64),
    *(Shape(B, N, 16, 128) for B, N in ((32, 2048), (8, 8192), (1, 65536))),
]
TEXTBOOK = [Job("elu+1", shape, train) for shape in SHAPES for train in (False, True)]
RAGGED = [Job("elu+1", Shape(*s)) for s in ((3, 10007, 7, 64), (1, 50001, 5, 128), (5, 3001, 33, 64))]
GATED = [
    Job(layer, shape)
    for shape in SHAPES
    for layer in ("elu+1, head gate", "elu+1, feature gate", "Gated DeltaNet")
]
DECODE = [
    Job(layer, Shape(256, 1, 16, D))
    for layer, D in (("elu+1", 64), ("elu+1", 128), ("Gated DeltaNet", 128), ("KDA", 128))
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
    layer, B = LAYERS[job.layer], job.shape.B
    call = linlens.delta_attention if layer.delta else partial(linlens.attention, feature_map=_map(layer))
    call = partial(call, backend="triton", cu_seqlens=_cu_seqlens(job) if job.packed else None)
    if job.shape.N > 1:
        return {"linlens": lambda **x: call(**x)[0]}

    states = deque(call(**job.draw())[1] for _ in range(TURNS))
    pool = call(**job._replace(shape=job.shape._replace(B=TURNS * B)).draw())[1]
    picks = cycle(torch.randperm(TURNS * B, device="cuda").view(TURNS, B))

    def step(**x: Tensor) -> Tensor:
        out, state = call(**x, state=states.popleft())
        states.append(state)
        return out

    return {"linlens": step, "pool": lambda **x: call(**x, state=pool, state_indices=next(picks))[0]}


def fla_core(job: Job) -> dict[str, Attend]:
    """Ops whose names start with "bare" leave out φ and the normaliser."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    from fla.ops.gla import chunk_gla
    from fla.ops.kda import chunk_kda
    from fla.ops.linear_attn import chunk_linear_attn, fused_chunk_linear_attn
    from fla.ops.simple_gla import chunk_simple_gla, fused_chunk_simple_gla

    if job.layer == "elu+1":
        bare = {"bare chunk": chunk_linear_attn, "bare fused chunk": fused_chunk_linear_attn}
        more = {} if job.train else {name: _op(each, normalize=False) for name, each in bare.items()}
        return more | fla.candidates(job.shape.N)
    unit = partial(_op, use_qk_l2norm_in_kernel=True)
    return {
        "Head gate": {"chunk": _op(chunk_simple_gla), "fused chunk": _op(fused_chunk_simple_gla)},
        "Feature gate": {"chunk": _op(chunk_gla)},
        "Gated DeltaNet": {"chunk": unit(chunk_gated_delta_rule)},
        "KDA": {"chunk": unit(chunk_kda), "chunk, safe gate": unit(chunk_kda, safe_gate=True)},
    }[job.layer]


def flash_qla(job: Job) -> dict[str, Attend]:
    """It splits a lone sequence by itself, and plans that anew on each call unless it has cu_seqlens."""
    from flash_qla import chunk_gated_delta_rule

    # Only a backward pass reads the split's cache, which costs the forward pass time.
    op = partial(_op, chunk_gated_delta_rule, use_qk_l2norm_in_kernel=True, enable_fwd_cp_cache=job.train)
    return {"chunk": op()} | ({"cu_seqlens": op(cu_seqlens=_cu_seqlens(job))} if job.shape.B == 1 else {})


def softmax(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def cudnn(job: Job) -> dict[str, Attend]:
    return {"cuDNN": sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(softmax)}


class Library(NamedTuple):
    ops: Callable[[Job], dict[str, Attend]]  # by name; the fastest counts
    jobs: list[Job]
    packages: tuple[str, ...] = ()  # to import; their versions are reported


# The peers' gated ops have neither φ nor a normaliser.
_RACED = TODAY + [job for job in GATED if not LAYERS[job.layer].elu] + TEXTBOOK
_WIDE_DELTA = [job for job in _RACED if job.layer == "Gated DeltaNet" and job.shape.D == 128]
LIBRARIES = {
    "linlens": Library(
        ours, list(dict.fromkeys(_RACED + GATED + RAGGED + PACKED + UNPACKED + DECODE)), ("linlens", "triton")
    ),
    "cuDNN": Library(cudnn, [job for job in TEXTBOOK if not job.train]),
    "fla-core": Library(fla_core, _RACED, ("fla", "triton")),
    "FlashQLA": Library(flash_qla, _WIDE_DELTA, ("flash_qla", "tilelang", "triton")),
}
PEERS = ("fla-core", "FlashQLA")  # their ops take and give [B, N, H, …]


def timed_call(job: Job, attend: Attend, x: Inputs) -> Callable[[], Tensor]:
    if not job.train:
        return partial(attend, **x)
    upstream, leaves = torch.randn_like(x["v"]), {name: t.detach().requires_grad_() for name, t in x.items()}

    def step() -> Tensor:
        out = attend(**leaves)
        torch.autograd.grad(out, list(leaves.values()), upstream)
        return out.detach()

    return step


def _op(function: Callable[..., tuple[Tensor, Tensor]], **options: Any) -> Attend:
    def attend(log_gate: Tensor | None = None, **x: Tensor) -> Tensor:
        return function(**x, **({} if log_gate is None else {"g": log_gate}), scale=1.0, **options)[0]

    return attend


def _cu_seqlens(job: Job) -> Tensor:
    return torch.tensor(job.bounds, dtype=torch.int32, device="cuda")


def _map(layer: Layer) -> str:
    return "elu" if layer.elu else "identity"
