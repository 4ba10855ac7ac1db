"""What launch plans share. A plan is a kernel's tile sizes, warps and stages; nothing is tuned at run time.

Each kernel's own plan sits beside it: from a table where it was measured, on an H100 and an H200, and else
by rule, sized to the GPU's shared memory. tests/kernels/test_plans.py checks for each GPU that they fit.
"""

from typing import NamedTuple

from .call import Problem, gpu


class Plan(NamedTuple):
    chunk: int  # tokens in a tile
    features: int
    values: int
    warps: int
    stages: int
    resident: int = 2  # programs that a multiprocessor holds at once; 0 never splits the sequence
    registers: int | None = None  # the most that a thread may use

    @property
    def options(self) -> dict[str, int | None]:
        """For Triton's compiler. From 3.9 it warns unless it is told to fuse products and sums."""
        sizes = {"num_warps": self.warps, "num_stages": self.stages, "maxnreg": self.registers}
        return sizes | {"enable_fp_fusion": True}


# Bytes of shared memory that one program may use. A GPU that is not listed is given that of an A10G.
SHARED_BYTES = {75: 65_536, 80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448, 120: 101_376}

# From 64 rows on, an H100 multiplies with its warp-group instructions. The assembler of Triton 3.6 and 3.7
# miscompiles those (wrong answers, bad addresses) where an operand narrower than 64 takes the place of a
# wider one in shared memory. So from that chunk on, no tile is narrower than this.
WARP_GROUP = 64
_FEWEST_CHUNKS = 4  # in a segment; below this, its extra launches cost more than they save


def miscompiles_narrow_tiles(device: int) -> bool:
    """Whether this Triton, on that GPU, has the fault that WARP_GROUP avoids."""
    import triton  # not above, since the PyTorch forms import this too

    return triton.__version__.startswith(("3.6.", "3.7.")) and gpu(device).capability == 90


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


def walk_chunk(p: Problem, asked: int | None, longest_in_fp32: int = 64) -> int:
    F, Dv = tile(p.F), tile(p.Dv)
    usual = (32 if max(F, Dv) <= 32 else 64) if p.half else (32 if F <= 128 else 16)
    if F > 128:
        return min(asked or usual, 32 if room(p) >= 128 * F else 16)
    return min(asked or usual, 128 if p.half else longest_in_fp32)


def walk_plan(p: Problem, C: int, by_features: bool = False) -> Plan:
    """For a kernel that walks along the sequence with a tile of the state in registers.

    Programs divide the values among them, or the features. A chunk that would not fit shared memory is halved
    until it does.
    """
    F, Dv = tile(p.F), tile(p.Dv)
    widest = 64 if F <= 128 and room(p) >= 256 * F else 32 if room(p) >= 128 * F else 16
    sides = (min(F, 64 if p.half else 32), Dv) if by_features else (F, min(Dv, widest))
    BF, BV = (max(WARP_GROUP if C >= WARP_GROUP else 16, side) for side in sides)
    # About how many operands lie in shared memory on their way to the tensor cores, and for each stage.
    fixed = C * (2 * BF + BV + C) + BF * BV
    if fixed > room(p) and C > 16:
        return walk_plan(p, C // 2, by_features)
    fetched = C * (2 * BF + (2 if by_features else 1) * BV + (C if p.gate == "feature" else 0))
    # A third stage pays only while two programs still fit on a multiprocessor.
    most = 3 if p.half and BF + BV <= 128 else 2
    stages = max(1, min(most, (room(p) - fixed) // fetched + (room(p) > 100_000)))
    return Plan(C, BF, BV, 8 if C == 128 else 4, stages)
