"""Queries, keys and values of a real model: on the user's text, and on random tokens read twice."""

import torch
from torch import Tensor

from linlens.core.experiments import Progress
from linlens.core.sequences.background import Working
from linlens.core.sequences.model import LanguageModel, load_model
from linlens.core.sequences.sequence import Sequence, keep, recall
from linlens.core.sequences.tokens import Reader, Tokens

PROBE_LENGTH, PROBE_TRIALS = 32, 4


def encode(reader: Reader, tokens: Tokens, device: torch.device) -> Working[Sequence]:
    key = ("text", reader.files.folder, tokens.ids, device)
    if known := recall(key):
        return known
    model = yield from load_model(reader, device)
    layers = yield from model.capture(
        torch.tensor([tokens.ids]), Progress(f"Reading {len(tokens.ids):,} tokens")
    )
    return keep(Sequence(key, layers, _last_answer(tokens.ids)))


def _last_answer(ids: tuple[int, ...]) -> tuple[list[int], list[int]] | None:
    """If the text ends on words it has used before: its last position, and the token that followed then."""

    def shared(end: int) -> int:
        return next((n for n in range(min(end + 1, 16)) if ids[end - n] != ids[-1 - n]), min(end + 1, 16))

    best = max(reversed(range(len(ids) - 1)), key=shared, default=None)
    return ([len(ids) - 1], [best + 1]) if best is not None and shared(best) >= 2 else None


def induction_probe(reader: Reader, seed: int, device: torch.device) -> Working[Sequence]:
    """Random tokens, twice. On the repeat, an induction head looks just after each token's first copy."""
    key = ("probe", reader.files.folder, seed, device)
    if known := recall(key):
        return known
    model = yield from load_model(reader, device)
    n = min(PROBE_LENGTH, reader.context // 2)
    ids = repeated_tokens(model, n, PROBE_TRIALS, torch.Generator().manual_seed(seed))
    layers = yield from model.capture(ids, Progress("Looking for induction heads"))
    return keep(Sequence(key, layers, (list(range(n, 2 * n)), list(range(1, n + 1)))))


def repeated_tokens(model: LanguageModel, n: int, trials: int, generator: torch.Generator) -> Tensor:
    """[trials, 2n]: n tokens, all different if the vocabulary allows, and then the same again."""
    size = min(model.vocabulary, model.reader.tokenizer.get_vocab_size())
    # A vocabulary starts with bytes and markers, and ends in tokens that the model has hardly seen.
    low, high = size // 50, max(size // 50 + 2, size * 2 // 5)
    drawn = torch.ones(trials, high - low).multinomial(n, replacement=n > high - low, generator=generator)
    return (low + drawn).repeat(1, 2)
