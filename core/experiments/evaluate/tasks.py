"""Tests of recall. Each draws its sequences once, so that every twin gets the same."""

import random
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...runs.sampling import seed_of
from ...sequences.twins import CONTEXT, scoring
from ...sequences.twins.store import Twin
from ...sequences.twins.stretch import prose
from ...sequences.twins.undrilled import BEARERS, NAMES, WORDS

COPIED = (8, 16, 32, 64, 128, 256, 500)  # tokens
PROSE = (0, 24, 48, 80, 128, 256, 512, 960)  # at most this many tokens of it
LISTED = (4, 8, 16, 32, 64, 128)  # facts
NAMED = (1, 2, 4, 8, 16)
_CUE = 2  # tokens of a repeat that only show where it has begun

# (the fact, the question), each of which the name follows.
_FRAMES = (
    ("The farmer had an old horse called", "Everyone in the town knew the horse called"),
    ("Her youngest cousin was named", "That night she wrote to the cousin named"),
    ("The captain gave his boat the name of", "Painted on the side of the boat was the name of"),
    ("Our neighbour kept a black dog named", "At the gate stood the black dog named"),
)


class Task(NamedTuple):
    name: str
    length: int  # facts, tokens to copy, or the mean distance back to the fact
    ids: Tensor  # [trials, N]
    asked: Tensor  # [trials, N]: the tokens that count

    def score(self, twin: Twin) -> float:
        """Accuracy, by the token for a copy and by the whole word for facts. For a name, a probability."""
        if self.name == "name":
            return (-scoring.losses(twin, self.ids))[self.asked].exp().mean().item()
        right = scoring.guessed(twin, self.ids, self.asked)
        marks = right[self.asked] if self.name == "copy" else (right == self.asked).all(1)
        return marks.float().mean().item()


def tasks(tokenizer: Tokenizer, trials: int, seed: int) -> Iterator[Task]:
    source = torch.Generator().manual_seed(seed)
    for n in COPIED:
        ids = torch.randint(tokenizer.get_vocab_size(), (trials, n), generator=source).repeat(1, 2)
        yield Task("copy", n, ids, (torch.arange(2 * n) >= n + _CUE).expand_as(ids))
    for most in PROSE:
        asked = (_question(tokenizer, i, most) for i in range(min(trials, len(NAMES))))
        questions, distances = zip(*asked, strict=True)
        yield _task("name", round(fmean(distances)), [(each[:-1], each[-1:]) for each in questions])
    for name, counts in (("list", LISTED), ("named", NAMED)):
        for count in counts:
            draws = random.Random(seed_of(seed, name, count))
            texts = [_facts(name, count, draws) for _ in range(trials)]
            prompts, answers = (
                [x.ids for x in tokenizer.encode_batch(each)] for each in zip(*texts, strict=True)
            )
            if (task := _task(name, count, list(zip(prompts, answers, strict=True)))).ids.shape[1] <= CONTEXT:
                yield task


def _task(name: str, length: int, questions: list[tuple[list[int], list[int]]]) -> Task:
    """From each prompt and its answer."""
    ids = [torch.tensor(prompt + answer) for prompt, answer in questions]
    asked = [torch.arange(len(prompt + answer)) >= len(prompt) for prompt, answer in questions]
    return Task(name, length, pad_sequence(ids, batch_first=True), pad_sequence(asked, batch_first=True))


def _facts(kind: str, count: int, draws: random.Random) -> tuple[str, str]:
    """So many facts and the start of one of them again; and its end."""
    if kind == "list":
        words = draws.sample(WORDS, 2 * count)
        starts, ends = [f" {word} means" for word in words[:count]], words[count:]
    else:
        starts, ends = (
            [f" The {x} was called" for x in draws.sample(BEARERS, count)],
            draws.sample(NAMES, count),
        )
    asked = draws.randrange(count)
    return "".join(map("{} {}.".format, starts, ends)) + starts[asked], f" {ends[asked]}"


def _question(tokenizer: Tokenizer, trial: int, most_prose: int) -> tuple[list[int], int]:
    """Up to and with the name's first token; and how far back the name stands."""
    name, (fact, question) = NAMES[trial], _FRAMES[trial % len(_FRAMES)]
    lead, given, asking = (tokenizer.encode(each).ids for each in (fact, f" {name}.", f" {question}"))
    since = [*given, *prose(tokenizer, most_prose, first=trial), *asking]
    return [*lead, *since, given[0]], len(since)
