"""The induction test: a model reads random tokens twice. Does it still copy once heads are swapped?"""

import math

import torch
from torch import Tensor

from ...mechanisms.table import MECHANISMS
from ...runs import InputError, Progress, Result, Row, Steps, Working
from ...runs.device import pick_device, provenance
from ...runs.sampling import scored
from ...sequences.heads import Heads
from ...sequences.models.loading import load_model
from ...sequences.models.model import LanguageModel
from ...sequences.models.text import repeated_tokens
from ...sequences.models.tokens import open_reader
from ..options import beta_used
from ..swap.swapping import Replacement, Swap, choose_heads, described, untrained
from .config import InductionConfig
from .fitting import FittedMap

FIT_LENGTH, FIT_SEQUENCES = 48, 128
_BATCH_TOKENS = 1024
_MOST_FITTING = 600_000  # heads × steps × maps

Examples = dict[int, tuple[Tensor, Tensor]]  # layer -> q and k of its swapped heads


def steps(config: InductionConfig) -> Steps:
    device = pick_device(config.device)
    reader = yield from open_reader(config.model)
    if max(config.lengths) > reader.most_repeated:
        raise InputError(
            f"a length of {max(config.lengths):,} read twice is past the context limit of {reader.context:,} "
            f"for {config.model}; lengths must be at most {reader.most_repeated:,}"
        )
    model = yield from load_model(reader, device)
    heads = yield from choose_heads(model, config.heads, config.seed)
    count = sum(map(len, heads.values()))
    if config.fit and count * config.steps * len(config.features) > _MOST_FITTING:
        raise InputError(
            f"fitting {len(config.features)} maps to {count:,} heads for {config.steps:,} steps is past the "
            f"limit of {_MOST_FITTING:,} for their product"
        )
    trials = {n: math.ceil(config.samples / (n - 1)) for n in sorted(config.lengths)}
    tests = {n: _draw(model, n, count, config.seed, stream=n) for n, count in trials.items()}
    fit_length = min(FIT_LENGTH, reader.most_repeated)
    view = described(model, heads, config) | {"fit_length": fit_length}
    rows: list[Row] = []

    def score(name: str, features: int | None, replacement: Replacement) -> Steps:
        label = f"Fitted map, {features} features" if features else MECHANISMS[name].label
        training = "fitted" if features else "trained" if name == "softmax" else "untrained"
        line = {"mechanism": name, "training": training, "features": features}
        for n, ids in tests.items():
            swap = Swap(heads, replacement)
            right = yield from _predict(model, ids, swap, f"{label}: {n:,} tokens, twice")
            found = scored(right.double().mean(1).tolist(), right.numel())
            rows.append({**line, "length": n, **found, "samples": right.numel(), "backend": swap.backend})
        training = "untrained swap and fitted map" if features else "untrained swap"
        made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows), training)
        made |= {"model": config.model, **beta_used(config.mechanisms, config.beta)}
        yield Result("induction", config.to_dict(), made, list(rows), {"view": view})

    for name in dict.fromkeys(["softmax", *config.mechanisms]):
        yield from score(name, None, untrained(name, config))
    if config.fit:
        ids = _draw(model, fit_length, FIT_SEQUENCES, config.seed, stream=0)
        examples = yield from _examples(model, heads, ids)
        for features in config.features:
            yield from score("fitted", features, (yield from _fit(examples, features, config)))


def _draw(model: LanguageModel, n: int, trials: int, seed: int, stream: int) -> Tensor:
    """Each length, and the fitting, has its own random stream, so no test sequence was fitted on."""
    return repeated_tokens(model, n, trials, torch.Generator().manual_seed(seed + 1_000_003 * (stream + 1)))


def _predict(model: LanguageModel, ids: Tensor, swap: Swap, message: str) -> Working[Tensor]:
    """[trials, n − 1]: whether each token of the repeat, after its first, is the model's top prediction."""
    n = ids.shape[1] // 2
    right: list[Tensor] = []
    for batch in ids.split(max(1, _BATCH_TOKENS // (2 * n))):
        yield Progress(message, sum(map(len, right)) / len(ids))
        logits = yield from model.logits(batch, swap, Progress(message), last=n)
        right.append(logits[:, :-1].argmax(-1).cpu() == batch[:, 1 - n :])
    return torch.cat(right)


def _examples(model: LanguageModel, heads: Heads, ids: Tensor) -> Working[Examples]:
    parts = []
    for done, batch in enumerate(batches := ids.split(8)):
        progress = Progress("Collecting queries and keys to fit to", done / len(batches))
        yield progress
        layers = yield from model.capture(batch, progress, layers=max(heads) + 1)
        parts.append({i: layers[i].select(heads[i]) for i in heads})
    return {i: (torch.cat([p[i].q for p in parts]), torch.cat([p[i].k for p in parts])) for i in heads}


def _fit(examples: Examples, features: int, config: InductionConfig) -> Working[Replacement]:
    generator, maps = torch.Generator().manual_seed(config.seed), {}
    for done, (layer, (q, k)) in enumerate(examples.items()):
        maps[layer] = FittedMap.start(q, features, generator)
        for step, loss in enumerate(maps[layer].fit(q, k, config.steps, generator)):
            if step % 10 == 0:
                message = f"Fitting {features} features to layer {layer}: loss {loss.item():.2f}"
                yield Progress(message, (done + step / config.steps) / len(examples))
    return lambda layer, q, k, v: maps[layer].attend(q, k, v)
