"""What a tab declares: panels, each an experiment with its controls and figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.experiments import experiment
from ...core.runs.options import Option
from ...core.runs.result import Result, Row


@dataclass(frozen=True)
class Click:
    """A click on a point of a plot."""

    figure: str
    x: Any = None
    y: Any = None
    customdata: Any = None
    mechanism: str | None = None  # of a line drawn with `draw.line`
    trace: int = 0


@dataclass(frozen=True)
class Panel:
    """docs/extending.md describes each field."""

    name: str
    experiment: str
    title: str
    intro: str = ""
    label: str = ""
    figures: Sequence[str] | None = None
    lead: int = 1
    turns: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] | None = None
    shown: Sequence[str] = ()
    folded: Sequence[str] | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    when: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    choices: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    sliders: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    uploads: Mapping[str, Sequence[str]] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    resets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    borrows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    reading: str | None = None
    live: bool | Sequence[str] = False
    recorded: Mapping[str, str] = field(default_factory=dict)
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    beside: bool = False
    run: str | None = "Run"
    run_after: str | None = None
    picker: bool = True
    on_click: Callable[[Click, Any], Mapping[str, Any] | None] | None = None
    explains: str | None = None
    history: Callable[[Result], list[Row]] | None = None
    workbench: str | None = None

    @property
    def options(self) -> dict[str, Option]:
        return experiment(self.experiment).config.options()

    @property
    def picks(self) -> bool:
        """Whether a pick changes what runs. Otherwise it can only choose among what has run."""
        free = "mechanisms" in self.options and "mechanisms" not in self.fixed
        return self.picker and free and self.run is not None

    @property
    def controls(self) -> list[str]:
        """The options that have a widget: those in sight, then the folded ones."""
        if self.run is None:
            return []
        rest = [
            name
            for name in (self.options if self.folded is None else self.folded)
            if name not in self.shown
            and name not in self.fixed
            and (name in self.uploads or not self.options[name].local)
            and not (name == "mechanisms" and self.picks)
        ]
        return [*self.shown, *rest]
