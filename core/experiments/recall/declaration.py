"""A row for each mechanism, head dimension and point of the probe."""

from dataclasses import replace

from ...runs import InputError, Result
from ..declaration import Declaration, record
from .config import RecallConfig


def _widest(result: Result) -> Result:
    if result.config.get("probe") not in ("pairs", "age", "overwrite", "filler") or not result.rows:
        return result
    dim = max(row["dim"] for row in result.rows)
    rows = [row for row in result.rows if row["dim"] == dim]
    return replace(result, config={**result.config, "dims": [dim]}, rows=rows)


def _too_long_for_a_cpu(config: RecallConfig) -> bool:
    try:
        config.check_size(on_gpu=False)
    except InputError:
        return True
    return False


_TELLING = {
    "pairs": ("softmax", "elu", "identity", "delta"),
    "age": ("softmax", "identity", "gated", "delta"),
    "overwrite": ("softmax", "identity", "gated", "delta"),
    "filler": ("softmax", "gated", "selective", "delta", "gla", "gated_deltanet", "kda"),
    "needle": ("softmax", "identity", "gated", "selective"),
    "bytes": ("softmax", "window", "identity", "delta"),
}
DECLARATION = Declaration(
    rows=record(
        "keys backend",
        "dim pairs accuracy low high chance trials reads state_bytes window age_from age_to writes count "
        "filler length depth capacity capacity_low capacity_high exponent exponent_margin",
    ),
    arrays={"theory": {"*": [record(numbers="dim pairs accuracy")]}},
    lines=("dim",),
    most={"dim": 16, "depth": 32},
    telling=lambda config: _TELLING.get(config["probe"], ()),
    widest=_widest,
    wants_gpu=_too_long_for_a_cpu,
    gpu_seconds=25,
)
