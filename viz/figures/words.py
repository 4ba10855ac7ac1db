"""Tokens and mechanisms as they are written in labels and sentences."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.mechanisms.rule import SPREAD, Rule
from ...core.mechanisms.table import HYBRID, MECHANISMS, MODEL, NATIVE
from ...core.runs import Result
from ...core.runs.units import shortened, significant
from . import theme

_MARKS = {"\n": "↵", "\t": "⇥", " ": "␣"}


def token(text: str) -> str:
    """A token as a plain-text label: without the space before a word, and with nothing invisible."""
    shown = "".join(map(_visible, text.strip(" ") or text))
    return shortened(shown, 20)


def running(text: str) -> str:
    """A token within running text, where spaces are left as they are."""
    return "".join(char if char == " " else _visible(char) for char in text)


def _visible(char: str) -> str:
    category = unicodedata.category(char)
    unseen = category in ("Cc", "Cf", "Cs", "Zl", "Zp") or "\ufe00" <= char <= "\ufe0f"
    return _MARKS.get(char) or (f"U+{ord(char):04X}" if unseen else char)


def direction(text: str) -> str | None:
    """Which way most of the letters run, "ltr" or "rtl"; None if there are none."""
    kinds = [unicodedata.bidirectional(char) for char in text]
    forwards, backwards = kinds.count("L"), kinds.count("R") + kinds.count("AL")
    return "rtl" if backwards > forwards else "ltr" if forwards else None


def isolated(text: str) -> str:
    """Users' text for a sentence. Left bare, Hebrew or Arabic would reorder the words around it."""
    return f"\u2068{text}\u2069" if "rtl" in map(direction, text) else text


def quoted(text: str) -> str:
    return f"“{isolated(text)}”"


def with_isolated_quotes(text: str) -> str:
    return re.sub("“([^”]*)”", lambda found: quoted(found[1]), text)


def named(mechanism: str) -> str:
    """For the middle of a sentence: linear attention (elu+1)."""
    kind, _, detail = theme.label(mechanism).partition(", ")
    if mechanism in {HYBRID, MODEL, NATIVE} - set(MECHANISMS):
        return f"the {kind.lower()}"
    own = mechanism not in MECHANISMS or MECHANISMS[mechanism].edition
    if own or kind[1:] != kind[1:].lower():  # a proper name
        return theme.label(mechanism)
    kind = {"Softmax": "softmax", "Linear": "linear attention"}.get(kind, f"the {kind.lower()}")
    return f"{kind} ({detail})" if detail else kind


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listing(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def whole_percent(share: float) -> str:
    return f"{round(100 * share)}%".replace("-", "−")  # never "-0%"


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    close = 0 < abs(share) < 0.1 or 0.99 < share < 0.9995
    return (f"{share:.1%}" if close else f"{share:.0%}").replace("-", "−")


def cut_notice(result: Result) -> str:
    kept, total = len(result.extra["tokens"]), result.extra["view"].get("total", 0)
    return f"Cut to the model's context: the first {kept:,} of {total:,} tokens. " if total > kept else ""


def swapped_heads(view: Mapping[str, Any]) -> str:
    heads = view["swapped"]
    if len(heads) == view["heads"]:
        return f"all {len(heads):,} heads"
    if len(heads) > 8:
        return f"{len(heads):,} of {view['heads']:,} heads"
    return f"{'head' if len(heads) == 1 else 'heads'} {listing(heads)}"


def short(value: float | None) -> float | None:
    """Four digits, which is all that a plot can show."""
    return None if value is None else significant(value, 4)


def known_rows(names: Iterable[str]) -> list[Rule]:
    """A saved result may name a plugin that is not loaded, and then nothing is said of its settings."""
    return [MECHANISMS[name] for name in names if name in MECHANISMS]


def feature_gates(names: Iterable[str]) -> str:
    if not any(m.selective and m.gate == "feature" for m in known_rows(names)):
        return ""
    return f"A gate on each feature forgets at 1/{SPREAD:g} to {SPREAD:g} times that rate. "
