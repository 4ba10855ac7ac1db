"""What the delta rule is for: changing a few keys without losing the others."""

from ....core.runs import Result, Row
from ....core.runs.units import counted
from .. import Chart, draw
from ..claims import greater, points, reaches, unbeaten
from ..curves import HOVER, PADDED, RECALL_AXIS, at_widest, by_width, last, titled_once
from ..words import capital, listing, named, whole_percent
from .method import method


def update(result: Result) -> Chart:
    groups = by_width(result.rows)
    bars: Row = {"barmode": "group", "bargroupgap": 0.1, "barcornerradius": 2}
    axis = RECALL_AXIS | {"range": [0, 1.14], "dtick": 0.25}
    if len(groups) == 1:
        figure = draw.canvas(yaxis=axis, height=380, **bars)
    else:
        figure = draw.facets(list(groups), {}, axis, row_height=380, legend=PADDED, **bars)
    for index, rows in enumerate(groups.values()):
        for mechanism, own in draw.grouped(rows).items():
            x = [counted(row["count"], f"{row['keys']} key") for row in own]
            y, low, high = draw.columns(own, "accuracy", "low", "high")
            trace: Row = {"text": list(map(whole_percent, y)), "textposition": "outside", **draw.facet(index)}
            trace |= {"customdata": list(zip(low, high, strict=True)), "hovertemplate": HOVER}
            draw.bars(figure, mechanism, x=x, y=y, showlegend=index == 0, **trace)
    few = result.rows[0]
    what = (
        f"{few['pairs']:,} pairs are written, and then {few['count']:,} of the keys "
        f"{few['writes'] - 1}× more, each time with a new value. Only the newest is right."
    )
    note = method(result, what, bands="Recall is")
    return Chart(titled_once(figure), _takeaway(last(result.rows, "dim"), at_widest(result.rows)), note)


def _takeaway(rows: list[Row], where: str) -> str:
    """Of the mechanism that does best at the kind of key that it does worse at."""
    rewritten, untouched = (points(draw.grouped(rows, "keys")[x]) for x in ("rewritten", "untouched"))
    worse = {name: min(rewritten[name], untouched[name]) for name in rewritten}
    best, *tied = unbeaten(worse, whole_percent)
    task = f"changing some keys and keeping the rest{where}"
    lesson = f"Nothing here beats {named(best)} at {task}" if tied else f"{named(best)} does best at {task}"
    if not reaches(worse[best], 0.5, whole_percent):
        lesson = f"Nothing here is good at {task}, not even {named(best)}"
    elif len(worse) == 1:
        lesson = f"{named(best)} mostly succeeds at {task}"
    new, old = (whole_percent(each[best].value) for each in (rewritten, untouched))
    said = [capital(f"{lesson}: it recalls {new} of the rewritten keys and {old} of the untouched.")]
    for kind, own, other in (("Rewritten", rewritten, untouched), ("Untouched", untouched, rewritten)):
        behind = [named(x) for x in worse if x != best and greater(other[x], own[x], whole_percent)]
        said += [f"{kind} keys fare worse than the others with {listing(behind)}."] * bool(behind)
    return " ".join(said)
