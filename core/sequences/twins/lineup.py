"""The twins of one run, by the names that its rows give them. All have one size and budget."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from ...runs import InputError
from . import BUDGET, PREFIX, UNSTATED, WEIGHTS, store
from .store import Twin


def lineup(
    shipped: Sequence[str], folders: Sequence[str], device: torch.device
) -> tuple[dict[str, list[Twin]], str]:
    """The shipped twins and those in `folders`, with the seeds of a recipe under one name; and any notice."""
    ours = [store.load(PREFIX + name, device) for name in shipped]
    own = [store.load(str(path), device) for folder in folders for path in _within(Path(folder).resolve())]
    for twin in own[1:]:
        if cause := _unlike(twin, own[0]):
            raise InputError(f"your twins cannot be compared, since one has {cause}; run them apart")
    cause = _unlike(own[0], ours[0]) if own else None
    named: dict[str, dict[int, Twin]] = {}
    firsts: dict[str, dict[str, Any]] = {}
    for twin in own if cause else ours + own:
        recipe = UNSTATED | twin.recipe
        name, seed = recipe["mechanism"], recipe.pop("seed")
        usual = firsts.setdefault(name, recipe | {"pattern": UNSTATED["pattern"]})
        name += "".join(f"/{key}={x}" for key, x in recipe.items() if x != usual[key] and key != "tokens")
        named.setdefault(name, {})[seed] = twin
    notice = f"The shipped twins are left out, since yours has {cause}." if cause else ""
    return {name: list(seeds.values()) for name, seeds in named.items()}, notice


def _within(folder: Path) -> Iterator[Path]:
    """A twin's own folder, or those of a study."""
    inner = [] if (folder / WEIGHTS).exists() else sorted(folder.glob(f"*/{WEIGHTS}"))
    yield from (path.parent for path in inner) if inner else [folder]


def _unlike(twin: Twin, other: Twin) -> str | None:
    if twin.tokenizer.to_str() != other.tokenizer.to_str():
        return "other tokens"
    differing = (key for key in BUDGET if twin.recipe[key] != other.recipe[key])
    return next((f"{key} {twin.recipe[key]:,}, not {other.recipe[key]:,}" for key in differing), None)
