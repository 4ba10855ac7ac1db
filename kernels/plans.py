"""Launch plans: tile sizes, warps and pipeline stages, from a table. Nothing is tuned at run time."""

from functools import lru_cache
from typing import NamedTuple

from linlens.kernels.launch import Problem


class Plan(NamedTuple):
    chunk: int  # tokens in a tile
    features: int
    values: int
    warps: int
    stages: int
    resident: int = 2  # programs that a multiprocessor should hold; 0 never splits the sequence


OVERRIDE: dict = {}


def plan_for(kernel: str, p: Problem, chunk: int | None) -> Plan:
    return OVERRIDE.get(kernel) or _plan(
        kernel, p.gpu.capability, p.precision, p.gate, _tile(p.F), _tile(p.Dv), chunk
    )


def _tile(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length())


@lru_cache(maxsize=None)
def _plan(
    kernel: str, capability: int, precision: str, gate: str | None, F: int, Dv: int, chunk: int | None
) -> Plan:
    half = precision == "bf16"
    C = chunk or (64 if half and F <= 128 else 32 if F <= 128 else 16)
    stages = 3 if half and F <= 64 and C <= 64 else 2 if half and C <= 64 else 1
    warps = 8 if C == 128 else 4
    if kernel == "chain":
        return Plan(0, 0, 512, 4, 1)
    if kernel == "decode":
        return Plan(1, F, min(Dv, 4096 // F), 4, 1)
    if kernel == "delta chain":
        return Plan(0, F, 32, 4, 1)
    if kernel in ("scores", "delta prepare"):
        return Plan(C, min(F, 64), 0, warps, 1)
    if kernel == "summarise":
        return Plan(64 if half else 32, min(F, 64), min(Dv, 128 if half else 64), 4, 3 if half else 1)
    if kernel == "features":
        return Plan(C, min(F, 64), Dv, warps, stages if Dv <= 64 else min(stages, 2))
    return Plan(
        C, F, min(Dv, 64 if F <= 128 else 32), warps, stages, 0 if kernel == "delta" and F > 128 else 2
    )


def segments_for(p: Problem, plan: Plan, blocks: int) -> int:
    """How many pieces to cut each sequence into, so that one wave of programs fills the GPU."""
    wanted = p.gpu.multiprocessors * plan.resident // (p.rows * blocks)
    chunks = p.chunks(plan.chunk)
    segments = min(wanted, chunks // 4)
    return 1 if segments < 3 else -(-chunks // -(-chunks // segments))
