"""The recorded results that ship in examples/recorded/."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from .errors import InputError
from .result import Result

# examples/ is beside core/ both in a checkout and in a wheel.
FOLDER = Path(__file__).resolve().parents[2] / "examples" / "recorded"


@dataclass(frozen=True)
class Recipe:
    """How a recording is made: one table of a TOML file in the folder."""

    experiment: str
    config: dict[str, Any] = field(default_factory=dict)
    gpu: bool = False
    reads: Sequence[str] = ()  # folders that it needs, and that are no part of the project


def recipes() -> dict[str, Recipe]:
    tables = (tomllib.loads(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.glob("*.toml")))
    return {name: Recipe(**table) for file in tables for name, table in file.items()}


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


@cache
def load(name: str) -> Result:
    """A recording by name. It is shared between callers, so leave it unchanged."""
    if name not in names():
        raise InputError(f"there is no recording {name[:60]!r}; there are {', '.join(names())}")
    return Result.load(FOLDER / f"{name}.json").noted(recorded=name)
