"""The batch of each step. It depends on the seed and the step alone, so twins and resumed runs share it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .drills import Drills, Row


@dataclass(frozen=True)
class Batches:
    drills: Drills
    plan: Sequence[str]  # the drills of the first rows in each eight
    batch: int
    length: int

    def draw(self, seed: int, step: int) -> Row:
        """[batch, length]."""
        random, text = np.random.default_rng([seed, step]), self.drills.text
        starts = random.integers(len(text) - self.length + 1, size=self.batch)
        ids = np.stack([text[start : start + self.length] for start in starts]).astype(np.int64)
        weights = np.ones(ids.shape, np.float32)
        for number, row in enumerate(map(Row, ids, weights), start=step * self.batch):
            for name in self.plan[number % 8].split() if number % 8 < len(self.plan) else ():
                getattr(self.drills, name)(row, random)
        return Row(ids, weights)
