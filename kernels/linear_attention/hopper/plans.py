"""Which calls this folder takes, and where it cuts their sequences. Tuned on an H200."""

from typing import NamedTuple

from ...common.call import HOPPER_CHUNK, Call, Problem
from ...common.plans import Plan, tile

# The registers are an average: the warps that multiply take what those that supply them leave.
_PLANS = {
    64: Plan(HOPPER_CHUNK, 64, 64, 4, 4, resident=2, registers=128),
    128: Plan(HOPPER_CHUNK, 128, 128, 8, 4, resident=1, registers=168),
}
# In chunks.
_FEWEST = 4  # in a segment
_START = 3  # what a program's start and end cost
_SHORT = 6  # a segment whose keys and values are mostly still in shared memory or L2 for its walk
_LONG = 32  # one that reads nearly all of them twice
_CHAINED = 9  # how many times a state can be passed on while one short segment runs


def hopper_plan(p: Problem, x: Call, C: int) -> Plan | None:
    """None leaves the call to the plain kernel."""
    built = p.gpu.capability == 90 and p.gpu.gluon
    square = tile(p.F) == tile(p.Dv) and p.F % 16 == p.Dv % 16 == 0
    aligned = all(  # rows move 16 bytes at a time, and Triton knows of strides only that 16 divides them
        not (t.data_ptr() % 16 or t.stride(0) % 16 or t.stride(1) % 16 or t.stride(2) % 8)
        for t in (x.q, x.k, x.v)
    )
    half = p.half and x.q.dtype == x.k.dtype == x.v.dtype
    brief = p.F <= 64 and p.N <= _FEWEST * C  # the plain kernel does well there, in fewer launches
    if not (built and square and aligned and half and C == HOPPER_CHUNK) or brief:
        return None
    plan = _PLANS.get(tile(p.F))
    return plan and plan._replace(stages=plan.stages - (p.gate == "feature"))  # its scores take room


class Cut(NamedTuple):
    """`split.py` explains the first two."""

    span: int
    group: int = 0
    whole: int = 0  # a packed sequence of up to this many tokens is not cut


def cut_for(p: Problem, plan: Plan) -> Cut:
    C, heads, wave = plan.chunk, p.B * p.H, p.gpu.multiprocessors * plan.resident
    chunks, at_once = -(-p.N // C), -(-wave // heads)
    # From here on, whole walks keep the GPU busy enough that summing segments first would not repay itself.
    enough = heads * (plan.resident + 1) > wave
    if chunks < 3 * _FEWEST or (enough and (heads <= wave or p.bounds is not None)):
        return Cut(p.N)
    group_if_short = _power_of_two(-(-at_once // _CHAINED))
    if p.bounds is not None:
        share = chunks * heads // wave  # of the work, for each program of a wave
        span = max(_SHORT, share // 8)
        many = p.sequences > chunks // span  # a group of 1 would then take more memory than it saves
        return Cut(span * C, max(group_if_short, 1 + many), share * C * 23 // 20)

    def cost(span: int) -> int:
        return -(-heads * -(-chunks // span) // wave) * (span + _START)

    counts = range(1, 17) if enough else (waves * wave // heads for waves in (1, 2, 3))
    span = min((max(_FEWEST, -(-chunks // count)) for count in counts), key=cost)
    if enough:  # a relay, which only evens out the last wave
        return Cut(span * C)
    # Wider heads, and gates, leave too little time over for many short segments.
    if plan.features == 64 and p.gate is None and span > _LONG and group_if_short <= 8:
        return Cut(_SHORT * C, group_if_short)
    return Cut(span * C, _power_of_two(at_once // 2))


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
