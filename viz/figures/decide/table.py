"""Decide's table, in which every number says whether it was measured or calculated."""

from collections.abc import Mapping
from html import escape

from ....core.runs import units
from ....core.runs.result import Result, Row
from .. import Cell, draw, theme
from ..throughput.race import times

Table = dict[str, dict[str, Row]]  # by mechanism, then by quantity
MEMORY = {
    "bytes": "Cache and state",
    "longest": "Longest context in budget",
    "sequences": "Sequences in budget",
}
RECALL = "Recall at this context was not measured; the twins' curves show what a smaller memory costs."


def table_of(result: Result) -> Table:
    return {name: {row["quantity"]: row for row in rows} for name, rows in draw.grouped(result.rows).items()}


def budget_of(result: Result) -> int:
    return int(result.config["budget"] * 2**30)


def setting(result: Result, shape: str) -> str:
    """The small print that every figure starts with."""
    return f"{shape}. Context {result.config['context']:,}, batch {result.config['batch']:,}. "


def stamped(result: Result, shape: str, rows: list[Row]) -> list[Row]:
    """The same for a CSV."""
    return [
        {"shape": shape, **{key: result.config[key] for key in ("context", "batch")}, **row} for row in rows
    ]


def basis(row: Row) -> str:
    return f"{row['basis']}: extrapolated" if "extrapolated" in row["detail"] else row["basis"]


def spelled(row: Row) -> str:
    value = row["value"]
    match row["quantity"]:
        case "bytes":
            return units.size(value)
        case "longest":
            return "No limit" if value is None else f"{value:,}"
        case "crossover":
            return f"{'≤' if row['detail'].startswith('or less') else '≈'} {value:,} tokens"
        case "speedup":
            return f"{times(value)} softmax"
        case "decode":
            return units.duration(value)
    return f"{value:,}"


def markup(lines: Mapping[tuple[str, str], dict[str, Row]], columns: Mapping[str, str], budget: int) -> str:
    """`lines` go by their label and the small print under it, and `columns` are headings by quantity."""
    head = "".join(f'<th scope="col">{escape(text)}</th>' for text in columns.values())
    body = "".join(
        f'<tr><th scope="row">{escape(label)}<small>{escape(small)}</small></th>'
        + "".join(_cell(rows.get(quantity), heading, budget) for quantity, heading in columns.items())
        + "</tr>"
        for (label, small), rows in lines.items()
    )
    parts = f"<thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<table class="verdict">{parts}</table>'


def cells(
    lines: Mapping[tuple[str, str], dict[str, Row]], columns: Mapping[str, str], budget: int
) -> list[list[Cell]]:
    """The same table for a picture."""

    def cell(row: Row | None) -> Cell:
        if row is None or row["basis"] is None:
            return Cell("–" if row is None else "Not timed")
        over = _over(row, budget)
        return Cell(spelled(row), "over budget; " * over + basis(row), theme.BAD if over else None)

    body = ([Cell(*label), *(cell(rows.get(name)) for name in columns)] for label, rows in lines.items())
    return [[Cell(""), *map(Cell, columns.values())], *body]


def _over(row: Row, budget: int) -> bool:
    return row["quantity"] == "bytes" and row["value"] > budget


def _cell(row: Row | None, heading: str, budget: int) -> str:
    start = f'<td data-heading="{escape(heading)}"'
    if row is None:
        return f'{start} class="none">–</td>'
    if row["basis"] is None:
        return f'{start} title="{escape(row["detail"])}"><b>Not timed</b></td>'
    over = '<span class="over">over budget</span>' * _over(row, budget)
    how = f'<small class="basis {escape(row["basis"])}">{escape(basis(row))}</small>'
    return f'{start} title="{escape(row["detail"])}"><b>{escape(spelled(row))}</b> {over}{how}</td>'
