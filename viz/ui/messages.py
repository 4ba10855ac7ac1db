"""A refusal in the page's words. It was written with the names of flags, which a visitor never sees."""

import re

from ...core.mechanisms.table import MECHANISMS
from ..figures.words import with_isolated_quotes
from .panel import Panel

_NOT_ENGLISH = ("dim", "dims", "gamma", "charset", "truncate")
# Users' own text stands in quotes, and a file's name has a dot or a slash in it.
_WORD = re.compile(r"“[^”]*”|(?<!\w)'[^']*'|\S*\w[./]\w\S*|truncate \(Cut to the context\)|\w+")
_ADVICE = re.compile(r", or (?:turn on|set|lower) (\w+)[^,;]*$")


def labelled(panel: Panel, message: str) -> str:
    if (advice := _ADVICE.search(message)) and advice[1] in panel.options.keys() - panel.controls:
        message = message[: advice.start()]  # this panel has no such control

    def label(found: re.Match[str]) -> str:
        word, before, after = found[0].partition(" (Cut")[0], message[: found.start()], message[found.end() :]
        if word in panel.options and _is_option(word, before, after):
            name = panel.options[word].label if word not in panel.uploads else "The file"
            return f"“{name}”" if before else name
        return (
            MECHANISMS[word].label if word in MECHANISMS and _is_mechanism(word, before, after) else found[0]
        )

    return with_isolated_quotes(_WORD.sub(label, message))


def _is_option(word: str, before: str, after: str) -> bool:
    subject = not before and re.match(r" (must|has|needs|cannot|is empty)| \(", after)
    return bool(subject) or "_" in word or word in _NOT_ENGLISH


def _is_mechanism(word: str, before: str, after: str) -> bool:
    """“window” and “identity” are also words, so these count only where a name would stand."""
    placed = re.search(r"(^|\b(of|with|which|for|pick|or) |, )$", before)
    return "_" in word or bool(placed and re.match(r"$|[,:;]| (at|in|for|cannot|or)\b", after))
