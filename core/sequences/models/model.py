"""A pretrained language model whose attention is ours to watch or replace."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...runs import InputError, Progress, Working
from ...runs.background import Report, in_background
from ..sequence import Layer
from . import NO_ATTENTION
from .handover import Watcher, watcher
from .tokens import Reader

Attend = Callable[[int, Layer], Tensor]  # a layer and its number to its output, [B, H, N, Dv]


class _Enough(BaseException):
    """Ends a forward pass once the last layer that is wanted has been seen."""


@dataclass(frozen=True)
class LanguageModel:
    reader: Reader
    net: Any
    device: torch.device
    taps: int | None = None  # of its linear layers' convolution; None if it has no linear layer
    refusal: str | None = None  # why its layers cannot be watched. It gives its own logits all the same

    @property
    def name(self) -> str:
        return self.reader.files.name

    @property
    def config(self) -> Any:
        return self.net.config.get_text_config()

    @property
    def layers(self) -> int:
        """Those with attention. Nemotron-H also calls each MLP a layer."""
        kinds = getattr(self.config, "layer_types", None) or ()
        return self.config.num_hidden_layers - sum(kind in NO_ATTENTION for kind in kinds)

    @property
    def heads(self) -> int:
        return self.config.num_attention_heads

    @property
    def vocabulary(self) -> int:
        return self.net.get_input_embeddings().num_embeddings

    @property
    def usable_ids(self) -> int:
        """How many token ids both the net and its tokenizer know: either may have more than the other."""
        return min(self.vocabulary, self.reader.tokenizer.get_vocab_size())

    def logits(
        self, ids: Tensor, attend: Attend | None, progress: Progress, last: int = 0
    ) -> Working[Tensor]:
        """[B, last or N, vocabulary] for `ids` [B, N], with any `attend` as every layer's attention."""

        def work(report: Report) -> Tensor:
            watching = attend and self._watcher(attend, report, progress)
            return self.forward(ids, watching, logits_to_keep=last).logits[:, -last:]

        return in_background(work, progress)

    def capture(self, ids: Tensor, progress: Progress, layers: int | None = None) -> Working[list[Layer]]:
        """The first `layers` layers, or all."""
        seen: list[Layer] = []

        def watch(_: int, layer: Layer) -> Tensor:
            q, k, v = (x.contiguous() for x in (layer.q, layer.k, layer.v))
            taps = self.taps if self.taps and layer.gates.log_gate is not None else 1
            seen.append(replace(layer, q=q, k=k, v=v, taps=taps))
            if len(seen) == (layers or self.layers):
                raise _Enough
            return layer.output()

        with suppress(_Enough):
            yield from self.logits(ids, watch, progress, last=1)
        return seen

    @torch.no_grad()
    def forward(self, ids: Tensor, watching: Watcher | None, **options: Any) -> Any:
        if int(ids.max()) >= self.vocabulary:
            raise InputError(f"the tokenizer of {self.name} makes tokens that its model does not have")
        watcher.set(watching)  # this thread lives for one pass or one load, so nothing else can see it
        return self.net(ids.to(self.device), use_cache=False, **options)

    def _watcher(self, attend: Attend, report: Report, progress: Progress) -> Watcher:
        numbers = iter(range(self.layers))

        def next_layer(layer: Layer) -> Tensor:
            number = next(numbers)
            known = progress.fraction is not None
            report(progress if known else Progress(progress.message, number / self.layers))
            return attend(number, layer)

        return Watcher(next_layer)
