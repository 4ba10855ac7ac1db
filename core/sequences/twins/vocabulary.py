"""Tokens, and which of them count as repeated."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ...runs import InputError

SIZE = 4095  # with the start token, 4,096
COMMON = 100  # a pair of tokens that the training text has this often can be predicted without the context


def learn(texts: Iterable[str]) -> Tokenizer:
    """Byte-level BPE, so that any text has tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SIZE, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def read(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises the bare class
        raise InputError(f"cannot read the tokenizer {path}: {error}") from None


def digest(tokenizer: Tokenizer) -> str:
    return hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()[:16]


def pairs(ids: np.ndarray) -> np.ndarray:
    """Each two neighbouring tokens as one number."""
    return ids[:-1].astype(np.int32) * (SIZE + 1) + ids[1:]


def common_pairs(ids: np.ndarray) -> np.ndarray:
    """In order."""
    found, counts = np.unique(pairs(ids), return_counts=True)
    return found[counts >= COMMON]


def are_common(ids: np.ndarray, common: np.ndarray) -> np.ndarray:
    """For each two neighbouring tokens."""
    found = pairs(ids)
    return common.searchsorted(found) < common.searchsorted(found, side="right")


def repeated(ids: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Whether each token ends a rare pair that came earlier in `ids`. Looking back is what predicts those."""
    again = ~are_common(ids, common)
    again[np.unique(pairs(ids), return_index=True)[1]] = False
    return np.concatenate([[False], again])
