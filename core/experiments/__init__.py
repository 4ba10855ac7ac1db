"""The experiments by name. The page, the command line and the benchmarks all come through here.

Each has a `Config`, declared in a module that does not import torch (so a refusal is instant), and a
generator `steps(config)`. That yields `Progress` as it works and a `Result` whenever there is more to draw;
the last thing it yields is the finished `Result`. Closing the generator cancels the run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from linlens.core.config import Config
from linlens.core.errors import InputError
from linlens.core.result import Result


@dataclass(frozen=True)
class Progress:
    message: str
    fraction: float | None = None  # 0 to 1, where it is known


Steps = Iterator[Progress | Result]


@dataclass(frozen=True)
class Experiment:
    """`name` is also its module here. Its settings are `config_name` in `core/configs/<area>.py`."""

    name: str
    area: str
    config_name: str
    summary: str

    @property
    def config(self) -> type[Config]:
        return getattr(import_module(f"linlens.core.configs.{self.area}"), self.config_name)

    def steps(self, config: Config) -> Steps:
        return import_module(f"{__name__}.{self.name}").steps(config)

    def run(self, config: Config) -> Result:
        result = None
        for step in self.steps(config):
            if isinstance(step, Result):
                result = step
        assert result is not None, f"{self.name} yielded no result"
        return result


EXPERIMENTS = {
    each.name: each
    for each in (
        Experiment("sharpness", "sharpness", "SharpnessConfig", "How sharp the attention weights are"),
        Experiment("swap", "sharpness", "SwapConfig", "What swapping heads does to a model's predictions"),
        Experiment("induction", "sharpness", "InductionConfig", "Whether a model still copies after a swap"),
        Experiment("recall", "memory", "RecallConfig", "What a fixed state holds and forgets"),
        Experiment("facts", "memory", "FactsConfig", "Which of your own facts come back from a state"),
        Experiment("train", "memory", "TrainConfig", "Train one tiny model on associative recall"),
        Experiment("sweep", "memory", "SweepConfig", "Train every mechanism and state size"),
        Experiment("throughput", "speed", "ThroughputConfig", "Speed and memory against length"),
        Experiment("agreement", "speed", "AgreementConfig", "How closely the forms and the kernel agree"),
        Experiment("decide", "speed", "DecideConfig", "Cache against state for a model's shape"),
    )
}


def experiment(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise InputError(f"unknown experiment {name!r}; the experiments are {', '.join(EXPERIMENTS)}")
    return EXPERIMENTS[name]


def run(name: str, /, **options: Any) -> Result:
    """Run an experiment. The options are its command-line flags: `run("recall", probe="age")`."""
    chosen = experiment(name)
    return chosen.run(chosen.config.parse(options))
