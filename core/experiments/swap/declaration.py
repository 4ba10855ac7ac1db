"""A row for each mechanism and token, and each mechanism's chances for the next."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record("token backend", "position loss"),
    arrays={
        "view": record("name", "total", "heads", swapped=[str]),
        "tokens": [str],
        "predictions": [record("token", "id *")],
    },
    baselines=("softmax",),
    reads=("file",),
)
