"""Any recurrence, token by token:        S_t = write(S_{t-1}, k_t, v_t, …)        o_t = read(S_t, q_t)

Tokens go in blocks of about √N. Training keeps the state before each block, and works out those within it
again on the way back, so it holds some √N states and not N. On a GPU a block is replayed as a CUDA graph.
"""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..runs.device import captured
from .state import Scanned, State, no_autocast, working_dtype

_LEAST_BLOCK = 16  # tokens
_LEAST_REPLAYS = 4  # a capture costs about as much as this many blocks
_MOST_NUMBERS = 2**22  # in the copies of a state that several queries read at once


class Step(NamedTuple):
    write: Callable[..., Tensor]
    read: Callable[[Tensor, Tensor], Tensor] | None
    names: tuple[str, ...]  # of the numbers that `write` takes


def read(step: Step, S: Tensor, q: Tensor) -> Tensor:
    """S [..., D, Dv] and queries [..., M, D] to [..., M, Dv]."""
    q = q.to(S.dtype)
    if step.read is None or not q.numel():
        return q @ S
    parts = q.split(max(1, _MOST_NUMBERS // S.numel()), -2)
    return torch.cat([step.read(S.unsqueeze(-3).expand(*x.shape, S.shape[-1]), x) for x in parts], -2)


def _forward(step: Step, S: Tensor, *tokens: Tensor) -> tuple[Tensor, ...]:
    """`tokens` are q [B, H, n, group, D], k, v and the numbers."""
    outs = []
    for q, k, v, *numbers in zip(*(x.unbind(2) for x in tokens), strict=True):
        S = step.write(S, k, v, **dict(zip(step.names, numbers, strict=True)))
        outs.append(read(step, S, q))
    return torch.stack(outs, 2), S


def _backward(step: Step, d_out: Tensor, d_S: Tensor, *given: Tensor) -> tuple[Tensor, ...]:
    """The gradients of what `_forward` was `given`."""
    with torch.enable_grad():
        given = tuple(x.detach().requires_grad_() for x in given)
        out, S = _forward(step, *given)
        return torch.autograd.grad((out * d_out).sum() + (S * d_S).sum(), given, materialize_grads=True)


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Step, S: Tensor, *tokens: Tensor) -> tuple[Tensor, Tensor]:
        training, N = any(ctx.needs_input_grad), tokens[0].shape[2]
        size = max(_LEAST_BLOCK, 2 ** math.ceil(math.log2(N) / 2)) if training else 2 * _LEAST_BLOCK
        ctx.size, ctx.step, starts, outs = size, step, [], []
        for block in zip(*(x.split(size, 2) for x in tokens), strict=True):
            starts += [S] * training
            out, S = _run(_forward, step, N // size * (block[0].shape[2] == size), S, *block)
            outs.append(out)
        ctx.save_for_backward(*tokens, *starts)
        ctx.count = len(tokens)
        return torch.cat(outs, 2), S

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, d_S: Tensor) -> tuple[Tensor | None, ...]:
        saved, size, found = ctx.saved_tensors, ctx.size, []
        pieces = (x.split(size, 2) for x in (d_out, *saved[: ctx.count]))
        with no_autocast(d_S):
            for S, d_block, *block in list(zip(saved[ctx.count :], *pieces, strict=True))[::-1]:
                alike = d_out.shape[2] // size * (d_block.shape[2] == size)
                d_S, *d_tokens = _run(_backward, ctx.step, alike, d_block, d_S, S, *block)
                found.append(d_tokens)
        return None, d_S, *(torch.cat(parts[::-1], 2) for parts in zip(*found, strict=True))


def _run(work: Callable[..., Any], step: Step, alike: int, *given: Tensor) -> Sequence[Tensor]:
    """One of `alike` blocks of its size. Inside someone else's capture, the loop becomes part of that."""
    if alike < _LEAST_REPLAYS or not given[0].is_cuda or torch.cuda.is_current_stream_capturing():
        return work(step, *given)
    dtype, device = given[0].dtype, given[0].device
    user = threading.get_ident(), torch.cuda.current_stream(device), torch.is_inference_mode_enabled()
    return _graph(work, step, tuple(x.shape for x in given), dtype, device, user)(*given)


@lru_cache(8)
def _graph(
    work: Callable[..., Any], step: Step, shapes: Any, dtype: torch.dtype, device: torch.device, user: Any
) -> Callable[..., Sequence[Tensor]]:
    """`work` without its launches. A graph has one set of buffers, so each `user` gets its own."""
    chance = torch.Generator(device)  # the default one is the caller's, and refuses during any capture
    inputs, outputs = [torch.rand(x, generator=chance, dtype=dtype, device=device) for x in shapes], []
    try:
        with torch.cuda.device(device):
            graph = captured(lambda: outputs.append(work(step, *inputs)), 1, device)
    except (RuntimeError, ValueError) as error:
        warnings.warn(f"this rule's loop cannot be a CUDA graph, and so is slower: {error}", stacklevel=1)
        return partial(work, step)

    def replay(*given: Tensor) -> list[Tensor]:
        for buffer, x in zip(inputs, given, strict=True):
            buffer.copy_(x)
        graph.replay()
        return [x.clone() for x in outputs[-1]]

    return replay


@torch.compiler.disable  # or it would unroll every token
def scan(
    step: Step, q: Tensor, k: Tensor, v: Tensor, numbers: Sequence[Tensor], state: State | None, plain: bool
) -> Scanned:
    """q may have a group of heads for each of k's. `plain` is the loop alone, which keeps every state."""
    (B, H, N, D), dtype = k.shape, working_dtype(k)
    S = state.S if state else k.new_zeros(B, H, D, v.shape[3], dtype=dtype)
    if N == 0:
        return v.new_zeros(*q.shape[:3], v.shape[3]), State(S, None)
    tokens = (x.to(dtype) for x in (q.unflatten(1, (H, q.shape[1] // H)).transpose(2, 3), k, v, *numbers))
    with no_autocast(k):
        out, S = (_forward if plain else _Blocks.apply)(step, S, *tokens)
    return out.transpose(2, 3).flatten(1, 2).to(v.dtype), State(S, None)


def weights(step: Step, q: Tensor, k: Tensor, numbers: Sequence[Tensor]) -> Tensor:
    """What each query gets back when one token's value is a unit vector, and all others' are zero.

    D tokens are asked at once, each in its own feature of v, so the state keeps its usual shape.
    """
    B, H, N, D = k.shape
    passes = math.ceil(N / D)
    marks = torch.eye(N, passes * D, dtype=working_dtype(k), device=k.device).view(N, passes, D)
    v = marks.transpose(0, 1).repeat_interleave(B, 0)[:, None].expand(-1, H, -1, -1)
    q, k, *repeated = (torch.cat([x] * passes) for x in (q, k, *numbers))
    out = scan(step, q, k, v, repeated, None, plain=False)[0]
    return torch.cat(out.split(B), 3)[..., :N]
