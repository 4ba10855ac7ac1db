"""A head's running sums of gates, taken beforehand so that the walk need not wait for them."""

import triton
import triton.language as tl
from torch import Tensor

from ...common import gates, tiles
from ...common.call import Problem
from ...common.launch import launch
from ...common.plans import Plan

# A chunk's rows: the running sum in bits, and what is left of each token at the chunk's end.
SUM, UNTIL, FADES = map(tl.constexpr, range(3))


@triton.jit(do_not_specialize=["H", "N", "slots"])
def _fades(gate, fades, bounds, H, N, slots, C: tl.constexpr):
    slot, batch, head, first, count = tiles.locate_chunk(tl.program_id(0), bounds, H, N, slots, C)
    t = tl.arange(0, C)
    g, rows = gates.load(gate, batch, head, first, t < count), fades + slot * (FADES * C) + t
    tl.store(rows + SUM * C, tl.cumsum(g, 0) * tiles.LOG2_E)
    tl.store(rows + UNTIL * C, gates.fades(g, "bf16")[1])


def head_fades(p: Problem, gate: Tensor | None, C: int) -> Tensor:
    """[slots, FADES, C]."""
    fades = p.floats(p.B * p.H * p.slots(C), FADES.value, C)
    launch(_fades, len(fades), Plan(C, 0, 0, 1, 1), (*p.views(gate), fades, *p.extent(C)), (C,))
    return fades
