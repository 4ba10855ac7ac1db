"""Settings of the trained models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...mechanisms.rule import Rule
from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, MechanismName, OptionName, option
from ...runs.units import multiple
from ..options import CPU_WORK, device_option, dim_option, seed_option

VOCABULARY = 512  # of the models that recall
RECALL = ("plain", "filler", "overwrite")
TRACKING = {"parity": 2, "cups": 3}  # the places that the ball can be in
TASKS = (*RECALL, *TRACKING)
TASKS_HELP = (
    "Recall (MQAR) as it is, with random filler, or with each key written twice; "
    "or tracking the parity of bits, or a ball under three cups"
)
BETA_HELP = "The most that a delta rule's β can be; at 2 a write can flip the state"
FURTHER = 8  # times its training length, to which a model that tracks is tested
_LONGEST_TEST = 4096


def kind_of(task: str) -> str:
    """The tasks of one kind share a net and a recipe."""
    return "tracking" if task in TRACKING else "recall"


# What an option left at None becomes, and the depth of a net whose layers are all alike.
RECIPES: dict[str, dict[str, Any]] = {
    "recall": {"length": 192, "steps": 1000, "batch": 16},
    "tracking": {"length": 32, "steps": 400, "batch": 32},
}
LAYERS = {"recall": 1, "tracking": 2}
_PAIRS = 32


def _kept(rule: Rule, dim: int, length: int) -> int:
    """What the backward pass keeps for a sequence, in units of some 20 bytes."""
    gates = rule.features(dim) * (20 if rule.gate == "feature" else 0)
    return (length + dim) * (256 + gates + 6 * dim) + rule.head_numbers(length, dim)


def _usually(name: str) -> str:
    return "usually {:,} to recall and {:,} to track".format(*(each[name] for each in RECIPES.values()))


@dataclass(frozen=True)
class Training(Config):
    pairs: int = option(None, f"Keys in each sequence to recall; usually {_PAIRS}", low=1, high=128)
    length: int = option(
        None,
        f"Tokens in each sequence: {_usually('length')}. At least 4 × pairs, or 6 × to overwrite",
        low=4,
        high=1024,
    )
    test_length: int = option(
        None, f"How far tracking is tested; usually {FURTHER} × length", low=5, high=_LONGEST_TEST
    )
    steps: int = option(None, f"Optimiser steps: {_usually('steps')}", low=1, high=20000)
    batch: int = option(None, f"Sequences in each step: {_usually('batch')}", low=1, high=256)
    seed: int = seed_option()
    device: str = device_option()
    graphs: bool = option(True, "On a GPU, replay the training step as a CUDA graph", label="CUDA graphs")

    def fill(self, **defaults: Any) -> None:
        self.settle(**{name: x for name, x in defaults.items() if getattr(self, name) is None})

    def check_tasks(self, tasks: Sequence[str]) -> None:
        """Fill in the recipe of these tasks, which are of one kind, and refuse lengths that do not suit."""
        kind = kind_of(tasks[0])
        if getattr(self, other := "pairs" if kind == "tracking" else "test_length") is not None:
            raise InputError(f"the task {tasks[0]} does not take ", OptionName(other))
        self.fill(**RECIPES[kind])
        if kind == "tracking":
            self.fill(test_length=min(FURTHER * self.length, _LONGEST_TEST))
            if self.test_length <= self.length:
                cause = f" ({self.test_length}) must be more than "
                raise InputError(OptionName("test_length"), cause, OptionName("length"), f" ({self.length})")
            return
        self.fill(pairs=_PAIRS)
        each = 6 if "overwrite" in tasks else 4
        if self.length < each * self.pairs:
            least = f" must be at least {each} × pairs = {each * self.pairs} here, not {self.length}"
            raise InputError(OptionName("length"), least)

    def check_training(self, heads: Sequence[tuple[str, int]], models: int, layers: int) -> float:
        """Refuse a step too large. Returns the work of `models` nets for each mechanism and d in `heads`."""
        rules = [(MECHANISMS[name], dim) for name, dim in heads]
        for rule, _ in rules:
            rule.check_trainable()
        tokens = models * self.batch * self.length
        widest = max(_kept(*each, self.length) for each in rules)
        if max(models, layers) * self.batch * widest > 2**27:
            raise InputError(f"one step would hold {tokens:,} tokens, too many; lower batch or length")
        return self.steps * tokens * layers * sum(150_000 + 3 * rule.token_work(dim) for rule, dim in rules)


@dataclass(frozen=True)
class TrainConfig(Training):
    mechanism: str = option(
        None, "The model's one rule: usually selective to recall and deltanet to track", choices=MECHANISMS
    )
    dim: int = dim_option(16, 2, 128)
    task: str = option("plain", TASKS_HELP, choices=TASKS)
    max_beta: int = option(
        None, f"{BETA_HELP}. Usually 1 to recall and 2 to track", label="Largest β", choices=(1, 2)
    )
    learning_rate: float = option(
        None, "The peak of the schedule: usually 0.01 to recall and 0.003 to track", low=0, high=1
    )
    save: str | None = option(
        None, "A .safetensors file for the weights; else beside --out", high=4096, local=True
    )
    load: str | None = option(None, "Start from the weights in this .safetensors file", high=4096, local=True)

    def work(self) -> float:
        return self.check_training([(self.mechanism, self.dim)], 1, LAYERS[kind_of(self.task)])

    def check(self) -> None:
        tracks = self.task in TRACKING
        self.fill(mechanism="deltanet" if tracks else "selective", learning_rate=0.003 if tracks else 0.01)
        if tracks and MECHANISMS[self.mechanism].form == "recurrent":  # to stay within a minute on a CPU
            self.fill(batch=RECIPES["tracking"]["batch"] // 2)
        self.check_tasks([self.task])
        if MECHANISMS[self.mechanism].beta:
            self.fill(max_beta=2 if tracks else 1)
        elif self.max_beta == 2:
            cause = " is for the delta rules, and "
            raise InputError(OptionName("max_beta"), cause, MechanismName(self.mechanism), " is none of them")
        else:
            self.forget("max_beta")
        if (excess := self.work() / (10 * CPU_WORK)) > 1:
            cause = f"this run is {multiple(excess)} times the most work allowed"
            raise InputError(f"{cause}; lower steps or batch")
