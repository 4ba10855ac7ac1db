"""One head in detail: its weights, their sharpness at each position, and what scaling does to them."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...attention.oracle import relative_error
from ...mechanisms.rule import Rule
from ...mechanisms.table import SOFTMAX
from ...runs.units import significant
from ...sequences.sequence import Layer
from . import measures
from .survey import later_half

SCALES = tuple(2 ** (step / 2) for step in range(-6, 9))
SWEEP_TOKENS = 128
_MOST_CELLS, _MOST_SIDE = 2**16, 192  # over all heatmaps, and along one


def pooling_block(length: int, maps: int) -> int:
    """The side, in tokens, of a heatmap's cell: 1 unless the maps would be too heavy to send."""
    if length <= _MOST_SIDE and maps * length**2 <= _MOST_CELLS:
        return 1
    # A long sequence also has long rows and lines to send, so its maps get half the room.
    return math.ceil(length / min(_MOST_SIDE, math.isqrt(_MOST_CELLS // 2 // maps)))


def digits_for(length: int, maps: int) -> tuple[int, int]:
    """Of the table and of the weights. Those are most of a long result's size, which the page must send."""
    return (6, 6) if length <= 512 else (4, 6) if maps <= 14 else (3, 3)


class Examined(NamedTuple):
    weights: Tensor  # [N, N], to show
    columns: dict[str, list[Any]]  # of the table
    inexact: bool  # the weights do not give the output, as a registered rule's may not


def examine(rule: Rule, head: Layer, hide_first: bool, digits: int) -> Examined:
    """Signed weights have any size, so they are shown normalised, to fit one scale with the others."""
    weights, out = head.weights(rule), head.attend(rule)
    w = rule.finite(weights[0, 0])
    inexact = bool(rule.edition) and relative_error(weights @ head.v, out) > 0.01
    # Where the normaliser's clamp binds, a row sums to less than it should.
    clamped = w.sum(-1) < (-math.inf if rule.row_sum is None else rule.row_sum - 1e-3)
    if hide_first:
        w = measures.without_first(w, rule.signed)
    p = measures.normalised(w)
    columns = {
        "effective_keys": measures.effective_keys(p),
        "top_weight": measures.top_weight(p),
        "output_error": measures.output_error(out, head.attend(SOFTMAX))[0, 0],
        "total_weight": w.abs().sum(-1),
    }
    table = {name: listed(values, digits) for name, values in columns.items()}
    return Examined(p.nan_to_num(0.0) if rule.signed else w, {**table, "clamped": clamped.tolist()}, inexact)


def sweep(rule: Rule, head: Layer, hide_first: bool) -> list[float | None]:
    """Effective keys at each of `SCALES`, over the first `SWEEP_TOKENS` tokens."""
    head = head.select(range(1), SWEEP_TOKENS)
    step = max(1, 2**21 // (head.q.shape[2] * rule.features(head.dim)))
    found = []
    for scales in head.q.new_tensor(SCALES)[:, None, None].split(step):
        w = head.scaled(scales).weights(rule)[0, ..., int(hide_first) :]
        found.append(later_half(measures.effective_keys(measures.normalised(w))))
    return listed(torch.cat(found))


def triangle(matrix: Tensor, digits: int) -> list[list[float]]:
    """A causal matrix's rows, each up to its diagonal."""
    return [listed(row[: i + 1], digits) for i, row in enumerate(matrix.cpu())]


def listed(x: Tensor, digits: int = 6) -> list[Any]:
    """Nested lists for a result file, with None where a value is undefined."""
    if x.ndim > 1:
        return [listed(row, digits) for row in x]
    return [significant(value, digits) if math.isfinite(value) else None for value in x.tolist()]
