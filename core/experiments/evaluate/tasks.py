"""Tests of recall. Each draws its sequences once, so that every twin gets the same."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...sequences.twins import scoring
from ...sequences.twins.store import Twin
from ...sequences.twins.stretch import prose

COPIED = (8, 16, 32, 64, 128, 256, 500)  # tokens
PROSE = (0, 24, 48, 80, 128, 256, 512, 960)  # at most this many tokens of it
_CUE = 2  # tokens of a repeat that only show where it has begun

NAMES = """
    Abel Bruno Clover Dora Edgar Fern Gus Hazel Ivy Jasper Kit Lola Milo Nora Otto Pepper Quincy Rufus Sage
    Toby Uma Vera Wally Yuri Zelda Alfie Archie Benny Blaze Bramble Chester Coco Daisy Elsa Flint Frida
    Ginger Harley Leo Mabel Monty Percy Prudence Rosie Shadow Stella Theo Willow
""".split()  # noqa: SIM905
# (the fact, the question), each of which the name follows.
_FRAMES = (
    ("The farmer had an old horse called", "Everyone in the town knew the horse called"),
    ("Her youngest cousin was named", "That night she wrote to the cousin named"),
    ("The captain gave his boat the name of", "Painted on the side of the boat was the name of"),
    ("Our neighbour kept a black dog named", "At the gate stood the black dog named"),
)


class Task(NamedTuple):
    name: str
    length: int  # tokens to copy, or the mean distance back to the fact
    ids: Tensor  # [trials, N]
    asked: Tensor  # [trials, N]: the tokens that count

    def score(self, twin: Twin) -> float:
        """For a name, the probability of its first token. Otherwise accuracy."""
        if self.name == "name":
            return (-scoring.losses(twin, self.ids))[self.asked].exp().mean().item()
        return scoring.guessed(twin, self.ids)[self.asked].float().mean().item()


def tasks(tokenizer: Tokenizer, trials: int, seed: int) -> Iterator[Task]:
    source = torch.Generator().manual_seed(seed)
    for n in COPIED:
        ids = torch.randint(tokenizer.get_vocab_size(), (trials, n), generator=source).repeat(1, 2)
        yield Task("copy", n, ids, (torch.arange(2 * n) >= n + _CUE).expand_as(ids))
    for most in PROSE:
        questions, distances = zip(*(_question(tokenizer, i, most) for i in range(trials)), strict=True)
        ids = pad_sequence([torch.tensor(each) for each in questions], batch_first=True)
        last = torch.tensor([[len(each) - 1] for each in questions])
        yield Task("name", round(fmean(distances)), ids, torch.arange(ids.shape[1]) == last)


def _question(tokenizer: Tokenizer, trial: int, most_prose: int) -> tuple[list[int], int]:
    """Up to and with the name's first token; and how far back the name stands."""
    name, (fact, question) = NAMES[trial], _FRAMES[trial % len(_FRAMES)]
    lead, given, asking = (tokenizer.encode(each).ids for each in (fact, f" {name}.", f" {question}"))
    since = [*given, *prose(tokenizer, most_prose, first=trial), *asking]
    return [*lead, *since, given[0]], len(since)
