"""Runs on ZeroGPU, where a GPU call is a fork that spends a visitor's two minutes a day."""

import multiprocessing
import os
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from ...core.experiments import experiment
from ...core.experiments.model_options import uses_model
from ...core.runs import Config, InputError, Progress, Steps
from ...core.sequences.files import holds_tensors
from .compute import RUN_SECONDS, Compute, here, load

MARGIN = 5  # seconds for the step in flight to end before the GPU is taken away


def zero_gpu() -> Compute:
    import spaces

    forked = spaces.GPU(duration=lambda name, config, seconds: seconds + MARGIN)(_sendable)

    def compute(name: str, config: Any) -> Steps:
        load(experiment(name).module)  # before any fork, so that it is done once and costs no quota
        declared = experiment(name).declaration
        timed, file = declared.timed(config), getattr(config, "file", None)
        if config.device == "cpu" or (config.device == "auto" and not (timed or declared.wants_gpu(config))):
            # In a fork a timing run cannot pause for others, so it is as short as on the GPU.
            config, seconds = replace(config, device="cpu"), declared.gpu_seconds if timed else RUN_SECONDS
            yield from _received(_apart(name, config, seconds)) if declared.autograd else here(name, config)
            return
        if uses_model(config) and not (file and holds_tensors(Path(file))):
            yield from load("linlens.core.sequences.models.tokens").download(config.model)
        try:
            yield from _received(forked(name, config, declared.gpu_seconds - MARGIN))
        except gr.Error as error:  # the scheduler's, such as a spent quota
            raise InputError(str(error.message)) from None

    return compute


def _sendable(name: str, config: Config, seconds: float) -> Iterator[Any]:
    """A run's steps and then any error, which would lose its parts if it were raised out of a fork."""
    try:
        yield from here(name, config, seconds)
    except InputError as error:
        yield error
    except Exception as error:
        yield RuntimeError("".join(traceback.format_exception(error)))


def _received(steps: Iterator[Any]) -> Steps:
    for step in steps:
        if isinstance(step, Exception):
            next(steps, None)  # the fork ends, and gives its GPU back
            raise step
        yield step


def _apart(name: str, config: Config, seconds: float) -> Iterator[Any]:
    """A CPU run in a fork of its own. Autograd touches CUDA even then, which would spoil later GPU forks."""
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe(duplex=False)

    def send() -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        for step in _sendable(name, config, seconds):
            theirs.send(step)
        theirs.send(None)

    child = fork.Process(target=send, daemon=True)
    child.start()
    theirs.close()
    try:
        step: Any = Progress("Running")
        while step is not None:
            yield step
            if ours.poll(0.5):
                step = ours.recv()
            elif not child.is_alive() and not ours.poll():
                raise EOFError
            elif not isinstance(step, Progress):
                step = Progress("Running")
    except EOFError:
        cause = "the run's process ended early, perhaps out of memory"
        raise InputError(f"{cause}; choose smaller sizes") from None
    finally:
        child.kill()
        child.join()
        ours.close()
