"""The kernels as PyTorch operators, so that autograd, torch.compile and CUDA graphs can use them.

An operator's dispatch costs more host time than the launches, so a call takes it only while being traced.
"""

from typing import Any

import torch
from torch import Tensor

from linlens.kernels import passes
from linlens.kernels.replay import replayed

# The backward kernels hold a whole row of values in one tile.
WIDEST_TRAINED_VALUES = 128


def linear(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    S: Tensor | None,
    z: Tensor | None,
    bounds: Tensor | None,
    phi: str,
    normalize: bool,
    chunk: int | None,
    needs_grad: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """(out, S, z). S and z are contiguous fp32, and `phi` is one of the maps that the kernels fuse."""
    if not needs_grad:
        run = _infer_op if _traced(q) else _infer
        return run(q, k, v, gate, S, z, bounds, phi, normalize, chunk)
    train = _train_op if _traced(q) else _Train.apply
    if v.shape[3] <= WIDEST_TRAINED_VALUES:
        return train(q, k, v, gate, S, z, bounds, phi, normalize, chunk)[:3]
    values = v.split(WIDEST_TRAINED_VALUES, dim=3)
    states = (
        [None] * len(values) if S is None else [x.contiguous() for x in S.split(WIDEST_TRAINED_VALUES, 3)]
    )
    parts = [
        train(q, k, v_i, gate, S_i, z, bounds, phi, normalize, chunk)
        for v_i, S_i in zip(values, states, strict=True)
    ]
    return torch.cat([x[0] for x in parts], dim=3), torch.cat([x[1] for x in parts], dim=3), parts[0][2]


def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor | None, S: Tensor | None, chunk: int | None
) -> tuple[Tensor, Tensor]:
    """(out, S), without gradients."""
    return (_delta_op if _traced(q) else _delta)(q, k, v, beta, gate, S, chunk)


def _traced(q: Tensor) -> bool:
    return torch.compiler.is_compiling() or type(q) is not Tensor


def _infer(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    S: Tensor | None,
    z: Tensor | None,
    bounds: Tensor | None,
    phi: str,
    normalize: bool,
    chunk: int | None,
) -> tuple[Tensor, Tensor, Tensor]:
    return replayed(passes.infer, (q, k, v, gate, S, z, bounds), (phi, normalize, chunk))


def _delta(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor | None, S: Tensor | None, chunk: int | None
) -> tuple[Tensor, Tensor]:
    return replayed(passes.delta_rule, (q, k, v, beta, gate, S), (chunk,))


def _train(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    S: Tensor | None,
    z: Tensor | None,
    bounds: Tensor | None,
    phi: str,
    normalize: bool,
    chunk: int | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    results = replayed(passes.train, (q, k, v, gate, S, z, bounds), (phi, normalize, chunk))
    return _or_empty(results, v)


def _gradients(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    S: Tensor | None,
    z: Tensor | None,
    bounds: Tensor | None,
    out: Tensor,
    remainder: Tensor,
    denominators: Tensor,
    do: Tensor,
    dS: Tensor | None,
    dz: Tensor | None,
    phi: str,
    gate_needs_grad: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    dS, dz = (None if x is None else x.contiguous() for x in (dS, dz))
    extras = (x if x.numel() else None for x in (remainder, denominators))
    tensors = (q, k, v, gate, S, z, bounds, out, *extras, do, dS, dz)
    dq, dk, dv, dg, dS, dz = replayed(passes.gradients, tensors, (phi, gate_needs_grad))
    if gate is not None and dg is not None:
        dg = (dg if gate.ndim == 4 else dg.sum(-1)).to(gate.dtype)
    return _or_empty((dq, dk, dv, dg, dS, dz), v)


def _or_empty(results: tuple[Tensor | None, ...], v: Tensor) -> Any:
    """An operator cannot return None, so a tensor of size 0 stands for it."""
    return tuple(v.new_empty(0) if x is None else x for x in results)


_infer_op = torch.library.custom_op("linlens::attention", _infer, mutates_args=())
_delta_op = torch.library.custom_op("linlens::delta", _delta, mutates_args=())
_train_op = torch.library.custom_op("linlens::attention_train", _train, mutates_args=())
_gradients_op = torch.library.custom_op("linlens::attention_backward", _gradients, mutates_args=())


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, ctx.phi, _, _ = inputs
    ctx.save_for_backward(*tensors, output[0], *output[3:])
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, do: Tensor | None, dS: Tensor | None, dz: Tensor | None, *_: Any
) -> tuple[Any, ...]:
    saved, needed = ctx.saved_tensors, ctx.needs_input_grad
    do = torch.zeros_like(saved[7]) if do is None else do
    # Under create_graph the operator is what refuses a second derivative.
    run: Any = _gradients_op if _traced(do) or torch.is_grad_enabled() else _gradients
    gradients = run(*saved, do, dS, dz, ctx.phi, needed[3])
    return *(x if need else None for x, need in zip(gradients, needed, strict=False)), None, None, None, None


_train_op.register_autograd(_differentiate, setup_context=_save)


class _Train(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _train(*inputs)
        _save(ctx, inputs, output)
        return output

    backward = staticmethod(_differentiate)


def _empty_state(q: Tensor, v: Tensor, bounds: Tensor | None) -> tuple[Tensor, Tensor]:
    shape = (q.shape[0] if bounds is None else bounds.shape[0] - 1, q.shape[1], q.shape[3])
    return v.new_empty(*shape, v.shape[3], dtype=torch.float32), v.new_empty(shape, dtype=torch.float32)


@_infer_op.register_fake
def _infer_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return v.new_empty(v.shape), *_empty_state(q, v, bounds=rest[3])


@_train_op.register_fake
def _train_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    extras = passes.empty_extras(v, gate=rest[0], normalize=rest[5])
    return _or_empty((*_infer_shapes(q, k, v, *rest), *extras), v)


@_delta_op.register_fake
def _delta_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return v.new_empty(v.shape), _empty_state(q, v, None)[0]


@_gradients_op.register_fake
def _gradient_shapes(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    dg = gate.new_empty(gate.shape) if rest[-1] else v.new_empty(0)
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape), dg, *_empty_state(q, v, rest[2])
