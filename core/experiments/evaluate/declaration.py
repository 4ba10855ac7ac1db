"""A row for each twin, task and length."""

from ..declaration import Declaration, record
from ..model_options import telling_twins

DECLARATION = Declaration(
    rows=record("task", "length score low high seeds count"),
    arrays={"by_seed": [record("mechanism task", "seed score")]},
    lines=("task",),
    most={"task": 8},
    telling=telling_twins,
    few=5,
    served=False,
)
