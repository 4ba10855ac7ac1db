"""Every head at once: the layer × head overview, and the band over heads."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ...mechanisms.rule import Rule
from ...mechanisms.table import SOFTMAX
from ...runs import InputError, Progress, Working
from ...runs.cache import BoundedCache
from ...sequences.sequence import Layer, Sequence
from . import measures
from .heads import head_batches, target_weight
from .source import Source

MOST_TOKENS = 1024
BAND = {"heads_p10": 0.1, "heads_median": 0.5, "heads_p90": 0.9}  # quantiles over heads, by column
_MOST_WORK = 2**36


class Survey(NamedTuple):
    overview: dict[str, Tensor]  # by measure, [layers, heads]
    band: Tensor  # [3, tokens]: quantiles over heads of the effective keys


_surveys: BoundedCache[Survey] = BoundedCache(most_bytes=64 * 2**20, most_entries=512)


def surveyed_length(sequence: Sequence, rules: Collection[Rule | None]) -> int:
    """How many tokens the survey can afford. Attention is causal, so a prefix's weights are exact."""

    def work(n: int) -> int:
        pairs = ((x, x.rule(each)) for x in sequence.layers for each in rules)
        return sum(x.heads * m.weights_work(n, x.dim) for x, m in pairs)

    n = MOST_TOKENS
    while n > 16 and work(min(n, sequence.length)) > _MOST_WORK:
        n //= 2
    if work(min(n, sequence.length)) > 8 * _MOST_WORK:
        cause = f"{sum(layer.heads for layer in sequence.layers):,} heads are too many for these mechanisms"
        raise InputError(f"{cause} at this head dimension; leave the widest out")
    return min(n, sequence.length)


def survey(source: Source, rule: Rule | None, length: int, scale: float, hide_first: bool) -> Working[Survey]:
    sequence, probe = source.sequence, source.probe
    key = (sequence.key, probe and probe.key, rule, length, scale, hide_first)
    if known := _surveys.get(key):
        return known
    parts = []
    for fraction, heads in head_batches(sequence, rule, length):
        used = heads.rule(rule)
        yield Progress(f"Measuring every head: {used.label}", fraction)
        parts.append(dict(_measure(used, heads.scaled(scale), hide_first)))
    joined = {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}  # [all heads, N]
    overview = {name: sequence.by_layer(later_half(x)) for name, x in joined.items()}
    if probe is not None:
        overview["induction"] = yield from target_weight(probe, rule, scale)
    band = joined["effective_keys"].nanquantile(torch.tensor(list(BAND.values())), dim=0)
    size = band.nbytes + sum(x.nbytes for x in overview.values())
    return _surveys.put(key, Survey(overview, band), size)


def later_half(x: Tensor) -> Tensor:
    """The mean over the later half of the queries. The first ones have too few keys to be blurred."""
    return x[..., x.shape[-1] // 2 :].nanmean(-1)


def _measure(rule: Rule, heads: Layer, hide_first: bool) -> Iterator[tuple[str, Tensor]]:
    first = int(hide_first and heads.q.shape[2] > 1)
    baseline = heads.weights(SOFTMAX)
    w = baseline if rule.name == "softmax" else heads.weights(rule)
    p = measures.normalised(w[0, ..., first:])
    yield "effective_keys", measures.effective_keys(p)
    yield "top_weight", measures.top_weight(p)
    yield "divergence", measures.divergence(p, measures.normalised(baseline[0, ..., first:]))
    yield "output_error", measures.output_error(heads.attend(rule), heads.attend(SOFTMAX))[0]
