"""A text's words in any script, whether one came before, and where its fact ends and its question begins."""

import re
from itertools import accumulate, pairwise
from unicodedata import east_asian_width

Span = tuple[int, int]  # of characters

_APOSTROPHES = "'’"
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Myanmar and Khmer
_STOP = re.compile(r"""[.!?…؟।]+["'”’»)\]]*(?=\s)|[。！？]+[”’」]*|(?=\n)""")
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Capt|Gen|Rev|No|vs|e\.g|i\.e|[A-Z])\.\Z")
_QUESTION = re.compile(r"""[?؟？]["'”’»」)\]\s]*\Z""")


def _edges(text: str) -> list[int]:
    """Unicode's word boundaries, which for Chinese, Japanese and Thai come from ICU's dictionaries."""
    from icu4py.breakers import WordBreaker

    return [0, *accumulate(map(len, WordBreaker(text.replace("\0", " "), "en")))]


def words(text: str) -> list[Span]:
    """Without punctuation, but "Milo's" and "Jean-Luc" are each one."""
    found: list[Span] = []
    for start, end in pairwise(_edges(text)):
        if any(map(str.isalnum, text[start:end])):
            hyphenated = found and text[found[-1][1] : start] in ("-", "‐", "‑")
            found.append((found.pop()[0] if hyphenated else start, end))
    return found


def earlier_copy(text: str, word: Span) -> Span | None:
    """The latest place before `word` that holds it whole, whatever its case and with or without an "'s"."""
    edges, stem = set(_edges(text)), re.sub(f"(?<=.)[{_APOSTROPHES}]s$", "", text[slice(*word)])
    pattern = re.sub(f"[{_APOSTROPHES}]", f"[{_APOSTROPHES}]", re.escape(stem))

    def apart(at: int) -> bool:
        """Without spaces, a dictionary may cut the same characters differently in two sentences."""
        sides = text[at - 1 : at + 1]
        return at in edges or any(c in _APOSTROPHES or _unspaced(c) for c in sides)

    copies = (found.span(1) for found in re.finditer(f"(?=({pattern}))", text[: word[0]], re.IGNORECASE))
    return max((copy for copy in copies if all(map(apart, copy))), default=None)


def _unspaced(char: str) -> bool:
    return east_asian_width(char) == "W" or bool(_UNSPACED.match(char))


def after_fact(text: str, fact: Span | None, word: Span) -> int:
    """Where prose can go: at the end of the fact's sentence, and not between a question and its answer."""
    start = fact[1] if fact else 0
    stops = [
        found.end()
        for found in _STOP.finditer(text, start, word[0])
        if found.start() == start or not _ABBREVIATION.search(text, max(0, found.end() - 8), found.end())
    ]
    statements = [at for at in stops if not _QUESTION.search(text, max(0, at - 8), at)]
    if fact is None:
        return next(iter(statements), 0)
    spaces = [found.start() for found in re.compile(r"\s").finditer(text, start, word[0])]
    return (statements or stops or spaces or [start])[0]
