"""What a server agrees to run for a visitor, and where. The page, links and the API all come through here."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import gradio as gr

from ...core.experiments import experiment
from ...core.experiments.model_options import offered_models
from ...core.runs.errors import InputError, out_of_memory
from ...core.runs.options import Config
from ...core.runs.progress import Steps
from ...core.runs.result import Result
from .jobs import ALONE, Job, Queue

COMMAND_LINE_ONLY = ("sweep",)  # holds the device for minutes
RUN_SECONDS = 900
ZERO_GPU_SECONDS = 60
ZERO_GPU_MARGIN = 10  # for the step in flight to end before the GPU is taken away

Compute = Callable[[str, Config], Steps]
_importing = threading.RLock()
if hasattr(os, "register_at_fork"):  # a forked run must not inherit the lock while another thread has it
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
    )


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


class Host:
    def __init__(self, remote: Compute | None = None) -> None:
        self.queue = Queue()
        self.remote = remote is not None
        self._compute = remote or (_zero_gpu() if on_zero_gpu() else _here)

    def admit(
        self, name: str, options: Mapping[str, Any], uploads: Mapping[str, str] | None = None
    ) -> Config:
        """A visitor's options as a valid config. `uploads` holds the only paths that may be read."""
        if name in COMMAND_LINE_ONLY:
            raise InputError(f"a server does not run {name}; use the command line: linlens {name}")
        config = experiment(name).config
        for key, option in config.options().items():
            if option.local and options.get(key, option.default) not in (option.default, None, ""):
                raise InputError(
                    f"{key} cannot be set through a link or the API; use an upload or the command line"
                )
        admitted = config.parse({**options, **(uploads or {})})
        # A model's name may be any repository, or any folder of the host's.
        loads = hasattr(admitted, "model") and getattr(admitted, "source", "") not in ("needle", "random")
        if loads and not self.remote and admitted.to_dict()["model"] not in offered_models():
            raise InputError(f"model must be one of this server's: {', '.join(offered_models())}")
        return admitted

    def start(self, name: str, config: Config, render: Callable[[Result], Any]) -> Job:
        return self.queue.start(
            None if self.remote else _lane(name, config),
            lambda: self._compute(name, config),
            lambda result: render(_without_paths(result)),
        )


def _lane(name: str, config: Config) -> str:
    """A run that measures time is alone. Others take turns by area, since an area's runs share a model."""
    if name == "throughput" or getattr(config, "timings", None) == "here":
        return ALONE
    return "training" if name == "train" else experiment(name).area


def _without_paths(result: Result) -> Result:
    """An upload's folder on the server is no part of a result."""
    local = [key for key, option in experiment(result.experiment).config.options().items() if option.local]
    names = {key: Path(result.config[key]).name for key in local if result.config.get(key)}
    return replace(result, config={**result.config, **names})


def _noted(result: Result, **notes: Any) -> Result:
    return replace(result, provenance={**result.provenance, **notes})


def load(module: str) -> ModuleType:
    """Import in turns: threads that import torch's circular modules at once can each see half of them."""
    with _importing:
        if module not in sys.modules:
            import_module(module)
            gc.freeze()  # or every full collection walks all of torch, in the middle of someone's click
        return import_module(module)


def _here(name: str, config: Config, seconds: float = RUN_SECONDS) -> Steps:
    """The experiment's steps, ended after `seconds` with what there is by then."""
    deadline, last = time.monotonic() + seconds, None
    try:
        load(experiment(name).module)
        for step in experiment(name).steps(config):
            last = step if isinstance(step, Result) else last
            yield step
            if time.monotonic() > deadline:
                break
        else:
            return
    except Exception as error:
        if (refusal := out_of_memory(error)) is None:
            raise
    else:
        if last is None:
            raise InputError(f"the run passed this server's limit of {seconds:.0f} s; choose smaller sizes")
        yield _noted(last, stopped=True)
        return
    # Past the handler, the traceback no longer holds the run's tensors.
    gc.collect()
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    raise refusal


def _zero_gpu() -> Compute:
    """Each run is a forked call that holds a GPU for a minute at most."""
    import spaces

    @spaces.GPU(duration=ZERO_GPU_SECONDS)
    def forked(name: str, config: Config) -> Steps:
        started = time.monotonic()
        fallback = load("linlens.core.attention.backend").try_kernels()
        try:
            for step in _here(
                name, config, ZERO_GPU_SECONDS - ZERO_GPU_MARGIN - (time.monotonic() - started)
            ):
                yield _noted(step, fallback=fallback) if fallback and isinstance(step, Result) else step
        except InputError as error:  # only a gr.Error keeps its message on the way out of the fork
            raise gr.Error(str(error), print_exception=False) from None

    def compute(name: str, config: Config) -> Steps:
        if getattr(config, "device", None) == "cpu":  # spends none of the visitor's quota
            yield from _here(name, config)
            return
        load(experiment(name).module)  # before the fork, so that it costs no quota
        try:
            yield from forked(name, config)
        except gr.Error as error:
            raise InputError(str(error.message)) from None

    return compute
