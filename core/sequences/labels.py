"""A text's tokens as a person reads them, whichever model cut it up."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self


@dataclass(frozen=True)
class Tokens:
    ids: tuple[int, ...]
    labels: list[str]
    spans: list[tuple[int, int]]  # each one's characters in the text
    text: str  # the part that they were made from
    total: int  # in the whole text; more than len(ids) if it was cut

    @classmethod
    def first(cls, most: int, text: str, encoding: Any) -> Self:
        """`encoding` is what a `Tokenizer` made of `text`."""
        ids, spans = encoding.ids[:most], encoding.offsets[:most]
        labels = token_labels(text, encoding.offsets, encoding.tokens)[:most]
        ran = text if len(encoding.ids) <= most else text[: max(end for _, end in spans)]
        return cls(tuple(ids), labels, spans, ran, len(encoding.ids))

    def covering(self, span: tuple[int, int]) -> range:
        found = [t for t, (start, end) in enumerate(self.spans) if start < span[1] and span[0] < end]
        return range(found[0], found[-1] + 1)

    def stored(self, config: dict[str, Any]) -> dict[str, Any]:
        """`config` for a result, which may be shared: without the part of its text that was cut."""
        cut = self.total > len(self.ids) and not config.get("file")
        return config | {"text": self.text} if cut else config


def token_labels(text: str, offsets: list[tuple[int, int]], spellings: list[str]) -> list[str]:
    """Each token's slice of the text. Tokens that share one character are numbered: 记[1/2], 记[2/2]."""
    labels: list[str] = []
    groups: list[int] = []  # for each token, the first of those that it shares a character with
    covered = 0
    for index, ((start, end), spelling) in enumerate(zip(offsets, spellings, strict=True)):
        groups.append(groups[-1] if start < min(end, covered) else index)
        # Some tokenizers leave a word's leading space out of its span; a start-of-text token has no span.
        labels.append(text[min(start, covered) : end] or spelling)
        covered = max(covered, end)
    for first, members in groupby(groups):
        count = len(list(members))
        for part in range(count if count > 1 else 0):
            labels[first + part] += f"[{part + 1}/{count}]"
    return labels


def added_text(label: str) -> str:
    """What a token adds to the text. A character of several tokens counts at its first."""
    return re.sub(r"(?s).*\[(?!1/)\d/\d\]$|\[1/\d\]$", "", label)


def last_answer(ids: tuple[int, ...]) -> tuple[list[int], list[int]] | None:
    """If the text ends on words it has used before: its last position, and the token that followed then."""

    def shared(end: int) -> int:
        return next((n for n in range(min(end + 1, 16)) if ids[end - n] != ids[-1 - n]), min(end + 1, 16))

    best = max(reversed(range(len(ids) - 1)), key=shared, default=None)
    return ([len(ids) - 1], [best + 1]) if best is not None and shared(best) >= 2 else None
