"""A row for each twin and token, and each twin's chance of the word that is asked."""

from ..declaration import Declaration, record
from ..model_options import telling_twins

DECLARATION = Declaration(
    rows=record("token", "position loss repeated"),
    arrays={
        "asked": record("text", "seen length whole"),
        "view": record(numbers="chosen added distance total"),
        "tokens": [str],
    },
    tables={
        "twins": record(numbers="probability first_token unaided knows_script bytes"),
        "recall": record("statistic", "length score low high seeds count"),
    },
    telling=telling_twins,
    few=5,
    gpu_seconds=25,
)
