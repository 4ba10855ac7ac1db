"""What timings at some shapes say about another, and how far each answer is from a measurement."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...runs import InputError, Result, recorded
from ..throughput.crossover import between, crossover, roughly, speedups

BASES = ("measured", "interpolated", "calculated")  # from nearest to furthest; extrapolation is calculated


class Estimate(NamedTuple):
    value: float
    basis: str
    detail: str = ""


class Curve(NamedTuple):
    """One mechanism's prefill speedup over softmax against length, at one shape."""

    heads: int  # batch × heads
    dim: int
    ratios: dict[int, float]
    source: str

    def at(self, length: int) -> Estimate:
        if length in self.ratios:
            return Estimate(self.ratios[length], "measured")
        shorter = [point for point in self.ratios.items() if point[0] < length]
        longer = [point for point in self.ratios.items() if point[0] > length]
        if shorter and longer:
            return Estimate(between(length, shorter[-1], longer[0]), "interpolated")
        if longer:
            return Estimate(longer[0][1], "calculated", f"extrapolated down from {longer[0][0]:,} tokens")
        last, ratio = shorter[-1]
        detail = f"extrapolated from {last:,} tokens, as N² against N"
        return Estimate(ratio * length / last, "calculated", detail)


def shipped() -> list[Result]:
    """The recordings made on the same device as the main one."""
    results = [recorded.load(name) for name in recorded.names() if name.startswith("throughput")]
    return [each for each in results if each.provenance["device"] == results[0].provenance["device"]]


def saved(path: str) -> Result:
    result, name = Result.load(path), Path(path).name
    if result.experiment != "throughput":
        raise InputError(f"{name} is a result of {result.experiment[:40]!r}; timings come from throughput")
    timed = [row for row in result.rows if row.get("mode") == "prefill" and row.get("status") == "ok"]
    if not timed:
        raise InputError(f"{name} has no prefill timings; run throughput with prefill among its modes")
    for row in timed:
        numbers = [row.get(key) for key in ("batch", "heads", "dim", "length", "ms")]
        if not row.get("backend") or not all(x and 1e-9 < x < 1e12 for x in numbers):
            raise InputError(f"{name} is damaged: a timed row lacks its backend, shape or time")
    return Result(result.experiment, result.config, result.provenance, timed)


def curves(results: Sequence[Result], mechanism: str) -> list[Curve]:
    found: dict[tuple[int, int], Curve] = {}
    for result in results:
        if ratios := speedups(result.rows, "prefill", mechanism):
            row, made = result.rows[0], result.provenance
            source = f"{made.get('device') or 'an unnamed device'}, {made.get('dtype') or 'unknown dtype'}"
            in_kernel = speedups(result.rows, "prefill", mechanism, ["triton"])
            if "triton" in made.get("backend", "") and not in_kernel:
                source += ", in PyTorch without the kernel"
            curve = Curve(row["batch"] * row["heads"], row["dim"], ratios, source)
            found.setdefault((curve.heads, curve.dim), curve)
    return list(found.values())


class Forecast:
    """The speedup at `heads` (batch × heads) and `dim`, from the one or two timed shapes nearest to it."""

    def __init__(self, timed: Sequence[Curve], heads: int, dim: int) -> None:
        width = min((curve.dim for curve in timed), key=lambda each: abs(math.log(each / dim)))
        same = sorted((curve for curve in timed if curve.dim == width), key=lambda curve: curve.heads)
        fewer = [curve for curve in same if curve.heads <= heads][-1:]
        more = [curve for curve in same if curve.heads >= heads][:1]
        self.heads, self.curves = heads, fewer if fewer == more else fewer + more
        counts = " and ".join(f"{curve.heads:,}" for curve in self.curves)
        self.detail = f"timed at {counts} heads of dimension {width} on {same[0].source}"
        self.basis = "measured" if len(self.curves) == 1 else "interpolated"
        if width != dim or not (fewer and more):
            self.basis, self.detail = "calculated", f"extrapolated from another shape, {self.detail}"

    def lengths(self) -> list[int]:
        shortest = max(min(curve.ratios) for curve in self.curves)
        return sorted({length for curve in self.curves for length in curve.ratios if length >= shortest})

    def speedup(self, length: int) -> Estimate:
        values, bases, details = zip(*(curve.at(length) for curve in self.curves), strict=True)
        ends = [(curve.heads, value) for curve, value in zip(self.curves, values, strict=True)]
        value = between(self.heads, *ends) if len(ends) == 2 else values[0]
        notes = filter(None, dict.fromkeys([*details, self.detail]))
        return Estimate(value, _furthest(self.basis, *bases), "; ".join(notes))

    def crossover(self) -> Estimate:
        points = {length: self.speedup(length) for length in self.lengths()}
        found = crossover({length: point.value for length, point in points.items()})
        ends = [points[length] for length in (found.before, found.after) if length is not None]
        basis = _furthest(*(end.basis for end in ends))
        if found.length is not None:
            detail = f"between {found.before:,} and {found.after:,} tokens; {ends[1].detail}"
            return Estimate(roughly(found.length), _furthest(basis, "interpolated"), detail)
        if found.after is not None:
            return Estimate(found.after, basis, f"or less: nothing shorter was timed; {ends[0].detail}")
        last = max(points)
        detail = f"extrapolated: still slower at {last:,} tokens, the longest timed; {self.detail}"
        return Estimate(roughly(last / ends[0].value), "calculated", detail)


def _furthest(*bases: str) -> str:
    return max(bases, key=BASES.index)
