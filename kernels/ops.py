"""The kernels as PyTorch operators, so that autograd, torch.compile and CUDA graphs can use them."""

from typing import Any

import torch
from torch import Tensor

from linlens.kernels import decode, delta
from linlens.kernels.backward import backward
from linlens.kernels.forward import forward
from linlens.kernels.launch import Problem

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
        # An operator's dispatch costs more host time than the launch, so it is used only where it is needed.
        run = _infer_op if _traced(q) else _infer
        return run(q, k, v, gate, S, z, bounds, phi, normalize, chunk)
    if v.shape[3] <= WIDEST_TRAINED_VALUES:
        return _train(q, k, v, gate, S, z, bounds, phi, normalize, chunk)[:3]
    values = v.split(WIDEST_TRAINED_VALUES, dim=3)
    states = (
        [None] * len(values) if S is None else [x.contiguous() for x in S.split(WIDEST_TRAINED_VALUES, 3)]
    )
    parts = [
        _train(q, k, v_i, gate, S_i, z, bounds, phi, normalize, chunk)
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
    p = Problem.of(q, v, gate, bounds, phi, normalize, chunk)
    if p.N > 1 or bounds is not None:
        return forward(p, q, k, v, gate, S, z)
    out, S, z = decode.step(p, q, k, v, gate, S, z)
    assert z is not None
    return out, S, z


def _delta(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor | None, S: Tensor | None, chunk: int | None
) -> tuple[Tensor, Tensor]:
    p = Problem.of(q, v, gate, chunk=chunk)
    if p.N > 1:
        return delta.forward(p, q, k, v, beta, gate, S)
    return decode.step(p, q, k, v, gate, S, None, beta)[:2]


_infer_op = torch.library.custom_op("linlens::attention", _infer, mutates_args=())
_delta_op = torch.library.custom_op("linlens::delta", _delta, mutates_args=())


@torch.library.custom_op("linlens::attention_train", mutates_args=())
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
    extras = _empty_extras(v, gate, normalize)
    p = Problem.of(q, v, gate, bounds, phi, normalize, chunk)
    return *forward(p, q, k, v, gate, S, z, *map(_unless_empty, extras)), *extras


@torch.library.custom_op("linlens::attention_backward", mutates_args=())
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
    p = Problem.of(q, v, gate, bounds, phi, denominators.ndim > 1)
    dS, dz = (None if x is None else x.contiguous() for x in (dS, dz))
    do = do if do.stride(3) == 1 else do.contiguous()  # once, rather than in each of three launches
    saved = out, _unless_empty(remainder), _unless_empty(denominators)
    dq, dk, dv, dg, dS, dz = backward(p, (q, k, v, gate, S, z), saved, (do, dS, dz), gate_needs_grad)
    return dq, dk, dv, q.new_empty(0) if dg is None else dg, dS, dz


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, ctx.phi, _, _ = inputs
    ctx.save_for_backward(*tensors, output[0], *output[3:])
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, do: Tensor | None, dS: Tensor | None, dz: Tensor | None, *_: Any
) -> tuple[Any, ...]:
    saved, needed = ctx.saved_tensors, ctx.needs_input_grad
    do = torch.zeros_like(saved[7]) if do is None else do
    gradients = _gradients(*saved, do, dS, dz, ctx.phi, needed[3])
    return *(x if need else None for x, need in zip(gradients, needed, strict=False)), None, None, None, None


_train.register_autograd(_differentiate, setup_context=_save)


def _empty_extras(v: Tensor, gate: Tensor | None, normalize: bool) -> tuple[Tensor, Tensor]:
    """(remainder, denominators), which the backward pass needs; of size 0 where it does not.

    A gate can put nearly all weight on one value. The gradient then rests on the small difference between
    that value and the output, which rounding the output to half precision would spoil.
    """
    rounded = normalize and gate is not None and v.dtype != torch.float32
    return v.new_empty(v.shape if rounded else 0), v.new_empty(
        v.shape[:3] if normalize else 0, dtype=torch.float32
    )


def _unless_empty(x: Tensor) -> Tensor | None:
    """An operator cannot return None, so a tensor of size 0 stands for it."""
    return x if x.numel() else None


def _empty_state(q: Tensor, v: Tensor, bounds: Tensor | None) -> tuple[Tensor, Tensor]:
    shape = (q.shape[0] if bounds is None else bounds.shape[0] - 1, q.shape[1], q.shape[3])
    return v.new_empty(*shape, v.shape[3], dtype=torch.float32), v.new_empty(shape, dtype=torch.float32)


@_infer_op.register_fake
def _infer_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return v.new_empty(v.shape), *_empty_state(q, v, bounds=rest[3])


@_train.register_fake
def _train_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return *_infer_shapes(q, k, v, *rest), *_empty_extras(v, gate=rest[0], normalize=rest[5])


@_delta_op.register_fake
def _delta_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return v.new_empty(v.shape), _empty_state(q, v, None)[0]


@_gradients.register_fake
def _gradient_shapes(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    dg = gate.new_empty(gate.shape) if rest[-1] else q.new_empty(0)
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape), dg, *_empty_state(q, v, rest[2])
