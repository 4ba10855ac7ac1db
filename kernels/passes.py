"""Which kernels each kind of call launches. These only allocate and launch; see `replay.py`."""

import torch
from torch import Tensor

from linlens.kernels import decode, delta
from linlens.kernels.backward import backward
from linlens.kernels.forward import forward
from linlens.kernels.launch import Problem

Maybe = Tensor | None


def infer(
    q: Tensor, k: Tensor, v: Tensor, gate: Maybe, S: Maybe, z: Maybe, bounds: Maybe,
    phi: str, normalize: bool, chunk: int | None,
) -> tuple[Maybe, ...]:  # fmt: skip
    """(out, S, z)."""
    p = Problem.of(q, v, gate, bounds, phi, normalize, chunk)
    return (forward if p.N > 1 or bounds is not None else decode.step)(p, q, k, v, gate, S, z)


def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Maybe, S: Maybe, chunk: int | None
) -> tuple[Tensor, Tensor]:
    """(out, S)."""
    p = Problem.of(q, v, gate, chunk=chunk)
    if p.N > 1:
        return delta.forward(p, q, k, v, beta, gate, S)
    return decode.step(p, q, k, v, gate, S, None, beta)[:2]


def train(
    q: Tensor, k: Tensor, v: Tensor, gate: Maybe, S: Maybe, z: Maybe, bounds: Maybe,
    phi: str, normalize: bool, chunk: int | None,
) -> tuple[Maybe, ...]:  # fmt: skip
    """(out, S, z, remainder, denominators)."""
    extras = empty_extras(v, gate, normalize)
    p = Problem.of(q, v, gate, bounds, phi, normalize, chunk)
    return *forward(p, q, k, v, gate, S, z, *extras), *extras


def empty_extras(v: Tensor, gate: Maybe, normalize: bool) -> tuple[Maybe, Maybe]:
    """(remainder, denominators), where the backward pass needs them.

    A gate can put nearly all weight on one value. The gradient then rests on the small difference between
    that value and the output, which rounding the output to half precision would spoil.
    """
    if not normalize:
        return None, None
    rounded = gate is not None and v.dtype != torch.float32
    return v.new_empty(v.shape) if rounded else None, v.new_empty(v.shape[:3], dtype=torch.float32)


def gradients(
    q: Tensor, k: Tensor, v: Tensor, gate: Maybe, S: Maybe, z: Maybe, bounds: Maybe,
    out: Tensor, remainder: Maybe, denominators: Maybe, do: Tensor, dS: Maybe, dz: Maybe,
    phi: str, gate_needs_grad: bool,
) -> tuple[Maybe, ...]:  # fmt: skip
    """Those of (q, k, v, gate, S, z)."""
    p = Problem.of(q, v, gate, bounds, phi, denominators is not None)
    return backward(p, (q, k, v, gate, S, z), (out, remainder, denominators), (do, dS, dz), gate_needs_grad)
