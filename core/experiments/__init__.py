"""The experiments by name. The page, the command line and the benchmarks all come through here.

Each is a folder. Its `config.py` and `declaration.py` do not import torch, so a refusal is instant. Its
`run.py` has a generator `steps(config)`, which yields `Progress` as it works, a `Result` whenever there is
more to draw, and last the finished `Result`.
"""

from collections import deque
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from ..runs import Config, InputError, Result, Steps
from .declaration import Declaration


@dataclass(frozen=True)
class Experiment:
    name: str  # also of its folder
    area: str  # the tab that shows it
    summary: str

    @property
    def config(self) -> type[Config]:
        return getattr(import_module(f"{__name__}.{self.name}.config"), f"{self.name.capitalize()}Config")

    @cached_property
    def declaration(self) -> Declaration:
        return import_module(f"{__name__}.{self.name}.declaration").DECLARATION

    @property
    def module(self) -> str:
        return f"{__name__}.{self.name}.run"

    def steps(self, config: Config) -> Steps:
        fallback = None
        if self.declaration.tensors and getattr(config, "device", "cpu") != "cpu":
            from ..attention.backend import try_kernels

            fallback = try_kernels()
        with closing(import_module(self.module).steps(config)) as steps:
            for step in steps:
                yield step.noted(fallback=fallback) if isinstance(step, Result) else step


EXPERIMENTS = {
    each.name: each
    for each in (
        Experiment("sharpness", "sharpness", "How sharp the attention weights are"),
        Experiment("swap", "sharpness", "What swapping heads does to a model's predictions"),
        Experiment("induction", "sharpness", "Whether a model still copies after a swap"),
        Experiment("recall", "memory", "What a fixed state holds and forgets"),
        Experiment("facts", "memory", "Which of your facts come back from a state, or from a model's prompt"),
        Experiment("train", "memory", "Train one tiny model on associative recall, or on tracking a state"),
        Experiment(
            "sweep", "memory", "Train mechanisms, patterns of layers and seeds, on those tasks or your text"
        ),
        Experiment("compare", "twins", "One text through trained models that differ only in their attention"),
        Experiment("pretrain", "twins", "Train one such twin on a folder of text"),
        Experiment("evaluate", "twins", "Score twins on held-out text, copying and recall"),
        Experiment("throughput", "speed", "Speed and memory against length"),
        Experiment("agreement", "speed", "How closely the forms and the kernel agree"),
        Experiment("decide", "speed", "How many users of a model fit on some GPUs, beside a hybrid's"),
    )
}


def experiment(name: str) -> Experiment:
    if not isinstance(name, str) or name not in EXPERIMENTS:
        raise InputError(f"unknown experiment {name!r:.60}; the experiments are {', '.join(EXPERIMENTS)}")
    return EXPERIMENTS[name]


def run(name: str, /, **options: Any) -> Result:
    """Run an experiment. The options are its command-line flags: `run("recall", probe="age")`."""
    chosen = experiment(name)
    (result,) = deque(chosen.steps(chosen.config.parse(options)), maxlen=1)
    assert isinstance(result, Result), "an experiment ends with its result"
    return result
