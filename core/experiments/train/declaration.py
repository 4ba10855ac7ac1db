"""A row for each stretch of steps, and the recall before and after, or the accuracy along a sequence."""

from ..declaration import Declaration, record
from ..options import CPU_WORK

DECLARATION = Declaration(
    rows=record("task backend", "dim step loss"),
    # The page adds the visitor's earlier runs.
    arrays={"earlier": [record("mechanism task", "*")]},
    tables={
        "recall": record("task backend stage", "dim pairs accuracy low high chance"),
        "lengths": record("task backend", "dim max_beta position accuracy low high chance"),
    },
    lines=("dim", "task"),
    most={"dim": 16, "task": 8},
    budget=("steps", "batch", "length", "pairs"),
    reads=("load",),
    weights="save",
    trains=True,
    wants_gpu=lambda config: config.work() > CPU_WORK,
    gpu_seconds=35,
    autograd=True,
)
