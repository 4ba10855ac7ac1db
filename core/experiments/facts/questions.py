"""Prompts that list some facts, a line each, and then begin one of those lines again; and their marking."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tokenizers import Tokenizer
from torch import Tensor

from ...runs import InputError
from ...runs.sampling import seed_of
from .factfile import Fact

_SPARE = 8  # tokens: a start token, and lines that take more together than apart


class Question(NamedTuple):
    fact: Fact
    position: int | None  # of the fact in the list, from 0; None if it is left out
    ids: list[int]  # the prompt and then the right answer
    answer: int  # where that starts


class Quiz:
    def __init__(self, facts: list[Fact], tokenizer: Tokenizer) -> None:
        self.facts, self.tokenizer = facts, tokenizer
        self.end = tokenizer.encode("a\n", add_special_tokens=False).ids[-1]
        self.sizes: list[int] = []  # of each line
        self.following: dict[tuple[int, ...], set[int]] = defaultdict(set)  # tokens, by a value's start
        for fact in facts:
            _, _, ids, answer = self._question([], fact, None)
            self.sizes.append(len(ids) + 1)
            for t, token in enumerate([*ids[answer:], self.end]):
                self.following[tuple(ids[answer : answer + t])].add(token)

    def most(self, context: int) -> int:
        """How many facts fit in the context beside a question, even if they are the longest."""
        room = context - _SPARE - max(self.sizes)
        if count := sum((room := room - size) >= 0 for size in sorted(self.sizes, reverse=True)):
            return count
        cause = f"a fact of {max(self.sizes):,} tokens does not fit twice"
        raise InputError(f"{cause} in the model's context of {context:,}")

    def questions(self, count: int, reads: int, seed: int, absent: bool) -> Iterator[Question]:
        """Each lists `count` facts in an order of its own, so that a hard fact is not taken for a hard place.

        The facts take turns to be asked, and their places are evenly spread. If `absent`, the list lacks it.
        """
        source, total = random.Random(seed_of(seed, count, absent)), len(self.facts)
        turns = source.sample(range(total), total)
        places = source.sample([(2 * i + 1) * count // (2 * reads) for i in range(reads)], reads)
        for read, place in enumerate(places):
            asked = turns[read % total]
            listed = [self.facts[i + (i >= asked)] for i in source.sample(range(total - 1), count - 1)]
            listed[place:place] = [] if absent else [self.facts[asked]]
            yield self._question(listed, self.facts[asked], None if absent else place)

    def right(self, question: Question, logits: Tensor) -> bool:
        """Whether greedy decoding, held to the user's values, writes this one. Row 0 follows the prompt."""
        value = question.ids[question.answer :]
        for t, token in enumerate([*value, self.end]):
            rivals = list(self.following[tuple(value[:t])] - {token})
            if rivals and not logits[t, token] > logits[t, rivals].max():
                return False
        return True

    def _question(self, listed: list[Fact], asked: Fact, place: int | None) -> Question:
        text = "\n".join(f"{fact.key}: {fact.value}" for fact in (*listed, asked))
        encoding, space = self.tokenizer.encode(text), len(text) - len(asked.value) - 1
        answer = [t for t, (_, end) in enumerate(encoding.offsets) if end > space]
        if not answer or answer[0] == 0:
            raise InputError(f"the model has no tokens for the fact in line {asked.line}")
        return Question(asked, place, encoding.ids[: answer[-1] + 1], answer[0])
