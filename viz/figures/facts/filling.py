"""The state as the facts go in. The slider carries every picture, so it also works in an exported page."""

import plotly.graph_objects as go

from ....core.runs import Result, Row
from .. import Chart, draw, theme
from ..claims import contrast, lesson
from ..curves import last
from ..words import known_rows, named, whole_percent


def _rows(result: Result) -> list[Row]:
    return [
        {"mechanism": name, "written": frame["written"], "recalled": frame["recalled"], "rank": frame["rank"]}
        for name, frames in result.extra["frames"].items()
        for frame in frames
    ]


def _caption(frame: Row) -> str:
    return f"effective rank {frame['rank']:.1f}, {frame['recalled']:.0%} recalled"


def state(result: Result) -> Chart | None:
    pictured = {name: frames for name, frames in result.extra["frames"].items() if frames[0]["S"]}
    if not pictured:
        return None
    bare = {"showticklabels": False, "ticks": "", "showgrid": False}
    bar = {"tickvals": [-100, 0, 100], "ticktext": ["−", "0", "+"]}
    scale = {"cmin": -100, "cmax": 100, "colorscale": theme.DIVERGING, "colorbar": bar}
    yaxis = {**bare, "autorange": "reversed", "title": {"text": "Key feature"}}
    figure = draw.facets(list(map(theme.label, pictured)), bare, yaxis, row_height=300, coloraxis=scale)
    axes = [f"xaxis{index + 1 if index else ''}" for index in range(len(pictured))]
    for index, frames in enumerate(pictured.values()):
        figure.add_heatmap(z=frames[-1]["S"], coloraxis="coloraxis", hoverinfo="skip", **draw.facet(index))
        figure.update_layout({axes[index]: {"title": {"text": _caption(frames[-1])}}})
    steps: dict[str, list[Row]] = {}
    for moment in zip(*pictured.values(), strict=True):
        titles = {f"{axis}.title.text": _caption(frame) for axis, frame in zip(axes, moment, strict=True)}
        steps[str(moment[0]["written"])] = [{"z": draw.column(moment, "S")}, titles]
    draw.slider(figure, "Facts written: ", steps, len(steps) - 1)
    figure.update_layout(showlegend=False)
    name, frames = next(iter(pictured.items()))
    dim = result.config["dim"]
    takeaway = (
        "The state is no larger after the last fact than after the first, since each is added on top of the "
        f"rest. At the end {named(name)} recalls {whole_percent(frames[-1]['recalled'])}."
    )
    note = "Drag the slider through the facts. Each picture is S, key features down and value features across"
    if any(max(dim, m.features(dim)) > 32 for m in known_rows(pictured)):
        note += ". A side longer than 32 is pooled, keeping the largest entry of each block"
    note += ". Each has its own colour scale, fixed over time."
    return Chart(figure, takeaway, note, rows=_rows(result))


def _against_written(rows: list[Row], key: str, title: str, **yaxis: object) -> go.Figure:
    figure = draw.canvas("Facts written", title, height=320, yaxis=yaxis)
    for name, own in draw.grouped(rows).items():
        draw.line(figure, name, *draw.columns(own, "written", key), mode="lines")
    return figure


def recalled(result: Result) -> Chart:
    rows = _rows(result)
    figure = _against_written(rows, "recalled", "Share recalled", range=[-0.03, 1.04], tickformat=".0%")
    draw.guide(figure, "Chance", [rows[0]["written"], rows[-1]["written"]], [1 / result.extra["values"]] * 2)
    middle = {name: own[(len(own) - 1) // 2] for name, own in draw.grouped(rows).items()}
    takeaway = lesson(
        contrast({name: row["recalled"] for name, row in middle.items()}, whole_percent),
        "halfway through the facts, {more} recalls more than {less}: {numbers}.",
        "halfway through the facts, {more} recalls {high}.",
    )
    note = "At each point the facts written so far are read back; of more than 256, an even sample."
    return Chart(figure, takeaway, note, rows=rows)


def rank(result: Result) -> Chart | None:
    rows = [row for row in _rows(result) if row["rank"] is not None]
    if not rows:
        return None
    figure = _against_written(rows, "rank", "Effective rank of S", rangemode="tozero")
    written, dim = sorted({row["written"] for row in rows}), result.config["dim"]
    draw.guide(figure, "Most possible", written, [min(count, dim) for count in written])
    best = max(last(rows, "written"), key=lambda row: row["rank"])
    takeaway = (
        f"Each fact adds at most one direction, and there are only {dim}. "
        f"No state here ends with more than {named(best['mechanism'])}, at {best['rank']:.1f}."
    )
    note = "Effective rank is exp of the entropy of the singular values, scaled to sum to 1."
    return Chart(figure, takeaway, note, rows=rows)
