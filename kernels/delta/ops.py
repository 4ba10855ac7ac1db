"""The delta rule's kernels as a PyTorch operator. It has no backward pass."""

from typing import Any

import torch
from torch import Tensor

from ..common.call import SCHEMA, Call
from ..common.decode import decode
from ..common.replay import replayed
from .forward import delta_forward


def delta_rule(x: Call) -> tuple[Tensor, Tensor]:
    """(out, S)."""
    return _delta_op(*x) if x.traced else replayed(_launch, x)


def _launch(x: Call) -> tuple[Tensor, Tensor]:
    return delta_forward(x) if x.q.shape[2] > 1 else decode(x)[:2]


@torch.library.custom_op("linlens::delta", mutates_args=(), schema=f"({SCHEMA}) -> (Tensor, Tensor)")
def _delta_op(*fields: Any) -> tuple[Tensor, Tensor]:
    return replayed(_launch, Call(*fields))


@_delta_op.register_fake
def _shapes(*fields: Any) -> tuple[Tensor, Tensor]:
    x = Call(*fields)
    return x.v.new_empty(x.v.shape), x.empty_state()[0]
