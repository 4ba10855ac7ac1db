"""The training-free probes of what a state holds. `trials.py` is the protocol, `points.py` the probes."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from linlens.core.configs.memory.recall import RecallConfig, RecallSettings
from linlens.core.device import pick_device, provenance
from linlens.core.experiments import Progress, Steps
from linlens.core.experiments.recall.capacity import theory, with_capacities
from linlens.core.experiments.recall.points import POINTS, Point
from linlens.core.experiments.recall.trials import Draw, measure
from linlens.core.experiments.relay import relay
from linlens.core.mechanisms import MECHANISMS, equal_window
from linlens.core.mixing import Mixer
from linlens.core.result import Result, Row
from linlens.core.sampling import CODEBOOK, interval

_SPENT = 0.1  # the capacity probe stops adding pairs to a mechanism whose recall is below this


def steps(config: RecallConfig) -> Steps:
    device, settings = pick_device(config.device), config.settings()
    # Drawing a million keys on the CPU would take far longer than writing them.
    on_device = settings.probe == "needle" and device.type == "cuda"
    settings.check_size(on_gpu=on_device)
    rows: list[Row] = []
    for done, dim in enumerate(sorted(settings.dims)):
        draw = Draw(dim, settings.key_scale, settings.seed, device, on_device)
        window = equal_window(dim, dim, settings.window_of)
        mixers = [Mixer(MECHANISMS[name], settings.gamma, window) for name in settings.mechanisms]
        points = list(POINTS[settings.probe](settings, dim))
        for i, point in enumerate(points):
            message = f"Width {dim}: writing {point.layout.length:,} pairs"
            report = partial(_progress, message, done * len(points) + i, len(settings.dims) * len(points))
            hits = yield from relay(measure(mixers, point.layout, point.trials, draw), report)
            for mixer, hit in zip(mixers, hits, strict=True):
                rows += _rows(mixer, point, hit, draw)
            if settings.probe == "capacity":
                mixers = [m for m, hit in zip(mixers, hits, strict=True) if hit.float().mean() >= _SPENT]
            if not mixers:
                break
    yield _result(config, settings, device, rows)


def _progress(message: str, done: int, total: int, share: float) -> Progress:
    return Progress(message, (done + share) / total)


def _rows(mixer: Mixer, point: Point, hits: Tensor, draw: Draw) -> Iterator[Row]:
    mechanism, dim = mixer.mechanism, draw.dim
    for columns, asked in point.readings:
        accuracies, reads = hits[:, asked].double().mean(1).tolist(), hits[:, asked].numel()
        low, high = interval(accuracies, reads)
        yield {
            "mechanism": mechanism.name,
            "dim": dim,
            **columns,
            "accuracy": round(fmean(accuracies), 4),
            "low": round(low, 4),
            "high": round(high, 4),
            "chance": 1 / CODEBOOK,
            "trials": len(accuracies),
            "reads": reads,
            "state_bytes": mechanism.state_bytes(dim, dim, point.layout.length, mixer.window),
            "window": mixer.window if mechanism.windowed else None,
            "backend": mixer.backend_for(torch.empty(1, 1, 1, dim, device=draw.device)),
        }


def _result(config: RecallConfig, settings: RecallSettings, device: torch.device, rows: list[Row]) -> Result:
    extra = {}
    if settings.probe == "capacity":
        rows, extra = with_capacities(rows), {"theory": theory(settings.dims)}
    made = provenance(device, torch.float32, settings.seed, (row["backend"] for row in rows))
    return Result("recall", config.to_dict(), made, rows, extra)
