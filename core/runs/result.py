"""What an experiment returns, and its file format."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ..stored import upgrade
from .errors import InputError
from .files import read_whole
from .outputs import Output

FORMAT = 1
MAX_BYTES = 256 * 2**20
_MOST_CONTAINERS = 2_000_000
_REQUIRED = {"experiment": str, "config": dict, "provenance": dict, "rows": list}

Row = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """One run. `rows` is a tidy table of flat objects, each with a `mechanism`.

    `extra` holds larger arrays; in a file its keys stand beside the others.
    """

    experiment: str
    config: dict[str, Any]
    provenance: dict[str, Any]
    rows: list[Row]
    extra: dict[str, Any] = field(default_factory=dict, repr=False)
    # What a loaded result must pass. The experiments know that, and they lie above this layer.
    checks: ClassVar[list[Callable[["Result"], None]]] = []

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **{name: getattr(self, name) for name in _REQUIRED}, **self.extra}

    def noted(self, **notes: Any) -> Self:
        """With more in its provenance. A note that is None does not apply."""
        return replace(self, provenance=self.provenance | {k: x for k, x in notes.items() if x is not None})

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False, separators=(",", ":"))

    def save(self, path: str | Path | Output) -> None:
        """Write strict JSON. A run that was stopped never replaces a file, and goes beside it."""
        output = path if isinstance(path, Output) else Output(path)
        output.write((self.to_json() + "\n").encode(), partial=bool(self.provenance.get("stopped")))

    @classmethod
    def draw_with(cls, html: Callable[[Self], str | None]) -> None:
        """Have notebooks show a result as `html(result)`. Figures lie above this layer."""
        cls._repr_html_ = html  # type: ignore[attr-defined]

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
            raise InputError("this is not a linlens result: it has no format number")
        if data["format"] > FORMAT:
            raise InputError(
                f"this result has format {data['format']}, newer than the format {FORMAT} "
                "that this linlens reads; upgrade linlens to open it"
            )
        for name, kind in _REQUIRED.items():
            if not isinstance(data.get(name), kind):
                raise damaged(f"{name!r} is missing or is not a {kind.__name__}")
        for number, row in enumerate(data["rows"], start=1):
            if not isinstance(row, dict) or not isinstance(row.get("mechanism"), str):
                raise damaged(f"row {number} names no mechanism")
        data = upgrade("result", data)
        extra = {name: value for name, value in data.items() if name != "format" and name not in _REQUIRED}
        result = cls(data["experiment"], data["config"], data["provenance"], data["rows"], extra)
        for check in cls.checks:
            check(result)
        return result

    @classmethod
    def from_json(cls, data: bytes, name: str) -> Self:
        """Given bytes, json finds a byte-order mark and UTF-16 by itself. `name` is for messages."""
        # Each of these takes 20 times its bytes once parsed.
        if data.count(b"[") + data.count(b"{") > _MOST_CONTAINERS:
            raise InputError(f"{name} holds more than {_MOST_CONTAINERS:,} rows and arrays")
        try:
            parsed = json.loads(data, parse_constant=_finite, parse_float=_finite)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not a result file: it is not valid JSON ({error})") from None
        return cls.from_dict(parsed)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_json(read_whole(Path(path), MAX_BYTES), Path(path).name)


def damaged(cause: str) -> InputError:
    return InputError(f"this result is damaged: {cause}")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise damaged(f"it holds {text}, which is not a finite number")
    return number
