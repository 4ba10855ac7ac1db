"""Several results in one figure. It joins the lines that each has drawn, so it knows no experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import plotly.graph_objects as go

from .. import Card
from .joining import DASHES, distinct, named, pooled, with_mechanisms
from .lines import Pool, Run, count_points, lines_of, obstacle, other_traces
from .plotting import draw_line, joined_layout, shared_guides
from .telling import Overlaid, differences, interval, intervals, line_rows, provenance, takeaway

__all__ = ["DASHES", "Pool", "Run", "interval", "obstacle", "overlaid"]


def overlaid(pools: Sequence[Pool], labels: Mapping[str, str]) -> Card:
    """Of runs that have no `obstacle`. `labels` are the user's names for mechanisms."""
    runs = [run for pool in pools for run in pool.runs]
    plots: list[Any] = [run.card.plot() for run in runs]
    lines = [(pool, line) for pool in pools for line in pooled(pool)]
    lines = distinct(named(with_mechanisms(lines, labels)))
    layout, guides = joined_layout([plot["layout"] for plot in plots]), shared_guides(plots)
    figure = go.Figure(layout={"template": {}, **layout})
    for _, line in lines:
        draw_line(figure, line)
    figure.add_traces(guides)
    said = f"{intervals(lines)} {differences(pools)}".strip()
    if any(
        count_points(pooled(pool)) < count_points(lines_of(run.card)) for pool in pools for run in pool.runs
    ):
        said += " Points that one of the seeds lacks are left out."
    marks = any(len(other_traces(plot)) > len(guides) or plot["layout"].get("shapes") for plot in plots)
    note = said + " Marks and reference lines that hold for one run alone are left out." * marks
    rows = [row for pool, line in lines for row in line_rows(pool, line, layout)]
    chart = Overlaid(figure, takeaway([line for _, line in lines], layout), note, interval=said)
    return replace(runs[0].card, chart=chart, provenance=provenance(runs), rows=rows)
