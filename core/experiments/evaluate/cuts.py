"""A trained twin with one layer's attention switched off, or cut to a window. It is not trained again."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from ...mechanisms.rule import Attended, Gates, Rule
from ...mechanisms.table import WINDOW
from ...sequences.twins.store import Twin


class Windowed:
    """A rule that keeps only its weights on the newest tokens. Weights that summed to 1 do so again.

    For a state, that is the same as emptying it a window before each token.
    """

    def __init__(self, rule: Rule, window: int) -> None:
        self._rule, self._window = rule, window

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rule, name)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, memory: None = None) -> Attended:
        starts = range(0, q.shape[2], self._window)
        return torch.cat([self._block(q, k, v, gates, start) for start in starts], 2), None

    def _block(self, q: Tensor, k: Tensor, v: Tensor, gates: Gates, start: int) -> Tensor:
        near = slice(max(0, start - self._window), start + self._window)
        w = self._rule.weights(q[:, :, near], k[:, :, near], gates.map(lambda x: x[:, :, near]))
        w = w.triu(1 - self._window)[:, :, start - near.start :]
        w = w / w.sum(3, keepdim=True).clamp(min=1e-30) if self._rule.row_sum == 1 else w
        return w.to(v.dtype) @ v[:, :, near]


def cuts(twin: Twin) -> Iterator[tuple[dict[str, Any], Twin]]:
    """Each cut of each layer, if the twin is a hybrid."""
    rules = twin.net.shape.rules
    for layer, rule in enumerate(rules if len(set(rules)) > 1 else ()):
        for cut in ("window", "off"):
            attention = (net := deepcopy(twin.net)).layers[layer].attention
            if cut == "off":
                attention.out.weight.zero_()
            else:
                attention.rule = cast(Rule, Windowed(attention.rule, WINDOW))
            said = {"layer": layer, "rule": rule.name, "cut": cut}
            yield said, replace(twin, net=net, key=(*twin.key, layer, cut))
