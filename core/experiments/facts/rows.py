"""Cutting a text of facts into rows of cells, at the separator that suits it best."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...runs import InputError

COLUMNS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|"}
# A line is cut once, at the first of these patterns that it has: "10:30" and "https://" hold colons too.
_MARKS = {
    "colon": (r":\s|:$|：", r":(?!//)"),
    "equals": (r"\s=\s", "="),
    "arrow": ("->|=>|→",),
    "dash": (r"\s[-–—]\s",),
}
SEPARATORS = (*_MARKS, *COLUMNS)
_RAREST_FIRST = ("tab", "colon", "arrow", "bar", "semicolon", "equals", "comma", "dash")
# Where a mark is more likely part of the text: in a number or a time, or as punctuation.
_INSIDE = {"comma": r"\d,\d|, ", "semicolon": "; ", "colon": r"^(?!.*(?::\s|:$|：))"}
_EMPTY = re.compile(r"[\s,;|:=_\"-]*|```\w*")  # an empty row, a line under a heading, or a Markdown fence
MOST_COLUMNS = 1000
_SAMPLE = 200  # lines from which the separator is chosen


class Line(NamedTuple):
    number: int
    cells: list[str]
    last: int  # later than `number` if a quoted cell runs over several lines


def cut(lines: list[str], separator: str) -> Iterator[Line]:
    if separator not in COLUMNS:
        for number, line in enumerate(lines, start=1):
            if not _EMPTY.fullmatch(line):
                marks = _MARKS[separator]
                cells = re.split(next((m for m in marks if re.search(m, line)), marks[0]), line, maxsplit=1)
                yield Line(number, [re.sub('^"([^"]+)"$', r"\1", clean(cell)) for cell in cells], number)
        return
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=COLUMNS[separator], skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if len(cells) > MOST_COLUMNS:
                raise InputError(f"line {number} has {len(cells):,} columns; the limit is {MOST_COLUMNS:,}")
            if not _EMPTY.fullmatch("".join(cells)):
                yield Line(number, list(map(clean, cells)), reader.line_num)
            number = reader.line_num + 1
    except csv.Error:  # a cell past csv's own limit
        raise InputError(f"line {number} opens a quote that it does not close") from None


def best_separators(lines: list[str], columns_first: bool) -> list[str]:
    """Those that cut the most lines, the likeliest first."""
    sample = [line[:600] for line in lines if line.strip()][:_SAMPLE]
    cuts = {name: sum(sum(map(bool, row.cells)) > 1 for row in cut(sample, name)) for name in _RAREST_FIRST}

    def doubt(name: str) -> tuple[bool, bool]:
        inside = name in _INSIDE and 2 * sum(bool(re.search(_INSIDE[name], x)) for x in sample) > cuts[name]
        return columns_first and name not in COLUMNS, inside

    most = max(cuts.values())
    return sorted((name for name in cuts if cuts[name] == most), key=doubt) if most else ["colon"]


def clean(cell: str) -> str:
    return " ".join(cell.split())
