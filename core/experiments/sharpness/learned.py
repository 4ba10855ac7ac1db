"""What a model's own layers are, and what their learned gates do on this text."""

import math
from typing import Any

import torch
from torch import Tensor

from ...sequences.sequence import Layer, Sequence
from .head import listed


def learned(sequence: Sequence, head: Layer) -> dict[str, Any]:
    """Each layer's mechanism and each head's half-life; and the open head's gate and β at each token."""
    found: dict[str, Any] = {
        "mechanism": [layer.rule(None).name for layer in sequence.layers],
        "window": head.window,
        "taps": head.taps,
        "half_life": listed(sequence.by_layer(torch.cat([half_lives(x).cpu() for x in sequence.layers])), 4),
    }
    if head.gates.log_gate is not None:
        found["forgets"] = listed(-_by_token(head.gates.log_gate)[0].expm1(), 4)
    if head.gates.beta is not None:
        found["beta"] = listed(head.gates.beta[0, 0], 4)
    return found


def half_lives(layer: Layer) -> Tensor:
    """[H]: after how many tokens a gate has left half of a write, at its mean rate. NaN without a gate."""
    if layer.gates.log_gate is None:
        return torch.full((layer.heads,), math.nan)
    rates = -_by_token(layer.gates.log_gate)[:, 1:].mean(1)  # the first token has nothing to forget
    return (math.log(2) / rates).repeat_interleave(layer.heads // len(rates))


def _by_token(log_gate: Tensor) -> Tensor:
    """[H, N]. A gate on each feature counts by its mean."""
    return log_gate[0].mean(2) if log_gate.ndim == 4 else log_gate[0]
