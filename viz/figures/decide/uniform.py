"""Each mechanism in every layer of one shape."""

from operator import itemgetter
from typing import Any

from ....core.mechanisms.table import MECHANISMS
from ....core.runs import Result, units
from .. import Cell, Chart, claims, curves, draw, theme, ticks, words
from ..throughput.race import times
from .table import MEMORY, RECALL, basis, budget_of, hovering, kept_along, spelled, stamped, table_of, tabled

_COLUMNS = MEMORY | {"crossover": "Faster than softmax from", "speedup": "Prefill speed at this context"}


def _label(result: Result, name: str) -> str:
    return f"Window of {result.extra['window']:,} tokens" if name == "window" else theme.label(name)


def _chart(result: Result, figure: Any, takeaway: str, note: str, rows: Any, **more: Any) -> Chart:
    shape = "{layers:,} layers of {heads:,} heads, {kv_heads:,} for keys and values, of dimension {dim:,}"
    return stamped(result, shape.format(**result.config), Chart(figure, takeaway, note, rows=rows, **more))


def verdict(result: Result) -> Chart:
    table, budget = table_of(result), budget_of(result)
    grid = tabled({Cell(_label(result, name)): rows for name, rows in table.items()}, _COLUMNS, budget)
    size = table["softmax"]["bytes"]["value"]
    fits = f"{'fits' if size <= budget else 'is over'} the budget of {units.size(budget)}"
    sources = (row["detail"] for row in result.rows if row["quantity"] == "speedup" and row["basis"])
    note = "Attention only, without the weights or the MLPs."
    note += "".join(f" Speed: {each}." for each in dict.fromkeys(sources))
    takeaway = f"Softmax's cache of {units.size(size)} {fits}. {RECALL}"
    return _chart(result, None, takeaway, note, result.rows, table=grid)


def memory(result: Result) -> Chart:
    c, window = result.config, result.extra["window"]
    heads, context, budget = c["batch"] * c["layers"] * c["kv_heads"], c["context"], c["budget"] * 2**30
    lengths = sorted({min(16, context), window, context, 4 * max(context, window)})
    figure, data = draw.canvas("Context (tokens)", "Cache or state, all layers"), []
    for name, own in table_of(result).items():
        if name in MECHANISMS:
            rule = MECHANISMS[name].using(window=window)
            sizes = [heads * rule.state_bytes(c["dim"], c["dim"], n) for n in lengths]
        else:  # a plugin that is not loaded
            sizes = [own["bytes"]["value"]] * len(lengths)
        rows, hover = kept_along(name, lengths, sizes)
        draw.line(figure, name, lengths, sizes, name=_label(result, name), **hover)
        data += rows
    draw.guide(figure, "Budget", [lengths[0], lengths[-1]], [budget] * 2, hoverinfo="skip")
    sizes = [budget, *draw.column(data, "bytes")]
    figure.update_layout(xaxis=ticks.binary(lengths, ticks.tokens), yaxis=ticks.binary(sizes, units.size))
    longest = table_of(result)["softmax"]["longest"]["value"]
    takeaway = (
        f"The cache grows with every token and a state does not: softmax fills the budget at "
        f"{units.counted(longest, 'token')}."
    )
    note = "Calculated, with a 16-bit cache and a 32-bit state for each key-value head."
    return _chart(result, figure, takeaway, note, data)


def speed(result: Result) -> Chart | None:
    if not (data := result.extra["speedups"]):
        return None
    figure = draw.canvas("Context (tokens)", "Prefill speed, as a multiple of softmax's")
    lengths = draw.column(data, "length")
    for name, rows in draw.grouped(data).items():
        look = theme.look(name)
        symbols = [look.marker if row["basis"] == "measured" else f"{look.marker}-open" for row in rows]
        texts = [f"{times(row['value'])} at {row['length']:,} tokens, {basis(row)}" for row in rows]
        marker = {"symbol": symbols, "size": 9, "color": look.colour}
        draw.line(figure, name, *draw.columns(rows, "length", "value"), marker=marker, **hovering(texts))
    draw.guide(figure, "Softmax", [min(lengths), max(lengths)], [1, 1], hoverinfo="skip")
    ratios = ticks.decimal([1, *draw.column(data, "value")], lambda ratio: f"{ratio:g}×")
    figure.update_layout(xaxis=ticks.binary(lengths, ticks.tokens), yaxis=ratios)
    table = {name: rows for name, rows in table_of(result).items() if name in draw.grouped(data)}
    takeaway = claims.lesson(
        claims.contrast({name: rows["speedup"]["value"] for name, rows in table.items()}, times),
        "at this context {more} reads a prompt faster than {less}: {high} softmax's speed, against {low}.",
        "at this context {more} reads a prompt at {high} softmax's speed.",
        "Nothing was timed near this context.",
    )
    starts = [(name, rows["crossover"]) for name, rows in table.items() if rows["crossover"]["basis"]]
    note = "Filled points are measured; hover over the open ones. " + " ".join(
        f"{theme.label(name)} is faster from {spelled(row)} ({basis(row)}; {row['detail']})."
        for name, row in starts
    )
    return _chart(result, figure, takeaway, note, data)


def recall(result: Result) -> Chart:
    data, pairs = result.extra["recall"], result.config["pairs"]
    asked = [row for row in data if row["pairs"] == pairs and row["mechanism"] != "softmax"]
    xaxis = ticks.binary(draw.column(data, "pairs"), "{:,}".format, title="Pairs stored")
    figure = draw.canvas(xaxis=xaxis, yaxis=curves.RECALL_AXIS)
    for name, rows in draw.grouped(data).items():
        curves.recall_line(figure, name, rows, itemgetter("pairs"), name=_label(result, name))
    curves.chance(figure, data, itemgetter("pairs"))
    takeaway = claims.lesson(
        claims.contrast(claims.points(asked), words.whole_percent, "window"),
        "with these pairs stored and nothing else, {more} recalls more than {less}: {numbers}.",
        "with these pairs stored and nothing else, {more} recalls {high}.",
        everyone="all but softmax",
    )
    takeaway += " In a context, every other token takes room too."
    note = (
        f"The sentence is of {units.counted(pairs, 'pair')}. Measured on one head of dimension "
        f"{result.config['dim']} with random keys, as in the Memory tab. "
        "Bands are 95% intervals. This is not recall at the context above. "
        "A trained model has many heads and learns its keys."
    )
    return _chart(result, figure, takeaway, note, data)
