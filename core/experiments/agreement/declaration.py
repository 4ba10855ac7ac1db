"""A row for each mechanism, form and backend."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record("form backend status reason", "interpreted error state_error"),
    arrays={"roundoff": float},
    by_row={"along": record(numbers="span", errors=[float])},
    lines=("form", "backend"),
    wants_gpu=lambda config: True,
    gpu_seconds=25,
)
