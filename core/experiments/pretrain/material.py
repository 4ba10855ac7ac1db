"""What twins are trained on, made once for any number of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ...runs import InputError, Progress, Working
from ...runs.background import in_background
from ...sequences.twins import SHIPPED, TOKENIZER, corpus, vocabulary
from .config import PretrainConfig
from .drills import Drills


@dataclass(frozen=True)
class Material:
    tokenizer: Tokenizer
    corpus: corpus.Corpus
    drills: Drills
    common: np.ndarray  # see `vocabulary.common_pairs`
    notice: str


def material(config: PretrainConfig, length: int, by_tails: bool = False) -> Working[Material]:
    folder, out = Path(config.texts or ""), Path(config.out or "")
    texts = yield from corpus.read_folder(folder, config.charset, out, by_tails)
    if config.tokenizer == "new":
        report = Progress("Learning tokens")
        tokenizer = yield from in_background(lambda _: vocabulary.learn(texts.train), report)
    else:
        tokenizer = vocabulary.read(SHIPPED / TOKENIZER)
    train = yield from corpus.tokenized(texts.train, tokenizer)
    held_out = yield from corpus.tokenized(texts.held_out, tokenizer)
    if len(train) < length or len(held_out) == 0:
        raise InputError(
            f"{config.texts} has {len(train):,} tokens to train on and {len(held_out):,} to hold out, "
            f"too few for sequences of {length:,}; add text, or lower length"
        )
    drills, common = Drills.of(train, tokenizer), vocabulary.common_pairs(train)
    return Material(tokenizer, corpus.Corpus(train, held_out), drills, common, texts.notice)
