"""The calls that are timed. Where a line has several kernels to choose from, each is a job."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

from ...attention.softmax import band, sliding
from ...mechanisms.rule import Memory
from . import fla
from .inputs import Inputs
from .plan import Line
from .timing import Context

FUSED_SOFTMAX = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
Sets = list[tuple[Tensor, ...]]


@dataclass(frozen=True)
class Job:
    call: Callable[[int], tuple[Tensor, ...]]  # on the i-th copy of the inputs; the output comes first
    copies: int
    moved_bytes: int  # the least that any implementation reads and writes
    checked: Callable[[tuple[Tensor, ...]], tuple[Tensor, ...]] = lambda got: got
    kept_bytes: int | None = None  # of the state or the cache that a decode step reads
    context: Context = nullcontext


def jobs(line: Line, inputs: Inputs) -> dict[str, Job]:
    """By the name of the kernel."""
    if line.mechanism.fused:
        return _softmax(line, inputs)
    if line.backend == "fla":
        return _fla(line, inputs)
    names = {"torch": "PyTorch", "triton": "Triton" if inputs.q.is_cuda else "Triton interpreter"}
    kernel = names.get(backend := line.rule.backend_for(inputs.k), backend)
    if line.job == "decode":
        return {kernel: _step(line, inputs)}
    rule, gates = line.rule, inputs.gates(line.mechanism)
    job = _sequence(lambda q, k, v: rule.attend(q, k, v, gates)[0], _sets(line, inputs))
    if gates.log_gate is not None and gates.log_gate.ndim == 4:  # as large as the keys, so part of the floor
        passes = 2 if line.job == "train" else 1
        job = replace(job, moved_bytes=job.moved_bytes + passes * gates.log_gate.nbytes)
    return {kernel: job}


def _sets(line: Line, inputs: Inputs, layout: Callable[[Tensor], Tensor] = Tensor.detach) -> Sets:
    """Copies of (q, k, v), or in training of (q, k, v, d_out)."""
    train = line.job == "train"
    tensors = [inputs.q, inputs.k, inputs.v, *([inputs.d_out] if train else [])]
    sets = inputs.copies(*map(layout, tensors), moved=2 * (inputs.q.nbytes + inputs.k.nbytes))
    for each in sets:
        for x in each[:3]:
            x.requires_grad_(train)
    return sets


def _sequence(attend: Attend, sets: Sets) -> Job:
    queries, keys = sets[0][0].nbytes, sets[0][1].nbytes  # the output is as large as q, and v as k
    if not sets[0][0].requires_grad:
        return Job(lambda i: (attend(*sets[i]),), len(sets), 2 * queries + 2 * keys)

    def train(i: int) -> tuple[Tensor, ...]:
        q, k, v, d_out = sets[i]
        out = attend(q, k, v)
        return out.detach(), *torch.autograd.grad(out, (q, k, v), d_out)

    # The backward reads q, k, v and d_out, and writes three gradients.
    return Job(train, len(sets), (2 + 3) * queries + (2 + 4) * keys)


def _fla(line: Line, inputs: Inputs) -> dict[str, Job]:
    s, sets = inputs.shape, _sets(line, inputs, fla.native)
    fla.tune(s.batch, s.heads, s.dim, s.dtype, s.device, line.job == "train")
    return {
        name: replace(_sequence(attend, sets), checked=lambda got: tuple(x.transpose(1, 2) for x in got))
        for name, attend in fla.candidates(inputs.length).items()
    }


def _step(line: Line, inputs: Inputs) -> Job:
    """One token. A cache is preallocated, and writing the new pair into it is left out, in its favour."""
    last = (x[:, :, -1:] for x in (inputs.q, inputs.k, inputs.v))
    q, k, v = (x.clone(memory_format=torch.contiguous_format) for x in last)
    rule, gates = line.rule, inputs.gates(line.mechanism).map(lambda x: x[:, :, -1:].contiguous())
    cached = bool(rule.pair_bytes(k.shape[3], v.shape[3]))
    memory = inputs.memory(line.mechanism, inputs.length - (not cached))
    parts = {name: x.contiguous() for name, x in memory._asdict().items() if isinstance(x, Tensor)}
    kept = sum(x.nbytes for x in parts.values())
    sets = inputs.copies(*parts.values(), moved=2 * kept)
    copies = [memory._replace(**dict(zip(parts, each, strict=True))) for each in sets]
    if cached:
        return _reading(rule.read, q, copies, kept)

    def step(i: int) -> tuple[Tensor, ...]:
        out, after = rule.attend(q, k, v, gates, copies[i])
        return out, after[0]

    return Job(step, len(copies), 2 * (kept + q.nbytes + k.nbytes), lambda got: got[:1], kept)


def _reading(read: Callable[[Tensor, Memory], Tensor], q: Tensor, caches: list[Memory], kept: int) -> Job:
    """A group's queries go in as the tokens of one head, so that any kernel reads their shared cache once."""
    q = q[:, :, 0].unflatten(1, (caches[0][0].shape[1], -1))
    job = Job(lambda i: (read(q, caches[i]),), len(caches), kept + 2 * q.nbytes, kept_bytes=kept)
    return replace(job, checked=lambda got: (got[0].flatten(1, 2)[:, :, None],))


def _repeating(attend: Attend, group: int) -> Attend:
    """For a kernel that takes no groups."""
    if group == 1:
        return attend
    return lambda q, k, v: attend(q, k.repeat_interleave(group, 1), v.repeat_interleave(group, 1))


def _softmax(line: Line, inputs: Inputs) -> dict[str, Job]:
    q, D, group = inputs.q, inputs.shape.dim, inputs.shape.group
    window = min(line.rule.window_for(D, D) or inputs.length, inputs.length)
    kernels = FUSED_SOFTMAX
    if line.job == "decode":
        job = _step(line, inputs)
    elif window == inputs.length:
        causal, sets = partial(sdpa, is_causal=True), _sets(line, inputs)
        native = not q.is_cuda or q.dtype != torch.float32  # on a GPU, no fused kernel takes groups in fp32
        job = _sequence(partial(causal, enable_gqa=group > 1) if native else _repeating(causal, group), sets)
    else:
        job = _sequence(_repeating(partial(sliding, mask=band(window, q)), group), _sets(line, inputs))
        kernels = {"efficient": SDPBackend.EFFICIENT_ATTENTION}  # flash takes no mask
    if not q.is_cuda:
        return {"flash": job}  # the one fused kernel of a CPU, which PyTorch picks by itself
    if D % 8:  # only flash pads the width, and only in half precision
        kernels = {**kernels, "unfused": SDPBackend.MATH}
    return {name: replace(job, context=partial(sdpa_kernel, kernel)) for name, kernel in kernels.items()}
