"""Runs on ZeroGPU, where a GPU call is a fork that spends a visitor's two minutes a day."""

import multiprocessing
import os
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import gradio as gr

from ...core.experiments import experiment
from ...core.experiments.model_options import uses_model
from ...core.experiments.options import CPU_WORK
from ...core.runs.errors import InputError
from ...core.runs.options import Config
from ...core.runs.progress import Progress, Steps
from ...core.sequences.files import holds_tensors
from .compute import RUN_SECONDS, Compute, here, load

# What a run asks for. The scheduler wants 1.5 times as much to be left of the quota.
SECONDS = {
    **{"sharpness": 15, "swap": 15, "compare": 25, "facts": 15, "agreement": 25, "recall": 25},
    **{"decide": 35, "induction": 35, "train": 35, "throughput": 40},
}
MARGIN = 5  # for the step in flight to end before the GPU is taken away
_AUTOGRAD = ("facts", "induction", "train", "throughput")


def worth_a_gpu(name: str, config: Any) -> bool:
    """With `device` at auto, only what measures the GPU, fits a map or is too long for a CPU gets one."""
    if config.device != "auto":
        return config.device == "cuda"
    if name == "recall":
        try:
            config.check_size(on_gpu=False)
        except InputError:
            return True
    if name == "train":
        return config.work() > CPU_WORK
    if name == "induction":
        return config.fit
    return name in ("throughput", "agreement") or getattr(config, "timings", None) == "here"


def zero_gpu() -> Compute:
    import spaces

    @spaces.GPU(duration=lambda name, config: SECONDS[name])
    def forked(name: str, config: Config) -> Steps:
        try:
            yield from here(name, config, SECONDS[name] - MARGIN)
        except InputError as error:  # only a gr.Error keeps its message on the way out of the fork
            raise gr.Error(str(error), print_exception=False) from None

    def compute(name: str, config: Config) -> Steps:
        load(experiment(name).module)  # before any fork, so that it is done once and costs no quota
        if not worth_a_gpu(name, config):
            config = replace(cast(Any, config), device="cpu")
            yield from _apart(name, config) if name in _AUTOGRAD else here(name, config)
            return
        file = getattr(config, "file", None)
        if uses_model(config) and not (file and holds_tensors(Path(file))):
            yield from load("linlens.core.sequences.models.tokens").download(cast(Any, config).model)
        try:
            yield from forked(name, config)
        except gr.Error as error:
            raise InputError(str(error.message)) from None

    return compute


def _apart(name: str, config: Config) -> Steps:
    """A CPU run in a fork of its own. Autograd touches CUDA even then, which would spoil later GPU forks."""
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe(duplex=False)
    child = fork.Process(target=_send, args=(theirs, name, config), daemon=True)
    child.start()
    theirs.close()
    try:
        step: Any = Progress("Running")
        while step is not None:
            yield step
            if not ours.poll(0.5):
                if not child.is_alive() and not ours.poll():
                    raise EOFError
                step = step if isinstance(step, Progress) else Progress("Running")
            elif isinstance(step := ours.recv(), Exception):
                raise step
    except EOFError:
        raise InputError(
            "the run's process ended early, perhaps out of memory; choose smaller sizes"
        ) from None
    finally:
        child.kill()
        child.join()
        ours.close()


def _send(pipe: Any, name: str, config: Config) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        # Here a timing run cannot pause for others, so it is as short as on the GPU.
        for step in here(name, config, SECONDS[name] if name == "throughput" else RUN_SECONDS):
            pipe.send(step)
        pipe.send(None)
    except InputError as error:
        pipe.send(error)
    except Exception as error:
        pipe.send(RuntimeError("".join(traceback.format_exception(error))))
