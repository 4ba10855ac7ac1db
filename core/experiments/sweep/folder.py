"""The folder of `--runs`. Each finished cell is a result file there, with a fingerprint of its rule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from ...attention.oracle import relative_error
from ...runs import InputError, OptionName, Result
from ...runs.outputs import Output, claimed_folder
from ...training.net import Net
from .config import Cell, SweepConfig

# These choose the cells, or change no number. Every other option must be the same for all of a study.
_FREE = {"mechanisms", "patterns", "max_betas", "dims", "seconds", "runs", "device", "graphs"}
_TOKENS = 96  # more than a window or a chunk holds
_TOLERANCE = 1e-4  # processors round in their own ways
Keep = Callable[[Cell, Result], None]


@contextmanager
def kept_in(config: SweepConfig, fresh: Callable[[Cell], Net]) -> Iterator[tuple[dict[Cell, Result], Keep]]:
    """The cells of this sweep that its folder has, if it names one; and how to keep another."""
    if not config.runs:
        yield {}, lambda cell, result: None
        return
    folder = Path(config.runs)
    if folder.exists() and not folder.is_dir():
        raise InputError(OptionName("runs"), f" must be a folder, and {folder} is a file")

    def keep(cell: Cell, result: Result) -> None:
        extra = result.extra | {"fingerprint": _fingerprint(fresh(cell)).tolist()}
        replace(result, extra=extra).save(Output(folder / _name(cell)))

    with claimed_folder(folder):
        held = {path.name: _read(path, config) for path in sorted(folder.glob("*.cell.json"))}
        done = {cell: held[_name(cell)] for cell in config.cells if _name(cell) in held}
        for cell, result in done.items():
            was, now = torch.tensor(result.extra["fingerprint"]), _fingerprint(fresh(cell))
            if was.shape != now.shape or not relative_error(was, now) < _TOLERANCE:
                raise InputError(
                    f"{cell.mechanism} has changed since {folder / _name(cell)} was trained; delete its "
                    "files there to train it again, or register the new rule under another name"
                )
        yield done, keep


def _name(cell: Cell) -> str:
    pattern, beta = cell.pattern and cell.pattern.replace(":", "to"), cell.max_beta and f"beta{cell.max_beta}"
    return ".".join(map(str, filter(None, [cell.mechanism, pattern, beta, f"d{cell.dim}", "cell.json"])))


def _read(path: Path, config: SweepConfig) -> Result:
    """Models are compared only at one size and budget, so a cell of any other is refused."""
    try:
        result = Result.load(path)
    except InputError as error:
        raise InputError(f"cannot go on from {path}: {error}; delete it to train that cell again") from None
    if result.experiment != "sweep" or not result.extra.get("fingerprint"):
        raise InputError(f"{path} is not a cell that sweep kept; name another folder")
    for name, now in config.to_dict().items():
        if name not in _FREE and _spelled(was := result.config.get(name)) != _spelled(now):
            cause = f" {_spelled(was)}, not {_spelled(now)}; give the same, or name another folder"
            raise InputError(f"{path.parent} holds a study with ", OptionName(name), cause)
    return result


def _spelled(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else "unset" if value is None else str(value)


@torch.no_grad()
def _fingerprint(net: Net) -> torch.Tensor:
    """What a fresh net makes of fixed tokens: the last of its outputs, and their mean."""
    tokens = torch.randint(net.shape.vocabulary, (1, _TOKENS), generator=torch.Generator().manual_seed(0))
    x = net.read(tokens)[0]
    return torch.cat([x[-1], x.mean(0)]).nan_to_num(0, 0, 0)
