"""The Decide tab's figures."""

from html import escape
from typing import Any

from ...core.mechanisms.table import MECHANISMS
from ...core.runs import units
from ...core.runs.result import Result, Row
from . import Chart, Figure, draw, theme, ticks
from .curves import has_state
from .throughput.race import times

_COLUMNS = {
    "bytes": "Cache or state",
    "longest": "Longest context in budget",
    "sequences": "Sequences in budget",
    "crossover": "Faster than softmax from",
    "speedup": "Prefill speed at this context",
    "recall": "Recall of {pairs:,} pairs",
}
Table = dict[str, dict[str, Row]]


def _table(result: Result) -> Table:
    return {name: {row["quantity"]: row for row in rows} for name, rows in draw.grouped(result.rows).items()}


def _label(result: Result, name: str) -> str:
    return f"Window of {result.extra['window']:,} tokens" if name == "window" else theme.label(name)


def _basis(row: Row) -> str:
    return f"{row['basis']}: extrapolated" if "extrapolated" in row["detail"] else row["basis"]


def _value(row: Row) -> str:
    value = row["value"]
    match row["quantity"]:
        case "bytes":
            return units.size(value)
        case "longest":
            return "No limit" if value is None else f"{value:,} tokens"
        case "crossover":
            return f"{'≤' if row['detail'].startswith('or less') else '≈'} {value:,} tokens"
        case "speedup":
            return f"{times(value)} softmax"
        case "recall":
            return f"{value:.0%}"
    return f"{value:,}"


def _cell(row: Row | None, heading: str, budget: float) -> str:
    start = f'<td data-heading="{escape(heading)}"'
    if row is None:
        return f'{start} class="none">–</td>'
    if row["basis"] is None:
        return f'{start} title="{escape(row["detail"])}"><b>Not timed</b></td>'
    over = (
        '<span class="over">over budget</span>'
        if row["quantity"] == "bytes" and row["value"] > budget
        else ""
    )
    basis = f'<small class="basis {escape(row["basis"])}">{escape(_basis(row))}</small>'
    return f'{start} title="{escape(row["detail"])}"><b>{escape(_value(row))}</b>{over}{basis}</td>'


def verdict(result: Result) -> Chart:
    table, budget = _table(result), result.config["budget"] * 2**30
    headings = {key: text.format(**result.config) for key, text in _COLUMNS.items()}
    head = "".join(f'<th scope="col">{escape(text)}</th>' for text in ("Mechanism", *headings.values()))
    body = "".join(
        f'<tr><th scope="row">{escape(_label(result, name))}</th>'
        + "".join(_cell(rows.get(key), text, budget) for key, text in headings.items())
        + "</tr>"
        for name, rows in table.items()
    )
    html = f'<table class="verdict"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    sources = [
        f"{theme.label(row['mechanism'])}: {row['detail']}."
        for row in result.rows
        if row["quantity"] == "speedup"
    ]
    note = "Attention only, without the weights or the MLPs. Recall is that of one untrained head. Speed of "
    return Chart(None, _advice(result, table, budget), note + " ".join(sources), html)


def _advice(result: Result, table: Table, budget: float) -> str:
    size = {name: rows["bytes"]["value"] for name, rows in table.items()}
    recall = {name: rows["recall"]["value"] for name, rows in table.items()}
    fitting = [name for name in table if name != "softmax" and size[name] <= budget]
    cache = f"Softmax's cache of {units.size(size['softmax'])}"
    if size["softmax"] <= budget:
        first = f"{cache} fits the budget of {units.size(budget)} and recalls {recall['softmax']:.0%}."
    else:
        first = f"{cache} is over the budget of {units.size(budget)}."
    if not fitting:
        return f"{first} Nothing else here fits."
    best = max(fitting, key=lambda name: recall[name])
    speed = table[best].get("speedup")
    pace = (
        f", at {times(speed['value'])} the prefill speed ({_basis(speed)})"
        if speed and speed["basis"]
        else ""
    )
    return (
        f"{first} Of the fixed-size choices that fit, “{_label(result, best)}” recalls most: "
        f"{recall[best]:.0%} of {result.config['pairs']:,} pairs in {units.size(size[best])}{pace}."
    )


def memory(result: Result) -> Chart:
    c, window = result.config, result.extra["window"]
    heads, context, budget = c["batch"] * c["layers"] * c["kv_heads"], c["context"], c["budget"] * 2**30
    lengths = sorted({min(16, context), window, context, 4 * max(context, window)})
    figure, data = draw.canvas("Context (tokens)", "Cache or state, all layers"), []
    for name in _table(result):
        if has_state(name):
            sizes = [_table(result)[name]["bytes"]["value"]] * len(lengths)
        else:
            sizes = [heads * MECHANISMS[name].state_bytes(c["dim"], c["dim"], n, window) for n in lengths]
        hover = [f"{units.size(size)} at {n:,} tokens" for n, size in zip(lengths, sizes, strict=True)]
        draw.line(
            figure, name, lengths, sizes, name=_label(result, name), hovertext=hover, hoverinfo="text+name"
        )
        data += [
            {"mechanism": name, "length": n, "bytes": size, "basis": "calculated"}
            for n, size in zip(lengths, sizes, strict=True)
        ]
    draw.guide(figure, "Budget", [lengths[0], lengths[-1]], [budget] * 2, hoverinfo="skip")
    sizes = [budget, *draw.column(data, "bytes")]
    figure.update_layout(xaxis=ticks.binary(lengths, ticks.tokens), yaxis=ticks.binary(sizes, units.size))
    takeaway = (
        f"The cache outgrows the state of “{theme.label(c['mechanisms'][0])}” after {window:,} tokens, "
        f"and the budget after {_table(result)['softmax']['longest']['value']:,}."
    )
    return Chart(
        figure,
        takeaway,
        "Calculated, with a 16-bit cache and a 32-bit state for each key-value head.",
        rows=data,
    )


def speed(result: Result) -> Chart | None:
    if not (data := result.extra["speedups"]):
        return None
    figure, lengths = (
        draw.canvas("Context (tokens)", "Prefill speed, as a multiple of softmax's"),
        draw.column(data, "length"),
    )
    for name, rows in draw.grouped(data).items():
        look = theme.look(name)
        symbols = [look.marker if row["basis"] == "measured" else f"{look.marker}-open" for row in rows]
        hover = [
            theme.escape(f"{times(row['value'])} at {row['length']:,} tokens, {_basis(row)}") for row in rows
        ]
        style: dict[str, Any] = {
            "marker": {"color": look.colour, "symbol": symbols, "size": 9},
            "hovertext": hover,
            "hoverinfo": "text+name",
        }
        draw.line(figure, name, draw.column(rows, "length"), draw.column(rows, "value"), **style)
    draw.guide(figure, "Softmax", [min(lengths), max(lengths)], [1, 1], hoverinfo="skip")
    ratios = ticks.decimal([1, *draw.column(data, "value")], lambda ratio: f"{ratio:g}×")
    figure.update_layout(xaxis=ticks.binary(lengths, ticks.tokens), yaxis=ratios)
    row = _table(result)[data[0]["mechanism"]]["crossover"]
    takeaway = f"“{theme.label(row['mechanism'])}” is faster from {_value(row)} ({_basis(row)})."
    note = f"Filled points are measured; hover over the open ones. Crossover: {row['detail']}."
    return Chart(figure, takeaway, note, rows=data)


def recall(result: Result) -> Chart:
    data, table, pairs = result.extra["recall"], _table(result), result.config["pairs"]
    figure = draw.canvas("Pairs stored", "Recall", yaxis_tickformat=".0%", yaxis_range=[-0.03, 1.03])
    for name, rows in draw.grouped(data).items():
        x, y, low, high = (draw.column(rows, key) for key in ("pairs", "accuracy", "low", "high"))
        draw.line(figure, name, x, y, low=low, high=high, name=_label(result, name))
    stored = draw.column(data, "pairs")
    draw.guide(figure, "Chance", [min(stored), max(stored)], [data[0]["chance"]] * 2)
    figure.update_layout(xaxis=ticks.binary(stored, "{:,}".format))
    first = result.config["mechanisms"][0]
    state, window = (table[name]["recall"]["value"] for name in (first, "window"))
    takeaway = (
        f"Of {pairs:,} pairs, “{theme.label(first)}” recalls {state:.0%}, "
        f"and a window of the same bytes {window:.0%}."
    )
    note = (
        f"Measured on one head of dimension {result.config['dim']} with random keys, as in the Memory tab. "
        "Bands are 95% intervals. Nothing but the pairs is written. "
        "A trained model has many heads and learns its keys."
    )
    return Chart(figure, takeaway, note, rows=data)


FIGURES = (
    Figure("verdict", "Which should I take?", verdict, wide=True),
    Figure("memory", "When does the cache stop fitting?", memory),
    Figure("recall", "What does the saving cost in recall?", recall),
    Figure("speed", "From which length is linear faster?", speed),
)
