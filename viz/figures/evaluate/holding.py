"""How much the twins recall, against how much they were told or how long ago."""

from fractions import Fraction

from ....core.runs import Result, Row
from .. import Chart, claims, draw, theme, twins, words
from ..curves import PADDED, RECALL_AXIS, titled_once

_AXES = {"list": "Facts in the prompt", "copy": "Random tokens to copy"}
_UNDRILLED = "The model must get the whole word right, and never practised with these words."
_SHARP = 0.8  # a state that misses more of the shortest list is not full, but blurred or untrained
_SMALLER = [theme.look(name) for name in ("taylor", "elu_centred", "dpfp", "relu")]  # which no twin has


def _of(rows: list[Row], task: str) -> list[Row]:
    return [row for row in rows if row["task"] == task]


def _listed(rows: list[Row]) -> str:
    asked = (
        f"A point is {rows[0]['count']:,} questions, each for one fact in a list such as “rose means wall”."
    )
    return f"{asked} {_UNDRILLED}"


def facts(result: Result) -> Chart | None:
    if not (rows := _of(result.rows, "list")):
        return None
    figure = twins.curves(rows, _AXES["list"], "Recall").update_layout(yaxis=RECALL_AXIS)
    return Chart(figure, _filling(result, rows), f"{_listed(rows)} {twins.seeds_note(rows)}", rows=rows)


def _filling(result: Result, rows: list[Row]) -> str:
    lines = {name: [claims.point(row, "score") for row in own] for name, own in draw.grouped(rows).items()}
    falling = {name for name, line in lines.items() if claims.greater(line[0], line[-1], words.whole_percent)}
    fixed = [row["mechanism"] for row in result.extra["twins"] if row["fixed"] and row["mechanism"] in lines]
    sharp = any(claims.reaches(lines[name][0], _SHARP) for name in fixed)
    if not sharp or not falling.issuperset(fixed) or "softmax" in falling:
        return twins.furthest(rows, "the longest list")
    best = max(fixed, key=lambda name: lines[name][-1].value)
    who = f"the best of them, {words.named(best)}," if fixed[1:] else words.named(best)
    softmax = f", and softmax {claims.ranged(lines['softmax'][-1])}" if "softmax" in lines else ""
    share = claims.ranged(lines[best][-1])
    return f"A fixed state fills up. Of the longest list, {who} recalls {share}{softmax}."


def states(result: Result) -> Chart | None:
    """Of the first mechanism that was trained with states of several sizes, whichever twins are picked."""
    kinds: dict[str, dict[int, Row]] = {}
    for twin in result.extra["twins"]:
        if twin["fixed"]:
            kind = "/".join(x for x in twin["mechanism"].split("/") if not x.startswith("heads="))
            kinds.setdefault(kind, {})[twin["heads"] * twin["dim"] ** 2] = twin
    kind, sizes = next(((kind, sizes) for kind, sizes in kinds.items() if len(sizes) > 1), ("", {}))
    sizes = dict(sorted(sizes.items(), reverse=True))
    scores = draw.grouped(result.extra.get("whole", result.rows))
    lines = {task: [_of(scores.get(x["mechanism"], []), task) for x in sizes.values()] for task in _AXES}
    if not sizes or not all(map(all, lines.values())):
        return None
    figure = draw.facets(["A list of facts", "A random string"], None, RECALL_AXIS, legend=PADDED)
    for index, (task, each) in enumerate(lines.items()):
        place = draw.facet(index)
        draw.axis(figure, "xaxis", index).update(twins.length_axis(each[0], _AXES[task]))
        for size, own, look in zip(sizes, each, [theme.look(kind), *_SMALLER], strict=False):
            name = "Whole state" if size == max(sizes) else f"{Fraction(size, max(sizes))} of the state"
            twins.curve(figure, own, name=name, look=look, showlegend=index == 0, meta=None, **place)
    rows = [row for each in lines.values() for own in each for row in own]
    shapes = words.listing(["{heads} × {dim} × {dim}".format(**twin) for twin in sizes.values()])
    note = f"Each layer keeps {shapes} numbers, at the same width. {_listed(rows)} {twins.seeds_note(rows)}"
    return Chart(
        titled_once(figure), _shrinking(words.named(kind), lines["list"]), note, rows=rows, unpicked=True
    )


def _shrinking(who: str, lines: list[list[Row]]) -> str:
    largest, smallest = (claims.point(lines[end][-1], "score") for end in (0, -1))
    lesson = "The seeds of the largest and the smallest state overlap"
    if not claims.level(largest, smallest, words.whole_percent):
        lesson = f"A smaller state holds {'less' if largest.value > smallest.value else 'more here'}"
    return (
        f"{lesson}. Of the longest list, {who} recalls {claims.ranged(largest)} with its whole state, and "
        f"{claims.ranged(smallest)} with the smallest."
    )


def names(result: Result) -> Chart | None:
    if not (rows := _of(result.rows, "named")):
        return None
    figure = twins.curves(rows, "Names in the prompt", "Recall").update_layout(yaxis=RECALL_AXIS)
    note = f"A point is {rows[0]['count']:,} questions, about sentences such as “The dog was called Milo”. "
    note += f"{_UNDRILLED} {twins.seeds_note(rows)}"
    return Chart(figure, twins.furthest(rows, "telling the most names apart"), note, rows=rows)


def copying(result: Result) -> Chart:
    rows = draw.grouped(result.rows, "task")["copy"]
    note = f"Each of {rows[0]['count']:,} random strings is read twice, and the twin predicts the repeat. "
    figure = twins.curves(rows, _AXES["copy"], "Share copied correctly")
    takeaway = twins.furthest(rows, "copying the longest string")
    return Chart(figure, takeaway, note + twins.seeds_note(rows), rows=rows)


def distance(result: Result) -> Chart:
    rows = draw.grouped(result.rows, "task")["name"]
    note = (
        "A name is given, prose follows, and a sentence that is worded a little differently asks for it. "
        f"Over {rows[0]['count']} names in up to four wordings, which can differ more than the twins do. "
    )
    return Chart(*twins.recall(rows), note + twins.seeds_note(rows), rows=rows)
