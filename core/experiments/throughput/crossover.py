"""Where a line overtakes softmax, from the rows of a throughput result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...runs import Row
from ...runs.units import significant


@dataclass(frozen=True)
class Crossover:
    """Linear loses at `before` and wins from `after` on. Either is None if it lies outside what was timed."""

    before: int | None
    after: int | None
    length: float | None = None  # interpolated, where there are both


def speedups(
    rows: Iterable[Row], mode: str, mechanism: str, backends: Iterable[str] = ("triton", "torch")
) -> dict[int, float]:
    """Softmax's time over the mechanism's best, at each length where both were timed, in rising order."""
    timed = [row for row in rows if row["mode"] == mode and row["status"] == "ok"]
    softmax = {row["length"]: row["ms"] for row in timed if row["mechanism"] == "softmax"}
    allowed = set(backends)
    found: dict[int, float] = {}
    for row in timed:
        if row["mechanism"] == mechanism and row["backend"] in allowed and row["length"] in softmax:
            found[row["length"]] = max(found.get(row["length"], 0.0), softmax[row["length"]] / row["ms"])
    return dict(sorted(found.items()))


def crossover(ratios: Mapping[int, float]) -> Crossover:
    """The last rise through 1, so that a lucky short point does not count."""
    before = max((length for length, ratio in ratios.items() if ratio <= 1), default=None)
    after = min((length for length in ratios if before is None or length > before), default=None)
    if before is None or after is None:
        return Crossover(before, after)
    return Crossover(before, after, between(1, (ratios[before], before), (ratios[after], after)))


def between(x: float, low: tuple[float, float], high: tuple[float, float]) -> float:
    """y at x on the straight line through two points on log-log axes."""
    part = math.log(x / low[0]) / math.log(high[0] / low[0])
    return low[1] * (high[1] / low[1]) ** part


def roughly(length: float) -> int:
    """Two significant digits, which is all that an interpolated length deserves."""
    return int(significant(length, 2))
