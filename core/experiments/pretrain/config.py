"""Settings for training a twin."""

from dataclasses import dataclass
from typing import NamedTuple

from ...mechanisms.table import HYBRID, MECHANISMS
from ...runs import Config, InputError, option
from ...sequences.twins import CONTEXT
from ..options import charset_option, device_option, seed_option


class Size(NamedTuple):
    layers: int
    dim: int
    heads: int
    steps: int
    batch: int
    length: int


SIZES = {"small": Size(4, 64, 2, 500, 8, 256), "full": Size(4, 192, 3, 4000, 32, CONTEXT)}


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
    steps: int | None = option(None, "Optimiser steps, in place of the size's", low=1, high=10**6)
    batch: int | None = option(None, "Sequences in a step, in place of the size's", low=1, high=256)
    length: int | None = option(None, "Tokens in a sequence, in place of the size's", low=16, high=CONTEXT)
    learning_rate: float = option(4e-3, "The peak of the schedule", low=0, high=1)
    drills: bool = option(True, "Put random strings that repeat into a quarter of the sequences")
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

    def size_on(self, device: str) -> Size:
        size = SIZES[self.size if self.size != "auto" else "full" if device == "cuda" else "small"]
        given = {"steps": self.steps, "batch": self.batch, "length": self.length}
        return size._replace(**{name: x for name, x in given.items() if x})
