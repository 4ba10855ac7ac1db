"""Ticks for logarithmic axes. Plotly's own label the steps inside a decade with a bare 2 and 5."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...core.runs import units

Label = Callable[[float], str]


def decimal(values: Iterable[float], label: Label, across: bool = False) -> dict[str, Any]:
    """Settings of a log axis that shows `values`, with ticks at round numbers. One `across` has fewer."""
    low, high = _ends(values)
    decades = math.log10(high / low)
    steps: tuple[float, ...]
    steps = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 4, 5, 7)
    if across:
        steps = (1,) if decades > 1.3 else (1, 3) if decades > 0.6 else steps
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1, 1 + int(decades // 8))
    return _axis([step * 10.0**power for power in powers for step in steps], label)


def binary(values: Iterable[float], label: Label, most: int = 7, title: str = "") -> dict[str, Any]:
    """The same with ticks at powers of two, for lengths and bytes."""
    low, high = (math.log2(end) for end in _ends(values))
    stride = max(1, math.ceil((high - low + 1) / most))
    first = max(0, math.floor(low / stride) * stride)
    axis = _axis([2**power for power in range(first, math.ceil(high) + stride + 1, stride)], label)
    return axis | ({"title": {"text": title}} if title else {})


def even(top: float, label: Label) -> dict[str, Any]:
    """Settings of a plain axis from 0 to `top`, with ticks a power of two apart."""
    step = 2 ** max(0, math.ceil(math.log2(top / 6)))
    values = list(range(0, int(top) + 1, step))
    return {"range": [0, top], "tickvals": values, "ticktext": ["0", *map(label, values[1:])]}


def listed(labels: Sequence[str]) -> dict[str, Any]:
    """A y axis with a label at 0, 1, 2, … from the top. As categories, equal labels would merge."""
    places = {"tickvals": list(range(len(labels))), "range": [len(labels) - 0.5, -0.5]}
    return {"ticktext": list(labels), "ticklabelstandoff": 6, "showgrid": False, **places}


def span(values: Iterable[float]) -> list[float]:
    """The range of a log axis that holds `values`, with a margin."""
    low, high = (math.log10(end) for end in _ends(values))
    margin = max(0.08 * (high - low), 0.05)
    return [low - margin, high + margin]


def tokens(count: float) -> str:
    """A power of two as context lengths are written: 512, 4K, 1M."""
    for suffix, unit in (("M", 2**20), ("K", 2**10)):
        if count >= unit:
            return f"{count / unit:g}{suffix}"
    return f"{count:g}"


def count(number: float) -> str:
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= unit:
            return units.rounded(number / unit) + suffix
    return units.rounded(number)


def _ends(values: Iterable[float]) -> tuple[float, float]:
    positive = [value for value in values if value > 0] or [1.0]
    return min(positive), max(positive)


def _axis(values: list[float], label: Label) -> dict[str, Any]:
    return {"type": "log", "tickvals": values, "ticktext": [label(value) for value in values]}
