"""Drawing trials and summing them up. Free of torch, so that settings and figures can use it."""

import hashlib
import math
from collections.abc import Sequence
from statistics import fmean

_Z = 1.959964  # 95%, two-sided


def seed_of(*parts: object) -> int:
    """A seed for one draw, so that it does not depend on what else a run draws, or in which order."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def scored(accuracies: Sequence[float], reads: int) -> dict[str, float]:
    """A row's columns for the mean of the trials' accuracies and its band."""
    found = fmean(accuracies), *interval(accuracies, reads)
    return {name: round(x, 4) for name, x in zip(("accuracy", "low", "high"), found, strict=True)}


def spread(name: str, seeds: Sequence[float]) -> dict[str, float | None]:
    """A row's columns for their mean, lowest and highest; or nothing, if one has diverged."""
    found = {name: fmean(seeds), "low": min(seeds), "high": max(seeds)}
    return {key: round(x, 4) if math.isfinite(found[name]) else None for key, x in found.items()}


def interval(accuracies: Sequence[float], reads: int) -> tuple[float, float]:
    """A 95% Wilson interval for the mean of the trials' accuracies, from `reads` reads in all.

    Reads of one trial share a state, so they are not independent. Where the trials differ more than
    independent reads would, the count is cut to match, and Student's t allows for how few trials there are.
    """
    p, trials = fmean(accuracies), len(accuracies)
    count, z = float(reads), _Z
    if trials > 1 and 0 < p < 1:
        variance = sum((each - p) ** 2 for each in accuracies) / (trials - 1) / trials
        count = min(count, p * (1 - p) / max(variance, 1e-12))
        z += (_Z**3 + _Z) / (4 * (trials - 1))
    centre = (p + z * z / (2 * count)) / (1 + z * z / count)
    half = z * math.sqrt(p * (1 - p) / count + (z / (2 * count)) ** 2) / (1 + z * z / count)
    return max(0.0, min(p, centre - half)), min(1.0, max(p, centre + half))
