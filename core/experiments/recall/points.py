"""What each probe writes and asks for, without torch. A point is one sequence, and a row for each reading."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ...runs import Row
from .ladder import capacity_ladder, trials_for

NEEDLES = 4  # at each depth of each trial
AGE_READS = 32  # in each band of ages of each trial
NOWHERE = -1  # the position of a key in a round that does not write it
_ALL = slice(None)


class Layout(NamedTuple):
    """One sequence of pairs. Those that are not asked for are drawn like the rest and never kept."""

    length: int
    rounds: Sequence[Sequence[int]]  # where the asked keys are written; the last round holds the answers
    filler: bool = False  # a token gate is told that the other pairs are filler


class Point(NamedTuple):
    layout: Layout
    trials: int
    readings: list[tuple[Row, slice]]  # a row's own columns, and the asked keys that it averages


def points(config: Any, dim: int) -> list[Point]:
    """Of a `RecallConfig`."""
    if config.probe in _PROBES:
        return list(_PROBES[config.probe](config))
    counts = capacity_ladder(dim) if config.probe == "capacity" else sorted(config.pairs)
    return [_stored(pairs, config.reads) for pairs in counts]


def _spread(start: int, stop: int, most: int) -> list[int]:
    """At most `most` positions, evenly over start … stop − 1."""
    count = min(most, stop - start)
    return [start + (2 * i + 1) * (stop - start) // (2 * count) for i in range(count)]


def _stored(pairs: int, reads: int) -> Point:
    trials = trials_for(reads, pairs)
    asked = _spread(0, pairs, math.ceil(reads / trials))
    return Point(Layout(pairs, [asked]), trials, [({"pairs": pairs}, _ALL)])


def _age(config: Any) -> Iterator[Point]:
    pairs = config.pairs[0]
    edges = [0, *(2**power for power in range(2, pairs.bit_length()) if 2**power < pairs), pairs]
    asked: list[int] = []
    readings = []
    for young, old in pairwise(edges):
        ages = _spread(young, old, AGE_READS)
        columns = {"pairs": pairs, "age_from": young, "age_to": old - 1}
        readings.append((columns, slice(len(asked), len(asked) + len(ages))))
        asked += [pairs - 1 - age for age in ages]
    yield Point(Layout(pairs, [asked]), trials_for(config.reads, AGE_READS), readings)


def _overwrite(config: Any) -> Iterator[Point]:
    keys = config.pairs[0]
    for writes in sorted(config.writes):
        rounds = [range(turn * keys, (turn + 1) * keys) for turn in range(writes)]
        reading = {"pairs": keys, "writes": writes}, _ALL
        yield Point(Layout(keys * writes, rounds), trials_for(config.reads, keys), [reading])


def _update(config: Any) -> Iterator[Point]:
    pairs, writes, few = config.pairs[0], config.writes[0], config.pairs[0] // 4
    starts = [0, *range(pairs, pairs + few * (writes - 1), few)]
    rounds = [[*range(start, start + few), *[NOWHERE] * (pairs - few)] for start in starts]
    rounds[-1][few:] = range(few, pairs)  # the only write of an untouched key is its answer
    readings = [
        ({"pairs": pairs, "keys": "rewritten", "count": few, "writes": writes}, slice(few)),
        ({"pairs": pairs, "keys": "untouched", "count": pairs - few, "writes": 1}, slice(few, None)),
    ]
    yield Point(Layout(starts[-1] + few, rounds), trials_for(config.reads, few), readings)


def _filler(config: Any) -> Iterator[Point]:
    pairs = config.pairs[0]
    for filler in sorted(config.filler):
        layout = Layout(pairs + filler, [range(pairs)], filler=True)
        yield Point(layout, trials_for(config.reads, pairs), [({"pairs": pairs, "filler": filler}, _ALL)])


def _needle(config: Any) -> Iterator[Point]:
    depths = sorted(config.depths)
    for length in sorted(config.lengths):
        # The needles are slipped in among the other pairs, so close depths never claim one position.
        others = length - NEEDLES * len(depths)
        asked = [
            round(depth * others) + NEEDLES * i + j for i, depth in enumerate(depths) for j in range(NEEDLES)
        ]
        readings = [
            ({"pairs": length, "length": length, "depth": depth}, slice(NEEDLES * i, NEEDLES * (i + 1)))
            for i, depth in enumerate(depths)
        ]
        yield Point(Layout(length, [asked], filler=True), trials_for(config.reads, NEEDLES), readings)


_PROBES = {"age": _age, "overwrite": _overwrite, "update": _update, "filler": _filler, "needle": _needle}
