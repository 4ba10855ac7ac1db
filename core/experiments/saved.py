"""What a result from a file, an embed or another server must be like before any figure trusts it."""

from dataclasses import replace
from typing import Any

from ..runs import InputError, Option, Result, damaged
from . import EXPERIMENTS

MOST_MECHANISMS, MOST_LINES, MOST_KEYS, MOST_COUNT = 48, 640, 64, 2**16


def check(result: Result) -> None:
    """An experiment that is not known here has no figures, and so nothing to guard."""
    if (known := EXPERIMENTS.get(result.experiment)) is None:
        return
    declared = known.declaration
    for name, option in known.config.options().items():
        if name in result.config:
            _check_option(option, result.config[name])
    if nested := [name for row in result.rows for name, x in row.items() if isinstance(x, list | dict)]:
        raise damaged(f"{nested[0]!r:.40} in a row is not a plain value")
    _check("rows", result.rows, [{"mechanism": str, **declared.rows}])
    _check("arrays", result.extra, declared.extra)
    for name, most in {"mechanism": MOST_MECHANISMS, **declared.most}.items():
        if (count := len({row.get(name) for row in result.rows})) > most:
            raise damaged(f"it has {count:,} values of {name}, and the limit is {most}")
    lines = {(row["mechanism"], *map(row.get, declared.lines)) for row in result.rows}
    if len(lines) > MOST_LINES:
        raise damaged(f"it has {len(lines):,} lines, and the limit is {MOST_LINES}")


def _check_option(option: Option, value: Any) -> None:
    """By its type and limits. Text may name a plugin or an encoding that this machine lacks."""
    items = value if option.many and isinstance(value, list) else [value]
    spelled = option.kind is not str and any(isinstance(x, str) for x in items)
    if spelled or (option.many and not isinstance(value, list | None)):
        raise damaged(f"the option {option.name} is not of its type")
    try:
        (replace(option, offered=None, checked=None) if option.kind is str else option).parse(value)
    except InputError as error:
        raise damaged(str(error)) from None


def _check(name: str, x: Any, kind: Any, depth: int = 0) -> None:
    """What is not declared has the kind None. It may hold numbers, which a later release may have added."""
    if depth > 8 or (isinstance(x, dict) and len(x) > MOST_KEYS):
        raise damaged(f"{name!r:.40} is too large or too deeply nested")
    if isinstance(x, dict) and isinstance(kind, dict | None):
        for key, value in x.items():
            _check(key, value, kind and kind.get(key, kind.get("*")), depth + 1)
    elif isinstance(x, list) and isinstance(kind, list | None):
        each = kind and kind[0]
        for value in x:
            if not (type(value) is float and each is float):  # the bulk of a large result
                _check(name, value, each, depth + 1)
    elif x is not None and (wanted := _lacking(x, kind)):
        raise damaged(f"{name!r:.40} must be {wanted}")


def _lacking(x: Any, kind: Any) -> str | None:
    if isinstance(kind, list | dict):
        return "a list" if isinstance(kind, list) else "an object"
    if kind is str:
        return None if isinstance(x, str) else "text"
    if kind is int:
        return None if type(x) is int and 0 <= x <= MOST_COUNT else f"a count of at most {MOST_COUNT:,}"
    sensible = isinstance(x, float) or (isinstance(x, int) and abs(x) <= 2**80)
    return None if sensible else "a number of a sensible size"
