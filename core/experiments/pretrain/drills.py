"""Drills: random things that come again in a row of text. Prose repeats too seldom to teach a small model.

Each changes a row's tokens in place, and the weight of each token in the loss. What cannot be foreseen in a
table or a quote weighs nothing, and an answer that can be recalled weighs `RECALLED`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from tokenizers import Tokenizer

from ...sequences.twins.undrilled import NAMES, WORDS

RECALLED = 8
_STRINGS, _STRING_TOKENS = 6, 12
_MOST_ENTRIES, _MOST_QUOTES = 128, 40
_SAMPLED = 200_000  # words of the text, among which names and rare words are found
Ids = list[int]


class Row(NamedTuple):
    ids: np.ndarray
    weights: np.ndarray

    def put(self, start: int, pieces: list[tuple[Ids, float]]) -> None:
        """Tokens and their weight, one piece after another for as long as the row lasts."""
        ids = [token for piece, _ in pieces for token in piece][: len(self.ids) - start]
        weights = [weight for piece, weight in pieces for _ in piece][: len(ids)]
        self.ids[start : start + len(ids)], self.weights[start : start + len(ids)] = ids, weights


@dataclass(frozen=True)
class Drills:
    text: np.ndarray
    undrilled: np.ndarray  # for each token, whether it is a word of the tests
    tokens: list[Ids]  # the others, and those of them that start a word
    starts: list[Ids]
    names: list[Ids]  # from the text, like `rare`: its words of two to five tokens
    rare: list[Ids]
    stops: list[Ids]

    @classmethod
    def of(cls, text: np.ndarray, tokenizer: Tokenizer) -> "Drills":
        spelled = tokenizer.decode_batch([[i] for i in range(tokenizer.get_vocab_size())])
        undrilled = np.isin(spelled, [f" {word}" for word in WORDS])
        opens = np.array([x[:1] == " " and x[1:].isalpha() for x in spelled]) & ~undrilled
        edges = np.flatnonzero(~np.array([x.isalpha() for x in spelled])[text])
        spans = np.stack([edges[:-1], edges[1:]], 1)[:: 1 + len(edges) // _SAMPLED]
        found = sorted({tuple(text[a:b].tolist()) for a, b in spans if 2 <= b - a <= 5 and opens[text[a]]})
        tested = {*NAMES, *WORDS}
        words = [list(ids) for ids in found if tokenizer.decode(ids)[1:] not in tested]
        names, rare = ([x for x in words if spelled[x[0]][1].isupper() == upper] for upper in (True, False))
        others = ~np.isin(spelled, [f" {word}" for word in tested])
        tokens, starts = (np.flatnonzero(each)[:, None].tolist() for each in (others, others & opens))
        stops = [tokenizer.encode(stop).ids for stop in ".,;\n"]
        # A script without spaces or capitals has none of these.
        return cls(text, undrilled, tokens, starts or tokens, names or tokens, rare or tokens, stops)

    def repeat(self, row: Row, random: Generator) -> None:
        """One string, over and over."""
        period = random.integers(8, len(row.ids) // 2 + 1)
        row.ids[:] = np.resize(random.integers(len(self.undrilled), size=period), len(row.ids))

    def plant(self, row: Row, random: Generator) -> None:
        """Short strings, each at two places. In a short row they take at most half of it."""
        places = row.ids[: len(row.ids) // _STRING_TOKENS * _STRING_TOKENS].reshape(-1, _STRING_TOKENS)
        count = min(_STRINGS, len(places) // 4)
        chosen = random.permutation(len(places))[: 2 * count].reshape(2, count)
        places[chosen] = random.integers(len(self.undrilled), size=(count, _STRING_TOKENS))

    def table(self, row: Row, random: Generator) -> None:
        """Entries of a key, a link, a value and a stop, three times in shuffled orders."""
        kind = random.integers(4)
        pools = [(self.tokens,) * 2, (self.starts,) * 2, (self.starts,) * 2, (self.rare, self.names)][kind]
        most = min(_MOST_ENTRIES, len(row.ids) // (16 if kind == 3 else 8), *map(len, pools))
        count = min(most, 2 + int((most - 1) * random.random() ** 2))
        keys, values = ([x[i] for i in random.choice(len(x), count, replace=False)] for x in pools)
        link, stop = self._prose(random.integers(4), random), self.stops[random.integers(len(self.stops))]
        pieces: list[tuple[Ids, float]] = []
        for weight in (0, RECALLED, RECALLED):
            for i in random.permutation(count).tolist():
                pieces += (keys[i], 0), (link, 1), (values[i], weight), (stop, 1)
        room = max(0, len(row.ids) - sum(len(ids) for ids, _ in pieces))
        row.put(int(room * random.random() ** 2), pieces)

    def quotes(self, row: Row, random: Generator) -> None:
        """A phrase and then a name or rare word, each twice. In half of the rows the phrases end alike."""
        count = 1 + int(min(_MOST_QUOTES, len(row.ids) // 24) * random.random() ** 2)
        ending = self._prose(random.integers(1, 4) * random.integers(2), random)
        stop, quotes = self.stops[random.integers(len(self.stops))], []
        for size, pick, named in random.random((count, 3)).tolist():
            phrase = self._prose(max(1, 2 + int(7 * size) - len(ending)), random) + ending
            pool = self.names if named < 0.5 else self.rare
            quotes.append((phrase, pool[int(pick * len(pool))]))
        room = max(1, len(row.ids) - sum(2 * len(phrase + word + stop) for phrase, word in quotes))
        # The quotes stand close together or all over the row, and so do the two places of each.
        spread, gap = (room ** min(1, x) for x in 2 * random.random(2))
        places = random.random((2, count)) * [[spread], [gap]]
        places = np.minimum(places.cumsum(0) + (room - spread) * random.random() ** 3, room).flatten()
        prose, done, pieces = row.ids.tolist(), 0, []
        for i in places.argsort(kind="stable").tolist():
            (phrase, word), at = quotes[i % count], int(places[i])
            pieces += [(prose[done:at], 1.0), (phrase, 1), (word, RECALLED * (i >= count)), (stop, 1)]
            done = at
        row.put(0, [*pieces, (prose[done:], 1)])

    def _prose(self, length: int | np.integer, random: Generator) -> Ids:
        start = random.integers(len(self.text) - length + 1)
        return self.text[start : start + length].tolist()
