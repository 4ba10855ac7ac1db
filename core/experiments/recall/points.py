"""What each probe writes and asks for. A point is one sequence, and gives one row for each reading."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ...runs.result import Row
from .config import AGE_READS, NEEDLES, RecallConfig
from .ladder import capacity_ladder, trials_for
from .trials import NOWHERE, Layout


@dataclass(frozen=True)
class Point:
    layout: Layout
    trials: int
    readings: list[tuple[Row, slice]]  # a row's own columns, and the asked keys that it averages


def _spread(start: int, stop: int, most: int) -> list[int]:
    """At most `most` positions, evenly over start … stop − 1."""
    count = min(most, stop - start)
    return [start + (2 * i + 1) * (stop - start) // (2 * count) for i in range(count)]


def _stored(pairs: int, reads: int) -> Point:
    trials = trials_for(reads, pairs)
    asked = _spread(0, pairs, math.ceil(reads / trials))
    return Point(Layout(pairs, [asked]), trials, [({"pairs": pairs}, slice(None))])


def _pairs(config: RecallConfig, dim: int) -> Iterator[Point]:
    return (_stored(pairs, config.reads) for pairs in sorted(config.pairs))


def _capacity(config: RecallConfig, dim: int) -> Iterator[Point]:
    return (_stored(pairs, config.reads) for pairs in capacity_ladder(dim))


def _age(config: RecallConfig, dim: int) -> Iterator[Point]:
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


def _overwrite(config: RecallConfig, dim: int) -> Iterator[Point]:
    keys = config.pairs[0]
    for writes in sorted(config.writes):
        rounds = [list(range(turn * keys, (turn + 1) * keys)) for turn in range(writes)]
        reading = {"pairs": keys, "writes": writes}, slice(None)
        yield Point(Layout(keys * writes, rounds), trials_for(config.reads, keys), [reading])


def _update(config: RecallConfig, dim: int) -> Iterator[Point]:
    pairs, writes, few = config.pairs[0], config.writes[0], config.rewritten
    starts = [0, *range(pairs, pairs + few * (writes - 1), few)]
    rounds = [[*range(start, start + few), *[NOWHERE] * (pairs - few)] for start in starts]
    rounds[-1][few:] = range(few, pairs)  # the only write of an untouched key is its answer
    readings = [
        ({"pairs": pairs, "keys": "rewritten", "count": few, "writes": writes}, slice(few)),
        ({"pairs": pairs, "keys": "untouched", "count": pairs - few, "writes": 1}, slice(few, None)),
    ]
    yield Point(Layout(starts[-1] + few, rounds), trials_for(config.reads, few), readings)


def _filler(config: RecallConfig, dim: int) -> Iterator[Point]:
    pairs = config.pairs[0]
    for filler in sorted(config.filler):
        layout = Layout(pairs + filler, [list(range(pairs))], filler=True)
        yield Point(
            layout, trials_for(config.reads, pairs), [({"pairs": pairs, "filler": filler}, slice(None))]
        )


def _needle(config: RecallConfig, dim: int) -> Iterator[Point]:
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


POINTS: dict[str, Callable[[RecallConfig, int], Iterator[Point]]] = {
    "pairs": _pairs,
    "capacity": _capacity,
    "age": _age,
    "overwrite": _overwrite,
    "update": _update,
    "filler": _filler,
    "needle": _needle,
    "bytes": _pairs,
}
