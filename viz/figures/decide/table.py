"""Decide's table, in which every number says whether it was measured or calculated."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from html import escape
from typing import Any

from ....core.runs import Result, Row, units
from .. import Cell, Chart, draw, theme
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


def stamped(result: Result, shape: str, chart: Chart) -> Chart:
    """Every figure's small print, and each row of its CSV, begins with the shape, context and batch."""
    at = {"shape": shape, "context": result.config["context"], "batch": result.config["batch"]}
    note = "{shape}. Context {context:,}, batch {batch:,}. ".format(**at) + chart.note
    return replace(chart, note=note, rows=[at | row for row in chart.rows or ()])


def hovering(texts: Iterable[str]) -> dict[str, Any]:
    return {"hovertext": list(map(theme.escape, texts)), "hoverinfo": "text+name"}


def kept_along(name: str, lengths: list[int], sizes: list[int], **more: str) -> tuple[list[Row], Row]:
    """Bytes against length, as rows for a CSV and as a line's hover."""
    points = list(zip(lengths, sizes, strict=True))
    rows = [{"mechanism": name, **more, "length": n, "bytes": x, "basis": "calculated"} for n, x in points]
    return rows, hovering(f"{units.size(x)} at {n:,} tokens" for n, x in points)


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


def tabled(lines: Mapping[Cell, dict[str, Row]], columns: Mapping[str, str], budget: int) -> list[list[Cell]]:
    """`lines` go by their heading, and `columns` give each quantity's."""
    body = ([first, *(_cell(rows.get(name), budget) for name in columns)] for first, rows in lines.items())
    return [[Cell(""), *map(Cell, columns.values())], *body]


def _cell(row: Row | None, budget: int) -> Cell:
    if row is None:
        return Cell("–", html='<span class="none">–</span>')
    value = f'<b title="{escape(row["detail"])}">{spelled(row) if row["basis"] else "Not timed"}</b>'
    if row["basis"] is None:
        return Cell("Not timed", html=value)
    over = row["quantity"] == "bytes" and row["value"] > budget
    how = '<span class="over">over budget</span>' * over
    how += f'<small class="basis {escape(row["basis"])}">{escape(basis(row))}</small>'
    small, colour = "over budget; " * over + basis(row), theme.BAD if over else None
    return Cell(spelled(row), small, colour, f"{value} {how}")
