"""Sequences that need no model. They are drawn on the CPU, so a seed gives the same ones on every device."""

import torch
from torch import Tensor

from .sequence import Layer, Sequence

HEADS = 12


def random_vectors(length: int, dim: int, seed: int, device: torch.device) -> Sequence:
    """Standard normal q, k and v, so that softmax's scores q·k / √D have unit variance."""
    q, k, v = _normal(length, dim, seed).to(device)
    return Sequence(("random", length, dim, seed, device), [Layer(q, k, v)])


def planted_needle(length: int, dim: int, depth: float, seed: int, device: torch.device) -> Sequence:
    """Random vectors, but the last eighth of the queries ask for one earlier key, by being that key."""
    q, k, v = _normal(length, dim, seed).to(device)
    asking = list(range(length - max(1, length // 8), length))
    needle = round(depth * (asking[0] - 1))
    # At length √D the needle's score is √D in every head, where the other scores are about ±1.
    k[:, :, needle] *= dim**0.5 / k[:, :, needle].norm(dim=-1, keepdim=True)
    q[:, :, asking[0] :] = k[:, :, needle, None]
    key = ("needle", length, dim, needle, seed, device)
    return Sequence(key, [Layer(q, k, v)], (asking, [needle] * len(asking)))


def _normal(length: int, dim: int, seed: int) -> Tensor:
    return torch.randn(3, 1, HEADS, length, dim, generator=torch.Generator().manual_seed(seed))
