"""The needle in a haystack: recall over length and depth, a heatmap for each mechanism."""

import math

from ....core.runs import Result
from .. import Chart, draw, theme, ticks
from ..claims import contrast, lesson, point, summed
from ..curves import at_widest, last, titled_once
from ..words import whole_percent
from .method import best_case, method

_HOVER = "%{text}<br>%{z:.0%} (%{customdata[0]:.0%} to %{customdata[1]:.0%})<extra></extra>"


def _length(length: int) -> str:
    return ticks.tokens(length) if length % 1024 == 0 else f"{length:,}"


def needle(result: Result) -> Chart:
    lengths, depths, dims = (sorted({row[key] for row in result.rows}) for key in ("length", "depth", "dim"))
    cells = {(row["mechanism"], row["dim"], row["length"], row["depth"]): row for row in result.rows}
    plots = [(mechanism, dim) for dim in dims for mechanism in draw.grouped(result.rows)]
    titles = [theme.label(name) + (f", d = {dim}" if len(dims) > 1 else "") for name, dim in plots]
    labelled = range(len(lengths) - 1, -1, -math.ceil(len(lengths) / 4))
    xaxis = {"tickvals": list(labelled), "ticktext": [_length(lengths[i]) for i in labelled], "tickangle": 0}
    yaxis = {"title": {"text": "Depth"}, "tickvals": list(range(len(depths))), "showgrid": False}
    yaxis["ticktext"] = [{0: "start", 1: "end"}.get(depth, f"{100 * depth:g}%") for depth in depths]
    bar = {"tickformat": ".0%", "title": {"text": "Recall"}}
    scale = {"cmin": 0, "cmax": 1, "colorscale": theme.SEQUENTIAL, "colorbar": bar}
    figure = draw.facets(titles, xaxis, {**yaxis, "autorange": "reversed"}, row_height=230, coloraxis=scale)
    columns = min(len(plots), 3 if len(plots) <= 6 else 5)
    figure.update_layout(grid={"columns": columns, "rows": math.ceil(len(plots) / columns), "ygap": 0.36})
    figure.update_layout({f"xaxis{len(plots) if len(plots) > 1 else ''}": {"title": {"text": "Length"}}})
    for index, plot in enumerate(plots):
        # A run that was stopped has not reached every length.
        grid = [[cells[*plot, n, depth] for n in lengths if (*plot, n, depth) in cells] for depth in depths]
        figure.add_heatmap(
            z=[draw.column(line, "accuracy") for line in grid],
            text=[[f"length {row['length']:,}, depth {row['depth']:.0%}" for row in line] for line in grid],
            customdata=[[(row["low"], row["high"]) for row in line] for line in grid],
            hovertemplate=_HOVER,
            coloraxis="coloraxis",
            xgap=1,
            ygap=1,
            meta={"mechanism": plot[0]},
            **draw.facet(index),
        )
    longest = draw.grouped(last(last(result.rows, "dim"), "length"))
    means = {name: summed((1 / len(own), point(row)) for row in own) for name, own in longest.items()}
    takeaway = lesson(
        contrast(means, whole_percent),
        "in the longest context drawn, {more} finds more needles than {less}{where}: {numbers}.",
        "in the longest context drawn, {more} finds {high} of the needles{where}.",
        where=at_widest(result.rows),
    )
    note = f"Length runs across. Each token is one pair. Chance is {result.rows[0]['chance']:.1%}."
    takeaway += best_case([{"mechanism": name, "accuracy": x.value} for name, x in means.items()])
    return Chart(titled_once(figure), takeaway, method(result, note, bands="Hover for 95% intervals"))
