"""A head's running sums of gates, taken beforehand so that the walk need not wait for them."""

import triton
import triton.language as tl
from torch import Tensor

from ...common import gates, tiles
from ...common.call import Problem
from ...common.launch import launch
from ...common.plans import Plan


@triton.jit(do_not_specialize=["H", "N", "slots"])
def _fades(gate, fades, bounds, H, N, slots, C: tl.constexpr):
    slot, batch, head, first, count = tiles.locate_chunk(tl.program_id(0), bounds, H, N, slots, C)
    t = tl.arange(0, C)
    g = gates.load(gate, batch, head, first, t < count)
    since, until, total = gates.fades(g, "bf16")
    tl.store(gates.fade(fades, slot, gates.SUM, t, C), tl.cumsum(g, 0) * tiles.LOG2_E)
    tl.store(gates.fade(fades, slot, gates.SINCE, t, C), since)
    tl.store(gates.fade(fades, slot, gates.UNTIL, t, C), until)
    tl.store(gates.fade(fades, slot, gates.TOTAL, t, C), tl.broadcast_to(total, [C]))


def head_fades(p: Problem, gate: Tensor | None, C: int) -> Tensor:
    """[slots, FADES, C]."""
    fades = p.floats(p.B * p.H * p.slots(C), gates.FADES.value, C)
    launch(_fades, len(fades), Plan(C, 0, 0, 1, 1), (*p.views(gate), fades, *p.extent(C)), (C,))
    return fades
