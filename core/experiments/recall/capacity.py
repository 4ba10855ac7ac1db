"""Capacity, the number of pairs at which half come back: measured, fitted against d, and from theory."""

import math
from collections import defaultdict
from functools import lru_cache
from statistics import NormalDist, fmean

import numpy as np

from ...runs import Row
from .ladder import CODEBOOK, half_point

_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 64) for i in range(64)])


def with_capacities(rows: list[Row]) -> list[Row]:
    """The rows, each with its curve's capacity and its mechanism's exponent. None means out of range."""
    curves: dict[str, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        curves[row["mechanism"]][row["dim"]].append(row)
    found = {name: {dim: _capacity(curve) for dim, curve in by.items()} for name, by in curves.items()}
    fits = {name: _exponent(by) for name, by in found.items()}
    return [row | found[row["mechanism"]][row["dim"]] | fits[row["mechanism"]] for row in rows]


def _capacity(curve: list[Row]) -> Row:
    columns = {"capacity": "accuracy", "capacity_low": "low", "capacity_high": "high"}
    return {name: (at := half_point(curve, column)) and round(at, 2) for name, column in columns.items()}


def _exponent(capacities: dict[int, Row]) -> Row:
    """The least-squares slope of log capacity on log d, with the 95% margin that sampling gives it."""
    known = {dim: row for dim, row in capacities.items() if None not in row.values()}
    if len(known) < 2:
        return {"exponent": None, "exponent_margin": None}
    middle = fmean(map(math.log, known))
    offsets = {dim: math.log(dim) - middle for dim in known}
    spread = sum(offset**2 for offset in offsets.values())
    slope = sum(offsets[dim] * math.log(row["capacity"]) for dim, row in known.items()) / spread
    errors = (
        offsets[d] * math.log(row["capacity_high"] / row["capacity_low"]) / 2 for d, row in known.items()
    )
    return {"exponent": round(slope, 3), "exponent_margin": round(math.hypot(*errors) / spread, 3)}


def predicted_recall(dim: int, pairs: float) -> float:
    """The identity map's recall from signal and noise alone. Nothing is fitted.

    A read gives v + Σ ρᵢ vᵢ, where each other key overlaps the query by ρ of variance 1/d. Along a codebook
    entry that noise has variance σ² = (m − 1)/d · (1/d + (1 − 1/d)/256); the second term is from the pairs
    that hold that very entry. Taken as isotropic, it turns the output by an angle θ from v, and the read is
    right if none of the 255 other entries, uniform on the sphere, lies within θ of the output.
    """
    sigma = math.sqrt((pairs - 1) / dim * (1 / dim + (1 - 1 / dim) / CODEBOOK))
    # The length of the noise across v is σ·χ with d − 1 degrees of freedom (Wilson–Hilferty quantiles).
    ninth = 2 / (9 * (dim - 1))
    across = sigma * np.sqrt((dim - 1) * np.maximum(1 - ninth + _QUANTILES * math.sqrt(ninth), 0) ** 3)
    theta = np.arctan2(across[:, None], 1 + sigma * _QUANTILES)
    angles = np.linspace(0, math.pi, 4001)
    within = np.cumsum(np.sin(angles) ** (dim - 2))
    return float(np.mean((1 - np.interp(theta, angles, within / within[-1])) ** (CODEBOOK - 1)))


def predicted_capacity(dim: int) -> float:
    low, high = 1.0, 4.0 * dim * dim
    for _ in range(20):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if predicted_recall(dim, middle) > 0.5 else (low, middle)
    return low


@lru_cache(maxsize=8)  # a run asks after each of its points
def theory(dims: tuple[int, ...]) -> dict[str, list[Row]]:
    """Predicted capacity across the widths measured, and predicted recall at the largest."""
    widths = sorted({round(d) for d in np.geomspace(min(dims), max(dims), 13)} | set(dims))
    dim = max(dims)
    return {
        "capacity": [{"dim": d, "pairs": round(predicted_capacity(d), 2)} for d in widths],
        "recall": [
            {"dim": dim, "pairs": round(float(m), 2), "accuracy": round(predicted_recall(dim, m), 4)}
            for m in np.geomspace(1, dim * dim, 48)
        ],
    }
