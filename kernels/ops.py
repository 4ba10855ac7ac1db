"""The way in: both rules' kernels as PyTorch operators, so that autograd and torch.compile can use them."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .common.call import SCHEMA, Call, Upstream, laid_out_as
from .common.decode import decode
from .common.replay import replayed
from .gated_delta import forward as delta
from .gradients import gradients
from .linear_attention import forward as linear
from .linear_attention.normaliser import Saved

Results = tuple[Tensor, Tensor, Tensor | None]  # out, S, and z unless the rule is delta

# The ungated backward kernels hold a whole row of values in one tile.
WIDEST_TRAINED_VALUES = 128


def attend(x: Call, needs_grad: bool) -> Results:
    readers = x.q.shape[1] // x.state_heads
    if readers < 2 or (not needs_grad and _is_step(x)):
        return _attend(x, needs_grad)
    # Where several heads of q read one state, a walk keeps it once for each. They share k and v in L2.
    S, z = (None if t is None else t.repeat_interleave(readers, 1) for t in (x.S, x.z))
    out, S, z = _attend(x._replace(S=S, z=z), needs_grad)
    return out, S[:, ::readers].contiguous(), None if z is None else z[:, ::readers].contiguous()


def _attend(x: Call, needs_grad: bool) -> Results:
    if not needs_grad:
        return _present(_infer_op(*x)) if x.traced else replayed(_infer, x)
    if x.v.shape[3] <= WIDEST_TRAINED_VALUES or x.gate is not None or x.beta is not None:
        return _present(_train_op(*x)[:3]) if x.traced else _Train.apply(*x)
    parts = []
    for first in range(0, x.v.shape[3], WIDEST_TRAINED_VALUES):
        columns = slice(first, first + WIDEST_TRAINED_VALUES)
        S = None if x.S is None else x.S[..., columns].contiguous()
        parts.append(_attend(x._replace(v=x.v[..., columns], S=S), needs_grad))
    outs, states, sums = zip(*parts, strict=True)
    return x.empty_output().copy_(torch.cat(outs, dim=3)), torch.cat(states, dim=3), sums[0]


def _is_step(x: Call) -> bool:
    return x.q.shape[2] == 1 and x.bounds is None


def _infer(x: Call) -> Results:
    return decode(x) if _is_step(x) else linear.forward(x) if x.beta is None else delta.forward(x)


def _forward_and_save(x: Call) -> tuple[Tensor | None, ...]:
    """(out, S, z, remainder, denominators)."""
    extras = _empty_extras(x)
    return *(linear.forward(x, *extras) if x.beta is None else delta.forward(x)), *extras


def _empty_extras(x: Call) -> tuple[Tensor | None, Tensor | None]:
    """(remainder, denominators), where the backward pass needs them.

    A gate can put nearly all weight on one value. The gradient then rests on the small difference between
    that value and the output, which rounding the output to half precision would spoil.
    """
    if not x.normalize:
        return None, None
    rounded, (B, _, N, _) = x.gate is not None and x.v.dtype != torch.float32, x.v.shape
    return x.empty_output() if rounded else None, x.v.new_empty(B, x.heads, N, dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor | None, ...]) -> None:
    x, (out, _, _, *extras) = Call(*inputs), output
    ctx.options = inputs[8:]
    ctx.save_for_backward(*inputs[:8], *((out, *extras) if x.normalize else Saved()))
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, do: Tensor | None, dS: Tensor | None, dz: Tensor | None, *_: Any) -> tuple:
    tensors, needed = ctx.saved_tensors, ctx.needs_input_grad
    x, saved = Call(*tensors[:8], *ctx.options), tensors[8:]
    do = x.empty_output().zero_() if do is None else do
    dS, dz = (None if t is None else t.contiguous() for t in (dS, dz if x.beta is None else None))
    up = Upstream(do, dS, dz, Call(*needed).gate is True)
    # Under create_graph the operator is what refuses a second derivative.
    if x.traced or type(do) is not Tensor or torch.is_grad_enabled():
        found = _gradients_op(*x, *saved, *up)
    else:
        found = gradients(x, Saved(*_present(saved)), up)
    return *(gradient if need else None for gradient, need in zip(found, needed, strict=False)), *[None] * 5


class _Train(torch.autograd.Function):
    """`_train_op` without the operator's dispatch."""

    @staticmethod
    def forward(ctx: Any, *fields: Any) -> Results:
        output = replayed(_forward_and_save, Call(*fields))
        _save(ctx, fields, output)
        return output[:3]

    backward = staticmethod(_differentiate)


def _operator(
    name: str, results: int, run: Callable[..., Any], shapes: Callable[..., Any], more: str = ""
) -> Any:
    """`run` and `shapes` take a call and the `more` arguments. `shapes` only allocates what `run` returns."""

    def by_fields(function: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
        def call(*fields: Any) -> tuple[Tensor, ...]:
            x = Call(*fields[: len(Call._fields)])
            return tuple(x.v.new_empty(0) if t is None else t for t in function(x, *fields[len(x) :]))

        return call

    schema = f"({SCHEMA}{more}) -> ({', '.join(['Tensor'] * results)})"
    operator = torch.library.custom_op(f"linlens::{name}", by_fields(run), mutates_args=(), schema=schema)
    operator.register_fake(by_fields(shapes))
    return operator


def _present(results: Iterable[Tensor | None]) -> Any:
    """An operator cannot return None, so a vector stands for it. Nothing else here has one dimension."""
    return tuple(None if t is None or t.ndim == 1 else t for t in results)


def _gradient_shapes(x: Call, *more: Any) -> list[Tensor | None]:
    wanted = x._replace(gate=x.gate if Upstream(*more[3:]).to_gate else None)
    by_token = [None if t is None else laid_out_as(t, t.shape[1]) for t in wanted[:5]]
    return [*by_token, *((None, None) if x.S is None else x.empty_state())]


_infer_op = _operator(
    "attention",
    3,
    lambda x: replayed(_infer, x),
    lambda x: (x.empty_output(), *x.empty_state(x.state_heads if _is_step(x) else x.heads)),
)
_train_op = _operator(
    "attention_train",
    5,
    lambda x: replayed(_forward_and_save, x),
    lambda x: (x.empty_output(), *x.empty_state(), *_empty_extras(x)),
)
_gradients_op = _operator(
    "attention_backward",
    7,
    lambda x, *more: gradients(x, Saved(*_present(more[:3])), Upstream(*more[3:])),
    _gradient_shapes,
    ", Tensor? out, Tensor? remainder, Tensor? denominators"
    ", Tensor d_out, Tensor? dS, Tensor? dz, bool to_gate",
)
_train_op.register_autograd(_differentiate, setup_context=_save)
