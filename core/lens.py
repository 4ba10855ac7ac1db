"""A registry mechanism, applied to heads that were not trained with it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from linlens.core.experiments import Progress
from linlens.core.measures import shares
from linlens.core.mechanisms import MECHANISMS, Mechanism, equal_window
from linlens.core.mixing import Mixer
from linlens.core.sequences.background import Working
from linlens.core.sequences.sequence import QKV, Sequence

_BATCH_NUMBERS = 2**21


@dataclass(frozen=True)
class Lens:
    """Tensors are [B, H, N, D]."""

    mixer: Mixer

    @classmethod
    def of(cls, name: str, gamma: float, window: int | None, D: int, Dv: int) -> "Lens":
        return cls(Mixer(MECHANISMS[name], gamma=gamma, window=window or equal_window(D, Dv)))

    @property
    def mechanism(self) -> Mechanism:
        return self.mixer.mechanism

    def weights(self, q: Tensor, k: Tensor) -> Tensor:
        return self.mixer.weights(q, k, self._token_gate(k))

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The real output: from the kernel, where it applies."""
        return self.mixer.attend(q, k, v, self._token_gate(k))

    def cost(self, N: int, D: int) -> int:
        """Roughly the multiplications in one head's `weights`."""
        per_weight = max(64, self.mechanism.features(D)) + (N if self.mechanism.rule == "delta" else 0)
        return N * N * per_weight

    def _token_gate(self, k: Tensor) -> Tensor | None:
        """These heads learned no gate, so a fixed direction stands in: γ to the power 2σ(Σk / √D)."""
        if self.mechanism.gate != "token":
            return None
        strength = math.log(max(self.mixer.gamma, 1e-30))
        return 2 * strength * torch.sigmoid(k.sum(-1) * k.shape[-1] ** -0.5)


SOFTMAX = Lens(Mixer(MECHANISMS["softmax"]))


def head_batches(sequence: Sequence, lens: Lens, length: int) -> Iterator[tuple[float, QKV]]:
    """All heads in order, a few at a time so that their weights stay small, with the fraction done."""
    per_head = len(sequence.layers[0][0]) * length * max(length, lens.mechanism.features(sequence.width))
    step, heads = max(1, _BATCH_NUMBERS // per_head), range(sequence.heads)
    for layer in range(len(sequence.layers)):
        for first in heads[::step]:
            done = (layer + first / len(heads)) / len(sequence.layers)
            yield done, sequence.select(layer, heads[first : first + step], length)


def target_weight(sequence: Sequence, lens: Lens, scale: float = 1.0) -> Working[Tensor]:
    """[layers, heads]: the mean share of weight that the sequence's asking queries put on their targets."""
    assert sequence.targets is not None
    queries, keys = sequence.targets
    found = []
    for done, (q, k, _) in head_batches(sequence, lens, sequence.length):
        yield Progress(f"Scoring recall: {lens.mechanism.label}", done)
        share = shares(lens.weights(q * scale, k * scale)[:, :, queries]).nan_to_num(0.0)
        found.append(share[:, :, list(range(len(keys))), keys].mean((0, 2)))
    return torch.cat(found).view(-1, sequence.heads).cpu()
