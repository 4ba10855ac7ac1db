"""Reading facts as people type or save them: "key: value" lines, or two columns.

Whatever is passed over (a title, a header) is reported in `notes`. Any other line that is not a fact is
refused by its number, so that nothing is dropped silently.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ...runs.errors import InputError

MOST_FACTS, MOST_CHARACTERS, _MOST_TITLES = 5000, 500, 5
COLUMNS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|"}
# Patterns that cut a line at their first match, the surer first: "10:30" and "https://" hold colons too.
_MARKS = {
    "colon": (r":\s|:$|：", r":(?!//)"),
    "equals": (r"\s=\s", "="),
    "arrow": (r"\s*(?:->|=>|→)",),
    "dash": (r"\s[-–—]\s",),
}
SEPARATORS = (*_MARKS, *COLUMNS)
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_RULE = re.compile(r"[\s,;|:=_-]*|```\w*")  # an empty row, a line under a heading, or a Markdown fence
_UNSEEN = re.compile(r"[\ufeff\u200b]|\x1b\[[\d;]*m")  # marks, and a terminal's colours
_ROLES = (("key", "value"), ("question", "answer"), ("term", "definition"), ("front", "back"))
_HEADINGS = re.compile(
    r"(?:key|value|question|answer|term|definition|front|back|word|meaning|translation|name|fact|prompt"
    r"|response|country|capital|city|item|description|subject|object|input|output|[kvqa]|col(?:umn)? ?\w)s?"
)
_NUMBER = re.compile(r"[-+−]?[\d.,\s]*\d%?")


class Fact(NamedTuple):
    line: int
    key: str
    value: str


@dataclass(frozen=True)
class Facts:
    facts: list[Fact]
    notes: list[str]  # how the text was read, as sentences


class _Row(NamedTuple):
    line: int
    cells: list[str]
    broken: bool = False  # its quotes do not close

    @property
    def whole(self) -> bool:
        return len(self.cells) == 2 and all(self.cells)


def parse(text: str, separator: str = "auto", header: str = "auto", columns_first: bool = False) -> Facts:
    """`columns_first` settles a tie between "a: b" and "a,b" for a file that is named as a table."""
    text = unicodedata.normalize("NFC", re.sub("\r\n?", "\n", _UNSEEN.sub("", text)))
    if declared := re.match(r'"?sep=([\t;,|])"?[ \t,;]*(?=\n)', text):  # Excel's hint
        text = text[declared.end() :]
        if separator == "auto":
            separator = next(name for name, mark in COLUMNS.items() if mark == declared[1])
    if (lines := text.count("\n")) > 4 * MOST_FACTS:
        raise InputError(f"the text has {lines:,} lines; the limit is {MOST_FACTS:,} facts")
    name, rows = _best_reading(text, separator, columns_first)
    if not any(row.whole for row in rows):
        name = "colon" if separator == "auto" and all(len(row.cells) < 2 for row in rows) else name
        odd = max(rows, key=lambda row: len(row.cells), default=None)
        where = f"line {odd.line} {_fault(odd, name)}" if odd else "there are no facts"
        raise InputError(f"{where}. Write one fact a line, such as “capital of Peru: Lima”")
    start, notes = _preamble(rows, header)
    repeated = rows[start - 1].cells if start and rows[start - 1].whole else None
    facts = [_fact(row, name) for row in rows[start:] if row.cells != repeated]
    if len(facts) > MOST_FACTS:
        raise InputError(f"there are {len(facts):,} facts; the limit is {MOST_FACTS:,}")
    if len({fact.value for fact in facts}) < 2:
        raise InputError("give at least two facts with different values, or no read could go wrong")
    return Facts(facts, [f"Read {len(facts):,} facts, each split at its {name}.", *notes])


def _best_reading(text: str, separator: str, columns_first: bool) -> tuple[str, list[_Row]]:
    """The separator that makes the most lines into two cells. A tie goes to the less common mark."""
    order = ["tab", "colon", "arrow", "bar", "semicolon", "equals", "comma", "dash"]
    if columns_first:
        order.sort(key=lambda name: name not in COLUMNS)
    sure, unsure = [], []
    for name in order if separator == "auto" else [separator]:
        if name in COLUMNS:
            sure.append((name, _by_name(_trimmed(list(_columns(text, COLUMNS[name]))))))
        else:
            sure.append((name, list(_lines(text, _MARKS[name][:1]))))
            unsure += [(name, list(_lines(text, _MARKS[name])))] if len(_MARKS[name]) > 1 else []
    return max(sure + unsure, key=lambda reading: _fit(reading[1]))


def _fit(rows: list[_Row]) -> float:
    # A row of three columns counts too, so that such a table is refused as one.
    return sum(row.whole + 0.9 * (len(row.cells) > 2) for row in rows)


def _clean(cell: str) -> str:
    return " ".join(cell.split())


def _lines(text: str, patterns: tuple[str, ...]) -> Iterator[_Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not _RULE.fullmatch(line):
            line = _BULLET.sub("", _clean(line))
            pattern = next((each for each in patterns if re.search(each, line)), patterns[0])
            yield _Row(number, [_unquoted(cell.strip()) for cell in re.split(pattern, line, maxsplit=1)])


def _unquoted(cell: str) -> str:
    return cell[1:-1] if re.fullmatch('"[^"]+"', cell) else cell


def _columns(text: str, mark: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)
    lines, line = text.split("\n"), 1
    try:
        for cells in reader:
            source = "\n".join(lines[line - 1 : reader.line_num])
            # An open quote swallows the lines after it, separators and all.
            broken = any("\n" in cell for cell in cells) and source.count('"') % 2 == 1
            if not _RULE.fullmatch(source.replace('"', "")):
                yield _Row(line, [_clean(cell) for cell in cells], broken)
            line = reader.line_num + 1
    except csv.Error:
        yield _Row(line, [], broken=True)


def _trimmed(rows: list[_Row]) -> list[_Row]:
    """The rows without the empty columns that a spreadsheet, or a Markdown table, leaves at either side."""
    table = [row.cells for row in rows if sum(map(bool, row.cells)) > 1]
    margin = min((next(i for i, cell in enumerate(cells) if cell) for cells in table), default=0)
    trimmed = []
    for row in rows:
        cells = row.cells if any(row.cells[:margin]) else row.cells[margin:]
        last = max((i for i, cell in enumerate(cells) if cell), default=-1)
        trimmed.append(row._replace(cells=cells[: last + 1]))
    return [row for row in trimmed if row.cells or row.broken]


def _by_name(rows: list[_Row]) -> list[_Row]:
    """If a header says which columns hold the key and the value, just those, in that order."""
    for (i, header), roles in product(enumerate(rows[: _MOST_TITLES + 1]), _ROLES):
        names = [cell.casefold() for cell in header.cells]
        if all(role in names for role in roles):
            places = [names.index(role) for role in roles]
            # A row wider than its header is left whole, to be refused.
            return rows[:i] + [
                row._replace(cells=[(row.cells + [""] * len(names))[place] for place in places])
                if len(row.cells) <= len(names)
                else row
                for row in rows[i:]
            ]
    return rows


def _preamble(rows: list[_Row], header: str) -> tuple[int, list[str]]:
    """How many rows stand before the facts, and a note for each."""
    titles = 0
    while titles < _MOST_TITLES and sum(map(bool, rows[titles].cells)) == 1 and not rows[titles].broken:
        titles += 1
    heading = titles if header == "yes" else None
    if header == "auto":
        heading = next(
            (i for i in range(min(len(rows), _MOST_TITLES + 1)) if _is_heading(rows, i, titles)), None
        )
        if heading is None and _stands_apart(rows[titles:]):
            titles += 1
    start = titles if heading is None else heading + 1
    kinds = ["the header" if i == heading else "a title" for i in range(start)]
    notes = [
        f"Line {row.line} ({_quote(row)}) was taken as {kind}."
        for row, kind in zip(rows, kinds, strict=False)
    ]
    return start, notes


def _is_heading(rows: list[_Row], i: int, titles: int) -> bool:
    row, rest = rows[i], rows[i + 1 :]
    if not row.whole or len(rest) < 2:
        return False
    named = all(_HEADINGS.fullmatch(cell.casefold()) for cell in row.cells)
    if i != titles:
        # Further down, only after lines that could not be taken for a run of facts.
        return named and (row.line > rows[i - 1].line + 1 or not all(each.whole for each in rows[titles:i]))
    numbers = len(rest) >= 3 and all(each.whole and _NUMBER.fullmatch(each.cells[1]) for each in rest)
    return named or (numbers and not any(map(str.isdigit, row.cells[1])))


def _stands_apart(rows: list[_Row]) -> bool:
    """Whether the first row is a title that holds a separator: so named, or alone above a solid block."""
    first, *rest = rows
    if not first.cells or len(rest) < 2:
        return False
    solid = rest[-1].line - rest[0].line == len(rest) - 1
    return first.cells[0].startswith("# ") or (solid and len(rest) > 2 and rest[0].line > first.line + 1)


def _fact(row: _Row, separator: str) -> Fact:
    if not row.whole or row.broken:
        raise InputError(f"line {row.line} {_fault(row, separator)}")
    if (longest := max(map(len, row.cells))) > MOST_CHARACTERS:
        raise InputError(
            f"line {row.line} has a cell of {longest:,} characters; the limit is {MOST_CHARACTERS}"
        )
    return Fact(row.line, *row.cells)


def _fault(row: _Row, separator: str) -> str:
    if row.broken:
        return "opens a quote that it does not close"
    if len(row.cells) > 2:
        return f"({_quote(row)}) has {len(row.cells)} columns; " + (
            f"keep two, head two of them key and value, or quote any cell that holds the {separator}"
        )
    if len(row.cells) == 2 and not row.cells[0]:
        return f"({_quote(row)}) has no key"
    return f"({_quote(row)}) has no {separator} and value after its key"


def _quote(row: _Row) -> str:
    text = ", ".join(filter(None, row.cells))
    return f"“{text if len(text) <= 40 else text[:39] + '…'}”"
