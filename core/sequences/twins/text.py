"""A twin reading the user's text: its tokens, and each layer's q, k, v, gates and β."""

from collections.abc import Hashable

import torch
from tokenizers import Tokenizer
from torch import Tensor

from ...runs.errors import InputError
from ...runs.textfile import tidied
from ..labels import Tokens, last_answer
from ..sequence import Layer, Sequence, keep, recall
from . import CONTEXT
from .net import TAPS
from .store import Twin

START = "[start]"
_PROBE_LENGTH, _PROBE_TRIALS = 32, 4


def tokenize(tokenizer: Tokenizer, text: str, truncate: bool) -> Tokens:
    encoding = tokenizer.encode(text := tidied(text))
    if (total := len(encoding.ids)) == 0:
        raise InputError("the text is empty; type a few words")
    if total > CONTEXT and not truncate:
        raise InputError(
            f"the text has {total:,} tokens, past the twins' limit of {CONTEXT:,}; "
            "shorten it, or turn on truncate (Cut to the context)"
        )
    return Tokens.first(CONTEXT, text, encoding)


@torch.no_grad()
def layers(twin: Twin, ids: Tensor) -> list[Layer]:
    """Of the start token and then ids [B, N]."""
    x, found = twin.net.embed(twin.net.started(ids.to(twin.device))), []
    for block in twin.net.layers:
        q, k, v, gates, _ = block.attention.project(block.attention_norm(x))
        mixer = block.attention.mixer
        q, k, v = (each.contiguous() for each in (q, k, v))
        found.append(Layer(q, k, v, gates, mixer.mechanism, mixer.window, TAPS))
        x = block(x)
    return found


def _sequence(
    twin: Twin, key: Hashable, ids: Tensor, targets: tuple[list[int], list[int]] | None
) -> Sequence:
    return recall(key) or keep(Sequence(key, layers(twin, ids), targets))


def encode(twin: Twin, tokens: Tokens) -> Sequence:
    targets = last_answer((-1, *tokens.ids))
    return _sequence(twin, ("text", twin.key, tokens.ids), torch.tensor([tokens.ids]), targets)


def induction_probe(twin: Twin, seed: int) -> Sequence:
    """Random tokens, twice. On the repeat, an induction head looks just after each token's first copy."""
    n, source = _PROBE_LENGTH, torch.Generator().manual_seed(seed)
    ids = torch.randint(twin.tokenizer.get_vocab_size(), (_PROBE_TRIALS, n), generator=source).repeat(1, 2)
    targets = list(range(n + 1, 2 * n + 1)), list(range(2, n + 2))
    return _sequence(twin, ("probe", twin.key, seed), ids, targets)
