"""What launch plans share. A plan is a kernel's tile sizes, warps and stages; nothing is tuned at run time.

Each kernel's own plan sits beside it: from a table where it was measured, on an H100 and an H200, and else
by rule, sized to the GPU's shared memory. tests/kernels/test_plans.py checks for each GPU that they fit.
"""

from typing import NamedTuple

from .call import Problem


class Plan(NamedTuple):
    chunk: int  # tokens in a tile
    features: int
    values: int
    warps: int
    stages: int
    resident: int = 2  # programs that a multiprocessor holds at once; 0 never splits the sequence
    transposed: bool = False


# Bytes of shared memory that one program may use. A GPU that is not listed is given that of an A10G.
SHARED_BYTES = {75: 65_536, 80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448, 120: 101_376}

# From 64 rows on, an H100 multiplies with its warp-group instructions. Triton 3.6 miscompiles loops that mix
# wide and narrow ones (wrong answers, bad addresses), so from that chunk on no tile is narrower than this.
WARP_GROUP = 64
_FEWEST_CHUNKS = 4  # in a segment; below this, its extra launches cost more than they save


def tile(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length())


def room(p: Problem) -> int:
    """How many operands fit in shared memory."""
    return SHARED_BYTES.get(p.gpu.capability, SHARED_BYTES[86]) // (2 if p.half else 4)


def measured(p: Problem, table: dict[tuple[str | None, int], Plan], chunk: int | None) -> Plan | None:
    """The plan for (gate, width) in `table`. Those are for square states in bf16 on compute capability 9."""
    tuned = p.gpu.capability == 90 and p.half and tile(p.F) == tile(p.Dv)
    plan = table.get((p.gate, tile(p.F))) if tuned else None
    return plan if plan and chunk in (None, plan.chunk) else None


def segments_for(p: Problem, plan: Plan, blocks: int) -> int:
    """How many pieces to cut each sequence into, so that one wave of programs fills the GPU."""
    chunks = p.chunks(plan.chunk)
    segments = min(p.gpu.multiprocessors * plan.resident // (p.rows * blocks), chunks // _FEWEST_CHUNKS)
    # Two segments gain nothing: the first would be read twice, one pass after the other.
    return 1 if segments < 3 else -(-chunks // -(-chunks // segments))


def ahead_plan(p: Problem, C: int) -> Plan:
    """For a kernel that prepares each chunk of a later walk, and sees the features a tile at a time."""
    features = WARP_GROUP if C >= WARP_GROUP else min(tile(p.F), 64 if p.half else 32)
    return Plan(C, features, 0, C // 16 if p.half else 4, 1)


def walk_chunk(p: Problem, asked: int | None, longest_in_fp32: int = 64) -> int:
    F, Dv = tile(p.F), tile(p.Dv)
    crowded = p.gate == "feature" and F > 64  # these gates take many registers
    usual = (32 if crowded or max(F, Dv) <= 32 else 64) if p.half else (32 if F <= 128 else 16)
    if F > 128:
        return min(asked or usual, 32 if room(p) >= 128 * F else 16)
    return min(asked or usual, 128 if p.half else longest_in_fp32)


def walk_plan(p: Problem, C: int, squares: int = 0, state_tile: tuple[int, int] | None = None) -> Plan:
    """For a kernel that walks along the sequence with a tile of the state in registers.

    It loads `squares` C × C matrices with each chunk. Programs divide the values among them, unless
    `state_tile` says otherwise. A chunk that would not fit shared memory is halved until it does.
    """
    F, gated = tile(p.F), p.gate == "feature"
    widest = 64 if F <= 128 and room(p) >= 256 * F else 32 if room(p) >= 128 * F else 16
    least = WARP_GROUP if C >= WARP_GROUP else 16
    BF, BV = (max(least, side) for side in state_tile or (F, min(tile(p.Dv), widest)))
    # About how many operands lie in shared memory on their way to the tensor cores, and for each stage.
    fixed = C * ((4 if gated else 2) * BF + BV + max(1, squares) * C) + BF * BV
    if fixed > room(p) and C > 16:
        return walk_plan(p, C // 2, squares, state_tile)
    fetched = C * ((4 if gated else 2) * BF + BV + squares * C)
    if state_tile:
        fetched = C * (2 * BV + {None: 2, "head": 4, "feature": 8}[p.gate] * BF)
    # A third stage pays only while two programs still fit on a multiprocessor.
    most = 3 if p.half and BF + BV <= 128 and not (state_tile and p.gate) else 2
    stages = max(1, min(most, (room(p) - fixed) // fetched + (room(p) > 100_000)))
    return Plan(C, BF, BV, 8 if C == 128 else 4, stages)
