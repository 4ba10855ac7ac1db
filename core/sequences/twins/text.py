"""A twin reading the user's text: its tokens, and each layer's q, k, v, gates and β."""

import torch
from tokenizers import Tokenizer
from torch import Tensor

from ...mechanisms.table import MECHANISMS
from ...runs import Advice, InputError
from ...runs.textfile import tidied
from ...training.net import TAPS
from ..labels import Tokens, last_answer
from ..sequence import PROBE_LENGTH, PROBE_TRIALS, Layer, Sequence, copied, keep, recall
from . import CONTEXT
from .store import Twin

START = "[start]"


def tokenize(tokenizer: Tokenizer, text: str, truncate: bool) -> Tokens:
    encoding = tokenizer.encode(text := tidied(text))
    if (total := len(encoding.ids)) == 0:
        raise InputError("the text is empty; type a few words")
    if total > CONTEXT and not truncate:
        cause = f"the text has {total:,} tokens, past the twins' limit of {CONTEXT:,}; shorten it"
        raise InputError(cause, Advice("turn on", "truncate"))
    return Tokens.first(CONTEXT, text, encoding)


@torch.no_grad()
def layers(twin: Twin, ids: Tensor) -> list[Layer]:
    """Of the start token and then ids [B, N]."""
    x, found = twin.net.embed(twin.net.started(ids.to(twin.device))), []
    for block in twin.net.layers:
        q, k, v, gates, _ = block.attention.project(block.attention_norm(x))
        rule = block.attention.rule
        q, k, v = (each.contiguous() for each in (q, k, v))
        found.append(Layer(q, k, v, gates, MECHANISMS[rule.name], rule.settings.window, TAPS))
        x = block(x)
    return found


def encode(twin: Twin, tokens: Tokens) -> Sequence:
    key, targets = ("text", twin.key, tokens.ids), last_answer((-1, *tokens.ids))
    return recall(key) or keep(Sequence(key, layers(twin, torch.tensor([tokens.ids])), targets))


def induction_probe(twin: Twin, seed: int) -> Sequence:
    key, source = ("probe", twin.key, seed), torch.Generator().manual_seed(seed)
    ids = torch.randint(twin.tokenizer.get_vocab_size(), (PROBE_TRIALS, PROBE_LENGTH), generator=source)
    return recall(key) or keep(Sequence(key, layers(twin, ids.repeat(1, 2)), copied(PROBE_LENGTH)))
