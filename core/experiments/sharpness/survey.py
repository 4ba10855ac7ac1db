"""Every head at once: the layer × head overview, and the band over heads."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from linlens.core import measures
from linlens.core.experiments import Progress
from linlens.core.lens import Lens, head_batches, target_weight
from linlens.core.sequences.background import Working
from linlens.core.sequences.cache import BoundedCache
from linlens.core.sequences.sequence import Sequence
from linlens.core.softmax import softmax_attention, softmax_weights

MOST_TOKENS = 1024
BAND = (0.1, 0.5, 0.9)
_MOST_WORK = 2**36


@dataclass(frozen=True)
class Survey:
    overview: dict[str, Tensor]  # by measure, [layers, heads]
    band: Tensor  # [3, tokens]: quantiles over heads of the effective keys


_surveys: BoundedCache[Survey] = BoundedCache(most_bytes=64 * 2**20, most_entries=512)


def surveyed_length(sequence: Sequence, lenses: list[Lens]) -> int:
    """How many tokens the survey can afford. Attention is causal, so a prefix's weights are exact."""
    heads, n = len(sequence.layers) * sequence.heads, MOST_TOKENS
    while (
        n > 16
        and heads * sum(lens.cost(min(n, sequence.length), sequence.width) for lens in lenses) > _MOST_WORK
    ):
        n //= 2
    return min(n, sequence.length)


def survey(
    sequence: Sequence, probe: Sequence | None, lens: Lens, length: int, scale: float, hide_first: bool
) -> Working[Survey]:
    key = (sequence.key, probe and probe.key, lens, length, scale, hide_first)
    if known := _surveys.get(key):
        return known
    parts = []
    for fraction, (q, k, v) in head_batches(sequence, lens, length):
        yield Progress(f"Measuring every head: {lens.mechanism.label}", fraction)
        parts.append(dict(_measure(lens, q * scale, k * scale, v, hide_first)))
    joined = {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}  # [all heads, N]
    overview = {name: later_half(x).view(-1, sequence.heads) for name, x in joined.items()}
    if probe is not None:
        overview["induction"] = yield from target_weight(probe, lens, scale)
    band = joined["effective_keys"].nanquantile(torch.tensor(BAND), dim=0)
    size = band.nbytes + sum(x.nbytes for x in overview.values())
    return _surveys.put(key, Survey(overview, band), size)


def later_half(x: Tensor) -> Tensor:
    """The mean over the later half of the queries. The first ones have too few keys to be blurred."""
    return x[..., x.shape[-1] // 2 :].nanmean(-1)


def _measure(lens: Lens, q: Tensor, k: Tensor, v: Tensor, hide_first: bool) -> Iterator[tuple[str, Tensor]]:
    first = int(hide_first and q.shape[2] > 1)
    baseline = softmax_weights(q, k)
    w = baseline if lens.mechanism.name == "softmax" else lens.weights(q, k)
    share = measures.shares(w[0, ..., first:])
    yield "effective_keys", measures.effective_keys(share)
    yield "top_weight", measures.top_weight(share)
    yield "divergence", measures.divergence(share, measures.shares(baseline[0, ..., first:]))
    yield "output_error", measures.output_error(lens.attend(q, k, v), softmax_attention(q, k, v))[0]
