"""Times the kernels, fla-core, cuDNN softmax and the memory floor in one run on one GPU.

    python -m benchmarks.kernels [--fla FOLDER] --out rows.jsonl

It takes the installed fla-core, or that in each FOLDER (pip install --no-deps --target FOLDER fla-core).
Every core first compiles; then one process at a time tunes and measures.
Rows are saved as they come; `python -m benchmarks.kernel_report rows.jsonl` prints the tables again.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import linlens
from benchmarks import fla_tuning, hard_inputs
from benchmarks import kernel_jobs as jobs
from benchmarks.kernel_jobs import Attend, Job, Shape
from benchmarks.kernel_report import Run, report
from linlens.core.experiments.throughput import fla, timing
from linlens.core.experiments.throughput.footprint import peak_bytes
from linlens.core.runs.device import captured, provenance
from linlens.core.runs.errors import brief

GPU = torch.device("cuda")
EVERY_JOB = jobs.TODAY + jobs.TEXTBOOK + jobs.GATED
Row = dict[str, Any]
Ops = Callable[[Job], dict[str, Attend]]


def milliseconds(call: Callable[[], Any], calls: int) -> Row:
    """Medians for one call: eager, and replayed in a CUDA graph of `calls` calls."""
    call()
    eager = statistics.median(s.seconds for s in timing.samples(call, GPU))
    replayed = statistics.median(s.seconds for s in timing.samples(captured(call, calls, GPU).replay, GPU))
    return {"eager": 1e3 * eager, "graph": 1e3 * replayed / calls}


def laid_out(ops: Ops, x: jobs.Inputs) -> jobs.Inputs:
    return {name: fla.native(t) for name, t in x.items()} if ops is jobs.theirs else x


def measure(ops: Ops, job: Job, done: Container[str] = ()) -> Iterator[Row]:
    fla_tuning.tune_for(job.shape._replace(N=0))
    x = job.draw()
    moved = job.floor_bytes(x)
    copies = [laid_out(ops, job.draw()) for _ in range(timing.copies_needed(moved, GPU))]
    for op, attend in ops(job).items():
        if op in done:
            continue
        row = job._asdict() | {"op": op, "bytes": moved}
        try:
            calls = [jobs.timed_call(job, attend, each) for each in copies]
            calls[0]()
            out, row["peak"] = peak_bytes(calls[0], GPU)
            if not job.train and not op.startswith(("bare", "cuDNN")):
                row["error"] = job.error(x, out.transpose(1, 2) if ops is jobs.theirs else out)
            ring = timing.Ring(lambda i, calls=calls: calls[i](), len(calls))
            yield row | milliseconds(ring, 2 * len(calls))
        except Exception as failure:
            yield row | {"missing": brief(failure)}


def softmax(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def cudnn(job: Job) -> dict[str, Attend]:
    return {"cuDNN": sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(softmax)}


def decode_steps() -> Iterator[Row]:
    for layer, D in (("elu+1", 64), ("elu+1", 128), ("Gated DeltaNet", 128), ("KDA", 128)):
        job = Job(layer, Shape(256, 1, 16, D))
        x = job.draw()
        step = partial(linlens.delta_attention if "beta" in x else linlens.attention, **x)
        kept = sum(part.nbytes for part in step()[1] if part is not None)
        states = [step()[1] for _ in range(timing.copies_needed(kept, GPU))]
        ring = timing.Ring(lambda i, step=step, states=states: step(state=states[i]), len(states))
        yield job._asdict() | {"op": "decode", "bytes": 2 * kept, **milliseconds(ring, 12)}


def host_times() -> Iterator[Row]:
    """For calls so small that the GPU never holds the host up. PyTorch's softmax is the yardstick."""

    def stacked(attend: Attend, layers: int, v: Tensor, **x: Tensor) -> Tensor:
        for _ in range(layers):
            v = attend(v=v, **x)
        return v

    ours = [(job.layer, job, jobs.ours(job)["linlens"]) for job in jobs.TINY]
    for name, job, attend in ours + [("Softmax", job, softmax) for job in jobs.TINY if job.layer == "elu+1"]:
        for train, layers, threads in jobs.HOST_CALLS.values():
            if train != job.train:
                continue
            call = jobs.timed_call(job, partial(stacked, attend, layers), job.draw())
            call()
            with torch.autograd.set_multithreading_enabled(threads):
                seconds = statistics.median(timing.burst(call, 100 // layers, GPU).host for _ in range(9))
            how = {"train": train, "layers": layers, "threads": threads}
            yield {"op": "host", "layer": name, **how, "host": 1e3 * seconds / layers}


def hard_errors(ops: Ops) -> Iterator[Row]:
    fla_tuning.tune_for(None)
    (op,) = ops(Job("Gated DeltaNet", jobs.LONG)).values()

    def attend(**x: Tensor) -> Tensor:
        if ops is jobs.ours:
            return op(**x)
        return op(**{name: t.transpose(1, 2).contiguous() for name, t in x.items()}).transpose(1, 2)

    for name, dtype in product(hard_inputs.HARD, ("bfloat16", "float16")):
        found = hard_inputs.errors(attend, name, getattr(torch, dtype), "cuda")
        yield {"op": "hard", "input": name, "dtype": dtype, **found}


def compile_ahead(folder: str, workers: int, worker: int) -> None:
    sys.path.insert(0, folder)
    fla_tuning.only_compile(worker, workers)
    fla.compiled = lambda function: function
    for job in EVERY_JOB:
        # Sixteen of these must fit at once, but under 16,384 tokens fla picks other kernels for KDA.
        B, N = job.shape[:2]
        job = job._replace(shape=job.shape._replace(N=min(N, max(2048, 16384 // B))))
        fla_tuning.tune_for(job.shape._replace(N=0))
        for attend in jobs.theirs(job).values():
            with suppress(Exception):  # the timed run meets the same failure, and reports it
                jobs.timed_call(job, attend, laid_out(jobs.theirs, job.draw()))()
        torch.cuda.empty_cache()
    with suppress(Exception):
        list(hard_errors(jobs.theirs))


def compile_ours(job: Job | None) -> None:
    """None is the hard inputs."""
    if job is None:
        list(hard_errors(jobs.ours))
    else:
        jobs.timed_call(job, jobs.ours(job)["linlens"], job.draw())()
    torch.cuda.empty_cache()


def time_fla(folder: str, out: Path) -> bool:
    """Adds the rows that `out` lacks. False at the first failure, which may leave this process no GPU."""
    sys.path.insert(0, folder)
    fla_tuning.time_briefly()
    library = f"fla-core {fla.version()}"
    saved = [row for row in Run(out).rows if row["library"] == library and "shape" in row]
    for job in EVERY_JOB:
        for row in measure(jobs.theirs, job, done=[row["op"] for row in saved if Job.of(row) == job]):
            save(out, library, [row])
            if "missing" in row:
                return False
    save(out, library, hard_errors(jobs.theirs))
    return True


def time_the_rest(out: Path) -> None:
    about = provenance(GPU, torch.bfloat16, 0, ["triton"])
    save(out, "PyTorch", [{"op": "copy", "rate": timing.copy_rate(GPU), "provenance": about}])
    for job in EVERY_JOB:
        save(out, "linlens", measure(jobs.ours, job))
    save(out, "linlens", decode_steps())
    save(out, "linlens", host_times())
    save(out, "linlens", hard_errors(jobs.ours))
    for shape in jobs.SHAPES:
        save(out, "cuDNN", measure(cudnn, Job("elu+1", shape)))
    torch.cuda.empty_cache()


def save(out: Path, library: str, rows: Iterable[Row]) -> None:
    for row in rows:
        with out.open("a") as file:
            print(json.dumps({"library": library, **row}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fla", action="append", default=[], metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, help="for the measurements, as JSON lines")
    options = parser.parse_args()
    folders = options.fla or ([""] if fla.version() else [])

    options.out.write_text("")
    # torch.compile would move Triton's cache to its own folder, and all would compile again, on one core.
    os.environ.setdefault("TRITON_CACHE_DIR", triton.knobs.cache.dir)
    spawn, workers = multiprocessing.get_context("spawn"), min(16, os.cpu_count() or 1)
    with spawn.Pool(workers) as pool:
        pool.map(compile_ours, [None, *EVERY_JOB, *jobs.TINY], chunksize=1)
    for folder in folders:
        with spawn.Pool(workers) as pool:
            pool.map(partial(compile_ahead, folder, workers), range(workers), chunksize=1)
    time_the_rest(options.out)
    for folder in folders:
        with spawn.Pool(1, maxtasksperchild=1) as pool:
            while not pool.apply(time_fla, (folder, options.out)):
                print("An op of fla-core's failed; going on in a new process.", file=sys.stderr)
    print(report(options.out))


if __name__ == "__main__":
    main()
