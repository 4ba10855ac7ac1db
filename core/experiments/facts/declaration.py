"""From a state, a row for each read; from a prompt, a row for each share of right answers."""

from ..declaration import Declaration, record
from ..model_options import telling_twins

_READ = record("key value answer backend", "line fact correct replaces_line dim state_bytes")
_ASKED = record("key value task", "line facts position accuracy low high reads length")
_LEAK = record("key value", "line weight push")
_EXPLAINED = record(
    "mechanism rival", "score rival_score", own=_LEAK, leaks=[_LEAK], rest=record(numbers="facts push")
)
DECLARATION = Declaration(
    rows=_READ | _ASKED,
    arrays=record(numbers="values distinct most", notes=[str], read=_READ | _EXPLAINED),
    by_mechanism={"frames": [record(numbers="written recalled rank", S=[[float]])]},
    lines=("task",),
    most={"task": 8},
    telling=telling_twins,
    few=5,
    reads=("file",),
    autograd=True,
)
