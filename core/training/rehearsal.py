"""Rehearsing a sweep's kernels in other processes, a few steps each, while the sweep trains.

Triton compiles on one core, for longer than a tiny model takes to train, so the rehearsals fill its disk
cache side by side. They also find out, where a failure can spoil nothing, whether the kernel's gradient
agrees with PyTorch's and whether the step can be captured as a CUDA graph.
"""

import json
import os
import subprocess
import sys
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from threading import Lock

import torch

from linlens.core.mechanisms import MECHANISMS
from linlens.core.oracle import relative_error
from linlens.core.training.loop import Member, Plan, Trainer, prepare
from linlens.core.training.model import Model

_STEPS, _SECONDS, _MOST_PROCESSES = 6, 120, 14
_TOLERANCE = 0.1  # for a whole model's gradient in bf16; a miscompiled kernel is off by far more


@dataclass(frozen=True)
class Outcome:
    backend: str
    graphs: bool
    problem: str | None = None  # why it is not the kernel in a graph


def unrehearsed(model: Model) -> Outcome:
    # The delta rule's backward solves a triangular system, which not every CUDA library can capture.
    return Outcome("auto", model.mechanism.rule != "delta")


class Rehearsals:
    """Starts one rehearsal for each distinct kernel among `models`. Close it to end those still running."""

    def __init__(self, models: Iterable[Model], plan: Plan, device: torch.device, graphs: bool):
        self._job = {"plan": asdict(replace(plan, steps=_STEPS)), "device": str(device), "graphs": graphs}
        self._pool = ThreadPoolExecutor(max(1, min(_MOST_PROCESSES, (os.cpu_count() or 1) - 1)))
        self._processes: list[subprocess.Popen[str]] = []
        self._lock, self._closed = Lock(), False
        distinct = {_kernel(model): model for model in models if model.mechanism.rule != "softmax"}
        self._futures = {kernel: self._pool.submit(self._run, model) for kernel, model in distinct.items()}

    def outcome(self, model: Model, timeout: float) -> Outcome | None:
        """How to train `model`, or None if its rehearsal is still running after `timeout` seconds."""
        if (future := self._futures.get(_kernel(model))) is None:
            return unrehearsed(model)
        return future.result() if wait([future], timeout).done else None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
        self._pool.shutdown(cancel_futures=True)

    def _run(self, model: Model) -> Outcome:
        job = json.dumps({**self._job, "mechanism": model.mechanism.name, "dim": model.dim})
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        with self._lock:
            if self._closed:
                return unrehearsed(model)
            command, pipe = [sys.executable, "-m", __name__, job], subprocess.PIPE
            process = subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True)
            self._processes.append(process)
        try:
            printed, errors = process.communicate(timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            printed, errors = process.communicate()[0], f"TimeoutError: no answer in {_SECONDS} s"
        passed = printed.split()
        cause = next((line for line in reversed(errors.splitlines()) if "Error" in line), "it crashed")[:200]
        if "started" not in passed:
            return unrehearsed(model)
        if "agreed" not in passed:
            return Outcome("torch", False, f"the kernel failed its check ({cause})")
        if "trained" not in passed:
            return Outcome("auto", False, f"the step could not be captured ({cause})")
        return Outcome("auto", True)


def _kernel(model: Model) -> Hashable:
    mechanism = model.mechanism
    return mechanism.rule, mechanism.feature_map, mechanism.gate is not None, model.dim


def _rehearse(job: dict) -> None:
    """Prints a word after each stage, so that the sweep can tell how far it got."""
    plan = Plan(**{**job["plan"], "members": [Member(*each) for each in job["plan"]["members"]]})
    model = Model(MECHANISMS[job["mechanism"]], job["dim"])
    work = prepare(plan, "rehearsal", plan.batch, torch.device(job["device"]))
    try:
        while True:
            next(work)
    except StopIteration as finished:
        data = finished.value
    reference = Trainer(replace(model, backend="torch"), plan, data, graphs=False).gradient()[1]
    print("started", flush=True)
    trainer = Trainer(model, plan, data, job["graphs"])
    if not (error := relative_error(trainer.gradient()[1], reference)) < _TOLERANCE:
        raise ArithmeticError(f"its gradient differs from PyTorch's by {error:.2g}")
    print("agreed", flush=True)
    list(trainer.run())
    if not (trainer.losses > 0).all():
        raise ArithmeticError("a replayed step gave no loss")
    print("trained", flush=True)


if __name__ == "__main__":
    _rehearse(json.loads(sys.argv[1]))
