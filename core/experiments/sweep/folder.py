"""The folder of `--runs`. Each finished cell is a result file there, with a fingerprint of its rule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...mechanisms.fingerprint import changed, fingerprint
from ...mechanisms.table import MECHANISMS
from ...runs import InputError, OptionName, Result
from ...runs.outputs import Output, claimed_folder
from .config import Cell, SweepConfig

# These choose the cells, or change no number. Every other option must be the same for all of a study.
_FREE = {"mechanisms", "patterns", "max_betas", "dims", "seconds", "runs", "device", "graphs", "texts"}
_SUFFIX = ".cell.json"
Keep = Callable[[Cell, Result], None]


@contextmanager
def kept_in(config: SweepConfig, texts: str | None) -> Iterator[tuple[dict[Cell, Result], Keep]]:
    """The cells of this sweep that its folder has, if it names one; and how to keep another.

    `texts` is the digest of those that it trains on.
    """
    if not config.runs:
        yield {}, lambda cell, result: None
        return
    folder = Path(config.runs)

    def keep(cell: Cell, result: Result) -> None:
        extra = result.extra | {"fingerprint": fingerprint(MECHANISMS[cell.mechanism], cell.dim)}
        replace(result, extra=extra).save(Output(folder / f"{cell.name}{_SUFFIX}"))

    with claimed_folder(folder, "runs"):
        held = {path.name: _read(path, config, texts) for path in sorted(folder.glob(f"*{_SUFFIX}"))}
        done = {cell: held[name] for cell in config.cells if (name := cell.name + _SUFFIX) in held}
        for cell, result in done.items():
            if changed(result.extra["fingerprint"], fingerprint(MECHANISMS[cell.mechanism], cell.dim)):
                raise InputError(
                    f"{cell.mechanism} has changed since {folder / cell.name} was trained; delete its "
                    "files there to train it again, or register the new rule under another name"
                )
        yield done, keep


def _read(path: Path, config: SweepConfig, texts: str | None) -> Result:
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
    if result.provenance.get("texts") != texts:
        raise InputError(f"{path.parent} holds a study of other texts; name another folder")
    return result


def _spelled(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else "unset" if value is None else str(value)
