"""The models that are asked for facts. All that is needed of one is its logits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import pad

from ...mechanisms.table import MODEL
from ...runs import InputError, Progress, Working
from ...runs.device import provenance
from ...sequences import twins
from ...sequences.twins import scoring, store

# (ids [B, N], M, what to report meanwhile) -> the logits after each of the last M tokens
Predict = Callable[[Tensor, int, Progress], Working[Tensor]]


class Subjects(NamedTuple):
    predictors: dict[str, Predict]  # by the name that rows give each
    tokenizer: Tokenizer
    context: int
    made: dict[str, Any]  # the provenance


def open_subjects(model: str, seed: int, device: torch.device) -> Working[Subjects]:
    if model != twins.ALL and not store.is_twin(model):
        return (yield from _pretrained(model, seed, device))
    loaded = {name: store.load(name, device) for name in (twins.MODELS if model == twins.ALL else [model])}
    names = {name: Path(name).name if name in twins.MODELS else MODEL for name in loaded}
    predictors: dict[str, Predict] = {names[x]: partial(_twin_logits, twin) for x, twin in loaded.items()}
    made, tokenizer = scoring.about(loaded.values(), seed), next(iter(loaded.values())).tokenizer
    return Subjects(predictors, tokenizer, twins.CONTEXT - 1, made | {"model": f"{model}: {made['model']}"})


def _twin_logits(twin: store.Twin, ids: Tensor, last: int, progress: Progress) -> Working[Tensor]:
    yield progress
    return twin.net.logits(twin.net(pad(ids.to(twin.device), (0, 1)))[:, -last:])


def _pretrained(name: str, seed: int, device: torch.device) -> Working[Subjects]:
    # Imported here so that the twins run where the Hugging Face libraries are missing.
    from ...sequences.models.loading import load_any_model
    from ...sequences.models.tokens import open_reader

    reader = yield from open_reader(name)
    model = yield from load_any_model(reader, device)

    def predict(ids: Tensor, last: int, progress: Progress) -> Working[Tensor]:
        yield progress
        return (yield from model.logits(ids, None, progress, last))

    logits = yield from predict(torch.tensor([[1, 2, 3], [1, 2, 4]]), 3, Progress(f"Checking {name}"))
    if (logits[0, :2] - logits[1, :2]).abs().max() > 1e-4 * logits.abs().max():
        raise InputError(f"{name} is not causal: it would see each answer as it predicts it")
    made = provenance(device, torch.float32, seed, ["torch"], "trained") | {"model": name}
    return Subjects({MODEL: predict}, reader.tokenizer, reader.context, made)
