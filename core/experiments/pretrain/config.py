"""Settings for training a twin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...mechanisms.table import HYBRID, MECHANISMS
from ...runs import Config, InputError, option
from ...sequences.twins import CONTEXT
from ..options import PATTERNS, charset_option, device_option, seed_option


class Size(NamedTuple):
    layers: int
    dim: int
    heads: int
    steps: int
    batch: int
    length: int


SIZES = {"small": Size(4, 64, 2, 500, 8, 256), "full": Size(4, 192, 3, 4000, 32, CONTEXT)}
EDITION = 2  # of the recipe: its layer, drills and optimiser


def usual_size(device: str) -> str:
    return "full" if device == "cuda" else "small"


@dataclass(frozen=True)
class PretrainConfig(Config):
    texts: str | None = option(None, "A folder of text files", high=4096, local=True)
    mechanism: str = option(
        "gated_deltanet",
        "Of every layer; hybrid is Gated DeltaNet with one softmax layer in four",
        choices=lambda: dict.fromkeys((*MECHANISMS, HYBRID)),
    )
    out: str | None = option(
        None, "A folder for the twin. The same command goes on from its checkpoint", high=4096, local=True
    )
    size: str = option(
        "auto",
        "full is the shipped twins' recipe; small takes a few minutes on two cores; auto is full on a GPU",
        choices=("auto", *SIZES),
    )
    layers: int | None = option(None, "Layers, in place of the size's", low=1, high=32)
    heads: int | None = option(
        None, "Heads, in place of the size's. Twice as many share half as large a state", low=1, high=48
    )
    pattern: str = option("linear", "Layers of the mechanism to layers of softmax", choices=PATTERNS)
    steps: int | None = option(None, "Optimiser steps, in place of the size's", low=1, high=10**6)
    batch: int | None = option(None, "Sequences in a step, in place of the size's", low=1, high=256)
    length: int | None = option(None, "Tokens in a sequence, in place of the size's", low=16, high=CONTEXT)
    learning_rate: float = option(4e-3, "The peak of the schedule", low=0, high=1)
    drills: bool = option(True, "Put strings, tables and quotes that come again into five rows in eight")
    tokenizer: str = option(
        "shipped",
        "shipped lets it join the shipped twins in compare; new learns tokens from the texts",
        choices=("shipped", "new"),
    )
    charset: str | None = charset_option()
    compile: bool = option(True, "On a GPU, compile the step and replay it as a CUDA graph")
    seed: int = seed_option()
    device: str = device_option()

    def check(self) -> None:
        if self.mechanism in MECHANISMS:
            MECHANISMS[self.mechanism].check_trainable()
        if not self.texts or not self.out:
            raise InputError("pretrain needs texts, a folder to read, and out, a folder for the twin")
        if self.mechanism == HYBRID and self.pattern != "linear":
            raise InputError("hybrid has a pattern of its own; give pattern with gated_deltanet")

    def recipe(self, device: str) -> dict[str, Any]:
        """All that decides the twin, but its texts."""
        name = self.size if self.size != "auto" else usual_size(device)
        given = {each: getattr(self, each) for each in Size._fields if getattr(self, each, None)}
        size, period = SIZES[name]._replace(**given), PATTERNS[self.pattern]
        if period and "layers" not in given:
            size = size._replace(layers=max(size.layers, period))
        if size.dim % size.heads:
            raise InputError(
                f"heads must divide {size.dim}, the width of size {name}, and {size.heads} does not"
            )
        if period and size.layers % period:
            raise InputError(f"layers must be a multiple of {period} for the pattern {self.pattern}")
        settings = {
            each: getattr(self, each) for each in ("mechanism", "learning_rate", "drills", "tokenizer")
        }
        pattern = {"pattern": self.pattern} if period else {}
        return {**settings, **pattern, **size._asdict(), "seed": self.seed, "edition": EDITION}
