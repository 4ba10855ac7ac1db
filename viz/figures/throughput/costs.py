"""Where the bytes and the time go: memory, the three forms, the chunk size and the memory floor."""

from dataclasses import replace

from ....core.runs import Result, Row, units
from .. import Chart, draw, theme
from ..claims import contrast, greater, lesson, level, not_measured
from ..words import capital, named
from . import lines
from .race import contenders, times

_TIME = "Time for the sequence"
# Wherever the forms are told apart: the Method tab uses these too.
WAYS = {
    "Recurrent": theme.SERIES[0],
    "Parallel": theme.SERIES[3],
    "Chunked": replace(theme.SERIES[2], dash="dot"),
    "Triton kernel": theme.SERIES[1],
}


def way(row: Row) -> str:
    return "Triton kernel" if row["backend"] == "triton" else row["form"].capitalize()


def _at_longest(rows: list[Row], mode: str, column: str) -> dict[str, float]:
    """Of softmax and its contenders, at the longest length that the first of them shares with it."""
    if not (found := contenders(rows, mode)):
        return {}
    longest = max(next(iter(found.values()))[1])
    ways = {("softmax", "torch"), *((name, row["backend"]) for name, (row, _) in found.items())}
    there = [row for row in lines.timed(rows) if row["length"] == longest]
    return {row["mechanism"]: row[column] for row in there if (row["mechanism"], row["backend"]) in ways}


def peak(result: Result, mode: str) -> Chart | None:
    rows = lines.select(result, mode)
    if not (peaks := _at_longest(rows, mode, "peak_bytes")):
        return None
    spoken = {name: lines.spoken(rows, row) for name, (row, _) in contenders(rows, mode).items()}
    takeaway = lesson(
        contrast(peaks, units.size, name=lambda name: spoken.get(name, name)),
        "on the longest text timed for both, {more} peaks higher than {less}: {numbers}.",
        "on the longest text timed for all, {more} peaks at {high}.",
    )
    if min(peaks.values()) > 0.8 * peaks["softmax"]:
        takeaway = f"Little or nothing is saved here: fused softmax never stores its N × N matrix. {takeaway}"
    note = "The allocator's measured peak during one call, with outputs and gradients but without the inputs."
    figure = lines.plot(lines.by_backend(rows), "peak_bytes", "Peak memory", units.size)
    return lines.chart(figure, takeaway, rows, note)


def kept(result: Result) -> Chart | None:
    rows = lines.select(result, "decode")
    if not (sizes := _at_longest(rows, "decode", "kept_bytes")):
        return None
    series = []
    for mechanism, own in draw.grouped(lines.timed(rows)).items():
        once = list({row["length"]: row for row in reversed(own)}.values())[::-1]  # backends keep the same
        series.append(lines.Series(theme.label(mechanism), theme.look(mechanism), once))
    takeaway = "Softmax's cache grows with every token. " + lesson(
        contrast(sizes, units.size),
        "at the longest context timed for both, {more} keeps more than {less}: {numbers}.",
        "at the longest context timed for all, {more} keeps {high}.",
    )
    note = "The sizes of the tensors that a decode step reads. A state is always 32-bit."
    cache = next(row for row in lines.timed(rows) if row["mechanism"] == "softmax")
    token = cache["kept_bytes"] / cache["length"]
    for name in [name for name in sizes if sizes[name] != sizes["softmax"]]:
        like = units.counted(sizes[name] / token, "token")
        note += f" {theme.label(name)} keeps as much as a cache of {like}."
    figure = lines.plot(series, "kept_bytes", "Kept between tokens", units.size)
    return lines.chart(figure, takeaway, rows, note)


def forms(result: Result) -> Chart | None:
    rows = lines.select(result, "forms")
    ways = draw.grouped([{**row, "way": way(row)} for row in rows], "way")
    series = [lines.Series(name, WAYS[name], own) for name, own in ways.items()]
    shared = [{row["length"] for row in each.timed} for each in series if each.timed]
    if not shared:
        return None
    length = max(set.intersection(*shared), default=max(shared[0]))
    there = {way(row): lines.time(row) for row in lines.timed(rows) if row["length"] == length}
    takeaway = lesson(
        contrast(there, units.duration, name=lambda w: f"the {w if 'kernel' in w else w.lower() + ' form'}"),
        "the same result comes sooner from {less} than from {more}: {low} against {high}.",
        "the result takes {high} with {more}.",
    )
    note = (
        f"{theme.label(rows[0]['mechanism'])}; the sentence is of {length:,} tokens. Recurrent takes N "
        "serial steps and parallel builds an N × N matrix, so both are stopped early. Hover for peak memory."
    )
    return lines.chart(lines.plot(series, "ms", _TIME, units.duration), takeaway, rows, note)


def chunks(result: Result) -> Chart | None:
    rows = lines.select(result, "chunks")
    if not lines.timed(rows):
        return None
    series, sentences = lines.by_backend(rows), {}
    figure = lines.plot(series, "ms", _TIME, units.duration, "chunk", "Chunk size c (tokens)")
    for each in (each for each in series if each.timed):
        best = min(each.timed, key=lambda row: row["ms"])
        sentences[best["ms"]] = _best_chunk(each.timed)
        ring = {"symbol": "circle-open", "size": 18, "color": each.look.colour, "line": {"width": 1.5}}
        figure.add_scatter(
            x=[best["chunk"]], y=[best["ms"]], mode="markers", marker=ring, showlegend=False, hoverinfo="skip"
        )
    note = (
        f"{rows[0]['length']:,} tokens. A chunk costs c²·d inside and c·d² through the state. The arithmetic "
        "balances at c = d; small chunks lose by taking more serial steps. A ring marks the fastest."
    )
    return lines.chart(figure, sentences[min(sentences)], rows, note)


def _best_chunk(rows: list[Row]) -> str:
    by_size = sorted(rows, key=lambda row: row["chunk"])
    best, worst = (pick(by_size, key=lambda row: row["ms"]) for pick in (min, max))
    who, size = lines.backend(best), units.counted(best["chunk"], "token")
    if len(rows) == 1:
        return not_measured(f"{who} was timed only with chunks of {size}")
    if level(lines.time(worst), lines.time(best)):
        return f"In {who}, the fastest and the slowest chunk size are level within noise."
    inside = all(greater(lines.time(end), lines.time(best)) for end in (by_size[0], by_size[-1]))
    gain = times(worst["ms"] / best["ms"])
    said = f"with chunks of {size}, {who} is {gain} as fast as with the worst size."
    return f"A chunk can be too small or too large: {said}" if inside else capital(said)


def floor(result: Result) -> Chart | None:
    rows = lines.select(result, "prefill")
    ours = [row for row in lines.timed(rows) if not lines.is_softmax(row) and row["backend"] != "fla"]
    if not ours:
        return None
    series = lines.by_backend(rows)
    figure = lines.plot(series, "floor_share", "Share of the memory floor", lambda share: f"{100 * share:g}%")
    lengths = draw.column(rows, "length")
    draw.guide(figure, "Memory floor", [min(lengths), max(lengths)], [1, 1], hoverinfo="skip")
    best = max(ours, key=lambda row: row["floor_share"])
    takeaway = (
        f"At best, {named(best['mechanism'])} in {lines.backend(best)} reaches {best['floor_share']:.0%} of "
        "the speed of only moving its bytes."
    )
    rate = units.rounded(result.extra["copy_bytes_per_second"] / 1e9)
    note = (
        "The floor is the time to read q, k and v and write the output, "
        f"at the {rate} GB/s that a copy reached in this run."
    )
    return lines.chart(figure, takeaway, rows, note)
