"""Whether a rule is still the one that a kept run was trained with. Its file may have been edited since."""

import torch

from ..attention.oracle import relative_error
from .rule import Rule

_TOKENS = 96  # more than a chunk holds
_TOLERANCE = 1e-4  # processors round in their own ways


@torch.no_grad()
def fingerprint(rule: Rule, dim: int) -> list[float]:
    """Its last output on fixed inputs, and its mean output."""
    angles = torch.arange(3 * _TOKENS * dim, dtype=torch.float64) ** 2
    q, k, v = angles.sin().float().view(3, 1, 1, _TOKENS, dim) * dim**-0.5
    out = rule.attend(q, k, v, rule.untrained_gates(k))[0][0, 0]
    return torch.cat([out[-1], out.mean(0)]).nan_to_num(0, 0, 0).tolist()


def changed(was: list[float], now: list[float]) -> bool:
    return len(was) != len(now) or not relative_error(torch.tensor(was), torch.tensor(now)) < _TOLERANCE
