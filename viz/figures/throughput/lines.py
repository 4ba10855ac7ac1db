"""What the Speed figures share: a line's name and look, its hover, and the marks for missing points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import plotly.graph_objects as go

from ....core.mechanisms.stepwise import TOKEN_BY_TOKEN
from ....core.runs import Result, Row, units
from .. import Chart, claims, draw, theme, ticks
from ..words import named

BACKENDS = {"triton": "Triton", "torch": "PyTorch", "fla": "fla-core"}
_KERNELS = {"Triton interpreter": "Triton interpreter", TOKEN_BY_TOKEN: "PyTorch, token by token"}
_PEER = theme.Look(theme.ACCENT, "dashdot", "hourglass")
_STALL = 10  # times the median; a band that long shows a pause of the host, and would flatten every line


@dataclass(frozen=True)
class Series:
    name: str
    look: theme.Look
    rows: list[Row]  # timed or not

    @property
    def timed(self) -> list[Row]:
        return timed(self.rows)


def select(result: Result, mode: str) -> list[Row]:
    return [row for row in result.rows if row["mode"] == mode]


def timed(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["status"] == "ok"]


def is_softmax(row: Row) -> bool:
    """Or a relative of it: a line whose only form weighs all pairs at once."""
    return row["form"] == "parallel" and row["mode"] != "forms"


def backend(row: Row) -> str:
    return _KERNELS.get(row["kernel"]) or BACKENDS[row["backend"]]


def name(row: Row) -> str:
    label = theme.label(row["mechanism"])
    return label if is_softmax(row) else f"{label} · {backend(row)}"


def spoken(rows: Sequence[Row], own: Row) -> str:
    """The line of `own` in a sentence. Its backend is named where its mechanism has other lines."""
    backends = {row["backend"] for row in timed(rows) if row["mechanism"] == own["mechanism"]}
    return named(own["mechanism"]) + f" in {backend(own)}" * (len(backends) > 1)


def by_backend(rows: Sequence[Row]) -> list[Series]:
    """A line for each mechanism and backend. Beside the kernel, PyTorch is the dotted one."""
    found = []
    for mechanism, own in draw.grouped(rows).items():
        backends = draw.grouped(own, "backend")
        for each, line in backends.items():
            look = _PEER if each == "fla" else theme.look(mechanism)
            if each == "torch" and timed(backends.get("triton", [])):
                look = replace(look, dash="dot", marker=f"{look.marker.removesuffix('-open')}-open")
            found.append(Series(name(line[0]), look, line))
    return found


def plot(
    series: Sequence[Series],
    y: str,
    title: str,
    label: Callable[[float], str],
    x: str = "length",
    x_title: str = "Sequence length (tokens)",
) -> go.Figure:
    """Column `y` against `x` on log axes, with the timing's spread as a band and a cross for each gap."""
    figure = draw.canvas(x_title, title, height=400)
    for each in series:
        if rows := each.timed:
            hover: Row = {"hovertext": [_hover(each.name, row) for row in rows], "hoverinfo": "text"}
            points = *draw.columns(rows, x, y), *_spread(rows, y)
            draw.line(figure, rows[0]["mechanism"], *points, name=each.name, look=each.look, **hover)
    values = [value for trace in figure.data for value in trace.y] + [1] * (y == "floor_share")
    scale = ticks.binary if y.endswith("_bytes") else ticks.decimal
    figure.update_layout(
        xaxis=ticks.binary((row[x] for each in series for row in each.rows), ticks.tokens, most=8),
        yaxis={**scale(values, label), "range": ticks.span(values)},
    )
    _mark_gaps(figure, series, x)
    return figure


def _stalled(row: Row) -> bool:
    return row["ms_high"] > _STALL * row["ms"]


def time(row: Row) -> claims.Point:
    """A call's milliseconds, with the band that is drawn."""
    return claims.point(row | {"ms_high": None} if _stalled(row) else row, "ms", "ms_low", "ms_high")


def _spread(rows: list[Row], y: str) -> list[list[float]]:
    rows = [row | {"ms_high": row["ms"]} if _stalled(row) else row for row in rows]
    if y in ("tokens_per_second", "floor_share"):
        return [[row[y] * row["ms"] / row[edge] for row in rows] for edge in ("ms_high", "ms_low")]
    return draw.columns(rows, "ms_low", "ms_high") if y == "ms" else []


def _hover(title: str, row: Row) -> str:
    kernel = f" ({row['kernel']})" if is_softmax(row) or row["backend"] == "fla" else ""
    median, low, high = (units.duration(row[key]) for key in ("ms", "ms_low", "ms_high"))
    launch = None
    if row["timing"] == "graph":
        launch = f"In a CUDA graph; {units.duration(row['eager_ms'])} without one"
    elif row["host_ms"] is not None:
        launch = f"The host takes {units.duration(row['host_ms'])} to launch it"
    lines = [
        f"{title}{kernel}, {row['length']:,} tokens" + (f", chunk {row['chunk']}" if row["chunk"] else ""),
        f"{median} a call ({low} to {high}, {row['samples']} samples)",
        f"{ticks.count(row['tokens_per_second'])} tokens a second",
        launch,
        f"{row['floor_share']:.0%} of the memory floor; peak {units.size(row['peak_bytes'])}",
        row["kept_bytes"] and f"Keeps {units.size(row['kept_bytes'])}",
        f"Error against fp64: {row['error']:.1e}",
        row["reason"],
    ]
    return "<br>".join(theme.escape(line) for line in lines if line)


def _mark_gaps(figure: go.Figure, series: Sequence[Series], x: str) -> None:
    """Crosses along the bottom, on an axis of their own, so that none can be read as a value."""
    gaps = [(each, [row for row in each.rows if row["status"] != "ok"]) for each in series]
    gaps = [(each, rows) for each, rows in gaps if rows]
    if not gaps:
        return
    points = [(each, row, level) for level, (each, rows) in enumerate(gaps) for row in rows]
    first = [rows[0] for _, rows in gaps]
    edge = {"width": 1.6, "color": [each.look.colour for each, _, _ in points]}
    figure.add_scatter(
        x=[row[x] for _, row, _ in points],
        y=[level + 0.7 for _, _, level in points],
        yaxis="y2",
        name=" or ".join(sorted({row["status"] for _, row, _ in points}, reverse=True)).capitalize(),
        mode="markers+text",
        text=[row["status"] + " " if row is first[level] else "" for _, row, level in points],
        textposition="middle left",
        textfont={"color": theme.MUTED},
        showlegend=False,
        marker={"symbol": "x-thin", "size": 8, "line": edge},
        hovertext=[theme.escape(f"{each.name}, {row['status']}: {row['reason']}") for each, row, _ in points],
        hoverinfo="text",
        cliponaxis=False,
    )
    share = min(0.3, 0.055 * (len(gaps) + 0.5))  # of the plot's height, added below the data
    axis = figure.layout.yaxis
    low, high = axis.range
    below = sum(value < 10**low for value in axis.tickvals)
    axis.update(tickvals=axis.tickvals[below:], ticktext=axis.ticktext[below:])
    axis.range = [high - (high - low) / (1 - share), high]
    levels = [0, (len(gaps) + 0.5) / share]
    figure.update_layout(yaxis2={"overlaying": "y", "range": levels, "visible": False, "fixedrange": True})


def chart(figure: go.Figure, takeaway: str, rows: list[Row], *more: str) -> Chart:
    """Its note has the shape, then `more`, then the reason for any line that failed or never ran."""
    row = rows[0]
    shared = row["kv_heads"]
    groups = f" on {shared} key-value head{'s' * (shared != 1)}" * (shared != row["heads"])
    shape = f"Batch {row['batch']}, {units.counted(row['heads'], 'head')} of dimension {row['dim']}{groups}"
    parts = [f"{shape}, one attention layer.", *more]
    for each in by_backend(rows):
        failed = [row for row in each.rows if row["status"] == "failed"]
        if missing := failed or ([] if each.timed else each.rows):
            parts.append(f"{each.name} {'failed' if failed else 'was skipped'}: {missing[0]['reason']}.")
    for row in filter(_stalled, timed(rows)):
        slow = f"{units.duration(row['ms_high'])} in a few samples at {row['length']:,} tokens"
        parts.append(f"{name(row)} stalled to {slow}; no band shows that.")
    return Chart(figure, takeaway, " ".join(filter(None, parts)), rows=rows)
