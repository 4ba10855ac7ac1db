"""Times the kernels, fla-core, FlashQLA, cuDNN softmax and the memory floor in one run on one GPU.

    python -m benchmarks.kernels [--fla FOLDER] [--flash-qla FOLDER] --out rows.jsonl

A peer is timed if it is installed, or in its FOLDER (pip install --no-deps --target FOLDER fla-core triton).
Only that peer's processes import from the folder, so it may hold another Triton.
Every core first compiles; then one process at a time tunes and measures.
Rows are saved as they come; `python -m benchmarks.kernel_report rows.jsonl` prints the tables again.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton

from benchmarks import kernel_timing as timed
from benchmarks.kernel_jobs import LIBRARIES, TINY, Job
from benchmarks.kernel_report import report
from benchmarks.kernel_timing import GPU, Row
from linlens.core.experiments.throughput import timing
from linlens.core.runs.device import provenance
from linlens.core.runs.errors import brief

SPAWN = multiprocessing.get_context("spawn")
BEGAN = time.monotonic()


class Worker:
    """A process that times some of one library's jobs."""

    def __init__(self, library: str, folder: str, jobs: list[Job]) -> None:
        self.library, self.folder, self.jobs = library, folder, jobs
        self.ops: list[tuple[Job, str]] = []
        self.process = ProcessPoolExecutor(1, SPAWN)  # it starts with its first task

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with patch.object(sys, "path", [self.folder, *sys.path]):  # a new process copies the path
            return self.process.submit(task, *arguments)

    def measure(self, out: Path) -> None:
        for job, op in self.ops:
            try:
                row = self.submit(timed.measure, self.library, job, op).result()
            except BrokenExecutor as failure:
                row = {"missing": brief(failure)}
            save(out, self.library, [job._asdict() | {"op": op} | row])
            if "missing" in row:  # a fault leaves the process no GPU
                self.process.shutdown()
                self.process = ProcessPoolExecutor(1, SPAWN)
            elif (job, op) == self.ops[-1]:
                self.submit(torch.cuda.empty_cache).result()


def prepare(folders: dict[str, str]) -> dict[str, list[Worker]]:
    """Each library's workers, warm. A peer has one for each shape, so that they load side by side."""
    workers = {name: [Worker(name, "", LIBRARIES[name].jobs)] for name in ("linlens", "cuDNN")}
    for name, folder in folders.items():
        jobs = LIBRARIES[name].jobs
        shapes = dict.fromkeys(job.shape for job in jobs)
        workers[name] = [Worker(name, folder, [j for j in jobs if j.shape == shape]) for shape in shapes]
    everyone, fla = [worker for each in workers.values() for worker in each], workers.get("fla-core", [])

    tasks = [worker.submit(timed.versions, worker.library) for worker in everyone]
    with ProcessPoolExecutor(min(16, os.cpu_count() or 1), SPAWN) as pool:
        tasks += [pool.submit(timed.hard_errors, "linlens")]
        tasks += [pool.submit(timed.warm_up, "linlens", [job]) for job in TINY + LIBRARIES["linlens"].jobs]
    tasks += [worker.submit(timed.compile_fla, i, len(fla)) for i, worker in enumerate(fla)]
    for task in tasks:
        task.result()
    note("Compiled")

    tasks = [worker.submit(timed.warm_up, worker.library, worker.jobs) for worker in everyone]
    for worker, task in zip(everyone, tasks, strict=True):
        worker.ops = task.result()
    note("Warmed up")
    return workers


def measure(workers: dict[str, list[Worker]], out: Path) -> None:
    about = provenance(GPU, torch.bfloat16, 0, [])
    save(out, "PyTorch", [{"op": "copy", "rate": timing.copy_rate(GPU), "provenance": about}])
    for library, (first, *others) in workers.items():
        save(out, library, first.submit(timed.versions, library).result())
        if library == "linlens":  # before the profiler has run, whose hooks stay and slow each launch
            save(out, library, first.submit(timed.host_times).result())
        first.measure(out)
        if library in ("linlens", "fla-core"):
            save(out, library, first.submit(timed.hard_errors, library).result())
        for worker in others:
            worker.measure(out)
        note(f"Measured {library}")


def save(out: Path, library: str, rows: Iterable[Row]) -> None:
    with out.open("a") as file:
        file.writelines(json.dumps({"library": library, **row}) + "\n" for row in rows)


def note(done: str) -> None:
    print(f"{done} after {time.monotonic() - BEGAN:.0f} s", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fla", default="", metavar="FOLDER")
    parser.add_argument("--flash-qla", default="", metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, help="for the measurements, as JSON lines")
    options, folders = parser.parse_args(), {}
    for library, folder in (("FlashQLA", options.flash_qla), ("fla-core", options.fla)):  # the longest last
        package = LIBRARIES[library].packages[0]
        if folder and not PathFinder.find_spec(package, [folder]):
            parser.error(f"there is no package {package} in {folder}")
        if folder or find_spec(package):
            folders[library] = folder
        else:
            print(f"{library} is not installed, and is left out", file=sys.stderr)
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU")

    options.out.write_text("")
    os.environ |= {
        "FLA_DISABLE_BACKEND_DISPATCH": "1",  # fla-core would hand its work to FlashQLA and other libraries
        "TRITON_CACHE_DIR": triton.knobs.cache.dir,  # torch.compile would move the cache to its own folder
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # or each process would start as many more as there are cores
        "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",  # it fits only the Triton that came with torch
    }
    measure(prepare(folders), options.out)
    print(report(options.out))


if __name__ == "__main__":
    main()
