"""The word that the twins are asked for, and what they read before it."""

from dataclasses import dataclass

import numpy as np

from ...sequences import words
from ...sequences.heads import within
from ...sequences.labels import Tokens
from ...sequences.twins import CONTEXT, vocabulary
from ...sequences.twins.store import Twin
from ...sequences.twins.stretch import prose


@dataclass(frozen=True)
class Question:
    word: str
    places: range  # of its tokens in the text
    ids: tuple[int, ...]  # the text up to and with the word, and the prose in it
    added: int  # tokens of prose
    distance: int | None  # from the word's earlier copy; None if it has none
    alone: tuple[int, ...]  # what follows the prose, and so holds no earlier copy


def ask(twin: Twin, text: str, tokens: Tokens, token: int | None, most_prose: int) -> Question:
    """About the word that `token` is in, or else the last. `text` is all of what `tokens` may be cut from."""
    word = _word(text, tokens, token)
    places, fact = tokens.covering(word), words.earlier_copy(text, word)
    cut = words.after_fact(text, fact, word)
    at = min(sum(start < cut for start, _ in tokens.spans), places.start)
    between = prose(twin.tokenizer, min(most_prose, CONTEXT - places.stop), without=text[slice(*word)])
    distance = fact and places.start - tokens.covering(fact).start + len(between)
    before, after = tokens.ids[:at], tokens.ids[at : places.stop]
    return Question(text[slice(*word)], places, (*before, *between, *after), len(between), distance, after)


def _word(text: str, tokens: Tokens, token: int | None) -> words.Span:
    whole = [span for span in words.words(text) if span[1] <= len(tokens.text)]
    if token is None and whole:
        return whole[-1]
    last = max(t for t, span in enumerate(tokens.spans) if t == 0 or text[slice(*span)].strip())
    start, end = tokens.spans[last if token is None else within("token", token, len(tokens.ids))]
    start = min(end - 1, end - len(text[start:end].lstrip(" ")))
    return next((span for span in whole if span[0] < end and start < span[1]), (start, end))


def knows_script(twin: Twin, word: str) -> bool:
    """Whether half of the letters or more have a token each, or bytes that it often read together."""
    spelled = (np.array(twin.tokenizer.encode(char).ids) for char in word)
    return 2 * sum(bool(vocabulary.are_common(ids, twin.common).all()) for ids in spelled) >= len(word)
