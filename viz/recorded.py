"""The recorded results that ship in examples/recorded/."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from linlens.core.errors import InputError
from linlens.core.result import Result

# examples/ is beside viz/ both in a checkout and in a wheel.
FOLDER = Path(__file__).resolve().parent.parent / "examples" / "recorded"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


@cache
def load(name: str) -> Result:
    """A recording by name. It is shared between callers, so leave it unchanged."""
    if name not in names():
        raise InputError(f"there is no recording {name[:60]!r}; there are {', '.join(names())}")
    return stamp(Result.load(FOLDER / f"{name}.json"), name)


def stamp(result: Result, name: str) -> Result:
    """`result` marked as a recording, which its provenance line then says."""
    return replace(result, provenance={**result.provenance, "recorded": name})
