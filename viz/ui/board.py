"""A panel's figures, and what a click on them means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.runs import Result, Row


@dataclass(frozen=True)
class Click:
    """A click on a point of a plot."""

    figure: str
    x: Any = None
    y: Any = None
    customdata: Any = None


@dataclass(frozen=True)
class Board:
    figures: Sequence[str] | None = None  # in order; by default all that apply
    lead: int = 1  # how many of them are not folded
    turns: Mapping[str, str] = field(default_factory=dict)  # {figure: label}, to show them one at a time
    picker: bool = True
    only: Sequence[str] | None = None  # without a picker: the mechanisms to draw
    beside: bool = False  # the recording stays beside the live result, and sets no control
    on_click: Callable[[Click, Any], Mapping[str, Any] | None] | None = None  # given the config: its changes
    explains: str | None = None  # the figure that answers a click, and is scrolled into sight
    history: Callable[[Result], list[Row]] | None = None  # rows for the next run's extra["earlier"]
