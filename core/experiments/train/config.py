"""Settings of the trained models."""

from dataclasses import dataclass

from ...mechanisms.rule import Rule
from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, OptionName, option
from ...runs.units import multiple
from ..options import CPU_WORK, device_option, dim_option, seed_option

VOCABULARY = 512  # of the trained models
TASKS = ("plain", "filler", "overwrite")


def _kept(rule: Rule, dim: int, length: int) -> int:
    """What the backward pass keeps for a sequence, in units of some 20 bytes."""
    gates = rule.features(dim) * (20 if rule.gate == "feature" else 0)
    return (length + dim) * (256 + gates + 6 * dim) + rule.head_numbers(length, dim)


@dataclass(frozen=True)
class Training(Config):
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
        for name in mechanisms:
            MECHANISMS[name].check_trainable()
        each = 6 if "overwrite" in tasks else 4
        if self.length < each * self.pairs:
            least = f" must be at least {each} × pairs = {each * self.pairs} here, not {self.length}"
            raise InputError(OptionName("length"), least)
        tokens = models * self.batch * self.length
        widest = max(_kept(MECHANISMS[name], max(dims), self.length) for name in mechanisms)
        if models * self.batch * widest > 2**27:
            raise InputError(f"one step would hold {tokens:,} tokens, too many; lower batch or length")
        per_token = sum(150_000 + 3 * MECHANISMS[name].token_work(dim) for name in mechanisms for dim in dims)
        return self.steps * tokens * per_token


@dataclass(frozen=True)
class TrainConfig(Training):
    mechanism: str = option("selective", "The model's one rule", choices=MECHANISMS)
    dim: int = dim_option(16, 2, 128)
    task: str = option(
        "plain", "MQAR as it is, with random filler, or with each key written twice", choices=TASKS
    )
    learning_rate: float = option(0.01, "The peak of the schedule", low=0, high=1)
    save: str | None = option(
        None, "A .safetensors file for the weights; else beside --out", high=4096, local=True
    )
    load: str | None = option(None, "Start from the weights in this .safetensors file", high=4096, local=True)

    def work(self) -> float:
        return self.check_training((self.mechanism,), (self.dim,), (self.task,), 1)

    def check(self) -> None:
        if (excess := self.work() / (10 * CPU_WORK)) > 1:
            cause = f"this run is {multiple(excess)} times the most work allowed"
            raise InputError(f"{cause}; lower steps or batch")
