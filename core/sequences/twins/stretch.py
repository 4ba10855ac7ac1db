"""The prose that goes between a fact and the question that asks for it."""

import re
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer


@cache
def _sentences() -> list[str]:
    return [f" {line}" for line in Path(__file__).with_name("filler.txt").read_text("utf-8").splitlines()]


def prose(tokenizer: Tokenizer, most: int, first: int = 0, without: str = "") -> list[int]:
    """Whole sentences that fit in `most` tokens, from sentence `first` on. None names anyone.

    Nor does any hold the word `without`, which would then be nearer than it is said to be.
    """
    ids: list[int] = []
    for sentence in _sentences()[first:] + _sentences()[:first]:
        if without.isalnum() and re.search(rf"\b{without}\b", sentence, re.IGNORECASE):
            continue
        if len(ids) + len(more := tokenizer.encode(sentence).ids) > most:
            break
        ids += more
    return ids
