"""Several results in one figure. It joins the lines that each has drawn, so it knows no experiment."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from statistics import fmean
from typing import Any, NamedTuple

import plotly.graph_objects as go

from ...core.runs import Result, Row, units
from . import STOPPED, Card, Chart, claims, draw, provenance_line, theme, ticks, words
from .claims import Point

Plot = dict[str, Any]
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
_MADE = ("model", "training", "backend", "device", "dtype", "seed", "fallback")
_BANDS_OF_SEEDS = ("sweep", "evaluate")  # their own bands span training seeds, and so widen a pooled one
_CHOOSE_LINES = (
    "mechanism",
    "mechanisms",
    "own",
)  # these options say which lines there are, not how they run
_LONGEST = 48  # letters that tell a line from its namesakes


class Run(NamedTuple):
    source: str
    result: Result
    seeds: Sequence[int]
    card: Card


@dataclass(frozen=True)
class Pool:
    """Runs that differ only in their seed."""

    runs: Sequence[Run]
    settings: Row
    label: str = ""  # the user's

    @property
    def seeds(self) -> list[int]:
        return sorted(seed for run in self.runs for seed in run.seeds)


@dataclass(frozen=True)
class Overlaid(Chart):
    interval: str = ""  # the part of the note that a paper's figure keeps


@dataclass(frozen=True)
class _Line:
    name: str  # as plain text
    mechanism: str
    look: theme.Look
    marked: bool
    points: dict[str, dict[float, Point]]  # by the x axis of each plot that it is in, and by x

    @property
    def banded(self) -> bool:
        return any(point.low < point.high for each in self.points.values() for point in each.values())


def interval(chart: Chart) -> str:
    """What its note says of its lines, bands and whiskers."""
    if isinstance(chart, Overlaid):
        return chart.interval
    clauses = re.split(r"(?<=[.;]) ", chart.note)
    telling = r"(?i)^(?!no ).*\b(bands?|whiskers?|intervals?|seeds?)\b"
    return " ".join(f"{words.capital(x.rstrip('.;'))}." for x in clauses if re.search(telling, x))


def obstacle(runs: Sequence[Run]) -> str | None:
    """Why the runs' figures cannot be overlaid, if they cannot."""
    plots = [run.card.plot() for run in runs]
    if not all(plot and _of_lines(plot) for plot in plots):
        return "it is not made of lines"
    for run in runs[1:]:
        if (ours := _subject(runs[0])) != (theirs := _subject(run)):
            x, y = (
                ", ".join(x for x in a if x not in b) or "one plot"
                for a, b in ((ours, theirs), (theirs, ours))
            )
            return f"it shows {x} in {runs[0].source}, but {y} in {run.source}"
    return None


def overlaid(pools: Sequence[Pool], labels: Mapping[str, str]) -> Card:
    """Of runs that have no `obstacle`. `labels` are the user's names for mechanisms."""
    runs = [run for pool in pools for run in pool.runs]
    plots: list[Any] = [run.card.plot() for run in runs]
    lines = [(pool, line) for pool in pools for line in _pooled(pool)]
    lines = _distinct(_named(_with_mechanisms(lines, labels)))
    layout, guides = _layout([plot["layout"] for plot in plots]), _shared_guides(plots)
    figure = go.Figure(layout={"template": {}, **layout})
    for _, line in lines:
        _draw(figure, line)
    figure.add_traces(guides)
    said = f"{_intervals(lines)} {_differences(pools)}".strip()
    if any(_count(_pooled(pool)) < _count(_lines(run.card)) for pool in pools for run in pool.runs):
        said += " Points that one of the seeds lacks are left out."
    marks = any(len(_others(plot)) > len(guides) or plot["layout"].get("shapes") for plot in plots)
    note = said + " Marks and reference lines that hold for one run alone are left out." * marks
    rows = [row for pool, line in lines for row in _rows(pool, line, layout)]
    chart = Overlaid(figure, _takeaway([line for _, line in lines], layout), note, interval=said)
    return replace(runs[0].card, chart=chart, provenance=_provenance(runs), rows=rows)


def how_made(made: Row, calculated: bool = False) -> Row:
    """The columns that end each row of a CSV."""
    how = {name: made[name] for name in _MADE if name in made and not calculated}
    how |= {"origin": "recorded" if made.get("recorded") else "live", "date": made.get("date")}
    return how | {"run": STOPPED if made.get("stopped") else "complete"}


# Reading the drawn figures.


def _is_line(trace: Plot) -> bool:
    return "mechanism" in trace.get("meta", {}) and "lines" in trace.get("mode", "")


def _others(plot: Plot) -> list[Plot]:
    return [trace for trace in plot["data"] if not _is_line(trace) and "band" not in trace.get("meta", {})]


def _of_lines(plot: Plot) -> bool:
    lines = list(filter(_is_line, plot["data"]))
    plain = all(trace["type"] == "scatter" and "stackgroup" not in trace for trace in plot["data"])
    once = len({(trace["name"], trace.get("xaxis")) for trace in lines}) == len(lines)
    numeric = all(isinstance(x, int | float) for trace in lines for x in trace["x"])
    functions = numeric and all(len(set(trace["x"])) == len(trace["x"]) for trace in lines)
    return bool(lines) and plain and once and functions and "sliders" not in plot["layout"]


def _title(layout: Plot, axis: str) -> str:
    return html.unescape(layout.get(axis, {}).get("title", {}).get("text", ""))


def _headings(layout: Plot) -> dict[str, str]:
    """Of plots side by side, by their x axes."""
    notes = layout.get("annotations", ())[: layout.get("meta", {}).get("facets", 0)]
    return {note["xref"].split()[0]: html.unescape(re.sub("</?b>", "", note["text"])) for note in notes}


def _subject(run: Run) -> list[str]:
    """What must be the same. A sweep's figure is of the first of its tasks, whichever that is."""
    layout = (run.card.plot() or {})["layout"]
    tasks = {row.get("task") for row in run.card.rows} if "tasks" in run.result.config else ()
    titles = [_title(layout, "xaxis"), _title(layout, "yaxis"), *_headings(layout).values()]
    return titles + sorted(f"the task {task}" for task in tasks)


def _lines(card: Card) -> list[_Line]:
    traces: list[Plot] = (card.plot() or {})["data"]
    found: dict[str, _Line] = {}
    for before, trace in zip([{}, *traces], traces, strict=False):
        if not _is_line(trace):
            continue
        edges: dict[float, list[float]] = {
            x: [y] for x, y in zip(trace["x"], trace["y"], strict=True) if y is not None
        }
        if "band" in before.get("meta", {}):  # `draw.line` puts it just under its line
            for x, y in zip(before["x"], before["y"], strict=True):
                edges.get(x, []).append(y)
        look = theme.Look(
            trace["line"]["color"], trace["line"].get("dash", "solid"), trace["marker"]["symbol"]
        )
        line = _Line(
            html.unescape(trace["name"]), trace["meta"]["mechanism"], look, "markers" in trace["mode"], {}
        )
        points = {x: Point(ys[0], min(ys), max(ys)) for x, ys in edges.items()}
        found.setdefault(line.name, line).points[trace.get("xaxis", "x")] = points
    return list(found.values())


def _count(lines: Iterable[_Line]) -> int:
    return sum(len(points) for line in lines for points in line.points.values())


# Joining them.


def _pooled(pool: Pool) -> list[_Line]:
    """Only the points that every seed has: a mean over those that did not diverge would flatter."""
    first, *others = ({line.name: line for line in _lines(run.card)} for run in pool.runs)
    if not others:
        return list(first.values())
    widen = pool.runs[0].result.experiment in _BANDS_OF_SEEDS

    def mean(found: list[Point]) -> Point:
        edges = [edge for point in found for edge in (point if widen else [point.value])]
        return Point(min(max(fmean(p.value for p in found), min(edges)), max(edges)), min(edges), max(edges))

    lines = []
    for name, line in first.items():
        points = {}
        for axis, own in line.points.items():
            seeds = [own, *(each[name].points.get(axis, {}) if name in each else {} for each in others)]
            points[axis] = {
                x: mean([each[x] for each in seeds]) for x in own if all(x in each for each in seeds)
            }
        lines.append(replace(line, points=points))
    return [line for line in lines if _count([line])]


def _with_mechanisms(lines: list[tuple[Pool, _Line]], labels: Mapping[str, str]) -> list[tuple[Pool, _Line]]:
    """A name such as “After training” does not say whose line it is."""
    found = []
    for pool, line in lines:
        vague = not pool.label and any(
            x.name == line.name and x.mechanism != line.mechanism for _, x in lines
        )
        whose = labels.get(line.mechanism, theme.label(line.mechanism))
        found.append((pool, replace(line, name=f"{whose}: {line.name}") if vague else line))
    return found


def _named(lines: list[tuple[Pool, _Line]]) -> list[tuple[Pool, _Line]]:
    """Each with a name of its own. A baseline that is the same in every result is drawn once."""
    sizes, found = Counter(id(pool) for pool, _ in lines), []
    for pool, line in lines:
        namesakes = [(other, each) for other, each in lines if each.name == line.name]
        alone, rivals = sizes[id(pool)] == 1, [other for other, _ in namesakes]
        shared = all(each.points == line.points and sizes[id(other)] > 1 for other, each in namesakes)
        if shared and len(rivals) > 1:
            found += [(pool, line)] * (pool is rivals[0])
        elif pool.label:
            found.append((pool, replace(line, name=pool.label if alone else f"{line.name}, {pool.label}")))
        else:
            name = f"{line.name}, {_apart(pool, rivals)}" if len(rivals) > 1 else line.name
            found.append((pool, replace(line, name=name)))
    return found


def _differing(pools: Sequence[Pool]) -> list[str]:
    names = dict.fromkeys(name for pool in pools for name in pool.settings if name not in _CHOOSE_LINES)
    return [name for name in names if any(x.settings.get(name) != pools[0].settings.get(name) for x in pools)]


def _apart(pool: Pool, rivals: Sequence[Pool]) -> str:
    """By the options that differ, if possible without lists, which mostly span an axis. Or else by file."""
    names = _differing(rivals)
    lists = {name for x in rivals for name in names if isinstance(v := x.settings.get(name), list) and v[1:]}

    def told(each: Pool, by: Sequence[str]) -> str:
        return ", ".join(_setting(name, each.settings.get(name)) for name in by) or _seeds(each.seeds)

    for by in ([name for name in names if name not in lists] or names, names):
        texts = {told(each, by) for each in rivals}
        if len(texts) == len(rivals) and max(map(len, texts)) <= _LONGEST:
            return told(pool, by)
    return pool.runs[0].source


def _setting(name: str, value: Any) -> str:
    name = name.replace("_", " ")
    if value is None or isinstance(value, bool):
        return {None: f"default {name}", True: name, False: f"no {name}"}[value]
    return f"{name} {words.running(' '.join(map(str, value)) if isinstance(value, list) else str(value))}"


def _seeds(seeds: Iterable[int]) -> str:
    listed = sorted(set(seeds))
    return f"seed{'s' * (len(listed) > 1)} {', '.join(map(str, listed))}"


def _distinct(lines: list[tuple[Pool, _Line]]) -> list[tuple[Pool, _Line]]:
    """A look that is taken gives way to another dash, and to another colour where none means a mechanism."""
    several, found = len({line.mechanism for _, line in lines}) > 1, []
    taken: list[theme.Look] = []
    for pool, line in lines:
        own, spare = line.look, [each for each in theme.SERIES if each.colour != line.look.colour]
        dashed = [replace(each, dash=dash) for each, dash in zip(spare, DASHES[1:], strict=False)]
        dashed = [replace(each, colour=own.colour) for each in dashed] if several else dashed
        rest = (replace(each, dash=dash) for dash, each in product(DASHES, spare))
        used = {(each.colour, each.dash) for each in taken}
        taken.append(next((x for x in chain([own], dashed, rest) if (x.colour, x.dash) not in used), own))
        found.append((pool, replace(line, look=taken[-1])))
    return found


def _draw(figure: go.Figure, line: _Line) -> None:
    for index, (axis, points) in enumerate(line.points.items()):
        place = {} if axis == "x" else {"xaxis": axis, "yaxis": f"y{axis[1:]}"}
        values, *band = ([point[part] for point in points.values()] for part in range(3))
        mode = "lines+markers" if line.marked or len(points) == 1 else "lines"
        how: Row = {"name": line.name, "look": line.look, "mode": mode, "showlegend": index == 0, **place}
        draw.line(figure, line.mechanism, list(points), values, *band * line.banded, **how)


def _layout(layouts: Sequence[Plot]) -> Plot:
    """The first one's, with axes that hold them all and without the marks of its own run."""
    first = layouts[0]
    axes = [name for name, x in first.items() if re.fullmatch(r"[xy]axis\d*", name) and "overlaying" not in x]
    layout: Plot = {name: first[name] for name in ("grid", "meta", "legend", "height") if name in first}
    layout["annotations"] = first.get("annotations", ())[: len(_headings(first))]
    return layout | {name: _axis([each[name] for each in layouts]) for name in axes}


def _axis(axes: Sequence[Plot]) -> Plot:
    axis = {name: x for name, x in axes[0].items() if name != "range"}
    if all("range" in each for each in axes):
        axis["range"] = [min(each["range"][0] for each in axes), max(each["range"][1] for each in axes)]
    if all(each.get("tickvals") for each in axes):
        marks: dict[float, str] = {}
        # The longest axis sets the spacing, and the others add only what lies beyond it.
        for each in sorted(axes, key=lambda each: min(each["tickvals"]) - max(each["tickvals"])):
            own = zip(each["tickvals"], each.get("ticktext") or map(str, each["tickvals"]), strict=True)
            marks |= {x: text for x, text in own if not (marks and min(marks) <= x <= max(marks))}
        axis |= {"tickvals": list(marks), "ticktext": list(marks.values())}
    return axis


def _shared_guides(plots: Sequence[Plot]) -> list[Plot]:
    """Those that hold for every run, such as chance. A level one is drawn across them all."""
    found = []
    for guide in (trace for trace in _others(plots[0]) if trace.get("mode") == "lines"):
        keys = ("name", "xaxis", "y") if len(set(guide["y"])) == 1 else ("name", "xaxis", "y", "x")
        same = [[x for x in _others(plot) if all(x.get(k) == guide.get(k) for k in keys)] for plot in plots]
        if all(same):
            xs = [x for each in same for x in each[0]["x"]]
            found.append(
                guide if "x" in keys else guide | {"x": [min(xs), max(xs)], "y": [guide["y"][0]] * 2}
            )
    return found


# What is said of them.


def _takeaway(lines: Sequence[_Line], layout: Plot) -> str:
    axis = [*(_headings(layout) or ["x"])][-1]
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
        what=re.split(r",| \(", _title(layout, "yaxis"))[0].lower() or "value",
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


def _intervals(lines: Sequence[tuple[Pool, _Line]]) -> str:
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


def _differences(pools: Sequence[Pool]) -> str:
    names = [name.replace("_", " ") for name in _differing(pools)]
    return f"The runs differ in {words.listing(names)}." if names else ""


def _joined(made: Sequence[Row]) -> Row:
    """Under each name, every value that any of them has."""
    values = {name: [str(each[name]) for each in made if each.get(name) is not None] for name in chain(*made)}
    backends = sorted({part for each in values.get("backend", ()) for part in each.split(" + ")})
    joined = {name: words.listing(list(dict.fromkeys(each))) for name, each in values.items()}
    return joined | ({"backend": " + ".join(backends)} if backends else {})


def _provenance(runs: Sequence[Run]) -> str:
    results = [run.result for run in runs]
    calculated = runs[0].card.chart.calculated
    made = _joined([each.provenance for each in results])
    stopped = sum(bool(each.provenance.get("stopped")) for each in results)
    made |= {"stopped": False, "seed": None}
    _, *parts = provenance_line(replace(results[0], provenance=made), calculated).split(" · ")
    dates = words.listing(list(dict.fromkeys(provenance_line(each).split(" · ")[0] for each in results)))
    parts = [_seeds(x for run in runs for x in run.seeds) if part == "seed None" else part for part in parts]
    return " · ".join([dates, *[f"{stopped} of {len(runs)} {STOPPED}"] * bool(stopped), *parts])


def _rows(pool: Pool, line: _Line, layout: Plot) -> list[Row]:
    how = _joined([how_made(run.result.provenance, run.card.chart.calculated) for run in pool.runs])
    how |= {"seed": " ".join(map(str, pool.seeds))} if "seed" in how else {}
    names, headings = {"label": line.name, "mechanism": line.mechanism}, _headings(layout)
    titles = {"x_title": _title(layout, "xaxis"), "y_title": _title(layout, "yaxis")}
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
