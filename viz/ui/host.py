"""What a server agrees to run for a visitor, and where. The page, links and the API all come through here."""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.experiments import EXPERIMENTS, experiment
from ...core.experiments.model_options import offered_models, uses_model
from ...core.runs import Config, InputError, OptionName, Result
from .compute import Compute, here, load
from .jobs import ALONE, TRAINING, Job, Queue, Render
from .zero_gpu import zero_gpu

COMMAND_LINE_ONLY = [name for name, each in EXPERIMENTS.items() if not each.declaration.served]


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


class Host:
    def __init__(self, remote: Compute | None = None) -> None:
        self.queue = Queue()
        self.remote = remote is not None
        self._warming = threading.Lock()  # taken for good by the first call of `warm`
        self._compute = remote or (zero_gpu() if on_zero_gpu() else here)

    def warm(self) -> None:
        """Import torch once the first visitor's figures are out, so that no run has to wait for it."""
        if not self.remote and self._warming.acquire(blocking=False):
            timer = threading.Timer(2, load, ["linlens.core.attention.calls"])
            timer.daemon = True
            timer.start()

    def admit(
        self, name: str, options: Mapping[str, Any], uploads: Mapping[str, str] | None = None
    ) -> Config:
        """A visitor's options as a valid config. `uploads` holds the only paths that may be read."""
        if name in COMMAND_LINE_ONLY:
            raise InputError(f"a server does not run {name}; use the command line: linlens {name}")
        config = experiment(name).config
        if not isinstance(options, Mapping):
            raise InputError("the options must be names with values")
        for key, option in config.options().items():
            if option.local and options.get(key, option.default) not in (option.default, None, ""):
                raise option.refusal("cannot be set through a link or the API; use an upload or a command")
        admitted = config.parse({**options, **(uploads or {})})
        # A model's name may be any repository, or any folder of the host's.
        offered = offered_models()
        if uses_model(admitted) and not self.remote and admitted.to_dict()["model"] not in offered:
            raise InputError(OptionName("model"), f" must be one of this server's: {', '.join(offered)}")
        return admitted

    def start(self, name: str, config: Config, render: Render) -> Job:
        return self.queue.start(
            None if self.remote else _lane(name, config),
            lambda: self._compute(name, config),
            lambda result: render(_without_paths(result)),
            pauses=self._compute is here,  # a fork would run on
        )


def _lane(name: str, config: Config) -> str:
    """A run that measures time is alone. Others take turns by area, since an area's runs share a model."""
    declared = experiment(name).declaration
    return ALONE if declared.timed(config) else TRAINING if declared.trains else experiment(name).area


def _without_paths(result: Result) -> Result:
    """An upload's folder on the server is no part of a result."""
    local = [key for key, option in experiment(result.experiment).config.options().items() if option.local]
    names = {key: Path(result.config[key]).name for key in local if result.config.get(key)}
    return replace(result, config={**result.config, **names})
