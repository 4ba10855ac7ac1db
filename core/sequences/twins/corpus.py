"""A folder of text as tokens to train on, and a part of it that is held out."""

import hashlib
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ...runs import InputError, Progress, Working, units
from ...runs.textfile import read_text, tidied
from . import CHECKPOINT, RUN_FILES, WEIGHTS

HELD_OUT = 0.03
LONG = 2**15  # characters. The end of a shorter text is too short to be read on its own
MOST_BYTES = 2**30
_PIECE = re.compile(r"(?s).{1,20000}[^\n]{0,20000}")  # the tokenizer works on many of these at once
_AT_ONCE = 64


@dataclass(frozen=True)
class Texts:
    train: list[str]
    held_out: list[str]
    notice: str  # what was read, and what was passed over


@dataclass(frozen=True)
class Corpus:
    train: np.ndarray
    held_out: np.ndarray

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.train.tobytes()).hexdigest()[:16]


def read_folder(
    folder: Path, charset: str | None = None, out: Path | None = None, by_tails: bool = False
) -> Working[Texts]:
    """Every text under `folder`, but none that is hidden or that a run wrote or will write to `out`.

    `by_tails` is for twins and checkpoints that name no split. Their texts are every file as it stands,
    with the end of each held out, and any other split would score them on what they were trained on.
    """
    if not folder.is_dir():
        raise InputError(f"texts must be a folder of text files, and {folder} is not a folder")
    passed: Counter[str] = Counter()
    files = sorted(_every_file(folder, out) if by_tails else _files(folder, out, passed))
    if sum(path.stat().st_size for path in files) > MOST_BYTES:
        raise InputError(f"{folder} holds more than the limit of {units.size(MOST_BYTES)}")
    texts: list[str] = []
    guessed: set[str | None] = set()
    read, refusals = 0, []
    for done, path in enumerate(files):
        yield Progress(f"Reading {path.name}", done / len(files))
        try:
            text, guess = read_text(path, MOST_BYTES, charset)
        except InputError as refusal:
            refusals.append(str(refusal))
            continue
        if not text or text.isspace():
            passed["empty"] += 1
            continue
        records = path.suffix.lower() in (".jsonl", ".ndjson") and not by_tails
        texts += _records(text, passed) if records else [text]
        read, guessed = read + 1, guessed | ({guess} - {None})
    if refusals:
        passed[f"unreadable (the first because {refusals[0]})"] = len(refusals)
    counts = ", ".join(f"{count:,} {why}" for why, count in passed.items())
    rest = f" {passed.total():,} passed over: {counts}." * bool(passed)
    if not texts:
        raise InputError(f"{folder} holds no text.{rest}")
    if guessed:
        rest += f" Some were read as {', '.join(sorted(map(str, guessed)))}; --charset overrides that."
    train, held_out = _tails(texts) if by_tails else _split(texts)
    return Texts(train, held_out, f"Text files read: {read:,}.{rest}")


def _files(folder: Path, out: Path | None, passed: Counter[str]) -> Iterator[Path]:
    """Links are followed, and what two of them lead to is read once."""
    seen = {folder.resolve()}

    def of_a_run(path: Path) -> bool:
        weights = (os.path.isfile(path / name) for name in (WEIGHTS, CHECKPOINT))
        return path.resolve() == (out and out.resolve()) or any(weights)

    def why_not(path: Path) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if not (os.path.isdir(path) or os.path.isfile(path)) or not os.access(path, os.R_OK):
            return "that cannot be opened"
        if path.resolve() in seen:
            return "reached twice through links"
        own = of_a_run(path) if path.is_dir() else path.name in RUN_FILES and of_a_run(path.parent)
        return "from a training run" if own else None

    def walk(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if why := why_not(path):
                passed[why] += 1
                continue
            seen.add(path.resolve())
            yield from walk(path) if path.is_dir() else [path]

    return walk(folder)


def _every_file(folder: Path, out: Path | None) -> Iterator[Path]:
    for path in folder.rglob("*"):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and not (out and path.resolve().is_relative_to(out.resolve())):
            yield path


def _records(lines: str, passed: Counter[str]) -> Iterator[str]:
    """The `text` field of each line of JSON."""
    for line in re.finditer(r"\S.*", lines):
        try:
            text = tidied(json.loads(line[0])["text"].encode().decode())  # half an emoji cannot be encoded
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            text = ""
        if text.strip():
            yield text.removesuffix("\n") + "\n"
        else:
            passed["lines of JSON without a text field"] += 1


def _tails(texts: list[str]) -> tuple[list[str], list[str]]:
    cuts = [(text, len(text) - int(HELD_OUT * len(text))) for text in texts]
    return [text[:cut] for text, cut in cuts], [text[cut:] for text, cut in cuts]


def _split(texts: list[str]) -> tuple[list[str], list[str]]:
    """A long text gives its end. Of the short ones, some are held out whole, and with any copies of them."""
    short = Counter(text for text in texts if len(text) < LONG)
    share, whole = HELD_OUT * sum(len(text) * copies for text, copies in short.items()), set()
    room = 2 * share
    for text in sorted(short, key=lambda text: zlib.crc32(text.encode())):
        if room > share and len(text) * short[text] <= room:
            whole.add(text)
            room -= len(text) * short[text]
    few = not whole and short.total() == len(texts)  # then they too give their ends
    train: list[str] = []
    held_out: list[str] = []
    for text in texts:
        cut = 0 if text in whole else len(text) - int(HELD_OUT * len(text)) * (few or len(text) >= LONG)
        train += _PIECE.findall(text, 0, cut)
        held_out += _PIECE.findall(text, cut)
    return train, held_out


def tokenized(texts: Iterable[str], tokenizer: Tokenizer) -> Working[np.ndarray]:
    """All of them, one after another."""
    pieces = [piece for text in texts for piece in _PIECE.findall(text)]
    parts = [np.empty(0, np.uint16)]
    for first in range(0, len(pieces), _AT_ONCE):
        yield Progress("Cutting the text into tokens", first / len(pieces))
        encoded = tokenizer.encode_batch_fast(pieces[first : first + _AT_ONCE])
        parts.append(np.fromiter(chain.from_iterable(each.ids for each in encoded), np.uint16))
    return np.concatenate(parts)
