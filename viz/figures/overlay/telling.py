"""What is said of an overlay: its takeaway, its intervals, how it was made, and its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from ....core.runs import Row, units
from .. import STOPPED, Chart, claims, how_made, provenance_line, theme, ticks, words
from .joining import differing, listed_seeds
from .lines import Line, Plot, Pool, Run, axis_title, plot_headings


@dataclass(frozen=True)
class Overlaid(Chart):
    interval: str = ""  # the part of the note that a paper's figure keeps


def interval(chart: Chart) -> str:
    """What its note says of its lines, bands and whiskers."""
    if isinstance(chart, Overlaid):
        return chart.interval
    clauses = re.split(r"(?<=[.;]) ", chart.note)
    telling = r"(?i)^(?!no ).*\b(bands?|whiskers?|intervals?|seeds?)\b"
    return " ".join(f"{words.capital(x.rstrip('.;'))}." for x in clauses if re.search(telling, x))


def takeaway(lines: Sequence[Line], layout: Plot) -> str:
    axis = [*(plot_headings(layout) or ["x"])][-1]
    curves = {line.name: line.points.get(axis, {}) for line in lines}
    shared = Counter(x for points in curves.values() for x in points)
    if max(shared.values(), default=0) < min(2, len(lines) or 1):
        return claims.not_measured("a point that two of these lines share")
    at = max(shared, key=lambda x: (shared[x], x))
    spoken = {
        x.name: words.named(x.mechanism) if x.name == theme.label(x.mechanism) else words.quoted(x.name)
        for x in lines
    }
    found = {name: points.get(at) for name, points in curves.items()}
    who = "they" if shared[at] == len(lines) else "the most lines"
    where = f"at the last point that {who} share" if len(lines) > 1 else "at its last point"
    return claims.lesson(
        claims.contrast(found, _spelling(layout["yaxis"]), theme.label("softmax"), spoken.__getitem__),
        "in {what}, {more} lies above {less} {where}: {numbers}.",
        "{more} is at {high} {where}.",
        everyone="all of these" if shared[at] == len(lines) else "several of these",
        what=re.split(r",| \(", axis_title(layout, "yaxis"))[0].lower() or "value",
        where=where + " in the last plot" * (axis != "x"),
    )


def _spelling(axis: Plot) -> claims.Spell:
    """As the axis writes its own ticks, which is where its unit is known."""
    if "%" in axis.get("tickformat", "") + "".join(axis.get("ticktext", ())):
        return words.percent
    spells: tuple[claims.Spell, ...] = (units.duration, units.size, ticks.count)
    texts = list(axis.get("ticktext", ()))
    fitting = (spell for spell in spells if texts and list(map(spell, axis["tickvals"])) == texts)
    return next(fitting, lambda x: f"{units.significant(x, 3):,g}".replace("-", "−"))


def intervals(lines: Sequence[tuple[Pool, Line]]) -> str:
    """The commonest kind of line goes without names."""
    kinds: dict[str, list[str]] = {}
    for pool, line in lines:
        said = f"The mean of {len(pool.seeds)} seeds, in a band from the lowest seed to the highest."
        if len(pool.runs) == 1:
            said = interval(pool.runs[0].card.chart)
            said = said if "seed" in said else f"One seed. {said}".strip()
        kinds.setdefault(said, []).append(words.quoted(line.name))
    usual = max(kinds, key=lambda said: len(kinds[said]), default="")
    others = [
        f"For {words.listing(names)}: {x[0].lower()}{x[1:]}" for x, names in kinds.items() if x != usual
    ]
    return " ".join([usual, *others])


def differences(pools: Sequence[Pool]) -> str:
    names = [name.replace("_", " ") for name in differing(pools)]
    return f"The runs differ in {words.listing(names)}." if names else ""


def _joined(made: Sequence[Row]) -> Row:
    """Under each name, every value that any of them has."""
    values = {name: [str(each[name]) for each in made if each.get(name) is not None] for name in chain(*made)}
    backends = sorted({part for each in values.get("backend", ()) for part in each.split(" + ")})
    joined = {name: words.listing(list(dict.fromkeys(each))) for name, each in values.items()}
    return joined | ({"backend": " + ".join(backends)} if backends else {})


def provenance(runs: Sequence[Run]) -> str:
    results = [run.result for run in runs]
    calculated = runs[0].card.chart.calculated
    made = _joined([each.provenance for each in results])
    stopped = sum(bool(each.provenance.get("stopped")) for each in results)
    made |= {"stopped": False, "seed": None}
    _, *parts = provenance_line(replace(results[0], provenance=made), calculated).split(" · ")
    dates = words.listing(list(dict.fromkeys(provenance_line(each).split(" · ")[0] for each in results)))
    parts = [
        listed_seeds(x for run in runs for x in run.seeds) if part == "seed None" else part for part in parts
    ]
    return " · ".join([dates, *[f"{stopped} of {len(runs)} {STOPPED}"] * bool(stopped), *parts])


def line_rows(pool: Pool, line: Line, layout: Plot) -> list[Row]:
    how = _joined([how_made(run.result.provenance, run.card.chart.calculated) for run in pool.runs])
    how |= {"seed": " ".join(map(str, pool.seeds))} if "seed" in how else {}
    names, headings = {"label": line.name, "mechanism": line.mechanism}, plot_headings(layout)
    titles = {"x_title": axis_title(layout, "xaxis"), "y_title": axis_title(layout, "yaxis")}
    return [
        names
        | ({"plot": headings[axis]} if headings else {})
        | {"x": x, "y": point.value}
        | ({"low": point.low, "high": point.high} if line.banded else {"low": None, "high": None})
        | titles
        | how
        for axis, points in line.points.items()
        for x, point in points.items()
    ]
