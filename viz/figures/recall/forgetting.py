"""What is forgotten: by age, when a key is written again, and after filler."""

import math
from operator import itemgetter

from ....core.runs import Result, Row
from ....core.runs.units import counted
from .. import Chart, draw, theme, ticks
from ..claims import Point, contrast, greater, lesson, level, not_measured, point, points, summed
from ..curves import at_widest, by_width, last, recall_curves, whiskers
from ..words import capital, named, whole_percent
from .method import best_case, method

_TELLING_GAP = 0.2
_LINES = {"mode": "lines+markers"}


def _middle_age(row: Row) -> float:
    return math.sqrt(max(row["age_from"], 1) * (row["age_to"] + 1))


def age(result: Result) -> Chart:
    axis = ticks.binary(map(_middle_age, result.rows), ticks.tokens, title="Age: pairs written since")
    figure = recall_curves(by_width(result.rows), _middle_age, axis, height=360)
    widest = last(result.rows, "dim")
    bands = [f"{row['age_from']:,}–{row['age_to']:,}" for row in next(iter(draw.grouped(widest).values()))]
    figure.update_traces(text=bands, hovertemplate="age %{text}: %{y:.1%}", selector=_LINES)
    note = f"{counted(widest[0]['pairs'], 'pair')} in all. Each point is a band of ages."
    return Chart(figure, _ageing(widest, at_widest(result.rows)), method(result, note))


def _ageing(rows: list[Row], where: str) -> str:
    """Of the mechanism that age matters to most. States go before a window, which is made to forget."""
    curves = draw.grouped(rows)
    if len(rows) == len(curves):
        return not_measured("all the pairs are in one band of ages")
    ends = {name: (point(own[0]), point(own[-1])) for name, own in curves.items()}
    if not (apart := [name for name in ends if not level(*ends[name], whole_percent)]):
        who = named(next(iter(ends))) if len(ends) == 1 else "each of these"
        return f"For {who}, the newest pairs and the oldest are level within noise{where}."
    gaps = {name: abs(ends[name][0].value - ends[name][1].value) for name in apart}
    name = max(gaps, key=lambda name: (name != "softmax" and gaps[name] > _TELLING_GAP, gaps[name]))
    new, old = (each.value for each in ends[name])
    return capital(
        f"{named(name)} favours {'new' if new > old else 'old'} pairs{where}: it recalls "
        f"{whole_percent(new)} of the newest and {whole_percent(old)} of the oldest."
    )


def _total(rows: list[Row]) -> Row:
    """Pairs recalled in all."""
    total = summed((row["age_to"] - row["age_from"] + 1, point(row)) for row in rows)
    numbers = {key: round(x, 2) for key, x in zip(("recalled", "low", "high"), total, strict=True)}
    return {"mechanism": rows[0]["mechanism"], "dim": rows[0]["dim"], **numbers}


def kept(result: Result) -> Chart:
    widest = last(result.rows, "dim")
    rows = [_total(own) for own in draw.grouped(widest).values()]
    (names, totals), recalled = draw.columns(rows, "mechanism", "recalled"), points(rows, "recalled")
    stored, lucky = widest[0]["pairs"], widest[0]["pairs"] * widest[0]["chance"]
    figure = draw.canvas(f"Pairs recalled, of {stored:,}", showlegend=False, height=max(360, 30 * len(rows)))
    xaxis, looks = ticks.decimal([*totals, lucky], ticks.count, across=True), list(map(theme.look, names))
    figure.update_layout(xaxis=xaxis, yaxis_autorange="reversed")
    labels = [theme.escape(theme.label(name)) for name in names]
    figure.add_scatter(
        x=totals,
        y=labels,
        mode="markers+text",
        text=[f"{total:,.0f}" for total in totals],
        textposition="top center",
        cliponaxis=False,
        marker={"size": 11, "color": [x.colour for x in looks], "symbol": [x.marker for x in looks]},
        error_x=whiskers(list(recalled.values())),
        hovertemplate="%{y}: %{text}<extra></extra>",
    )
    draw.guide(figure, "Chance", [lucky] * 2, [labels[0], labels[-1]], hoverinfo="name+x")
    gate: dict[str, Point] = {name: recalled[name] for name in ("gated", "identity") if name in recalled}
    takeaway = lesson(
        contrast(gate if len(gate) == 2 else recalled, "{:,.0f}".format),
        "{more} recalls more pairs in all than {less}{where}: {numbers}.",
        "{more} recalls {amount} in all{where}.",
        unit="pair",
        where=at_widest(result.rows),
    )
    note = "Each band's recall times its width, summed. The dotted line is chance."
    return Chart(figure, takeaway, method(result, note, bands="Bars are 95% intervals"), rows=rows)


def overwrite(result: Result) -> Chart:
    writes = sorted(result.config["writes"])
    axis = {"title": {"text": "Times each key is written"}, "type": "log", "tickvals": writes}
    figure = recall_curves(by_width(result.rows), itemgetter("writes"), axis)
    most = last(last(result.rows, "dim"), "writes")
    takeaway = lesson(
        contrast(points(most), whole_percent, baseline=None),
        "at the most writes drawn, {more} reads the newest value more often than {less}{where}: {numbers}.",
        "at the most writes drawn, {more} reads the newest value {high} of the time{where}.",
        where=at_widest(result.rows),
    )
    keys = f"{counted(most[0]['pairs'], 'key')}."
    order = "Softmax without a recency bias knows no order, so it can only guess among a key's values."
    return Chart(figure, takeaway, method(result, keys, order * ("softmax" in result.config["mechanisms"])))


def filler(result: Result) -> Chart:
    stored, amounts = result.rows[0]["pairs"], sorted(result.config["filler"])
    # Plotted at the whole length, which lets a log axis show no filler at all.
    axis = {
        "title": {"text": f"Filler pairs written after the {stored:,} that are asked for"},
        "type": "log",
        "tickvals": [stored + amount for amount in amounts],
        "ticktext": [f"{amount:,}" for amount in amounts],
    }
    figure = recall_curves(by_width(result.rows), lambda row: stored + row["filler"], axis)
    hover = {"text": axis["ticktext"], "hovertemplate": "%{text} filler pairs: %{y:.1%}"}
    figure.update_traces(hover, selector=_LINES)
    stages = list(draw.grouped(last(result.rows, "dim"), "filler").values())
    # Two are picked where the mechanisms are most spread out, not where all but one have failed.
    telling = max(stages, key=lambda rows: (_told_apart(rows), _spread(rows)))
    found, when = contrast(points(telling), whole_percent), "after the most filler drawn"
    if found and not found.level:
        pairs = [[row for row in rows if row["mechanism"] in found.keys] for rows in stages]
        telling, when = max(pairs, key=_spread), "where the two lie furthest apart"
    else:
        telling = last(last(result.rows, "dim"), "filler")
    takeaway = lesson(
        contrast(points(telling), whole_percent),
        "{more} recalls more than {less}{where}: {numbers}, {when}.",
        "{more} recalls {high}{where}, {when}.",
        where=at_widest(result.rows),
        when=when,
    )
    drawn = next(rows for rows in stages if rows[0]["filler"] == telling[0]["filler"])
    return Chart(figure, takeaway + best_case(drawn), method(result))


def _told_apart(rows: list[Row]) -> bool:
    return any(greater(point(a), point(b), whole_percent) for a in rows for b in rows)


def _spread(rows: list[Row]) -> float:
    return sum(abs(a["accuracy"] - b["accuracy"]) ** 0.5 for a in rows for b in rows)
