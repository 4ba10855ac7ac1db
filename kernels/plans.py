"""Launch plans: tile sizes, warps and pipeline stages. Nothing is tuned at run time.

The plans in `_MEASURED` come from sweeps on an H100 and an H200. Every other case gets a plan by rule, sized
to the GPU's shared memory; tests/kernels/test_plans.py compiles them for each GPU and checks that they fit.
"""

from functools import cache
from typing import NamedTuple

from linlens.kernels.launch import Problem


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

# Compute capability 9.0 and bf16: (kernel, gate, feature tile, value tile).
_MEASURED: dict[tuple[str, str | None, int, int], Plan] = {
    ("forward", None, 128, 128): Plan(64, 128, 128, 8, 3, resident=1, transposed=True),
    ("forward", "head", 128, 128): Plan(32, 128, 128, 8, 4, resident=1, transposed=True),
    ("forward", "feature", 128, 128): Plan(32, 128, 128, 8, 3, resident=1, transposed=True),
    ("summarise", None, 64, 64): Plan(64, 64, 64, 4, 4),
    ("summarise", None, 128, 128): Plan(64, 128, 128, 8, 4),
    ("summarise", "head", 128, 128): Plan(64, 64, 128, 4, 3),
    ("summarise", "feature", 128, 128): Plan(64, 64, 128, 4, 2),
    **{("delta", gate, D, D): Plan(32, D, 64, 4, 3) for gate in (None, "head") for D in (64, 128)},
}

# From 64 rows on, an H100 multiplies with its warp-group instructions. Triton 3.6 miscompiles loops that mix
# wide and narrow ones (wrong answers, bad addresses), so from that chunk on no tile is narrower than this.
_WARP_GROUP = 64
_FEWEST_CHUNKS = 4  # in a segment; below this, its extra launches cost more than they save


def plan_for(kernel: str, p: Problem, chunk: int | None) -> Plan:
    """A `chunk` that would not fit shared memory is halved until it does."""
    return _plan(kernel, p.gpu.capability, p.precision, p.gate, _tile(p.F), _tile(p.Dv), chunk)


def segments_for(p: Problem, plan: Plan, blocks: int) -> int:
    """How many pieces to cut each sequence into, so that one wave of programs fills the GPU."""
    chunks = p.chunks(plan.chunk)
    segments = min(p.gpu.multiprocessors * plan.resident // (p.rows * blocks), chunks // _FEWEST_CHUNKS)
    # Two segments gain nothing: the first would be read twice, one pass after the other.
    return 1 if segments < 3 else -(-chunks // -(-chunks // segments))


def _tile(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length())


@cache
def _plan(
    kernel: str, capability: int, precision: str, gate: str | None, F: int, Dv: int, chunk: int | None
) -> Plan:
    half = precision == "bf16"
    measured = _MEASURED.get((kernel, gate, F, Dv)) if capability == 90 and half else None
    if measured and chunk in (None, measured.chunk):
        return measured
    room = SHARED_BYTES.get(capability, SHARED_BYTES[86]) // (2 if half else 4)  # in operands
    if kernel in ("forward", "values", "delta", "features"):
        return _walk(kernel, room, half, gate, F, Dv, chunk)
    C = chunk or 0
    # These two see the features a tile at a time, and need the same chunk as the walk that follows them.
    ahead = Plan(
        C, _WARP_GROUP if C >= _WARP_GROUP else min(F, 64 if half else 32), 0, C // 16 if half else 4, 1
    )
    return {
        "scores": ahead,
        "delta prepare": ahead,
        "summarise": Plan(64 if half else 32, min(F, 64), min(Dv, 64), 4, 3 if half else 1),
        "chain": Plan(0, 0, 256, 4, 1),
        "delta chain": Plan(0, F, min(F, 64) if capability == 90 else 16, 8 if F > 64 else 4, 1),
        "pulls": Plan(4096 // min(Dv, 128), 0, Dv, 4, 1),
        "decode": Plan(1, F, min(Dv, 4096 // F), 4, 1),
    }[kernel]


def _walk(kernel: str, room: int, half: bool, gate: str | None, F: int, Dv: int, chunk: int | None) -> Plan:
    """For the kernels that walk along the sequence with a tile of the state in registers."""
    C = min(chunk or _usual_chunk(kernel, half, gate, F, Dv), _longest_chunk(kernel, room, half, gate, F))
    if kernel == "features":
        # The backward pass's three walks share a chunk, and the last needs the most room.
        C = min(C, _walk("values", room, half, gate, F, Dv, None).chunk)
    while True:
        BF, BV = _state_tile(kernel, room, half, F, Dv, C)
        fixed, fetched = _operands(kernel, gate, C, BF, BV)
        if fixed <= room or C == 16:
            break
        C //= 2
    # A third stage pays only while two programs still fit on a multiprocessor.
    most = 3 if half and BF + BV <= 128 and not (kernel == "features" and gate) else 2
    stages = max(1, min(most, (room - fixed) // fetched + (room > 100_000)))
    splits = kernel != "delta" or room >= 2 * F * F  # the delta rule's split multiplies F × F matrices
    return Plan(C, BF, BV, 8 if C == 128 else 4, stages, 2 if splits else 0)


def _usual_chunk(kernel: str, half: bool, gate: str | None, F: int, Dv: int) -> int:
    if not half:
        return 32 if F <= 128 else 16
    crowded = gate == "feature" and (F > 64 or kernel == "features")  # these gates take many registers
    return 32 if crowded or max(F, Dv) <= 32 else 64


def _longest_chunk(kernel: str, room: int, half: bool, gate: str | None, F: int) -> int:
    if F > 128:
        return 32 if room >= 128 * F else 16
    return 128 if half or (kernel == "forward" and gate != "feature") else 64


def _state_tile(kernel: str, room: int, half: bool, F: int, Dv: int, C: int) -> tuple[int, int]:
    """(features, values). Programs divide the features for their gradient, and otherwise the values."""
    least = _WARP_GROUP if C >= _WARP_GROUP else 16
    if kernel == "features":
        return max(least, min(F, 64 if half else 32)), max(least, Dv)
    widest = 64 if F <= 128 and room >= 256 * F else 32 if room >= 128 * F else 16
    return max(least, F), max(least, min(Dv, widest))


def _operands(kernel: str, gate: str | None, C: int, BF: int, BV: int) -> tuple[int, int]:
    """About how many lie in shared memory on their way to the tensor cores, and how many for each stage."""
    fixed = C * ((4 if gate == "feature" else 2) * BF + BV + (2 * C if kernel == "delta" else C)) + BF * BV
    if kernel == "features":
        return fixed, C * (2 * BV + {None: 2, "head": 4, "feature": 8}[gate] * BF)
    extra = 2 * C if kernel == "delta" else 2 * BF + C if gate == "feature" else 0
    return fixed, C * (2 * BF + BV + extra)
