"""A row for each mechanism, head dimension and task; and every model that was trained."""

from ..declaration import Declaration, record

_RUN = record("mechanism task problem", "dim seed learning_rate validation test graph seconds")
DECLARATION = Declaration(
    rows=record("task backend dtype", "dim pairs accuracy low high chance seeds learning_rate state_bytes"),
    arrays={"runs": [_RUN]},
    tables={"missing": record(numbers="dim")},
    lines=("dim", "task"),
    most={"dim": 16, "task": 8},
    telling=lambda config: ("softmax", "identity", "gated", "delta", "gla", "gated_deltanet"),
    served=False,
)
