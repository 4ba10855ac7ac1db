"""How many trials and pairs a probe takes, and where recall halves. It loads without torch."""

import math
from itertools import pairwise

from ...runs import Row

CODEBOOK = 256  # values to choose from, so chance is 1/256


def trials_for(reads: int, askable: int) -> int:
    """Independent trials for about `reads` reads, when one trial can give `askable`."""
    return min(max(math.ceil(reads / askable), 8), max(128, reads // 8))


def capacity_ladder(dim: int) -> list[int]:
    """The numbers of pairs tried in search of a capacity: doubling from 2, up to 4d² or 16,384."""
    return [2**power for power in range(1, 15) if 2**power <= 4 * dim * dim]


def half_point(curve: list[Row], column: str = "accuracy") -> float | None:
    """Where the column first falls through one half, interpolated in log pairs."""
    for a, b in pairwise(curve):
        if a[column] >= 0.5 > b[column]:
            return a["pairs"] * (b["pairs"] / a["pairs"]) ** ((a[column] - 0.5) / (a[column] - b[column]))
    return None
