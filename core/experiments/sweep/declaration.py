"""A row for each cell and task, with its learning curve; and every model that was trained."""

from collections.abc import Collection

from ...runs import Row
from ..declaration import Declaration, record
from ..options import PATTERNS


def _thinned(rows: list[Row], picked: Collection[str]) -> list[Row]:
    """Those of the patterns that were picked, if any were. Softmax has none, and stays."""
    patterns = PATTERNS.keys() & set(picked)
    return [row for row in rows if not patterns or row.get("pattern") in (None, *patterns)]


_RUN = record(
    "mechanism pattern task problem",
    "dim max_beta seed learning_rate validation test repeated furthest graph seconds",
)
DECLARATION = Declaration(
    rows=record(
        "pattern task backend dtype",
        "dim max_beta pairs accuracy loss low high chance seeds learning_rate layers parameters state_bytes",
    ),
    arrays={"runs": [_RUN], "fingerprint": [float]},  # only a cell that is kept in a folder has the second
    tables={
        "curves": record("pattern task", "dim max_beta step loss low high"),
        "lengths": record("pattern task", "dim max_beta position accuracy low high chance"),
        "missing": record("pattern", "dim max_beta"),
    },
    lines=("pattern", "max_beta", "dim", "task"),
    most={"dim": 16, "task": 8, "pattern": 8, "max_beta": 3},
    budget=("steps", "batch", "length", "pairs", "layers", "size", "texts"),
    telling=lambda config: ("softmax", "identity", "gated", "delta", "gla", "gated_deltanet"),
    variant="pattern",
    thinned=_thinned,
    served=False,
)
