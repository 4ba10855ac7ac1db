"""Naming a model's heads: "3.10" is layer 3, head 10; "3" is the whole layer; "2-4" is three layers."""

import re

from ..runs import InputError, OptionName

Heads = dict[int, list[int]]  # layer -> its heads, in order

ALL, INDUCTION = "all", "induction"
_ITEM = re.compile(r"(\d{1,4})(?:\.(\d{1,4}|\*)|-(\d{1,4}))?", re.ASCII)


def spans(spec: str) -> list[tuple[int, int, int | None]]:
    """(first layer, last layer, head or None) for each item of `spec`."""
    found = []
    for item in re.findall(r"[^,;\s]+", spec) or [""]:
        match = _ITEM.fullmatch(item)
        if match is None or int(match[3] or match[1]) < int(match[1]):
            raise InputError(
                OptionName("heads"),
                f" must be {INDUCTION}, {ALL}, or a list such as '3.10, 4, 0-2' "
                f"(a head, a layer, a range of layers), not {item[:40]!r}",
            )
        head = None if match[2] in (None, "*") else int(match[2])
        found.append((int(match[1]), int(match[3] or match[1]), head))
    return found


def checked_heads(spec: str) -> str:
    if (spec := spec.strip().lower()) not in (ALL, INDUCTION):
        spans(spec)
    return spec


def named_heads(spec: str, layers: int, heads: int) -> Heads:
    """The heads that `spec` names in a model of this size. `INDUCTION` needs measuring, so is not one."""
    chosen: dict[int, set[int]] = {}
    for first, last, head in [(0, layers - 1, None)] if spec == ALL else spans(spec):
        within("layer", last, layers)
        if head is not None:
            within("head", head, heads)
        for layer in range(first, last + 1):
            chosen.setdefault(layer, set()).update(range(heads) if head is None else [head])
    return {layer: sorted(chosen[layer]) for layer in sorted(chosen)}


def head_names(heads: Heads) -> list[str]:
    return [f"{layer}.{head}" for layer in heads for head in heads[layer]]


def within(name: str, index: int, count: int) -> int:
    if index >= count:
        raise InputError(OptionName(name), f" must be from 0 to {count - 1:,} here, not {index:,}")
    return index
