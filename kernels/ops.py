"""The way in: both rules' kernels as PyTorch operators, so that autograd and torch.compile can use them."""

from collections.abc import Callable, Iterable
from itertools import islice, zip_longest
from typing import Any

import torch
from torch import Tensor

from .common.call import Call, Gradients, Upstream, laid_out_as
from .common.decode import decode
from .common.replay import replayed
from .gated_delta import passes as delta
from .gated_delta.passes import Kept
from .gradients import gradients
from .linear_attention import forward as linear
from .linear_attention.normaliser import Saved

Results = tuple[Tensor, Tensor, Tensor | None]  # out, S, and z unless the rule is delta

# The ungated backward kernels hold a whole row of values in one tile.
WIDEST_TRAINED_VALUES = 128
# How an operator's schema spells a field's type, where Python's own name for it will not do.
_SCHEMA_TYPES = {Tensor | None: "Tensor?", int | None: "SymInt?"}


def attend(x: Call, needs_grad: bool) -> Results:
    heads = x.q.shape[1]
    if heads <= x.v.shape[1] or heads <= x.k.shape[1] or (not needs_grad and _is_step(x)):
        return _attend(x, needs_grad)
    # Where several heads of q read one state, a walk keeps it once for each. They share k and v in L2.
    readers = heads // x.state_heads
    S, z = (None if t is None else t.repeat_interleave(readers, 1) for t in (x.S, x.z))
    out, S, z = _attend(x._replace(S=S, z=z), needs_grad)
    return out, S[:, ::readers].contiguous(), None if z is None else z[:, ::readers].contiguous()


def _attend(x: Call, needs_grad: bool) -> Results:
    if not needs_grad:
        return _present(_infer_op(*x)) if x.traced else replayed(_infer, x)
    if x.v.shape[3] <= WIDEST_TRAINED_VALUES or x.gate is not None or x.beta is not None:
        if not x.traced:
            return _Train.apply(*x)
        out, S, z, *_ = _present(_train_op(*x))
        return out, S, z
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
    return (
        decode(x) if _is_step(x) else linear.forward(x) if x.beta is None else (*delta.forward(x)[:2], None)
    )


def _forward_and_save(x: Call) -> tuple[Tensor | None, ...]:
    """(out, S, z, remainder, denominators, *kept)."""
    extras = _empty_extras(x)
    if x.beta is None:
        return *linear.forward(x, *extras), *extras, *Kept()
    out, S, kept = delta.forward(x)
    return out, S, None, *extras, *kept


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
    x, (out, _, _, *more) = Call(*inputs), output
    ctx.options = {name: getattr(x, name) for name in ("phi", "normalize", "chunk", "scale", "eps")}
    out = out if x.normalize else None
    ctx.save_for_backward(out, *more, x.q, x.k, x.v, x.gate, x.beta, x.S, x.z, x.bounds)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, do: Tensor | None, dS: Tensor | None, dz: Tensor | None, *_: Any) -> tuple:
    tensors = iter(ctx.saved_tensors)
    saved = Saved(*_present(islice(tensors, len(Saved._fields))))
    kept = Kept(*_present(islice(tensors, len(Kept._fields))))
    x, needed = Call(*tensors, **ctx.options), Call(*ctx.needs_input_grad)
    do = x.empty_output().zero_() if do is None else do
    dS, dz = (None if t is None else t.contiguous() for t in (dS, dz if x.beta is None else None))
    up = Upstream(do, dS, dz, needed.gate is True)
    # Under create_graph the operator is what refuses a second derivative.
    through_operator = x.traced or type(do) is not Tensor or torch.is_grad_enabled()
    found = _gradients_op(*x, *saved, *kept, *up) if through_operator else gradients(x, saved, kept, up)
    return tuple([gradient if need else None for gradient, need in zip_longest(found, needed)])


class _Train(torch.autograd.Function):
    """`_train_op` without the operator's dispatch."""

    @staticmethod
    def forward(ctx: Any, *fields: Any) -> Results:
        out, S, z, *_ = output = replayed(_forward_and_save, Call(*fields))
        _save(ctx, fields, output)
        return out, S, z

    backward = staticmethod(_differentiate)


def _operator(
    name: str, results: int, run: Callable[..., Any], shapes: Callable[..., Any], *more: Any
) -> Any:
    """`run` and `shapes` take a `Call` and the named tuples `more`; the operator takes all their fields.

    `shapes` only allocates what `run` returns.
    """
    kinds = (Call, *more)

    def by_fields(function: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
        def call(*fields: Any) -> tuple[Tensor, ...]:
            rest = iter(fields)
            x, *others = [kind._make(islice(rest, len(kind._fields))) for kind in kinds]
            return tuple([x.v.new_empty(0) if t is None else t for t in function(x, *others)])

        return call

    typed = [each for kind in kinds for each in kind.__annotations__.items()]
    arguments = ", ".join(f"{_SCHEMA_TYPES.get(of) or of.__name__} {field}" for field, of in typed)
    schema = f"({arguments}) -> ({', '.join(['Tensor'] * results)})"
    operator = torch.library.custom_op(f"linlens::{name}", by_fields(run), mutates_args=(), schema=schema)
    operator.register_fake(by_fields(shapes))
    return operator


def _present(results: Iterable[Tensor | None]) -> Any:
    """An operator cannot return None, so a vector stands for it. Nothing else here has one dimension."""
    return tuple(None if t is None or t.ndim == 1 else t for t in results)


def _gradient_shapes(x: Call, saved: Saved, kept: Kept, up: Upstream) -> Gradients:
    wanted = x._replace(gate=x.gate if up.to_gate else None).by_token
    S, z = (None, None) if x.S is None else x.empty_state()
    return Gradients(**{name: laid_out_as(t, t.shape[1]) for name, t in wanted.items()}, S=S, z=z)


_infer_op = _operator(
    "attention",
    3,
    lambda x: replayed(_infer, x),
    lambda x: (x.empty_output(), *x.empty_state(x.state_heads if _is_step(x) else x.heads)),
)
_train_op = _operator(
    "attention_train",
    5 + len(Kept._fields),
    # Whether there are cuts depends on the length, so keeping them would make a graph for each range of it.
    lambda x: (*replayed(_forward_and_save, x)[:-2], None, None),
    lambda x: (
        x.empty_output(),
        *x.empty_state(),
        *_empty_extras(x),
        *(Kept() if x.beta is None else delta.kept_of(x, delta.chunks_for(x))),
    ),
)
_gradients_op = _operator("attention_backward", 7, gradients, _gradient_shapes, Saved, Kept, Upstream)
_train_op.register_autograd(_differentiate, setup_context=_save)
