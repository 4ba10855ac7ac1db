"""The launch plans of this folder's kernels. They share a chunk, so their plans stand together."""

from ..common.call import HOPPER_CHUNK, HOPPER_WIDTH, Problem
from ..common.plans import WARP_GROUP, Plan, room, tile

_LONGEST = 64  # beyond this a chunk's matrices no longer fit the registers


def prepared_chunk(p: Problem, asked: int | None) -> int:
    """Short chunks are cheaper to prepare, and long ones leave the backward pass fewer states to record.

    A chunk that would not fit shared memory is halved until it does.
    """
    if p.hopper:
        return HOPPER_CHUNK
    width = tile(p.F)
    kda = p.delta and p.gate == "feature"  # in longer chunks it would spill, and round too much
    crowded = p.backward and p.gate == "feature" and width < 128  # its gradients would spill
    long = width > 32 and (p.backward or not p.delta) and not crowded
    C = min(asked or (64 if long else 32), _LONGEST if p.half and width <= 128 and not kda else 32)
    while C > 16 and 3 * _fetched(p, C) > room(p):
        C //= 2
    return C


def _tile(width: int, most: int, C: int) -> int:
    return max(min(tile(width), most), WARP_GROUP if C >= WARP_GROUP else 16)


def _fetched(p: Problem, C: int) -> int:
    """About how many operands a walk loads for each chunk."""
    return C * ((3 if p.delta and p.gate == "feature" else 2) * _tile(p.F, 256, C) + 64 + 2 * C)


def prepare_plan(p: Problem, C: int) -> Plan:
    if p.hopper and p.gate != "feature":
        return Plan(C, p.F, 0, 1, 1)
    if not p.half:
        return Plan(C, _tile(p.F, 32, C), 0, 4, 1)
    # With few warps and registers to a chunk, a multiprocessor holds many: one solves while another loads.
    if p.gate == "feature":
        wide = C >= WARP_GROUP and p.F > 64 and not p.delta
        return Plan(C, _tile(p.F, 32, C), 0, 4 if C >= WARP_GROUP else 2, 1 if wide else 2)
    # Only the rare steps for alike keys would use more than these registers.
    return Plan(C, _tile(p.F, 64, C), 0, 4 if C >= WARP_GROUP else 1, 2, registers=168 if p.delta else None)


def scan_plan(p: Problem, C: int, states: int = 0) -> Plan:
    """`states` is how many a launch walks."""
    if p.hopper:  # halves of a state fetch q and k twice, so they only pay if that fills an idle GPU
        values = 64 if 2 * states <= p.gpu.multiprocessors else HOPPER_WIDTH
        return Plan(C, p.F, values, values // 16, 2 if p.delta and p.gate == "feature" else 3, resident=1)
    F = _tile(p.F, 256, C)
    values = _tile(p.Dv, 64 if p.half and 64 <= F <= 128 else 32 if p.half or F <= 128 else 16, C)
    # In half precision all operands are fetched ahead, so each keeps its own place (see WARP_GROUP).
    most = (3 if C >= WARP_GROUP or p.gate == "feature" else 4) if p.half else 2
    stages = max(1, min(most, (room(p) - values * (F + C)) // _fetched(p, C)))
    return Plan(C, F, values, 4, stages, resident=min(2, max(1, room(p) // (stages * _fetched(p, C)))))


def piece_length(p: Problem, C: int) -> int:
    """The most tokens that one program walks. It passes N if sequences are left whole."""
    plan, chunks = scan_plan(p, C), -(-p.N // C)
    programs = p.B * p.H * -(-p.Dv // plan.values)
    pieces = min(p.gpu.multiprocessors * plan.resident // programs, chunks // 4)
    # A survey is a walk of twice the width, which only a nearly idle GPU repays.
    idle = 4 * programs <= p.gpu.multiprocessors and pieces >= 3
    fits = room(p) >= 2 * tile(p.F) ** 2  # chaining multiplies F × F matrices
    return C * (-(-chunks // pieces) if idle and fits else chunks + 1)


def relay_pays(p: Problem, C: int) -> bool:
    """Whether a walk leaves half of the GPU idle, for long enough to repay a second program's start."""
    programs = p.B * p.H * p.slots(piece_length(p, C)) * -(-p.Dv // scan_plan(p, C).values)
    return 2 * programs <= p.gpu.multiprocessors and p.chunks(C) >= 16


def chain_plan(p: Problem) -> Plan:
    F = tile(p.F)
    return Plan(0, F, 16, 4, 3 if p.half and room(p) >= 7 * F * F else 1)


def heads_in_turn(p: Problem, group: int) -> tuple[int, int]:
    """For a `group` of heads that share their k: (how many one program sums, how many it takes in turn)."""
    if not p.hopper:  # a loop over heads makes the plain kernel spill, which costs more than PyTorch's sum
        return 1, 1
    summed = max(n for n in (1, 2, 3, 4) if group % n == 0)  # each sum is rounded, so they are few
    most = max(summed, min(8, p.B * p.H * p.slots(HOPPER_CHUNK) // (4 * p.gpu.multiprocessors)))
    return summed, max(n for n in range(summed, most + 1, summed) if p.H % n == 0)


def gradient_plan(p: Problem, C: int) -> Plan:
    if p.hopper:
        return Plan(C, p.F, p.Dv, 8, 1)
    F = _tile(p.F, 256, C)
    values = _tile(p.Dv, 64 if p.half and F <= 128 else 32 if room(p) >= 256 * F else 16, C)
    stages = 3 if p.half and room(p) >= 3 * values * (2 * F + 3 * C) else 1
    miscompiled = p.precision == "tf32" and p.gate == "feature" and F == 64  # with four warps, by Triton 3.6
    return Plan(C, F, values, 8 if C * F > 4096 or miscompiled else 4, stages)
