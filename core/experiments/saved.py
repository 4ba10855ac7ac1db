"""What a result from a file, an embed or another server must be like before any figure trusts it."""

from dataclasses import replace
from typing import Any

from ..runs.errors import InputError
from ..runs.result import Result, Row
from . import EXPERIMENTS

MOST_MECHANISMS, MOST_LINES, MOST_KEYS = 48, 640, 64
# The only names under which text may stand, at any depth of the rows and the arrays.
_TEXT = {
    *(
        "mechanism",
        "backend",
        "dtype",
        "training",
        "token",
        "tokens",
        "task",
        "stage",
        "keys",
        "key",
        "value",
    ),
    *("answer", "rival", "notes", "reading", "mode", "form", "kernel", "status", "reason", "timing"),
    *("quantity", "basis", "detail", "problem", "kind", "name", "stack", "swapped", "given", "text"),
}
_LINE = ("mechanism", "dim", "task", "mode", "backend", "form", "features", "stage", "batch", "heads")
_PLOTS = {"dim": 16, "task": 8, "mode": 8, "depth": 32, "features": 8}  # the most values of a column
_COUNTS = ("layers", "heads", "all_heads", "layer", "head", "query", "target", "block", "surveyed", "swept")


def check(result: Result) -> None:
    _config(result)
    for row in result.rows:
        if len(row) > MOST_KEYS:
            raise _damaged(f"a row has {len(row):,} columns")
        for name, x in row.items():
            if isinstance(x, list | dict) or (name, result.experiment, type(x)) == ("value", "decide", str):
                raise _damaged(f"{name!r:.40} in a row is not a plain value of its kind")
            _leaf(name, x)
    _counts(result.rows)
    _walk("", result.extra)
    view = found if isinstance(found := result.extra.get("view"), dict) else {}
    for name in _COUNTS:
        if (n := view.get(name)) is not None and (type(n) is not int or not 0 <= n <= 2**16):
            raise _damaged(f"{name!r} is not a count")


def _config(result: Result) -> None:
    """Each option by its type and limits. A plugin's name is allowed, since the result draws without it."""
    options = EXPERIMENTS[result.experiment].config.options() if result.experiment in EXPERIMENTS else {}
    for name, value in result.config.items():
        if (option := options.get(name)) is None:
            continue
        option = replace(option, offered=None) if option.kind is str else option
        items = value if option.many and isinstance(value, list) else [value]
        spelled = option.kind is not str and any(isinstance(x, str) for x in items)
        if spelled or (option.many and value is not None and not isinstance(value, list)):
            raise _damaged(f"the option {name} is not of its type")
        try:
            option.parse(value)
        except InputError as error:
            raise _damaged(str(error)) from None


def _counts(rows: list[Row]) -> None:
    for name, most in {"mechanism": MOST_MECHANISMS, **_PLOTS}.items():
        if (count := len({row.get(name) for row in rows})) > most:
            raise _damaged(f"it has {count:,} values of {name}, and the limit is {most}")
    if (count := len({tuple(map(row.get, _LINE)) for row in rows})) > MOST_LINES:
        raise _damaged(f"it has {count:,} lines, and the limit is {MOST_LINES}")


def _walk(name: str, x: Any, depth: int = 0) -> None:
    if depth > 8 or (isinstance(x, dict) and len(x) > MOST_KEYS):
        raise _damaged(f"{name!r:.40} is too large or too deeply nested")
    if isinstance(x, dict):
        for key, value in x.items():
            _walk(key, value, depth + 1)
    elif isinstance(x, list):
        for value in x:
            if type(value) is not float:
                _walk(name, value, depth + 1)
    else:
        _leaf(name, x)


def _leaf(name: str, x: Any) -> None:
    if (type(x) is str and name not in _TEXT) or (type(x) is int and abs(x) > 2**80):
        raise _damaged(f"{name!r:.40} must be a number of a sensible size")


def _damaged(cause: str) -> InputError:
    return InputError(f"this result is damaged: {cause}")
