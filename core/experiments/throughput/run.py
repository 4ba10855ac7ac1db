"""Speed and memory against length: prefill, training, decode, the three forms and the chunk size."""

import time
from contextlib import suppress

import torch

from ...mechanisms.stepwise import TOKEN_BY_TOKEN
from ...runs import Progress, Result, Row, Steps, relay
from ...runs.device import provenance
from ...runs.units import significant
from ..options import beta_used
from . import fla, timing
from .bench import Bench
from .config import ThroughputConfig
from .plan import BETA, Point, Shape, points

_MEASURED = (
    *("kernel", "status", "reason", "ms", "ms_low", "ms_high", "samples", "timing", "eager_ms", "host_ms"),
    *("tokens_per_second", "floor_ms", "floor_share", "error", "peak_bytes", "kept_bytes", "moved_bytes"),
)
_REDRAW_SECONDS = 0.5


def steps(config: ThroughputConfig) -> Steps:
    shape = Shape.of(config)
    bench, plan = Bench(config, shape), points(config, shape)
    yield Progress("Measuring the memory's copy rate", 0.0)
    rate = timing.copy_rate(shape.device)
    rows: list[Row] = []
    drawn = 0.0
    try:
        for done, point in enumerate(plan):
            progress = Progress(_doing(point), done / len(plan))
            yield progress
            measured = yield from relay(bench.point(point.line, point.length), progress)
            rows.append(_row(point, shape, rate, measured))
            if time.monotonic() - drawn > _REDRAW_SECONDS and done + 1 < len(plan):
                yield _result(config, shape, rate, rows)
                drawn = time.monotonic()
    finally:
        del bench
        if shape.device.type == "cuda":
            with suppress(RuntimeError):  # after a kernel's fault every CUDA call raises; the rows say so
                torch.cuda.empty_cache()
    yield _result(config, shape, rate, rows)


def _doing(point: Point) -> str:
    line = point.line
    how = {"fla": " in fla-core (its first call can tune for minutes)", "triton": " in Triton"}
    return f"Timing {point.mode}: {line.mechanism.label}{how.get(line.backend, '')}, {point.length:,} tokens"


def _row(point: Point, shape: Shape, rate: float, measured: Row) -> Row:
    line, values = point.line, dict(measured)
    if measured["status"] == "ok":
        tokens = shape.batch * (1 if line.job == "decode" else point.length)
        floor_ms = 1e3 * measured["moved_bytes"] / rate
        values |= {"tokens_per_second": 1e3 * tokens / measured["ms"], "floor_ms": floor_ms}
        values["floor_share"] = floor_ms / measured["ms"]
    return {
        "mechanism": line.mechanism.name,
        "mode": point.mode,
        "backend": line.backend,
        "form": line.mechanism.forms[0] if line.job == "decode" else line.form,
        "chunk": line.chunk,
        **{name: getattr(shape, name) for name in ("batch", "heads", "kv_heads", "dim")},
        "length": point.length,
        **{name: significant(x, 5) if isinstance(x := values.get(name), float) else x for name in _MEASURED},
    }


def _result(config: ThroughputConfig, shape: Shape, rate: float, rows: list[Row]) -> Result:
    timed = [row for row in rows if row["status"] == "ok"]
    ran = {TOKEN_BY_TOKEN if row["kernel"] == TOKEN_BY_TOKEN else row["backend"] for row in timed}
    how = provenance(shape.device, shape.dtype, config.seed, ran or ["torch"])
    how |= beta_used(config.mechanisms, BETA)
    if "fla" in ran:
        how["versions"]["fla-core"] = fla.version()
    return Result("throughput", config.to_dict(), how, list(rows), {"copy_bytes_per_second": round(rate)})
