"""Gates and β as one value, and the only place that makes it for a row."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..attention.state import working_dtype
from .table import SPREAD, Mechanism


class Gates(NamedTuple):
    log_gate: Tensor | None = None  # [B, H, N], or [B, H, N, F] for a gate on each feature
    beta: Tensor | None = None  # [B, H, N]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Gates":
        return Gates(*(None if x is None else change(x) for x in self))


def gates_for(m: Mechanism, k: Tensor, constant: Gates, by_token: Gates) -> Gates:
    """Of the two kinds that an experiment offers, the parts that the row takes, at the size of the keys."""
    log_gate = m.gate and (constant if m.gate == "constant" else by_token).log_gate
    beta = m.beta and (constant if m.beta == "constant" else by_token).beta
    if m.own_gate:
        log_gate = m.own_gate(k.to(working_dtype(k)))
    if m.gate == "feature" and log_gate is not None and log_gate.ndim < 4:
        powers = torch.linspace(-1, 1, m.features(k.shape[3]), dtype=log_gate.dtype, device=k.device)
        log_gate = log_gate.expand(k.shape[:3])[..., None] * SPREAD**powers
    return Gates(log_gate, beta).map(lambda x: x.expand(*k.shape[:3], *x.shape[3:]).contiguous())
