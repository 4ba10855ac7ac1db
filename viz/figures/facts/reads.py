"""The table of reads, and the account of one of them."""

import html
import json
import math

from ....core.runs import Result, Row, units
from ....core.runs.units import shortened
from .. import Cell, Chart, draw, theme, ticks
from ..claims import contrast, greater, lesson
from ..words import isolated, named, quoted

_MOST_SHOWN = 300
_ENCODINGS = {
    "phrase": "Each key and each value becomes a random vector, seeded by a hash of its text",
    "words": "Each value, and each word of a key, becomes a random vector seeded by a hash of its text, "
    "and a key is the sum of its words",
}


def _cell(row: Row, chosen: Row) -> Cell:
    target = html.escape(json.dumps({"read": row["fact"], "read_from": row["mechanism"]}))
    pressed = (row["fact"], row["mechanism"]) == (chosen["fact"], chosen["mechanism"])
    label = html.escape(f"{row['key']}, {theme.label(row['mechanism'])}: {row['answer']}")
    kind, colour = ("right", theme.GOOD) if row["correct"] else ("wrong", theme.BAD)
    text = "✓" if row["correct"] else f"✗ {isolated(shortened(row['answer'], 20))}"
    button = (
        f'<button type="button" class="{kind}" data-set="{target}" aria-pressed="{str(pressed).lower()}" '
        f'tabindex="{0 if pressed else -1}" aria-label="{label}, {kind}">{html.escape(text)}</button>'
    )
    return Cell(text, colour=colour, html=button)


def heading(fact: Row) -> Cell:
    key, value = (f"<bdi>{html.escape(fact[part])}</bdi>" for part in ("key", "value"))
    replaces = f" <small>replaces line {int(line)}</small>" if (line := fact.get("replaces_line")) else ""
    return Cell(fact_label(fact), html=f"{key}: <b>{value}</b>{replaces}")


def fact_label(fact: Row, key: int = 30, value: int = 20) -> str:
    return f"{isolated(shortened(fact['key'], key))}: {isolated(shortened(fact['value'], value))}"


def table(result: Result) -> Chart:
    mechanisms, chosen = draw.grouped(result.rows), result.extra["read"]
    facts = list(draw.grouped(result.rows, "fact").values())
    stride = math.ceil(len(facts) / _MOST_SHOWN)
    shown = [rows for i, rows in enumerate(facts) if i % stride == 0 or rows[0]["fact"] == chosen["fact"]]
    right = {name: sum(draw.column(rows, "correct")) for name, rows in mechanisms.items()}
    sizes = {x: units.size(rows[0]["state_bytes"]).replace(" ", "\u00a0") for x, rows in mechanisms.items()}
    cells = [[Cell("Fact"), *(Cell(theme.label(x), f"{right[x]:,} right, {sizes[x]}") for x in mechanisms)]]
    cells += [[heading(rows[0]), *(_cell(row, chosen) for row in rows)] for rows in shown]
    takeaway = lesson(
        contrast(right, "{:,}".format),
        "{more} brings back more of the facts than {less}: {numbers}.",
        "{more} brings back {high} of the {facts}.",
        facts=units.counted(len(facts), "fact"),
    )
    notes = [
        f"{units.counted(len(facts), 'fact')}, at head dimension {result.rows[0]['dim']}.",
        "Click a read to see why it went that way.",
        *[f"The table shows one fact in {stride}; the counts and the CSV cover them all."] * (stride > 1),
        *result.extra["notes"],
        f"{_ENCODINGS[result.config['encoding']]}; meaning plays no part.",
        f"A read returns the best match among your {result.extra['values']:,} values.",
    ]
    return Chart(None, takeaway, " ".join(notes), table=cells)


def leaks(result: Result) -> Chart | None:
    if (read := result.extra["read"])["mechanism"] not in draw.grouped(result.rows):
        return None
    own, others, rest = read["own"], read["leaks"], read["rest"]
    parts = [own, *others]
    labels = [theme.escape(fact_label(part, 22, 14)) for part in parts]
    details = [f"line {int(part['line'])}, weight {part['weight']:.3g}" for part in parts]
    pushes = draw.column(parts, "push")
    labels[0] = f"<b>{labels[0]}</b>"
    if rest["facts"]:
        labels.append(f"the other {rest['facts']:,} together")
        details.append("net")
        pushes.append(rest["push"])
    value, rival = shortened(read["value"], 40), shortened(read["rival"], 40)
    axis = theme.escape(f"← {isolated(shortened(value, 14))}   ·   {isolated(shortened(rival, 14))} →")
    figure = draw.canvas(axis, showlegend=False, height=120 + 32 * len(labels), yaxis=ticks.listed(labels))
    figure.update_xaxes(zeroline=True, zerolinecolor=theme.MUTED)
    colours = [theme.BAD if push > 0 else theme.GOOD for push in pushes]
    hover = "%{x:.3g} (%{hovertext})<extra></extra>"
    draw.lying(figure, pushes, colours, hovertext=details, hovertemplate=hover)
    pushes = [each["push"] for each in (read["own"], *read["leaks"], read["rest"])]
    whole = abs(sum(pushes) - read["rival_score"] + read["score"]) <= 0.01 * sum(map(abs, pushes)) + 1e-6
    note = (
        f"Each bar is one fact's part in the score of {quoted(rival)} ({read['rival_score']:.4g}) minus that "
        f"of {quoted(value)} ({read['score']:.4g}). This read is {'a' if whole else 'no'} weighted sum of "
        f"the stored values, so the bars {'' if whole else 'do not '}add up to that gap."
    )
    rows = [{"mechanism": read["mechanism"], **part} for part in parts]
    return Chart(figure, _account(read, value, rival), note, rows=rows)


def _account(read: Row, value: str, rival: str) -> str:
    asked = f"Asked for {quoted(shortened(read['key'], 60))}, {named(read['mechanism'])} returned"
    if read["correct"]:
        return f"{asked} {quoted(value)}, which is right. The runner-up was {quoted(rival)}."
    said = f"{asked} {quoted(rival)}, not {quoted(value)}."
    if read["own"]["weight"] == 0:
        return f"{said} That fact had been dropped altogether."
    if not read["leaks"] or not greater(read["leaks"][0]["push"], max(0, read["own"]["push"])):
        return f"{said} No other fact pushed towards that more than the fact itself did."
    return f"{said} The largest leak came from “{fact_label(read['leaks'][0], 40, 40)}”."
