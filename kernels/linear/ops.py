"""Linear attention's kernels as PyTorch operators, so that autograd and torch.compile can use them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..common.call import SCHEMA, Call
from ..common.decode import decode
from ..common.replay import replayed
from .backward import Upstream, backward
from .forward import forward
from .normaliser import Saved

# The backward kernels hold a whole row of values in one tile.
WIDEST_TRAINED_VALUES = 128


def linear(x: Call, needs_grad: bool) -> tuple[Tensor, Tensor, Tensor]:
    """(out, S, z)."""
    if not needs_grad:
        return _infer_op(*x) if x.traced else replayed(_infer, x)
    train = _train_op if x.traced else _Train.apply
    if x.v.shape[3] <= WIDEST_TRAINED_VALUES:
        return train(*x)[:3]
    parts = []
    for first in range(0, x.v.shape[3], WIDEST_TRAINED_VALUES):
        columns = slice(first, first + WIDEST_TRAINED_VALUES)
        S = None if x.S is None else x.S[..., columns].contiguous()
        parts.append(train(*x._replace(v=x.v[..., columns], S=S)))
    outs, states, sums, *_ = zip(*parts, strict=True)
    return torch.cat(outs, dim=3), torch.cat(states, dim=3), sums[0]


def _infer(x: Call) -> tuple[Tensor | None, ...]:
    return forward(x) if x.q.shape[2] > 1 or x.bounds is not None else decode(x)


def _forward_and_save(x: Call) -> tuple[Tensor | None, ...]:
    extras = _empty_extras(x)
    return *forward(x, *extras), *extras


def _empty_extras(x: Call) -> tuple[Tensor | None, Tensor | None]:
    """(remainder, denominators), where the backward pass needs them.

    A gate can put nearly all weight on one value. The gradient then rests on the small difference between
    that value and the output, which rounding the output to half precision would spoil.
    """
    if not x.normalize:
        return None, None
    v, rounded = x.v, x.gate is not None and x.v.dtype != torch.float32
    return v.new_empty(v.shape) if rounded else None, v.new_empty(v.shape[:3], dtype=torch.float32)


def _train(*fields: Any) -> tuple[Tensor, ...]:
    x = Call(*fields)
    return _or_empty(replayed(_forward_and_save, x), x.v)


def _gradients(*fields: Any) -> tuple[Tensor, ...]:
    x, saved, up = _regrouped(fields)
    dq, dk, dv, dg, dS, dz = replayed(backward, x, saved, up)
    if x.gate is not None and dg is not None:
        dg = (dg if x.gate.ndim == 4 else dg.sum(-1)).to(x.gate.dtype)
    return _or_empty((dq, dk, dv, dg, dS, dz), x.v)


def _regrouped(fields: tuple[Any, ...]) -> tuple[Call, Saved, Upstream]:
    *call, out, remainder, denominators, do, dS, dz, to_gate = fields
    saved = Saved(out, *(x if x.numel() else None for x in (remainder, denominators)))
    dS, dz = (None if x is None else x.contiguous() for x in (dS, dz))
    return Call(*call), saved, Upstream(do, dS, dz, to_gate)


def _or_empty(results: tuple[Tensor | None, ...], v: Tensor) -> tuple[Tensor, ...]:
    """An operator cannot return None, so a tensor of size 0 stands for it."""
    return tuple(v.new_empty(0) if x is None else x for x in results)


def _operator(name: str, function: Callable[..., Any], results: int, more: str = "") -> Any:
    schema = f"({SCHEMA}{more}) -> ({', '.join(['Tensor'] * results)})"
    return torch.library.custom_op(f"linlens::{name}", function, mutates_args=(), schema=schema)


_infer_op = _operator("attention", lambda *fields: replayed(_infer, Call(*fields)), 3)
_train_op = _operator("attention_train", _train, 5)
_BACKWARD = (
    ", Tensor out, Tensor remainder, Tensor denominators, Tensor d_out, Tensor? dS, Tensor? dz, bool to_gate"
)
_gradients_op = _operator("attention_backward", _gradients, 6, _BACKWARD)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, phi, normalize, chunk = inputs
    out, _, _, remainder, denominators = output
    ctx.options = phi, normalize, chunk
    ctx.save_for_backward(*tensors, out, remainder, denominators)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, do: Tensor | None, dS: Tensor | None, dz: Tensor | None, *_: Any) -> tuple:
    *tensors, out, remainder, denominators = ctx.saved_tensors
    do, needed = torch.zeros_like(out) if do is None else do, Call(*ctx.needs_input_grad)
    # Under create_graph the operator is what refuses a second derivative.
    direct = type(do) is Tensor and not (torch.compiler.is_compiling() or torch.is_grad_enabled())
    dq, dk, dv, dg, dS, dz = (_gradients if direct else _gradients_op)(
        *tensors, *ctx.options, out, remainder, denominators, do, dS, dz, needed.gate
    )
    gradients = Call(dq, dk, dv, gate=dg, S=dS, z=dz)
    return tuple(x if need else None for x, need in zip(gradients, needed, strict=True))


_train_op.register_autograd(_differentiate, setup_context=_save)


class _Train(torch.autograd.Function):
    """`_train_op` without the operator's dispatch."""

    @staticmethod
    def forward(ctx: Any, *fields: Any) -> tuple[Tensor, ...]:
        output = _train(*fields)
        _save(ctx, fields, output)
        return output

    backward = staticmethod(_differentiate)


@_infer_op.register_fake
def _infer_shapes(*fields: Any) -> tuple[Tensor, ...]:
    x = Call(*fields)
    return x.v.new_empty(x.v.shape), *x.empty_state()


@_train_op.register_fake
def _train_shapes(*fields: Any) -> tuple[Tensor, ...]:
    x = Call(*fields)
    return _or_empty((*_infer_shapes(*fields), *_empty_extras(x)), x.v)


@_gradients_op.register_fake
def _gradient_shapes(*fields: Any) -> tuple[Tensor, ...]:
    x, _, up = _regrouped(fields)
    like = (x.q, x.k, x.v, x.gate if up.to_gate else None)
    return _or_empty((*(t if t is None else t.new_empty(t.shape) for t in like), *x.empty_state()), x.v)
