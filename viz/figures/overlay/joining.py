"""Lines pooled over seeds, and each given a name and a look of its own."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from statistics import fmean
from typing import Any

from .. import theme, words
from ..claims import Point
from .lines import Line, Pool, count_points, lines_of

DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
_BANDS_OF_SEEDS = ("sweep", "evaluate")  # their own bands span training seeds, and so widen a pooled one
_CHOOSE_LINES = (
    "mechanism",
    "mechanisms",
    "own",
)  # these options say which lines there are, not how they run
_LONGEST = 48  # letters that tell a line from its namesakes


def pooled(pool: Pool) -> list[Line]:
    """Only the points that every seed has: a mean over those that did not diverge would flatter."""
    first, *others = ({line.name: line for line in lines_of(run.card)} for run in pool.runs)
    if not others:
        return list(first.values())
    widen = pool.runs[0].result.experiment in _BANDS_OF_SEEDS

    def mean(found: list[Point]) -> Point:
        edges = [edge for point in found for edge in (point if widen else [point.value])]
        return Point(min(max(fmean(p.value for p in found), min(edges)), max(edges)), min(edges), max(edges))

    lines = []
    for name, line in first.items():
        points = {}
        for axis, own in line.points.items():
            seeds = [own, *(each[name].points.get(axis, {}) if name in each else {} for each in others)]
            points[axis] = {
                x: mean([each[x] for each in seeds]) for x in own if all(x in each for each in seeds)
            }
        lines.append(replace(line, points=points))
    return [line for line in lines if count_points([line])]


def with_mechanisms(lines: list[tuple[Pool, Line]], labels: Mapping[str, str]) -> list[tuple[Pool, Line]]:
    """A name such as “After training” does not say whose line it is."""
    found = []
    for pool, line in lines:
        vague = not pool.label and any(
            x.name == line.name and x.mechanism != line.mechanism for _, x in lines
        )
        whose = labels.get(line.mechanism, theme.label(line.mechanism))
        found.append((pool, replace(line, name=f"{whose}: {line.name}") if vague else line))
    return found


def named(lines: list[tuple[Pool, Line]]) -> list[tuple[Pool, Line]]:
    """Each with a name of its own. A baseline that is the same in every result is drawn once."""
    sizes, found = Counter(id(pool) for pool, _ in lines), []
    for pool, line in lines:
        namesakes = [(other, each) for other, each in lines if each.name == line.name]
        alone, rivals = sizes[id(pool)] == 1, [other for other, _ in namesakes]
        shared = all(each.points == line.points and sizes[id(other)] > 1 for other, each in namesakes)
        if shared and len(rivals) > 1:
            found += [(pool, line)] * (pool is rivals[0])
        elif pool.label:
            found.append((pool, replace(line, name=pool.label if alone else f"{line.name}, {pool.label}")))
        else:
            name = f"{line.name}, {_apart(pool, rivals)}" if len(rivals) > 1 else line.name
            found.append((pool, replace(line, name=name)))
    return found


def differing(pools: Sequence[Pool]) -> list[str]:
    names = dict.fromkeys(name for pool in pools for name in pool.settings if name not in _CHOOSE_LINES)
    return [name for name in names if any(x.settings.get(name) != pools[0].settings.get(name) for x in pools)]


def _apart(pool: Pool, rivals: Sequence[Pool]) -> str:
    """By the options that differ, if possible without lists, which mostly span an axis. Or else by file."""
    names = differing(rivals)
    lists = {name for x in rivals for name in names if isinstance(v := x.settings.get(name), list) and v[1:]}

    def told(each: Pool, by: Sequence[str]) -> str:
        return ", ".join(_setting(name, each.settings.get(name)) for name in by) or listed_seeds(each.seeds)

    for by in ([name for name in names if name not in lists] or names, names):
        texts = {told(each, by) for each in rivals}
        if len(texts) == len(rivals) and max(map(len, texts)) <= _LONGEST:
            return told(pool, by)
    return pool.runs[0].source


def _setting(name: str, value: Any) -> str:
    name = name.replace("_", " ")
    if value is None or isinstance(value, bool):
        return {None: f"default {name}", True: name, False: f"no {name}"}[value]
    return f"{name} {words.running(' '.join(map(str, value)) if isinstance(value, list) else str(value))}"


def listed_seeds(seeds: Iterable[int]) -> str:
    listed = sorted(set(seeds))
    return f"seed{'s' * (len(listed) > 1)} {', '.join(map(str, listed))}"


def distinct(lines: list[tuple[Pool, Line]]) -> list[tuple[Pool, Line]]:
    """A look that is taken gives way to another dash, and to another colour where none means a mechanism."""
    several, found = len({line.mechanism for _, line in lines}) > 1, []
    taken: list[theme.Look] = []
    for pool, line in lines:
        own, spare = line.look, [each for each in theme.SERIES if each.colour != line.look.colour]
        dashed = [replace(each, dash=dash) for each, dash in zip(spare, DASHES[1:], strict=False)]
        dashed = [replace(each, colour=own.colour) for each in dashed] if several else dashed
        rest = (replace(each, dash=dash) for dash, each in product(DASHES, spare))
        used = {(each.colour, each.dash) for each in taken}
        taken.append(next((x for x in chain([own], dashed, rest) if (x.colour, x.dash) not in used), own))
        found.append((pool, replace(line, look=taken[-1])))
    return found
