"""Reading facts as people type or save them: "key: value" lines, or two columns of a table.

Each guess is reported in `notes`, and any other line that is not a fact is refused by its number.
"""

import html
import re
from typing import Any, NamedTuple

from ...runs import InputError
from ...runs.textfile import tidied
from ...runs.units import shortened
from .rows import COLUMNS, Line, best_separators, clean, cut

MOST_FACTS, MOST_CHARACTERS = 5000, 500
_LONGEST_LINE, _MOST_ABOVE = 20_000, 6  # characters; rows that may stand above the facts
_UNSEEN = re.compile(r"\u200b|\x1b\[[\d;]{0,20}m")  # a space of no width, and a terminal's colours
_DECLARED = re.compile(
    r'"?(sep)=([\t;,|])"?[ \t,;]*|#(separator|html|tags|deck|notetype|columns|\w+ column):(.*)'
)
_ROLES = (("key", "value"), ("question", "answer"), ("term", "definition"), ("front", "back"))
_HEADINGS = re.compile(
    r"(?:key|value|question|answer|term|definition|front|back|word|meaning|translation|name|fact|prompt"
    r"|response|country|capital|city|item|description|subject|object|input|output|[kvqa]|col(?:umn)? ?\w)s?"
)
Columns = tuple[int, int] | None


class Fact(NamedTuple):
    line: int
    key: str
    value: str


class Facts(NamedTuple):
    facts: list[Fact]
    notes: list[str]  # how the text was read, as sentences


def parse(
    text: str, separator: str = "auto", header: str = "auto", columns: Columns = None, table: bool = False
) -> Facts:
    """`columns` of key and value count from 1. `table` is for a file that is named as a table."""
    lines, declared = _lines(text)
    named = (declared.get("separator") or declared.get("sep", "")).lower().replace("pipe", "bar")
    named = next((name for name, mark in COLUMNS.items() if named == mark), named)
    fitting = [separator] if separator != "auto" else [named] if named in (*COLUMNS, "colon") else None
    separator, *others = fitting or best_separators(lines, table)
    notes = [f"The lines could also be split at their {others[0]}."] if others else []
    rows = list(cut(lines, separator))
    joined = [row for row in rows if row.last > row.number]
    for row in joined:
        if "".join(lines[row.number - 1 : row.last]).count('"') % 2:
            raise InputError(f"line {row.number} opens a quote that it does not close")
    notes += [f"Quotes join lines {row.number} to {row.last} into one row." for row in joined[:3]]
    heading, rows = _below_heading(rows, header, notes)
    if heading is None and header == "auto" and separator in COLUMNS and not declared and rows:
        notes.append(f"Line {rows[0].number} was read as a fact; if it is a header, set header to yes.")
    places = _places(rows, heading, columns, declared, notes)
    facts = [_fact(row, places, separator, declared.get("html") == "true") for row in rows]
    facts = _paired(_unlisted(facts, notes) if separator not in COLUMNS else facts, notes)
    if not facts:
        raise InputError("there are no facts. Write one fact a line, such as “capital of Peru: Lima”")
    if len(facts) > MOST_FACTS:
        raise InputError(f"there are {len(facts):,} facts; the limit is {MOST_FACTS:,}")
    if len({fact.value for fact in facts}) < 2:
        raise InputError("give at least two facts with different values, or no read could go wrong")
    return Facts(facts, [f"Read {len(facts):,} facts, each split at its {separator}.", *notes])


def _lines(text: str) -> tuple[list[str], dict[str, str]]:
    """The lines, and what Excel's "sep=" or Anki's "#" lines declare above them. Those become blank."""
    lines = tidied(_UNSEEN.sub("", text)).split("\n")
    declared: dict[str, str] = {}
    if len(lines) > 4 * MOST_FACTS:
        raise InputError(f"the text has {len(lines):,} lines; the limit is {MOST_FACTS:,} facts")
    for i, line in enumerate(lines):
        if len(line) > _LONGEST_LINE:
            raise InputError(f"line {i + 1} has {len(line):,} characters; write one fact a line")
        if i == len(declared) and (match := _DECLARED.fullmatch(line)):
            declared[match[1] or match[3]], lines[i] = match[2] or match[4].strip(), ""
    return lines, declared


def _below_heading(rows: list[Line], header: str, notes: list[str]) -> tuple[Line | None, list[Line]]:
    """The header, if there is one, and the rows after it and after any titles."""
    top, start = rows[:_MOST_ABOVE], 0
    while start < len(top) - 1 and _is_title(rows, start):
        start += 1
    at = start if header == "yes" and rows else None
    if header == "auto":  # further down, only after a gap: "key: value" can also be a fact
        apart = [i for i in range(start + 1, len(top)) if rows[i].number > rows[i - 1].last + 1]
        at = next((i for i in [start, *apart] if i < len(rows) - 2 and _is_heading(rows[i])), None)
    start = start if at is None else at + 1
    for i, row in enumerate(rows[:start]):
        role = "the header" if i == at else "a title"
        notes.append(f"Line {row.number} ({_quote(row)}) was taken as {role}.")
    heading = None if at is None else rows[at]
    return heading, [row for row in rows[start:] if heading is None or row.cells != heading.cells]


def _is_title(rows: list[Line], i: int) -> bool:
    """One cell, or marked with #, or alone above a solid block."""
    row, rest = rows[i], rows[i + 1 :]
    solid = len(rest) > 2 and rest[-1].number - rest[0].number == len(rest) - 1
    apart = solid and rest[0].number > row.last + 1 and not _is_heading(row)
    return sum(map(bool, row.cells)) == 1 or row.cells[0].startswith("# ") or apart


def _is_heading(row: Line) -> bool:
    names = [cell.casefold() for cell in row.cells if cell]
    usual = len(names) > 1 and all(map(_HEADINGS.fullmatch, names))
    return usual or any(set(roles) <= set(names) for roles in _ROLES)


def _places(
    rows: list[Line], heading: Line | None, asked: Any, declared: dict[str, str], notes: list[str]
) -> list[int]:
    """The columns that may hold something: those of the key and the value, and then any to pass over."""
    used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell})
    names = [cell.casefold() for cell in heading.cells] if heading else []
    anki = {value for name, value in declared.items() if name.endswith(" column")}
    # A column with no name in the header is an index. Without any word on them, two columns must do.
    free = [i for i in used if str(i + 1) not in anki and names[i : i + 1] != [""]]
    roles = next((roles for roles in _ROLES if set(roles) <= set(names)), None)
    chosen = [place - 1 for place in asked] if asked else list(map(names.index, roles)) if roles else free[:2]
    if len(chosen) < 2:
        return [0, 1]
    others = [i for i in used if i not in chosen]
    passed = [i for i in others if asked or anki or (i < len(names) and (roles or i not in free))]
    if passed or chosen[0] > chosen[1]:
        notes.append(f"Keys are from column {chosen[0] + 1} and values from column {chosen[1] + 1}.")
    return chosen + passed


def _fact(row: Line, places: list[int], separator: str, markup: bool) -> Fact:
    where, filled = f"line {row.number} ({_quote(row)})", [i for i, cell in enumerate(row.cells) if cell]
    if set(filled) - set(places):
        raise InputError(
            f"{where} has {len(filled)} columns; choose the key and value columns, "
            f"or quote any cell that holds the {separator}"
        )
    key, value = (row.cells[i] if i in filled else "" for i in places[:2])
    if markup:
        key, value = (clean(html.unescape(_untagged(cell))) for cell in (key, value))
    if not key:
        raise InputError(f"{where} has no key")
    if not value and len(row.cells) > 1:
        raise InputError(f"{where} has no value; if it heads a section, take it out")
    if not value:
        raise InputError(f"{where} has no {separator} and value. Write one fact a line, such as “Peru: Lima”")
    if (longest := max(len(key), len(value))) > MOST_CHARACTERS:
        cause = f"line {row.number} has a cell of {longest:,} characters"
        raise InputError(f"{cause}; the limit is {MOST_CHARACTERS}")
    return Fact(row.number, key, value)


def _untagged(cell: str) -> str:
    return re.sub("<[^<>]*>", "", re.sub("<(?:br|/?div|/?p|/?li)\\b[^<>]*>", " ", cell))


def _unlisted(facts: list[Fact], notes: list[str]) -> list[Fact]:
    """Without the marks of a list. Numbers are marks only if they count the lines: "8. Mai" is a date."""
    marks = [re.match(r"(?:[-*•]|(\d{1,4})[.)]) (?=.)", fact.key) for fact in facts]
    numbers = [match and match[1] and int(match[1]) for match in marks]
    keys = [fact.key[match.end() :] if match else fact.key for fact, match in zip(facts, marks, strict=True)]
    if any(numbers):
        counted = numbers in (list(range(1, len(facts) + 1)), [1] * len(facts))
        if not counted or len(set(keys)) < len(keys):
            return facts
        notes.append("The numbers before the keys were taken as those of a list.")
    return [fact._replace(key=key) for fact, key in zip(facts, keys, strict=True)]


def _paired(facts: list[Fact], notes: list[str]) -> list[Fact]:
    keys = [fact.key.casefold() for fact in facts]
    if not facts or keys not in (list(roles) * (len(keys) // 2) for roles in (("q", "a"), *_ROLES)):
        return facts
    notes.append(f"Each “{facts[0].key}” line and the “{facts[1].key}” line after it make one fact.")
    return [Fact(q.line, q.value, a.value) for q, a in zip(facts[::2], facts[1::2], strict=True)]


def _quote(row: Line) -> str:
    text = ", ".join(filter(None, row.cells))
    return f"“{shortened(text, 40)}”"
