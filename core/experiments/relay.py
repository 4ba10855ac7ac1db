"""Reporting the progress of a generator that works in small steps and returns a value."""

from collections.abc import Callable, Generator
from typing import TypeVar

from linlens.core.experiments import Progress

Step = TypeVar("Step")
Value = TypeVar("Value")


def relay(
    work: Generator[Step, None, Value], report: Progress | Callable[[Step], Progress]
) -> Generator[Progress, None, Value]:
    """`value = yield from relay(work, report)` yields a report at each step, so a cancel can take effect."""
    while True:
        try:
            step = next(work)
        except StopIteration as finished:
            return finished.value
        yield report if isinstance(report, Progress) else report(step)
