"""Train every mechanism in every pattern of layers and at every width, one cell after another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from ...runs import Progress, Result, Steps, Working, relay
from ...runs.device import pick_device
from ..pretrain.config import usual_size
from . import text
from .config import Cell, SweepConfig
from .folder import kept_in
from .synthetic import Synthetic

_TABLES = "runs", "curves", "lengths"


def steps(config: SweepConfig) -> Steps:
    started, device = monotonic(), pick_device(config.device)
    train: Callable[[Cell], Working[Result]]  # gives the result of a sweep of that cell alone
    if config.texts:
        config = replace(config, size=config.size or usual_size(device.type))
        texts = yield from text.read(config)
        train, digest, notice = partial(text.train, config, texts), texts.corpus.digest, texts.notice
    else:
        config.check_size(on_gpu=device.type == "cuda")
        train, digest, notice = Synthetic(config, device).train, None, ""
    cells = config.cells
    with kept_in(config, digest) as (done, keep):
        if kept := len(done):
            yield _joined(config, done, kept, notice)
        for cell in [cell for cell in cells if cell not in done]:

            def report(step: Progress, label: str = cell.label) -> Progress:
                return Progress(f"{label}: {step.message}", (len(done) + (step.fraction or 0)) / len(cells))

            done[cell] = yield from relay(train(cell), report)
            keep(cell, done[cell])
            yield _joined(config, done, kept, notice)
            if monotonic() - started > config.seconds:
                return


def _joined(config: SweepConfig, done: Mapping[Cell, Result], kept: int, notice: str) -> Result:
    """`kept` of the cells come from the folder."""
    parts = [done[cell] for cell in config.cells if cell in done]
    made = {name: x for part in parts for name, x in part.provenance.items()}
    for name in ("backend", "device", "dtype"):  # a sweep may go on on another machine
        made[name] = " + ".join(sorted({x for part in parts for x in part.provenance[name].split(" + ")}))
    extra: dict[str, Any] = {name: [row for part in parts for row in part.extra[name]] for name in _TABLES}
    extra["missing"] = [cell._asdict() for cell in config.cells if cell not in done]
    if kept or extra["missing"]:
        notice += f" Finished: {len(parts)} of {len(config.cells)} cells"
        notice += f", {kept} of them by an earlier run" * bool(kept) + "."
        notice += " The same command goes on." * bool(config.runs and extra["missing"])
    extra |= {"reading": notice.strip()} if notice else {}
    return Result("sweep", config.to_dict(), made, [row for part in parts for row in part.rows], extra)
