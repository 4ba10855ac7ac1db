"""The figures that `linlens plot` draws, of one result or of several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.runs import InputError, Result, Row
from ..figures import Card, card, cards, figures, overlay
from ..figures.only import ALL, checked, held, narrowed
from . import paper
from .fitting import thinned
from .naming import Labels, labelled, renamed
from .pools import Named, seeds, settings
from .slide import Style


class Asked(NamedTuple):
    figure: str | None
    only: Sequence[str]
    titles: Sequence[str]  # a label for each pool, or none
    labels: Labels


def of_one(result: Result, asked: Asked, style: Style | None, every: bool) -> list[Card]:
    """Its figures, or the one that is asked for. Without a `style` no line is left out."""
    chosen = checked(result, asked.only) if asked.only else None
    drawn = cards(result, None, chosen) if every else [card(result, asked.figure, chosen)]
    if style and style.paper and not paper.suits(drawn[0]):
        suited = [each for each in cards(result, None, chosen) if paper.suits(each)]
        if asked.figure or not suited:
            others = ", ".join(each.name for each in suited) or "nothing of this result"
            raise InputError(
                f"--paper draws lines and bars, and so not {drawn[0].name!r}; it can draw {others}"
            )
        drawn = suited[:1]
    if style and not asked.only:
        drawn = [thinned(result, each, style, keep=list(asked.labels)) for each in drawn]
    return [renamed(each, result, asked.labels) for each in drawn]


def rows(result: Result, asked: Asked) -> list[Row]:
    chosen = checked(result, asked.only) if asked.only else None
    return labelled((narrowed(result, chosen) if chosen else result).rows, asked.labels)


def of_several(pools: Sequence[Sequence[Named]], asked: Asked) -> list[Card]:
    """Each figure that can be overlaid, or the one that is asked for."""
    name, only, titles, labels = asked
    results = [result for pool in pools for _, result in pool]
    _check_held(results, only)
    drawn = {source: _cards(source, result, only, labels) for pool in pools for source, result in pool}
    possible, causes = {}, {}
    for figure in (each.name for each in figures(results[0].experiment)):
        if lacking := [source for source, found in drawn.items() if figure not in found]:
            causes[figure] = f"{lacking[0]} does not have it"
            continue
        runs = [
            [overlay.Run(x, result, seeds(result), drawn[x][figure]) for x, result in pool] for pool in pools
        ]
        if cause := overlay.obstacle([run for each in runs for run in each]):
            causes[figure] = cause
        else:
            named = zip(runs, titles or [""] * len(runs), strict=True)
            possible[figure] = [overlay.Pool(x, settings(x[0].result, results), title) for x, title in named]
    if name is not None and name not in possible:
        others = f"{', '.join(possible)} can" if possible else "nor can any other"
        raise InputError(
            f"{name!r:.40} cannot be overlaid: {causes.get(name, 'there is no such figure')}; {others}"
        )
    if not possible:
        why = [f"; of {x}, {cause}" for x, cause in causes.items() if x in next(iter(drawn.values()))]
        raise InputError(f"these results share no figure that can be overlaid{''.join(why[:2])}")
    return [overlay.overlaid(each, labels) for figure, each in possible.items() if name in (None, figure)]


def _known(result: Result) -> set[str]:
    """What `--only` may name: a mechanism, or a timing's backend."""
    return {ALL, *held(result), *(str(row.get("backend")) for row in result.rows)}


def _check_held(results: Sequence[Result], only: Sequence[str]) -> None:
    if stray := [name for name in only if not any(name in _known(each) for each in results)]:
        known = dict.fromkeys(name for each in results for name in held(each))
        raise InputError(f"these results have no {stray[0]!r:.40}; they have {', '.join(known)}")


def _cards(source: str, result: Result, only: Sequence[str], labels: Labels) -> dict[str, Card]:
    own = [name for name in only if name in _known(result)]
    if only and not own:
        raise InputError(f"--only leaves nothing of {source}, which has {', '.join(held(result))}")
    # Narrowed, a recording would keep only its widest plot, and no longer match a run of the same options.
    whole = replace(result, provenance={k: x for k, x in result.provenance.items() if k != "recorded"})
    found = cards(whole, None, checked(result, own) if only else None)
    return {each.name: renamed(each, result, labels) for each in found}
