"""One point: warm up, check against the oracle, measure memory, then time."""

import statistics
import warnings
from collections.abc import Callable, Generator
from contextlib import nullcontext

import torch

from ...runs import Row, brief
from ...runs.device import captured
from . import timing
from .footprint import peak_bytes
from .inputs import Inputs
from .jobs import Job
from .plan import Line

# Past these a line is wrong, not rounded, and gets no time. They allow for gradients and for fla's TF32.
WRONG = {torch.float32: 3e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
_LEAST_GRAPH_CALLS = 8

Measuring = Generator[None, None, Row]  # yields wherever the run may be cancelled, or paused


def measure(line: Line, job: Job, inputs: Inputs, pilot: bool = False) -> Measuring:
    """A pilot only finds the rough cost."""
    device = inputs.shape.device
    with job.context(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a softmax kernel that declines a shape warns, and then raises
        if device.type == "cuda":
            job.call(0)  # compiling and tuning allocate too
        got, peak = peak_bytes(lambda: job.call(0), device)
    yield
    if pilot:
        del got
        with job.context():
            rough = timing.burst(lambda: job.call(0), 1, device)
        return {"status": "ok", "ms": 1e3 * rough.seconds, "peak_bytes": peak}
    error = inputs.error(line.mechanism, line.job, job.checked(got))
    del got
    if error > (limit := WRONG[inputs.shape.dtype]):
        reason = f"disagrees with the oracle: relative error {error:.1e}, over {limit:.0e}"
        return {"status": "failed", "reason": reason}
    yield
    found = yield from _sampled(timing.Ring(job.call, job.copies), device, job.context)
    row = {"status": "ok", "error": error, "peak_bytes": peak, "moved_bytes": job.moved_bytes}
    row |= {"kept_bytes": job.kept_bytes, "timing": "eager", **_summary(found, 1)}
    if device.type == "cuda":
        row |= {"eager_ms": row["ms"], "host_ms": 1e3 * statistics.median(s.host for s in found)}
        if line.job == "decode":
            row |= yield from _graphed(job, device)
    return row


def _graphed(job: Job, device: torch.device) -> Measuring:
    """A decode step is shorter than its launch, so servers replay it from a CUDA graph."""
    calls = max(job.copies, _LEAST_GRAPH_CALLS)
    ring = timing.Ring(job.call, job.copies)
    try:
        with job.context():
            graph = captured(ring, calls, device)
    except RuntimeError as error:
        return {"reason": f"timed eagerly, as it could not be captured in a CUDA graph: {brief(error)}"}
    found = yield from _sampled(graph.replay, device)
    return {"timing": "graph", **_summary(found, calls)}


def _sampled(
    call: Callable[[], object], device: torch.device, context: timing.Context = nullcontext
) -> Generator[None, None, list[timing.Sample]]:
    found = []
    for sample in timing.samples(call, device, context):
        found.append(sample)
        yield
    return found


def _summary(found: list[timing.Sample], calls: int) -> Row:
    ms = [1e3 * sample.seconds / calls for sample in found]
    deciles = statistics.quantiles(ms, n=10, method="inclusive")
    return {"ms": statistics.median(ms), "ms_low": deciles[0], "ms_high": deciles[-1], "samples": len(ms)}
