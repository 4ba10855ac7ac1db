"""Queries, keys and values of a real model: on the user's text, and on random tokens read twice."""

import torch
from torch import Tensor

from ...runs import Progress, Working
from ..labels import Tokens, last_answer
from ..sequence import PROBE_LENGTH, PROBE_TRIALS, Sequence, copied, keep, recall
from .loading import load_model
from .model import LanguageModel
from .tokens import Reader


def encode(reader: Reader, tokens: Tokens, device: torch.device) -> Working[Sequence]:
    key = ("text", reader.files.folder, tokens.ids, device)
    if known := recall(key):
        return known
    model, reading = (yield from load_model(reader, device)), Progress(f"Reading {len(tokens.ids):,} tokens")
    layers = yield from model.capture(torch.tensor([tokens.ids]), reading)
    return keep(Sequence(key, layers, last_answer(tokens.ids)))


def induction_probe(reader: Reader, seed: int, device: torch.device) -> Working[Sequence]:
    key = ("probe", reader.files.folder, seed, device)
    if known := recall(key):
        return known
    model = yield from load_model(reader, device)
    n = min(PROBE_LENGTH, reader.most_repeated)
    ids = repeated_tokens(model, n, PROBE_TRIALS, torch.Generator().manual_seed(seed))
    layers = yield from model.capture(ids, Progress("Looking for induction heads"))
    return keep(Sequence(key, layers, copied(n)))


def repeated_tokens(model: LanguageModel, n: int, trials: int, generator: torch.Generator) -> Tensor:
    """[trials, 1 + 2n]: a start token, n random tokens, and the same n again.

    Heads park spare weight on position 0 and cannot copy from there, so the start token takes that place.
    """
    drawn = torch.randint(model.usable_ids, (trials, 1 + n), generator=generator)
    start = getattr(model.config, "bos_token_id", None)
    if isinstance(start, int) and 0 <= start < model.usable_ids:
        drawn[:, 0] = start
    return torch.cat([drawn, drawn[:, 1:]], dim=1)
