"""A row for each mechanism and position of the open head, and arrays for the other heads."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record(
        "token backend",
        "position effective_keys top_weight output_error total_weight clamped "
        "heads_p10 heads_median heads_p90",
    ),
    arrays={
        "view": record(
            text="kind name",
            numbers="total width window",
            counts="layers heads all_heads layer head query target block surveyed swept",
            given=[str],
            inexact=[str],
        ),
        "learned": record(
            numbers="window taps", mechanism=[str], half_life=[[float]], forgets=[float], beta=[float]
        ),
        **record(tokens=[str], scales=[float], query_scores=[float]),
    },
    by_mechanism=record(maps=[[float]], overview={"*": [[float]]}, sweep=[float], query_weights=[float]),
    reads=("file",),
)
