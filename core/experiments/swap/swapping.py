"""Replacing softmax in some of a model's heads."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...mechanisms.table import MECHANISMS, SOFTMAX
from ...runs import InputError, Row, Working
from ...sequences.heads import INDUCTION, Heads, head_names, named_heads
from ...sequences.models.model import LanguageModel
from ...sequences.models.text import induction_probe
from ...sequences.sequence import Layer
from ..model_options import ModelConfig
from ..sharpness.heads import target_weight

INDUCTION_HEADS = 6

# (layer, q, k, v) of the swapped heads -> their output, and the backend that computed it
Replacement = Callable[[int, Tensor, Tensor, Tensor], tuple[Tensor, str]]


@dataclass
class Swap:
    """A model's attention, with `replacement` in `heads` and its own softmax in the rest."""

    heads: Heads
    replacement: Replacement
    backends: set[str] = field(default_factory=set)

    def __call__(self, number: int, layer: Layer) -> Tensor:
        if not layer.plain:
            cause = "this model has a sliding window shorter than this text"
            raise InputError(f"a swap needs full softmax, but {cause}")
        if number not in self.heads:
            return layer.output()
        chosen, layer = self.heads[number], layer.select(range(layer.heads))
        out = layer.output() if len(chosen) < layer.heads else torch.empty_like(layer.v)
        q, k, v = (x[:, chosen] for x in (layer.q, layer.k, layer.v))
        out[:, chosen], backend = self.replacement(number, q, k, v)
        self.backends.add(backend)
        return out

    @property
    def backend(self) -> str:
        return " + ".join(sorted(self.backends))


def untrained(name: str, config: ModelConfig) -> Replacement:
    """A mechanism of the table, on the q, k and v that the model learned for softmax."""
    rule = MECHANISMS[name].using(gamma=config.gamma, window=config.window, beta=config.beta)

    def replace(layer: int, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, str]:
        step = max(1, 2**24 // (len(q) * rule.head_numbers(*q.shape[2:])))  # heads at a time
        parts = map(Layer, *(x.split(step, dim=1) for x in (q, k, v)))
        return torch.cat([part.attend(rule) for part in parts], dim=1), rule.backend_for(k)

    return replace


def described(model: LanguageModel, heads: Heads, config: ModelConfig) -> Row:
    return {"name": config.model, "swapped": head_names(heads), "heads": model.layers * model.heads}


def choose_heads(model: LanguageModel, spec: str, seed: int) -> Working[Heads]:
    if model.taps:
        cause = f"{model.name} has linear layers already, so see them in sharpness"
        raise InputError(f"{cause}; a swap needs softmax")
    if spec == INDUCTION:
        probe = yield from induction_probe(model.reader, seed, model.device)
        scores = (yield from target_weight(probe, SOFTMAX)).flatten()
        best = scores.topk(min(INDUCTION_HEADS, len(scores))).indices.tolist()
        spec = ",".join(f"{index // model.heads}.{index % model.heads}" for index in best)
    return named_heads(spec, model.layers, model.heads)
