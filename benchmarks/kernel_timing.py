"""What a process of the kernel benchmark does for its library: compile, warm up and measure."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.profiler import DeviceType, ProfilerActivity, profile

from benchmarks import cache_keys, fla_tuning, hard_inputs
from benchmarks import kernel_jobs as jobs
from benchmarks.kernel_jobs import LIBRARIES, PEERS, Attend, Job
from linlens.core.experiments.throughput import fla, timing
from linlens.core.experiments.throughput.footprint import peak_bytes
from linlens.core.runs.errors import brief
from linlens.core.runs.units import significant

GPU = torch.device("cuda")
PROFILED_CALLS = 9
Row = dict[str, Any]

cache_keys.ignore_order()


def kernel_times(call: Callable[[], Any]) -> dict[str, float]:
    """By name, the median microseconds that a warm call spends in each kernel, copy and fill on the GPU."""
    for _ in range(3):  # the profiler can lose records
        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
            for _ in range(PROFILED_CALLS):
                call()
            torch.cuda.synchronize()
        launches = defaultdict(list)
        for event in sorted(profiler.events(), key=lambda event: event.time_range.start):
            if event.device_type == DeviceType.CUDA:
                launches[event.name[:64]].append(event.time_range.elapsed_us())
        if launches and not any(len(times) % PROFILED_CALLS for times in launches.values()):
            return {name: round(_median_call(times), 2) for name, times in launches.items()}
    raise RuntimeError("the profiler did not see the same kernels in every call")


def _median_call(times: list[float]) -> float:
    each = len(times) // PROFILED_CALLS
    return statistics.median(sum(times[i : i + each]) for i in range(0, len(times), each))


def measure(library: str, job: Job, op: str) -> Row:
    """Kernel and wall time in milliseconds, the peak and the error; or why they are `missing`."""
    try:
        if library == "fla-core":
            fla_tuning.time_briefly()
            fla_tuning.tune_for(job.shape)
        attend, x = LIBRARIES[library].ops(job)[op], job.draw()
        row: Row = {"bytes": job.floor_bytes(x)}
        copies = range(timing.copies_needed(row["bytes"], GPU))
        calls = [jobs.timed_call(job, attend, _drawn(library, job)) for _ in copies]
        calls[0]()
        out, row["peak"] = peak_bytes(calls[0], GPU)
        if not job.train and job.shape.N > 1 and not op.startswith(("bare", "cuDNN")):
            row["error"] = significant(job.error(x, out.transpose(1, 2) if library in PEERS else out), 4)
        ring = timing.Ring(lambda i: calls[i](), len(calls))
        for _ in range(2 * len(calls)):  # until the allocator has all the memory that the ring needs
            ring()
        wall = 1e3 * statistics.median(sample.seconds for sample in timing.samples(ring, GPU))
        kernels = kernel_times(ring)
        times = {"kernel": sum(kernels.values()) / 1e3, "wall": wall}
        return row | {name: significant(ms, 5) for name, ms in times.items()} | {"kernels": kernels}
    except Exception as failure:
        return {"missing": brief(failure)}


def host_times() -> list[Row]:
    """For calls so small that the GPU never holds the host up. PyTorch's softmax is the yardstick."""

    def stacked(attend: Attend, layers: int, v: Tensor, **x: Tensor) -> Tensor:
        for _ in range(layers):
            v = attend(v=v, **x)
        return v

    rows, ours = [], [(job.layer, job, jobs.ours(job)["linlens"]) for job in jobs.TINY]
    for name, job, attend in ours + [("Softmax", j, jobs.softmax) for j in jobs.TINY if j.layer == "elu+1"]:
        for train, layers, threads in jobs.HOST_CALLS.values():
            if train != job.train:
                continue
            call = jobs.timed_call(job, partial(stacked, attend, layers), job.draw())
            call()
            with torch.autograd.set_multithreading_enabled(threads):
                seconds = statistics.median(timing.burst(call, 48 // layers, GPU).host for _ in range(7))
            how = {"train": train, "layers": layers, "threads": threads}
            rows.append({"op": "host", "layer": name, **how, "host": significant(1e3 * seconds / layers, 4)})
    return rows


def hard_errors(library: str) -> list[Row]:
    fla_tuning.tune_for(None)
    (op,) = LIBRARIES[library].ops(Job("Gated DeltaNet", jobs.LONG)).values()

    def attend(**x: Tensor) -> Tensor:
        if library not in PEERS:
            return op(**x)
        return op(**{name: t.transpose(1, 2).contiguous() for name, t in x.items()}).transpose(1, 2)

    return [
        {"op": "hard", "input": name, "dtype": dtype}
        | hard_inputs.errors(attend, name, getattr(torch, dtype), "cuda")
        for name, dtype in product(hard_inputs.HARD, ("bfloat16", "float16"))
    ]


def versions(library: str) -> list[Row]:
    found = {name: import_module(name).__version__ for name in LIBRARIES[library].packages}
    return [{"op": "versions", "versions": found}]


def compile_fla(worker: int, workers: int) -> None:
    """This worker's part of the kernels of every job."""
    with patch.object(fla, "compiled", lambda function: function):
        warm_up("fla-core", LIBRARIES["fla-core"].jobs, worker, workers)
    with suppress(Exception):
        hard_errors("fla-core")


def warm_up(library: str, todo: list[Job], worker: int = 0, workers: int = 1) -> list[tuple[Job, str]]:
    """Compiles or loads the jobs' kernels, and names the ops to measure."""
    found = []
    for job in todo:
        small = job
        if library == "fla-core":
            fla_tuning.only_compile(worker, workers)
            fla_tuning.tune_for((job.shape, workers))
            # All workers must fit at once, but under 16,384 tokens fla picks other kernels for KDA.
            small = job._replace(shape=job.shape._replace(N=min(job.shape.N, 16384 // job.shape.B)))
        for op, attend in LIBRARIES[library].ops(small).items():
            found.append((job, op))
            with suppress(Exception):  # `measure` meets the same failure, and reports it
                jobs.timed_call(small, attend, _drawn(library, small))()
        torch.cuda.empty_cache()
    return found


def _drawn(library: str, job: Job) -> jobs.Inputs:
    return {name: fla.native(t) if library in PEERS else t for name, t in job.draw().items()}
