"""Recall against how much is stored, and against the bytes that store it."""

from operator import itemgetter

from ....core.experiments.recall.ladder import half_point
from ....core.runs import Result, Row, units
from .. import Chart, draw, ticks
from ..claims import Point, contrast, lesson, point, points, reaches, unbeaten
from ..curves import at_widest, by_width, last, recall_curves
from ..words import capital, known_rows, listing, named, percent, whole_percent
from .method import method, softmax_blur

_ENOUGH = 0.9
_BLUR = "Plain elu+1 fails from blur, not from a full state: subtract the mean value and it holds far more."


def pairs(result: Result) -> Chart:
    counts, most = draw.column(result.rows, "pairs"), 5 if len(result.config["dims"]) > 2 else 7
    axis = ticks.binary(counts, ticks.tokens, most, "Pairs stored")
    figure = recall_curves(by_width(result.rows), itemgetter("pairs"), axis)
    widest = last(result.rows, "dim")
    halves = {name: half for name, own in draw.grouped(widest).items() if (half := half_point(own))}
    both = {"elu", "elu_centred"} <= halves.keys() and halves["elu_centred"] > 1.5 * halves["elu"]
    return Chart(figure, _filling(result), method(result, _BLUR * both, softmax_blur(result)))


def _filling(result: Result) -> str:
    """A full state is named as the cause only where softmax, which keeps every pair, is seen to hold."""
    rows, where = last(result.rows, "dim"), at_widest(result.rows)
    ends = points(last(rows, "pairs"))
    rows = [row for row in rows if row["mechanism"] in ends]  # a run may have stopped before the others
    control = points(last(last(result.extra.get("whole", result.rows), "dim"), "pairs")).get("softmax")
    # Fixed memories: those that take the same bytes for their two largest counts of pairs.
    sizes = {name: sorted(draw.column(own, "state_bytes"))[-2:] for name, own in draw.grouped(rows).items()}
    states = {name: own for name, own in draw.grouped(rows).items() if sizes[name][:1] == sizes[name][1:]}
    halves = {name: half for name, own in states.items() if (half := _half(own))}
    if control and "softmax" in ends and states and not reaches(control, _ENOUGH, whole_percent):
        best = max(states, key=lambda name: ends[name])
        return (
            "Here even softmax falls, though it keeps every pair, so the state's size is not the only "
            f"limit: with the most pairs stored{where} it recalls {whole_percent(control.value)}, and "
            f"{named(best)} {whole_percent(ends[best].value)}."
        )
    if halves and not any(reaches(ends[name], 0.5) for name in states):
        best, *tied = unbeaten(halves, "{:,.0f}".format)
        held = control and reaches(control, _ENOUGH, whole_percent)
        cause = "A fixed state fills up" if held and _can_fill(best) else "Recall falls as pairs are added"
        rank = "one of the best fixed memories" if tied else "the best fixed memory"
        who = named(best) if len(states) == 1 else f"even {rank} here, {named(best)},"
        at = units.counted(halves[best].value, "pair")
        return f"{cause}: {who} gets half its answers wrong at {at}{where}."
    return lesson(
        contrast(ends, whole_percent),
        "{more} recalls more than {less} with the most pairs stored{where}: {numbers}.",
        "{more} recalls {high} with the most pairs stored{where}.",
        where=where,
    )


def _half(curve: list[Row]) -> Point | None:
    found = {column: half_point(curve, column) for column in ("accuracy", "low", "high")}
    return point(found) if found["accuracy"] else None


def _can_fill(name: str) -> bool:
    """Positive weights blur, and a gate forgets, long before the state is full."""
    return any(m.signed and not m.gate for m in known_rows([name]))


def verdict(result: Result) -> Chart:
    rows = result.rows
    axis = ticks.binary(draw.column(rows, "state_bytes"), units.size, title="Memory for one head")
    figure = recall_curves({"": rows}, itemgetter("state_bytes"), axis, height=440)
    figure.update_traces(showlegend=False, selector={"name": "Chance"})
    for trace in figure.select_traces(lambda trace: bool(trace.meta and "mechanism" in trace.meta)):
        own = sorted(draw.grouped(rows)[trace.meta["mechanism"]], key=itemgetter("state_bytes"))
        trace.text = [f"d = {row['dim']}, {units.size(row['state_bytes'])}" for row in own]
        trace.hovertemplate = "%{text}: %{y:.1%}"
    note = (
        f"{units.counted(rows[0]['pairs'], 'pair')}. Each line runs over d = "
        f"{listing([str(dim) for dim in sorted(draw.grouped(rows, 'dim'))])}. "
        "The dotted floor is chance. A state counts 4 bytes a number, and a KV cache 2. "
        "The cache grows with the pairs; a state does not."
    )
    return Chart(figure, _verdict(rows), method(result, note, softmax_blur(result)))


def _verdict(rows: list[Row]) -> str:
    if not (enough := [row for row in rows if reaches(point(row), _ENOUGH, percent)]):
        best = max(rows, key=itemgetter("accuracy"))
        return (
            f"No size tried recalls {_ENOUGH:.0%} of the pairs: none does better than "
            f"{named(best['mechanism'])}, with {percent(best['accuracy'])}."
        )
    least = min(draw.column(enough, "state_bytes"))
    names = [named(name) for name in draw.grouped(row for row in enough if row["state_bytes"] == least)]
    need = "needs" if len(names) == 1 else "need"
    return capital(
        f"{listing(names)} {need} the least memory to recall {_ENOUGH:.0%} of the pairs: "
        f"{units.size(least)}, of the sizes tried."
    )
