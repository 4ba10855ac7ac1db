"""Times the kernels, fla-core, cuDNN softmax and the memory floor in one run on one GPU.

    python -m benchmarks.kernels --peer FOLDER [--peer FOLDER] [--out rows.json]

Each FOLDER holds one version of fla-core (pip install --no-deps --target FOLDER fla-core==VERSION).
The peer tunes itself for minutes, so one process for each library, job and width warms up beside the others;
when all are warm they measure one at a time.
"""

import argparse
import json
import multiprocessing
import os
import signal
import statistics
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import BrokenBarrierError
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import linlens
from benchmarks import kernel_jobs as jobs
from benchmarks import peer_tuning
from benchmarks.kernel_report import report
from linlens.core import peer, timing
from linlens.core.device import provenance

GPU = torch.device("cuda")
Row = dict[str, Any]


def milliseconds(call: Callable[[], Any], calls: int = 1) -> Row:
    """Medians for one call: eager, replayed in a CUDA graph of `calls` calls, and on the host alone."""
    call()
    eager = list(timing.samples(call, GPU))
    times = {
        "eager": 1e3 * statistics.median(s.seconds for s in eager),
        "host": 1e3 * statistics.median(s.host for s in eager),
    }
    replayed = timing.samples(timing.captured(call, calls, GPU).replay, GPU)
    return times | {"graph": 1e3 * statistics.median(s.seconds for s in replayed) / calls}


def measure(
    make: Callable[[str, jobs.Inputs], dict[str, jobs.Call]], job: str, shape: jobs.Shape
) -> list[Row]:
    peer_tuning.tune_for((*shape[:2], shape[3]))
    copies = timing.copies_needed(jobs.floor_bytes(shape), GPU)
    inputs = [jobs.Inputs.draw(job, shape) for _ in range(copies)]
    calls, rows = [make(job, x) for x in inputs], []
    for op, first in calls[0].items():
        ring = timing.Ring(lambda i, op=op: calls[i][op](), copies)
        error = None if op.startswith(("bare", "cuDNN")) else inputs[0].error(first())
        rows.append({"job": job, "shape": shape, "op": op, "error": error, **milliseconds(ring, 2 * copies)})
    return rows


def softmax(job: str, x: jobs.Inputs) -> dict[str, jobs.Call]:
    def attend() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return linlens.softmax_attention(x.q, x.k, x.v)

    return {"cuDNN": attend}


def latencies() -> list[Row]:
    """Decode steps, and the host's time for calls so small that the GPU never holds it up."""
    rows = []
    for D in (64, 128):
        x = jobs.Inputs.draw("forward", (256, 16, 1, D))
        state = linlens.attention(x.q, x.k, x.v)[1]
        state_bytes = state.S.nbytes + state.z.nbytes
        states = [linlens.attention(x.q, x.k, x.v)[1] for _ in range(timing.copies_needed(state_bytes, GPU))]
        step = timing.Ring(lambda i, x=x, s=states: linlens.attention(x.q, x.k, x.v, state=s[i]), len(states))
        rows.append({"job": "decode", "shape": x.q.shape, "bytes": 2 * state_bytes, **milliseconds(step, 12)})
    small = [("forward", 1), ("forward", 128), ("forward", 4096), *((job, 128) for job in jobs.JOBS[1:])]
    for job, N in small:
        call = jobs.ours(job, jobs.Inputs.draw(job, (1, 4, N, 64)))["linlens"]
        rows.append({"job": "host", "of": job, "shape": (1, 4, N, 64), **milliseconds(call)})
    return rows


class OutOfPatience(BaseException):
    """Not an Exception, which the libraries that it interrupts might catch."""


def warm_up(make: Any, job: str, shapes: list[jobs.Shape], patience: int) -> list[jobs.Shape]:
    """The shapes that were ready within `patience` seconds."""

    def give_up(*_: Any) -> None:
        raise OutOfPatience

    ready = []
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(patience)
    try:
        for shape in shapes:
            B, H, N, D = shape
            peer_tuning.tune_for((B, H, D))
            # Shorter, as all processes must fit the GPU at once.
            for call in make(job, jobs.Inputs.draw(job, (B, H, min(N // 4, 8192), D))).values():
                call()
            torch.cuda.empty_cache()
            ready.append(shape)
    except OutOfPatience:
        torch.cuda.empty_cache()
    finally:
        signal.alarm(0)
    return ready


def worker(library: str, job: str, D: int, options: Any, warm: Any, turn: Any, folder: str) -> None:
    make = {"linlens": jobs.ours, "cuDNN": softmax}.get(library, jobs.theirs)
    shapes, rows = [shape for shape in jobs.SHAPES if shape[3] == D], []
    try:
        try:
            if make is jobs.theirs:
                sys.path.insert(0, library)
                library = f"fla-core {peer.version()}"
                peer_tuning.take_turns(turn)
            ready = warm_up(make, job, shapes, options.patience)
        finally:
            with suppress(BrokenBarrierError):  # another process has died
                warm.wait(options.patience)
        rows += [{"job": job, "shape": s, "missing": "still tuning"} for s in shapes if s not in ready]
        with turn:
            peer_tuning.take_turns(nullcontext())  # this process has the turn already
            for shape in ready:
                rows += measure(make, job, shape)
            torch.cuda.empty_cache()
    except Exception as error:  # one library's failure is a row; the others still run
        done = {row["shape"] for row in rows}
        rows += [{"job": job, "shape": s, "missing": repr(error)[:200]} for s in shapes if s not in done]
    Path(folder, str(os.getpid())).write_text(json.dumps([{"library": library, **row} for row in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", action="append", default=[], metavar="FOLDER")
    parser.add_argument("--patience", type=int, default=1800, help="seconds for warming up")
    parser.add_argument("--out", type=Path, help="also write every measurement as JSON")
    options = parser.parse_args()

    tasks = [("cuDNN", "forward"), *product(("linlens", *options.peer), jobs.JOBS)]
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder:
        shared = options, spawn.Barrier(2 * len(tasks)), spawn.Lock(), folder
        workers = [
            spawn.Process(target=worker, args=(*task, D, *shared)) for task in tasks for D in (64, 128)
        ]
        for each in workers:
            each.start()
        for each in workers:
            each.join()
        rows = [row for path in Path(folder).iterdir() for row in json.loads(path.read_text())]

    run = {
        "provenance": provenance(GPU, torch.bfloat16, 0, ["triton"]),
        "copy_rate": timing.copy_rate(GPU),
        "rows": rows,
    }
    try:
        rows += [{"library": "linlens", **row} for row in latencies()]
    finally:  # the rest took minutes
        if options.out:
            options.out.write_text(json.dumps(run))
    print(report(run))


if __name__ == "__main__":
    main()
