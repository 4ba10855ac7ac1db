"""How a forward pass hands its layers to us. Each thread has its own watcher, so all share one model."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from torch import Tensor

from ..sequence import Layer


class Watcher(NamedTuple):
    # Gives the layer's output, [B, H, N, Dv]. With None, a linear layer runs its own recurrent code.
    attend: Callable[[Layer], Tensor] | None
    # If set, a linear layer passes pairs of outputs here that must agree.
    compare: Callable[[Tensor, Tensor], None] | None = None


watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)  # None leaves the model alone
