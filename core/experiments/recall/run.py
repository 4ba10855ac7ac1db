"""The training-free probes of what a state holds. `trials.py` is the protocol, `points.py` the probes."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ...mechanisms.rule import Rule
from ...mechanisms.table import equal_window
from ...runs import Progress, Result, Row, Steps, relay
from ...runs.device import pick_device, provenance
from ...runs.sampling import scored
from .. import options
from .capacity import theory, with_capacities
from .config import RecallConfig
from .ladder import CODEBOOK
from .points import Point, points
from .trials import Draw, measure

_SPENT = 0.1  # the capacity probe stops adding pairs to a mechanism whose recall is below this


def steps(config: RecallConfig) -> Steps:
    device = pick_device(config.device)
    # Drawing a million keys on the CPU would take far longer than writing them.
    on_device = config.probe == "needle" and device.type == "cuda"
    config.check_size(on_gpu=on_device)
    rows: list[Row] = []
    for done, dim in enumerate(sorted(config.dims)):
        draw = Draw(dim, config.key_scale, config.seed, device, on_device)
        rules = list(options.rules(config, equal_window(dim, dim, config.window_of)).values())
        planned = points(config, dim)
        for i, point in enumerate(planned):
            message = f"d = {dim}: writing {point.layout.length:,} pairs"
            report = partial(_progress, message, done * len(planned) + i, len(config.dims) * len(planned))
            hits = yield from relay(measure(rules, point.layout, point.trials, draw), report)
            for rule, hit in zip(rules, hits, strict=True):
                rows += _rows(rule, point, hit, draw)
            yield _result(config, device, rows)
            if config.probe == "capacity":
                rules = [m for m, hit in zip(rules, hits, strict=True) if hit.float().mean() >= _SPENT]
            if not rules:
                break


def _progress(message: str, done: int, total: int, fraction: float) -> Progress:
    return Progress(message, (done + fraction) / total)


def _rows(rule: Rule, point: Point, hits: Tensor, draw: Draw) -> Iterator[Row]:
    for columns, asked in point.readings:
        accuracies, reads = hits[:, asked].double().mean(1).tolist(), hits[:, asked].numel()
        yield {
            **{"mechanism": rule.name, "dim": draw.dim, **columns, **scored(accuracies, reads)},
            **{"chance": 1 / CODEBOOK, "trials": len(accuracies), "reads": reads},
            "state_bytes": rule.state_bytes(draw.dim, draw.dim, point.layout.length),
            "window": rule.settings.window if rule.windowed else None,
            "backend": rule.backend_for(torch.empty(1, 1, 1, draw.dim, device=draw.device)),
        }


def _result(config: RecallConfig, device: torch.device, rows: list[Row]) -> Result:
    extra = {}
    if config.probe == "capacity":
        rows, extra = with_capacities(rows), {"theory": theory(config.dims)}
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows))
    made |= options.beta_used(config.mechanisms, config.beta)
    return Result("recall", config.to_dict(), made, list(rows), extra)
