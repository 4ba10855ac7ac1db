"""Going through all heads of a sequence, a few at a time so that their weights stay small.

Here and in the survey, a rule of None stands for each layer's own.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ...mechanisms.rule import Rule
from ...runs import Progress, Working
from ...sequences.sequence import Layer, Sequence
from .measures import normalised

_BATCH_NUMBERS = 2**21


def head_batches(sequence: Sequence, rule: Rule | None, length: int) -> Iterator[tuple[float, Layer]]:
    """The heads in order, each batch with the fraction done."""
    for index, layer in enumerate(sequence.layers):
        numbers = layer.rule(rule).head_numbers(length, max(layer.dim, layer.v.shape[3]))
        per_head = len(layer.q) * max(length**2, numbers)
        step, heads = max(1, _BATCH_NUMBERS // per_head), range(layer.heads)
        for first in heads[::step]:
            done = (index + first / len(heads)) / len(sequence.layers)
            yield done, layer.select(heads[first : first + step], length)


def target_weight(sequence: Sequence, rule: Rule | None, scale: float = 1.0) -> Working[Tensor]:
    """[layers, heads]: the mean weight that the sequence's asking queries put on their targets."""
    assert sequence.targets is not None
    queries, keys = sequence.targets
    found = []
    for done, heads in head_batches(sequence, rule, sequence.length):
        used = heads.rule(rule)
        yield Progress(f"Scoring recall: {used.label}", done)
        w = normalised(heads.scaled(scale).weights(used)[:, :, queries]).nan_to_num(0.0)
        spans = [w[:, :, i, key : key + heads.taps].sum(2) for i, key in enumerate(keys)]
        found.append(torch.stack(spans, 2).mean((0, 2)))
    return sequence.by_layer(torch.cat(found).cpu())
