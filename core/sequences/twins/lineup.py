"""The twins of one run, by the names that its rows give them."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ...runs import InputError
from . import PREFIX, TWINS, store
from .store import Twin


def lineup(
    shipped: Sequence[str], folders: Sequence[str], device: torch.device
) -> tuple[dict[str, Twin], str]:
    """The shipped twins and those in `folders`, which all read the same tokens; and any notice."""
    twins = {name: store.load(PREFIX + name, device) for name in shipped}
    own: dict[str, Twin] = {}
    for folder in map(Path, folders):
        name = folder.resolve().name
        while name in own or name in TWINS:
            name += " (own)"
        own[name] = store.load(str(folder.resolve()), device)
    readers = {twin.tokenizer.to_str() for twin in own.values()}
    if len(readers) > 1:
        raise InputError("your twins have different tokenizers, so their losses cannot be set side by side")
    if readers and readers != {next(iter(twins.values())).tokenizer.to_str()}:
        return own, "The shipped twins are left out, since yours read other tokens."
    return twins | own, ""
