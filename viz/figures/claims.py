"""All that a takeaway may claim of plotted points. Every comparison in a sentence is one of these four.

greater        one point's band lies wholly above another's, and the two are written differently
level          neither is greater; "within noise" if they are written differently all the same
reaches        a point is at or past a threshold
not measured   there is no point, which is None
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import permutations
from typing import Any, NamedTuple

from ...core.runs import Row
from .words import capital, listing, named, whole_percent

Spell = Callable[[float], str]
_MOST_NAMED = 3


class Point(NamedTuple):
    """A plotted value and its band."""

    value: float
    low: float
    high: float


Measured = Point | float  # a bare number is exact
Points = Mapping[str, Measured | None]


def point(row: Row, key: str = "accuracy", low: str = "low", high: str = "high") -> Point:
    edges = [row[name] for name in (key, low, high) if row.get(name) is not None]
    return Point(row[key], min(edges), max(edges))


def points(rows: Iterable[Row], *keys: str) -> dict[str, Point]:
    """By mechanism, of which each has one row."""
    return {row["mechanism"]: point(row, *keys) for row in rows}


def summed(parts: Iterable[tuple[float, Point]]) -> Point:
    """Of weights and points, whose errors are added as if independent."""
    values, below, above = zip(
        *((w * p.value, w * (p.value - p.low), w * (p.high - p.value)) for w, p in parts), strict=True
    )
    total = sum(values)
    return Point(total, total - math.hypot(*below), total + math.hypot(*above))


def _banded(x: Measured) -> Point:
    return x if isinstance(x, Point) else Point(x, x, x)


def greater(a: Measured, b: Measured, spell: Spell = repr) -> bool:
    a, b = _banded(a), _banded(b)
    return a.low > b.high and spell(a.value) != spell(b.value)


def level(a: Measured, b: Measured, spell: Spell = repr) -> bool:
    return not (greater(a, b, spell) or greater(b, a, spell))


def reaches(a: Measured, threshold: float, spell: Spell = repr) -> bool:
    """A value that is written as the threshold reaches it, or the sentence would contradict itself."""
    value = _banded(a).value
    return value >= threshold or spell(value) == spell(threshold)


def not_measured(what: str) -> str:
    return f"Not measured: {what}."


def unbeaten(found: Mapping[str, Point], spell: Spell = repr) -> list[str]:
    """Those than which no other is greater, the highest first."""
    ranked = sorted(found, key=lambda key: -found[key].value)
    return [key for key in ranked if not any(greater(other, found[key], spell) for other in found.values())]


class Contrast(NamedTuple):
    """One point that is greater than another, or else all the points, which are level."""

    keys: tuple[str, ...]  # from the highest down
    names: tuple[str, ...]
    high: str
    low: str
    level: bool


def contrast(
    found: Points, spell: Spell, baseline: str | None = "softmax", name: Callable[[str], str] = named
) -> Contrast | None:
    """The two that lie furthest apart, if possible with the baseline as one. None if nothing was measured."""
    known = {key: _banded(x) for key, x in found.items() if x is not None}
    if not known:
        return None
    apart = [(a, b) for a, b in permutations(known, 2) if greater(known[a], known[b], spell)]
    keys: tuple[str, ...] = max(
        apart,
        key=lambda pair: (baseline in pair, known[pair[0]].value - known[pair[1]].value),
        default=tuple(sorted(known, key=lambda key: -known[key].value)),
    )
    high, low = (spell(known[keys[end]].value) for end in (0, -1))
    return Contrast(keys, tuple(map(name, keys)), high, low, not apart)


def ranged(x: Point, spell: Spell = whole_percent) -> str:
    """A mean over seeds, and their range wherever that is written otherwise."""
    value, low, high = map(spell, x)
    return value if low == high else f"{value} ({low.removesuffix('%')} to {high} by seed)"


def by_seed(found: Mapping[str, Point], spell: Spell, *how: Any) -> Contrast | None:
    """`contrast`, with the range of each mean that a `lesson` names."""
    apart = contrast(found, spell, *how)
    if apart is None or (apart.level and len(found) > 1):
        return apart
    return apart._replace(high=ranged(found[apart.keys[0]], spell), low=ranged(found[apart.keys[-1]], spell))


def lesson(
    found: Contrast | None,
    differ: str,
    alone: str,
    nothing: str = "",
    *,
    unit: str = "",
    everyone: str = "all of these",
    **texts: str,
) -> str:
    """A sentence about `found`: `differ` where one is greater, and otherwise `alone`, of one or of each.

    The patterns take `more`, `less`, `high`, `low`, `numbers`, `amount` (`high` with its `unit`), and
    `texts`, which stay as typed. `everyone` stands for many that are level.
    """
    if found is None:
        return nothing
    more, less, high, low, opening = found.names[0], found.names[-1], found.high, found.low, ""
    if found.level and len(found.names) > 1:
        who = listing(list(found.names)) if len(found.names) <= _MOST_NAMED else everyone
        opening = f"{who} are level{' within noise' * (high != low)}: "
        more, high = "each", high if high == low else f"{low} to {high}"
    fields = {"numbers": f"{high} against {low}", "amount": f"{high} {unit}{'s' * (high != '1')}"}
    pattern = alone if found.level else differ
    return capital(opening + pattern.format(more=more, less=less, high=high, low=low, **fields, **texts))
