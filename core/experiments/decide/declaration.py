"""A row for each mechanism or design, and each quantity."""

from ..declaration import Declaration, record
from ..recall.declaration import DECLARATION as RECALL

_ROW = record("quantity basis detail", "value length")
DECLARATION = Declaration(
    rows=_ROW,
    arrays={
        "model": record("name stack", "active weights"),
        "shape": record(numbers="layers heads kv_heads dim"),
        "window": float,
    },
    tables={"speedups": _ROW, "recall": RECALL.rows},
    baselines=("softmax", "window"),
    pickable=lambda result, row: "model" not in result.extra,
    reads=("file", "config"),
    timed=lambda config: config.timings == "here",
    gpu_seconds=35,
)
