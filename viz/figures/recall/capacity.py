"""The capacity law: pairs at half recall against d, and the curves against pairs ÷ d²."""

from ....core.experiments.recall.ladder import capacity_ladder
from ....core.runs import Result, Row
from ....core.runs.units import counted
from .. import Chart, draw, theme, ticks
from ..claims import Point, contrast, greater, lesson, not_measured, point, points, reaches
from ..curves import RECALL_AXIS, at_widest, last
from ..words import listing, named
from .method import method

_THEORY = "Theory, identity"
_CLOSE = 2  # curves within this factor of each other count as one
_COLUMNS = ("mechanism", "dim", "capacity", "capacity_low", "capacity_high", "exponent", "exponent_margin")


def _capacities(result: Result) -> list[Row]:
    curves = {(row["mechanism"], row["dim"]): row for row in result.rows}
    return [{name: row[name] for name in _COLUMNS} for row in curves.values()]


def growth(result: Result) -> Chart:
    rows, theory = _capacities(result), result.extra["theory"]["capacity"]
    found = [row for row in rows if row["capacity"]]
    dims = sorted(result.config["dims"])
    heights = draw.column(found, "capacity") + draw.column(theory, "pairs")
    figure = draw.canvas("Head dimension d", "Pairs at 50% recall")
    figure.update_layout(xaxis={"type": "log", "tickvals": dims}, yaxis=ticks.decimal(heights, ticks.count))
    exponents = {}
    for mechanism, own in draw.grouped(found).items():
        hover = "d = %{x}: %{y:,.0f} pairs"
        if (exponent := own[0]["exponent"]) is not None:
            margin = own[0]["exponent_margin"]
            exponents[mechanism] = Point(exponent, exponent - margin, exponent + margin)
            hover += f"<br>exponent {exponent:.2f} ± {margin:.2f}"
        draw.line(figure, mechanism, *draw.columns(own, *_COLUMNS[1:5]), hovertemplate=hover)
    draw.guide(figure, _THEORY, *draw.columns(theory, "dim", "pairs"))
    takeaway = lesson(
        contrast(exponents, "{:.1f}".format),
        "a wider head helps {more} more than {less}: capacity goes as d to the power {high}, against {low}.",
        "the capacity of {more} goes as d to the power {high}.",
    ) or lesson(
        contrast(points(found and last(found, "dim"), *_COLUMNS[2:5]), "{:,.0f}".format),
        "{more} holds more pairs than {less} before half are lost{where}: {numbers}.",
        "{more} holds {amount} before half are lost{where}.",
        not_measured("no recall falls through one half in the range that ran"),
        unit="pair",
        where=at_widest(found),
    )
    blurs = {"elu", "elu_centred"} <= exponents.keys() and greater(exponents["elu_centred"], exponents["elu"])
    blur = "Plain elu+1 shows blur, not capacity: its state is that of the mean-subtracted line." * blurs
    notes = [blur, "The theory is signal against noise, with nothing fitted.", *_out_of_range(result, rows)]
    return Chart(figure, takeaway, method(result, *notes), rows=rows)


def _out_of_range(result: Result, rows: list[Row]) -> list[str]:
    """What is known of the capacities that are not drawn. A run that was stopped has not tried every size."""
    ends = {(row["mechanism"], row["dim"]): row for row in result.rows}

    def bound(row: Row) -> str:
        end, dim = ends[row["mechanism"], row["dim"]], row["dim"]
        if not reaches(point(end), 0.5):
            return f"under 2 at d = {dim}"
        whole = end["pairs"] == capacity_ladder(dim)[-1]
        return f"{'over' if whole else 'not measured past'} {counted(end['pairs'], 'pair')} at d = {dim}"

    return [
        f"Off the plot: {named(mechanism)}, {listing(list(map(bound, own)))}."
        for mechanism, own in draw.grouped(row for row in rows if not row["capacity"]).items()
    ]


def _load(row: Row) -> float:
    return row["pairs"] / row["dim"] ** 2


def collapse(result: Result) -> Chart:
    rows, theory = result.rows, result.extra["theory"]["recall"]
    dims = sorted(draw.grouped(rows, "dim"))
    axis = {"title": {"text": "Pairs ÷ d²"}, "type": "log", "dtick": 1, "tickformat": "~g"}
    figure = draw.canvas(xaxis=axis, yaxis=RECALL_AXIS)
    for mechanism, own in draw.grouped(rows).items():
        look, sizes = theme.look(mechanism), [5 + 2 * dims.index(row["dim"]) for row in own]
        edge = {"width": 1, "color": look.colour}
        points: Row = {
            "mode": "markers",
            "marker": {"color": look.colour, "symbol": look.marker, "size": sizes, "line": edge},
            "text": [f"d = {row['dim']}, {row['pairs']:,} pairs" for row in own],
            "hovertemplate": "%{text}: %{y:.1%}",
        }
        draw.line(figure, mechanism, list(map(_load, own)), draw.column(own, "accuracy"), **points)
    draw.guide(figure, _THEORY, list(map(_load, theory)), draw.column(theory, "accuracy"))
    loads = {
        mechanism: [row["capacity"] / row["dim"] ** 2 for row in own]
        for mechanism, own in draw.grouped(row for row in _capacities(result) if row["capacity"]).items()
        if len(own) > 1
    }
    note = f"Larger marks are wider heads, from d = {dims[0]} to {dims[-1]}. " * (len(dims) > 1)
    note += f"The theory is for d = {theory[0]['dim']}."
    return Chart(figure, _coincide(loads), method(result, note, bands="Each is measured"))


def _coincide(loads: dict[str, list[float]]) -> str:
    """`loads` are each mechanism's capacities over d², one for each head dimension."""
    if not loads:
        return not_measured("it takes two head dimensions at which recall falls through one half")
    best = min(loads, key=lambda name: max(loads[name]) / min(loads[name]))
    low, high = min(loads[best]), max(loads[best])
    if greater(high / low, _CLOSE, "{:.1f}".format):
        return (
            f"Not here: the head dimensions lie {high / low:.1f}× apart for {named(best)}, and no closer for "
            "any other."
        )
    return (
        f"It is for {named(best)}: in each head where half is lost, that happens at {low:.2g} to {high:.2g} "
        "d² pairs."
    )
