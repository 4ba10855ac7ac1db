"""The capacity law: pairs at half recall against d, and the curves against pairs ÷ d²."""

from ....core.experiments.recall.ladder import capacity_ladder
from ....core.runs.result import Result, Row
from .. import Chart, draw, theme, ticks
from ..curves import PADDED, RECALL_AXIS, chance, ranked, recall_line, titled_once
from ..words import listing, named
from .method import method

_THEORY = "Theory, identity"
_COLUMNS = ("mechanism", "dim", "capacity", "capacity_low", "capacity_high", "exponent", "exponent_margin")


def _capacities(result: Result) -> list[Row]:
    return list(
        {(r["mechanism"], r["dim"]): {name: r[name] for name in _COLUMNS} for r in result.rows}.values()
    )


def growth(result: Result) -> Chart:
    rows, theory = _capacities(result), result.extra["theory"]["capacity"]
    found = [row for row in rows if row["capacity"]]
    dims = sorted(result.config["dims"])
    heights = draw.column(found, "capacity") + draw.column(theory, "pairs")
    figure = draw.canvas("Head dimension d", "Pairs at 50% recall")
    figure.update_layout(xaxis={"type": "log", "tickvals": dims}, yaxis=ticks.decimal(heights, ticks.count))
    exponents = {}
    for mechanism, own in draw.grouped(found).items():
        x, y, low, high = (draw.column(own, key) for key in _COLUMNS[1:5])
        name, hover = theme.label(mechanism), "d = %{x}: %{y:,.0f} pairs"
        if (exponent := own[0]["exponent"]) is not None:
            exponents[mechanism] = exponent
            hover += f"<br>exponent {exponent:.2f} ± {own[0]['exponent_margin']:.2f}"
        draw.line(figure, mechanism, x, y, low=low, high=high, name=name, hovertemplate=hover)
    draw.guide(figure, _THEORY, draw.column(theory, "dim"), draw.column(theory, "pairs"))
    if exponents:
        takeaway = f"Capacity grows as d to the power {ranked(exponents, lambda power: f'{power:.1f}')}."
    elif found:
        sizes = {row["mechanism"]: row["capacity"] for row in found if row["dim"] == found[-1]["dim"]}
        takeaway = f"Capacity at d = {found[-1]['dim']}, in pairs: {ranked(sizes, lambda n: f'{n:,.0f}')}."
    else:
        takeaway = "No curve crosses 50% in the range tried."
    notes = ["The theory is signal against noise, with nothing fitted.", *_out_of_range(result, rows)]
    if exponents.get("elu_centred", 0) > exponents.get("elu", 9) + 0.5:
        notes.insert(
            0, "Plain elu+1 shows blur, not capacity: its state is that of the mean-subtracted line."
        )
    return Chart(figure, takeaway, method(result, *notes), rows=rows)


def _out_of_range(result: Result, rows: list[Row]) -> list[str]:
    ends = {(row["mechanism"], row["dim"]): row["accuracy"] for row in result.rows}
    return [
        f"Off the plot: {named(mechanism)}, "
        + listing(
            [
                f"over {capacity_ladder(row['dim'])[-1]:,} at d = {row['dim']}"
                if ends[mechanism, row["dim"]] >= 0.5
                else f"under 2 at d = {row['dim']}"
                for row in own
            ]
        )
        + "."
        for mechanism, own in draw.grouped(row for row in rows if not row["capacity"]).items()
    ]


def _load(row: Row) -> float:
    return row["pairs"] / row["dim"] ** 2


def collapse(result: Result) -> Chart:
    rows, theory = result.rows, result.extra["theory"]["recall"]
    mechanisms, dims = draw.grouped(rows), sorted(result.config["dims"])
    axis = {"title": {"text": "Pairs ÷ d²"}, "type": "log", "dtick": 2, "tickformat": "~g"}
    titles = [
        theme.label(name).removeprefix("Linear, ").replace(", mean subtracted", " − mean")
        for name in mechanisms
    ]
    figure = draw.facets(titles, axis, RECALL_AXIS, row_height=300, legend=PADDED)
    x, y = [_load(row) for row in theory], draw.column(theory, "accuracy")
    for index, (mechanism, own) in enumerate(mechanisms.items()):
        place: Row = {"showlegend": index == 0, **draw.facet(index)}
        for dim, curve in draw.grouped(own, "dim").items():
            look = theme.SERIES[dims.index(dim) % len(theme.SERIES)]
            recall_line(figure, mechanism, curve, _load, name=f"d = {dim}", look=look, dash="solid", **place)
        draw.guide(figure, _THEORY, x, y, legendgroup=_THEORY, **place)
        chance(figure, rows, _load, showlegend=False, **draw.facet(index))
    loads = {
        mechanism: [row["capacity"] / row["dim"] ** 2 for row in own]
        for mechanism, own in draw.grouped(row for row in _capacities(result) if row["capacity"]).items()
        if len(own) > 1
    }
    takeaway = (
        "Give two or more head dimensions at which recall crosses 50% to see whether the curves coincide."
    )
    if loads:
        best, *others = sorted(loads, key=lambda name: max(loads[name]) / min(loads[name]))
        takeaway = (
            f"The curves lie closest for {named(best)}: half is lost at "
            f"{min(loads[best]):.2g} to {max(loads[best]):.2g} d² pairs."
        )
        if others:
            spread = max(loads[others[-1]]) / min(loads[others[-1]])
            takeaway += f" For {named(others[-1])} they lie {spread:.1f}× apart."
    note = f"The dotted curve is the identity map's theory at d = {dims[-1]}, and the dotted floor is chance."
    return Chart(titled_once(figure), takeaway, method(result, note))
