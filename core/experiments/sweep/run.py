"""Train every mechanism in every pattern of layers and at every width, one cell after another."""

from collections.abc import Mapping
from time import monotonic
from typing import Any, Protocol

from ...runs import Progress, Result, Steps, Working, relay
from ...runs.device import pick_device
from ...training.net import Net
from .config import Cell, SweepConfig
from .folder import kept_in
from .synthetic import Synthetic

_TABLES = "runs", "curves", "lengths"


class Study(Protocol):
    """What the cells learn, and how."""

    def fresh(self, cell: Cell) -> Net:
        """One of its nets before training, on the CPU."""

    def train(self, cell: Cell) -> Working[Result]:
        """The result of a sweep of this cell alone. Progress is of this cell too."""


def steps(config: SweepConfig) -> Steps:
    started, device, cells = monotonic(), pick_device(config.device), config.cells
    config.check_size(on_gpu=device.type == "cuda")
    study: Study = Synthetic(config, device)
    with kept_in(config, study.fresh) as (done, keep):
        if kept := len(done):
            yield _joined(config, done, kept)
        for cell in [cell for cell in cells if cell not in done]:

            def report(step: Progress, label: str = cell.label) -> Progress:
                return Progress(f"{label}: {step.message}", (len(done) + (step.fraction or 0)) / len(cells))

            done[cell] = yield from relay(study.train(cell), report)
            keep(cell, done[cell])
            yield _joined(config, done, kept)
            if monotonic() - started > config.seconds:
                return


def _joined(config: SweepConfig, done: Mapping[Cell, Result], kept: int) -> Result:
    """`kept` of the cells come from the folder."""
    parts = [done[cell] for cell in config.cells if cell in done]
    made = {name: x for part in parts for name, x in part.provenance.items()}
    for name in ("backend", "device", "dtype"):  # a sweep may go on on another machine
        made[name] = " + ".join(sorted({x for part in parts for x in part.provenance[name].split(" + ")}))
    extra: dict[str, Any] = {name: [row for part in parts for row in part.extra[name]] for name in _TABLES}
    extra["missing"] = [cell._asdict() for cell in config.cells if cell not in done]
    if kept or extra["missing"]:
        notice = f"Finished: {len(parts)} of {len(config.cells)} cells"
        notice += f", {kept} of them by an earlier run" * bool(kept) + "."
        extra["reading"] = notice + " The same command goes on." * bool(config.runs and extra["missing"])
    return Result("sweep", config.to_dict(), made, [row for part in parts for row in part.rows], extra)
