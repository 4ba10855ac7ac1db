"""Typed, validated settings. Flags, share links, API arguments and widgets all derive from these.

An experiment declares a frozen dataclass whose fields are made with `option`. A field is a bool, int,
float or str, or a tuple of one of them. If its default is None, None is allowed.
"""

import math
import numbers
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

from .errors import InputError, OptionName
from .units import shortened

_LONGEST_SPELLING = 2000  # of a number or a list
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True)
class Option:
    """One setting: how to read it, its limits, and what to tell the user about it."""

    name: str
    kind: type
    many: bool  # a tuple of `kind`
    optional: bool  # None is allowed
    default: Any
    help: str
    label: str = ""  # of its control; by default its name
    low: float | None = None
    high: float | None = None  # for text, the most characters
    offered: Collection[Any] | Callable[[], Iterable[Any]] | None = None
    most: int = 32  # the most items of a tuple
    local: bool = False  # names something on the host's disk, so a server refuses it from visitors
    checked: Callable[[Any], Any] | None = None  # refuses a value, or returns it in its usual spelling

    @property
    def choices(self) -> tuple[Any, ...] | None:
        """Asked for each time, since a plugin can add to them."""
        offered = self.offered() if callable(self.offered) else self.offered
        return None if offered is None else tuple(offered)

    def refusal(self, cause: str) -> InputError:
        return InputError(OptionName(self.name), f" {cause}")

    def parse(self, value: Any) -> Any:
        """`value`, or its spelling in a flag or link, as this option's type and within its limits."""
        if self.optional and (value is None or value == ""):
            return None
        if isinstance(value, str) and (self.many or self.kind is not str) and len(value) > _LONGEST_SPELLING:
            raise self.refusal(f"has {len(value):,} characters; the limit is {_LONGEST_SPELLING:,}")
        if not self.many:
            return self._item(value)
        if isinstance(value, str):
            value = self._split(value)
        elif not isinstance(value, Sequence):
            value = [value]
        if not 1 <= len(value) <= self.most:
            raise self.refusal(f"needs 1 to {self.most} values, not {len(value)}")
        return tuple(dict.fromkeys(self._item(item) for item in value))

    def _split(self, text: str) -> list[str]:
        # "64,128" is two numbers. "1,024" is not, and nor is "16,384" in a list that has spaces.
        thousands = r"\b\d+(,\d{3})+\b" if " " in text.strip() else r"\b\d+,0\d\d\b"
        if self.kind is not str and (grouped := re.search(thousands, text)):
            raise self.refusal(f"is a list, so write {grouped[0]} without its comma")
        return [part for part in re.split(r"[,\s]+", text) if part]

    def _item(self, value: Any) -> Any:
        item = self._typed(value)
        if self.choices is not None and item not in self.choices:
            known = ", ".join(map(str, self.choices))
            raise self.refusal(f"must be one of {known}, not {_shown(value)}")
        if self.kind is str:
            if self.high is not None and len(item) > self.high:
                raise self.refusal(f"has {len(item):,} characters; the limit is {self.high:,.0f}")
        elif self.low is not None and item < self.low:
            raise self.refusal(f"must be at least {self.low:,}, not {_shown(item)}")
        elif self.high is not None and item > self.high:
            raise self.refusal(f"must be at most {self.high:,}, not {_shown(item)}")
        return self.checked(item) if self.checked else item

    def _typed(self, value: Any) -> Any:
        if self.kind is str:
            if not isinstance(value, str):
                raise self.refusal(f"must be text, not {_shown(value)}")
            if re.search("[\ud800-\udfff]", value):  # bytes that a shell could not decode, or half an emoji
                raise self.refusal("is not valid Unicode text")
            return value
        if self.kind is bool:
            if str(value).lower() not in _TRUTH:
                raise self.refusal(f"must be true or false, not {_shown(value)}")
            return _TRUTH[str(value).lower()]
        wanted = "a whole number" if self.kind is int else "a finite number"
        if value is None:
            raise self.refusal(f"is empty; it must be {wanted}")
        with suppress(ValueError, OverflowError):
            number = float(value) if isinstance(value, str | numbers.Real) else math.nan
            if math.isfinite(number) and self.kind(number) == number and not isinstance(value, bool):
                return self.kind(number)
        raise self.refusal(f"must be {wanted}, not {_shown(value)}")


def _shown(value: Any) -> str:
    text = repr(value) if type(value) is not int else f"{value:,}" if abs(value) < 1e40 else "a huge number"
    return shortened(text, 40)


def option(default: Any, help: str, *, choices: Any = None, **more: Any) -> Any:
    """A field of a `Config`. `choices` are what is `offered`, and `more` are other fields of `Option`."""
    return field(default=default, metadata={"help": help, "offered": choices, **more})


@dataclass(frozen=True)
class Config:
    """Base of every experiment's settings. An instance that exists is valid."""

    def __post_init__(self) -> None:
        self.settle(**{name: each.parse(getattr(self, name)) for name, each in self.options().items()})
        self.check()

    def check(self) -> None:
        """Override to refuse combinations of values. It must be quick: no model, no tensor."""

    def settle(self, **values: Any) -> None:
        """For `check`, to fill in what follows from the other options."""
        vars(self).update(values)

    def forget(self, name: str) -> None:
        """For `check`: a text that will not run stays out of the result, which may be shared."""
        self.settle(**{name: self.options()[name].default})

    @classmethod
    def options(cls) -> dict[str, Option]:
        return _options(typing.cast(Any, cls))

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Settings from flags, a link, an API call or a result file. Missing names take their defaults."""
        if not isinstance(values, Mapping):
            raise InputError(f"the options must be names with values, not {_shown(values)}")
        for name in values:
            if name not in cls.options():
                raise InputError(f"unknown option {_shown(name)}; the options are {', '.join(cls.options())}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.options()}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@cache
def _options(config: type) -> dict[str, Option]:
    hints = typing.get_type_hints(config)
    found = {}
    for each in fields(config):
        kind = hints[each.name]
        if isinstance(kind, types.UnionType):
            kind = typing.get_args(kind)[0]
        many = typing.get_origin(kind) is tuple
        if many:
            kind = typing.get_args(kind)[0]
        about = {"label": each.name.replace("_", " ").capitalize(), **each.metadata}
        found[each.name] = Option(each.name, kind, many, each.default is None, each.default, **about)
    return found
