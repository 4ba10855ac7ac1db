"""A row for each twin, task and length; and for a hybrid, also for each cut of each layer."""

from ..declaration import Declaration, record
from ..model_options import telling_twins

_SCORE = record("task statistic", "length score low high seeds count")
DECLARATION = Declaration(
    rows=_SCORE,
    arrays={
        "by_seed": [record("mechanism task", "seed length score")],
        "twins": [record("mechanism", "parameters fixed", "heads dim")],
    },
    tables={"cuts": _SCORE | record("rule cut", counts="layer")},
    lines=("task",),
    most={"task": 8},
    budget=("model", "budget"),
    telling=telling_twins,
    few=5,
    served=False,
)
