"""Where the bytes and the time go: memory, the three forms, the chunk size and the memory floor."""

from collections.abc import Sequence
from dataclasses import replace

from ....core.runs import units
from ....core.runs.result import Result, Row
from .. import Chart, draw, theme
from . import lines
from .race import contender, times

# Wherever the forms are told apart: the Method tab uses these too.
WAYS = {
    "Recurrent": theme.SERIES[0],
    "Parallel": theme.SERIES[3],
    "Chunked": replace(theme.SERIES[2], dash="dot"),
    "Triton kernel": theme.SERIES[1],
}


def way(row: Row) -> str:
    return "Triton kernel" if row["backend"] == "triton" else row["form"].capitalize()


def _bytes(
    series: Sequence[lines.Series], y: str, title: str, rows: list[Row], takeaway: str, note: str
) -> Chart:
    figure = lines.plot(series, y, title, units.size)
    return Chart(figure, takeaway, lines.note(rows, note), rows=rows)


def _longest_pair(rows: list[Row], mode: str) -> tuple[Row, Row] | None:
    """Softmax's row and its contender's, at the longest length that both reached."""
    if (found := contender(rows, mode)) is None:
        return None
    ours, longest = found[0], max(found[1])
    there = {(row["mechanism"], row["backend"]): row for row in rows if row["length"] == longest}
    return there["softmax", "torch"], there[ours["mechanism"], ours["backend"]]


def peak(result: Result, mode: str) -> Chart | None:
    rows = lines.select(result, mode)
    if (pair := _longest_pair(rows, mode)) is None:
        return None
    softmax, ours = pair
    takeaway = (
        f"At {ours['length']:,} tokens softmax peaks at {units.size(softmax['peak_bytes'])} "
        f"and {lines.name(ours)} at {units.size(ours['peak_bytes'])}."
    )
    if ours["peak_bytes"] > 0.8 * softmax["peak_bytes"]:
        takeaway += " Little or nothing is saved here: fused softmax never stores its N × N matrix."
    note = "The allocator's measured peak during one call, with outputs and gradients but without the inputs."
    return _bytes(lines.by_backend(rows), "peak_bytes", "Peak memory", rows, takeaway, note)


def kept(result: Result) -> Chart | None:
    rows = lines.select(result, "decode")
    if (pair := _longest_pair(rows, "decode")) is None:
        return None
    series = []
    for mechanism, own in draw.grouped(lines.timed(rows)).items():
        once = list({row["length"]: row for row in reversed(own)}.values())[::-1]  # backends keep the same
        series.append(lines.Series(theme.label(mechanism), theme.look(mechanism), once))
    cache, state = pair
    equal = round(state["kept_bytes"] * cache["length"] / cache["kept_bytes"])
    takeaway = (
        f"At {cache['length']:,} tokens the KV cache holds {units.size(cache['kept_bytes'])}. "
        f"{theme.label(state['mechanism'])} keeps {units.size(state['kept_bytes'])}, "
        f"as much as a cache of {equal:,} tokens."
    )
    note = "The sizes of the tensors that a decode step reads. A state is always 32-bit."
    return _bytes(series, "kept_bytes", "Kept between tokens", rows, takeaway, note)


def forms(result: Result) -> Chart | None:
    rows = lines.select(result, "forms")
    ways = draw.grouped([{**row, "way": way(row)} for row in rows], "way")
    series = [lines.Series(name, WAYS[name], own) for name, own in ways.items()]
    shared = [{row["length"] for row in each.timed} for each in series if each.timed]
    if not shared:
        return None
    length = max(set.intersection(*shared), default=max(shared[0]))
    there = sorted((row for row in lines.timed(rows) if row["length"] == length), key=lambda row: row["ms"])
    ranking = ", ".join(
        f"{way(row).replace(row['form'].capitalize(), row['form'])} {units.duration(row['ms'])}"
        for row in there
    )
    note = (
        f"{theme.label(rows[0]['mechanism'])}. Recurrent takes N serial steps "
        "and parallel builds an N × N matrix, so both are stopped early. Hover for peak memory."
    )
    figure = lines.plot(series, "ms", "Time for the sequence", units.duration)
    return Chart(
        figure, f"The same result at {length:,} tokens takes: {ranking}.", lines.note(rows, note), rows=rows
    )


def chunks(result: Result) -> Chart | None:
    rows = lines.select(result, "chunks")
    if not lines.timed(rows):
        return None
    series, sentences = lines.by_backend(rows), []
    figure = lines.plot(
        series, "ms", "Time for the sequence", units.duration, "chunk", "Chunk size c (tokens)"
    )
    for each in (each for each in series if each.timed):
        best, worst = (pick(each.timed, key=lambda row: row["ms"]) for pick in (min, max))
        loss = (
            f", {times(worst['ms'] / best['ms'])} as fast as with {worst['chunk']:,}"
            if worst is not best
            else ""
        )
        sentences.append(f"{lines.backend(best)} is fastest with chunks of {best['chunk']:,}{loss}.")
        ring = {"symbol": "circle-open", "size": 18, "color": each.look.colour, "line": {"width": 1.5}}
        figure.add_scatter(
            x=[best["chunk"]], y=[best["ms"]], mode="markers", marker=ring, showlegend=False, hoverinfo="skip"
        )
    note = (
        f"{rows[0]['length']:,} tokens. A chunk costs c²·d inside and c·d² through the state. The arithmetic "
        "balances at c = d; small chunks lose by taking more serial steps. A ring marks the fastest."
    )
    return Chart(figure, " ".join(sentences), lines.note(rows, note), rows=rows)


def floor(result: Result) -> Chart | None:
    rows = lines.select(result, "prefill")
    ours = [row for row in lines.timed(rows) if not lines.is_softmax(row) and row["backend"] != "fla"]
    if not ours:
        return None
    figure = lines.plot(
        lines.by_backend(rows), "floor_share", "Share of the memory floor", lambda share: f"{100 * share:g}%"
    )
    lengths = draw.column(rows, "length")
    draw.guide(figure, "Memory floor", [min(lengths), max(lengths)], [1, 1], hoverinfo="skip")
    best = max(ours, key=lambda row: row["floor_share"])
    takeaway = (
        f"At best {lines.name(best)} reaches {best['floor_share']:.0%} of the speed of moving its bytes, "
        f"at {best['length']:,} tokens."
    )
    rate = units.rounded(result.extra["copy_bytes_per_second"] / 1e9)
    note = (
        "The floor is the time to read q, k and v and write the output, "
        f"at the {rate} GB/s that a copy reached in this run."
    )
    return Chart(figure, takeaway, lines.note(rows, note), rows=rows)
