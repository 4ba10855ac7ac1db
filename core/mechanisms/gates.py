"""Gates and β as one value, and the only place that makes it for a row."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from .table import Mechanism


class Gates(NamedTuple):
    log_gate: Tensor | None = None  # [B, H, N]
    beta: Tensor | None = None  # [B, H, N]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Gates":
        return Gates(*(None if x is None else change(x) for x in self))


def gates_for(m: Mechanism, k: Tensor, constant: Gates, by_token: Gates) -> Gates:
    """Of the two kinds that an experiment offers, the parts that the row takes, at the size of the keys."""
    log_gate = m.gate and (constant if m.gate == "constant" else by_token).log_gate
    beta = m.beta and (constant if m.beta == "constant" else by_token).beta
    return Gates(log_gate, beta).map(lambda x: x.expand(k.shape[:3]).contiguous())
