"""A row for each mechanism, form and backend; and the checks of each."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record("form backend status reason", "interpreted error state_error"),
    arrays={"roundoff": float},
    tables={"checks": record("check status reason")},
    by_row={"along": record(numbers="span", errors=[float])},
    lines=("form", "backend"),
    wants_gpu=lambda config: True,
    gpu_seconds=25,
)
