"""Settings of the trained models."""

from dataclasses import dataclass

from linlens.core.config import Config, option
from linlens.core.configs.memory.shared import (
    CPU_WORK,
    GPU_WORK,
    device_option,
    mechanisms_option,
    seed_option,
    token_work,
)
from linlens.core.errors import InputError
from linlens.core.mechanisms import MECHANISMS

VOCABULARY = 512  # of the trained models
TASKS = ("plain", "filler", "overwrite")


@dataclass(frozen=True)
class _Training(Config):
    pairs: int = option(32, "Keys in each sequence", low=1, high=128)
    length: int = option(
        192, "Tokens in each sequence: at least 4 × pairs, or 6 × to overwrite", low=4, high=1024
    )
    steps: int = option(1000, "Optimiser steps", low=1, high=20000)
    batch: int = option(16, "Sequences in each step", low=1, high=256)
    seed: int = seed_option()
    device: str = device_option()
    graphs: bool = option(True, "On a GPU, replay the training step as a CUDA graph", label="CUDA graphs")

    def check_training(
        self, mechanisms: tuple[str, ...], dims: tuple[int, ...], tasks: tuple[str, ...], models: int
    ) -> float:
        """Refuse sequences too short for their pairs, or a step too large. Returns the work of the run."""
        each = 6 if "overwrite" in tasks else 4
        if self.length < each * self.pairs:
            raise InputError(
                f"length must be at least {each} × pairs = {each * self.pairs} here, not {self.length}"
            )
        tokens = models * self.batch * self.length
        widest = max(MECHANISMS[name].features(max(dims)) for name in mechanisms) + 256
        if tokens * widest > 2**27:
            raise InputError(f"one step would hold {tokens:,} tokens, too many; lower batch or length")
        per_token = sum(150_000 + 3 * token_work(name, dim) for name in mechanisms for dim in dims)
        return self.steps * tokens * per_token


@dataclass(frozen=True)
class TrainConfig(_Training):
    mechanism: str = option("selective", "The model's one mixer", choices=tuple(MECHANISMS))
    dim: int = option(
        16, "The width d of keys and values; the state is d × d", label="Width d", low=2, high=128
    )
    task: str = option(
        "plain", "MQAR as it is, with random filler, or with each key written twice", choices=TASKS
    )
    learning_rate: float = option(0.01, "The peak of the schedule", low=0, high=1)
    save: str | None = option(
        None, "A .safetensors file for the weights; else beside --out", high=4096, local=True
    )
    load: str | None = option(None, "Start from the weights in this .safetensors file", high=4096, local=True)

    def check(self) -> None:
        work = self.check_training((self.mechanism,), (self.dim,), (self.task,), 1)
        if (excess := work / (10 * CPU_WORK)) > 1:
            raise InputError(f"this run is {excess:.1f} times the most work allowed; lower steps or batch")


@dataclass(frozen=True)
class SweepConfig(_Training):
    mechanisms: tuple[str, ...] = mechanisms_option(
        ("softmax", "recency", "window", "elu", "identity", "gated", "selective", "delta", "gated_delta"),
        "The mechanisms to train, in this order",
    )
    dims: tuple[int, ...] = option((8, 16, 32), "Widths d", label="Widths d", low=2, high=128, most=6)
    tasks: tuple[str, ...] = option(TASKS, "The tasks", choices=TASKS)
    seeds: int = option(3, "Models trained at each learning rate", low=1, high=8)
    learning_rates: tuple[float, ...] = option(
        (0.003, 0.01, 0.03), "The best of these is chosen on validation data", low=0, high=1, most=6
    )
    seconds: int = option(
        600, "Start no further mechanism or width after this long", label="Time limit, s", low=1, high=86400
    )

    def check(self) -> None:
        self.check_size(on_gpu=self.device != "cpu")

    def check_size(self, on_gpu: bool) -> None:
        models = len(self.tasks) * self.seeds * len(self.learning_rates)
        work = self.check_training(self.mechanisms, self.dims, self.tasks, models)
        if (excess := work / (10 * GPU_WORK if on_gpu else 30 * CPU_WORK)) > 1:
            raise InputError(
                f"this sweep is {excess:.1f} times the most work allowed on a {'GPU' if on_gpu else 'CPU'}; "
                "ask for fewer mechanisms, dims, tasks, seeds, learning rates or steps"
            )
