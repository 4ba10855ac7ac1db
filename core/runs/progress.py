"""How a run reports as it works. It is a generator, so closing it is how it is cancelled."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from .result import Result

Step = TypeVar("Step")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Progress:
    message: str
    fraction: float | None = None  # 0 to 1, where it is known


Steps = Generator[Progress | Result, None, None]

Working: TypeAlias = Generator[Progress, None, Value]  # `value = yield from working`


def relay(
    work: Generator[Step, None, Value], report: Progress | Callable[[Step], Progress]
) -> Working[Value]:
    """`value = yield from relay(work, report)` yields a report at each step, so a cancel can take effect."""
    while True:
        try:
            step = next(work)
        except StopIteration as finished:
            return finished.value
        yield report if isinstance(report, Progress) else report(step)
