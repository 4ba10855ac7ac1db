"""Times the kernels, fla-core, cuDNN softmax and the memory floor in one run on one GPU.

    python -m benchmarks.kernels --fla FOLDER [--fla FOLDER] --out rows.jsonl

Each FOLDER holds one version of fla-core (pip install --no-deps --target FOLDER fla-core==VERSION).
A process for each version and width tunes fla; when all are warm they measure one at a time.
Rows are saved as they come; `python -m benchmarks.kernel_report rows.jsonl` prints the tables again.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import linlens
from benchmarks import fla_tuning
from benchmarks import kernel_jobs as jobs
from benchmarks.kernel_report import report
from linlens.core.experiments.throughput import fla, timing
from linlens.core.runs.device import captured, provenance

GPU = torch.device("cuda")
Row = dict[str, Any]
Make = Callable[[str, jobs.Inputs], dict[str, jobs.Call]]


class Shared(NamedTuple):
    warm: Any  # a barrier
    turn: Any  # a lock on the GPU and on `out`
    out: Path

    def save(self, library: str, rows: Iterable[Row]) -> None:
        for row in rows:
            with self.out.open("a") as file:
                print(json.dumps({"library": library, **row}), file=file)


def milliseconds(call: Callable[[], Any], calls: int = 1) -> Row:
    """Medians for one call: eager, replayed in a CUDA graph of `calls` calls, and on the host alone."""
    call()
    eager = list(timing.samples(call, GPU))
    times = {
        "eager": 1e3 * statistics.median(s.seconds for s in eager),
        "host": 1e3 * statistics.median(s.host for s in eager),
    }
    replayed = timing.samples(captured(call, calls, GPU).replay, GPU)
    return times | {"graph": 1e3 * statistics.median(s.seconds for s in replayed) / calls}


def warm_up(make: Make, job: str, shape: jobs.Shape) -> None:
    """On a shorter sequence, since fla times hundreds of configurations."""
    B, H, N, D = shape
    fla_tuning.tune_for(shape)
    for call in make(job, jobs.Inputs.draw(job, (B, H, min(N // 4, 8192), D))).values():
        call()


def measure(make: Make, job: str, shape: jobs.Shape) -> Iterator[Row]:
    fla_tuning.tune_for(shape)
    copies = timing.copies_needed(jobs.floor_bytes(shape), GPU)
    inputs = [jobs.Inputs.draw(job, shape) for _ in range(copies)]
    calls = [make(job, x) for x in inputs]
    for op, first in calls[0].items():
        row = {"job": job, "shape": shape, "op": op}
        try:
            error = None if op.startswith(("bare", "cuDNN")) else inputs[0].error(first())
            ring = timing.Ring(lambda i, op=op: calls[i][op](), copies)
            yield row | {"error": error, **milliseconds(ring, 2 * copies)}
        except Exception as failure:
            yield row | {"missing": repr(failure)[:200]}


def softmax(job: str, x: jobs.Inputs) -> dict[str, jobs.Call]:
    def attend() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return linlens.softmax_attention(x.q, x.k, x.v)

    return {"cuDNN": attend}


def latencies() -> Iterator[Row]:
    """Decode steps, and the host's time for calls so small that the GPU never holds it up."""
    for D in (64, 128):
        x = jobs.Inputs.draw("forward", (256, 16, 1, D))
        state = linlens.attention(x.q, x.k, x.v)[1]
        state_bytes = state.S.nbytes + state.z.nbytes
        states = [linlens.attention(x.q, x.k, x.v)[1] for _ in range(timing.copies_needed(state_bytes, GPU))]
        step = timing.Ring(lambda i, x=x, s=states: linlens.attention(x.q, x.k, x.v, state=s[i]), len(states))
        yield {"job": "decode", "shape": x.q.shape, "bytes": 2 * state_bytes, **milliseconds(step, 12)}
    small = [("forward", 1), ("forward", 128), ("forward", 4096), *((job, 128) for job in jobs.JOBS[1:])]
    for job, N in small:
        call = jobs.ours(job, jobs.Inputs.draw(job, (1, 4, N, 64)))["linlens"]
        yield {"job": "host", "of": job, "shape": (1, 4, N, 64), **milliseconds(call)}


def time_fla(folder: str, D: int, shared: Shared) -> None:
    sys.path.insert(0, folder)
    work = list(product(jobs.JOBS, (shape for shape in jobs.SHAPES if shape[3] == D)))
    try:
        fla_tuning.take_turns(shared.turn)
        for job, shape in work:
            warm_up(jobs.theirs, job, shape)
    finally:
        shared.warm.wait()
    fla_tuning.take_turns(nullcontext())  # from here on, whatever it runs has the turn already
    for job, shape in work:
        with shared.turn:
            shared.save(f"fla-core {fla.version()}", measure(jobs.theirs, job, shape))
            torch.cuda.empty_cache()


def time_the_rest(shared: Shared) -> None:
    try:
        for job, shape in product(jobs.JOBS, jobs.SHAPES):
            warm_up(jobs.ours, job, shape)
    finally:
        shared.warm.wait()
    with shared.turn:
        about = provenance(GPU, torch.bfloat16, 0, ["triton"])
        shared.save("PyTorch", [{"job": "copy", "rate": timing.copy_rate(GPU), "provenance": about}])
        for job, shape in product(jobs.JOBS, jobs.SHAPES):
            shared.save("linlens", measure(jobs.ours, job, shape))
        shared.save("linlens", latencies())
        for shape in jobs.SHAPES:
            shared.save("cuDNN", measure(softmax, "forward", shape))
        torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fla", "--peer", action="append", default=[], metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, help="for the measurements, as JSON lines")
    options = parser.parse_args()

    options.out.write_text("")
    spawn, tasks = multiprocessing.get_context("spawn"), list(product(options.fla, (64, 128)))
    shared = Shared(spawn.Barrier(len(tasks) + 1), spawn.Lock(), options.out)
    workers = [spawn.Process(target=time_fla, args=(*task, shared)) for task in tasks]
    for each in workers:
        each.start()
    time_the_rest(shared)
    for each in workers:
        each.join()
    print(report(options.out))


if __name__ == "__main__":
    main()
