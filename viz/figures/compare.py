"""One text through the twins: who remembers a word, where each one loses, and what it keeps to do so."""

from statistics import fmean

import plotly.graph_objects as go

from ...core.runs import Result, Row, units
from ...core.sequences.labels import added_text
from . import Chart, Figure, claims, draw, strip, theme, twins, words
from .glossary import GLOSSES

_FULL_SHADE = 5.0  # nats; the same for every twin and text, so that they can be compared
_RECALLED = 0.05  # below this chance, no twin is said to remember


def _column(result: Result, key: str) -> dict[str, float]:
    return {row["mechanism"]: row[key] for row in result.extra["twins"]}


def _asked(result: Result) -> str:
    asked = result.extra["asked"]
    return "the token " * (not asked["whole"]) + words.quoted(words.token(asked["text"]))


def _readers(result: Result) -> dict[str, Row]:
    """The twins that know the word's script. To others, it starts with a byte that many letters share."""
    return {row["mechanism"]: row for row in result.extra["twins"] if row["knows_script"]}


def _verdict(result: Result) -> str:
    extra, asked, whole = result.extra, _asked(result), result.extra["asked"]["whole"]
    if not (rows := _readers(result)):
        return f"These twins never learned the script of {asked}, so their guesses say nothing about memory."
    chances = {name: row["probability"] for name, row in rows.items()}
    most = max(chances.values())
    bound = f"none gives it more than {words.percent(max(most, 0.001))}"
    if whole and not extra["asked"]["seen"]:
        return f"The word {asked} is new in this text, so a twin can only guess it: {bound}."
    if whole and not claims.reaches(most, _RECALLED, words.percent):
        return f"The word {asked} came before, but every twin here would be surprised by it: {bound}."
    found = claims.contrast(chances, words.percent)
    assert found is not None
    # A common word is likely anyway.
    winner = rows[found.keys[0]]
    recalled = whole and claims.greater(winner["probability"], max(_RECALLED, 4 * winner["unaided"]))
    return claims.lesson(
        found,
        "{more} remembers {asked} better than {less}: {numbers}."
        if recalled
        else "{more} gives {asked} a higher chance than {less}: {numbers}.",
        "{more} gives {asked} a chance of {high}.",
        everyone="all of these" if len(rows) == len(extra["twins"]) else "those that know its script",
        asked=asked,
    )


def _ending(result: Result) -> str:
    before = result.extra["tokens"][: result.extra["view"]["chosen"]]
    text = words.running("".join(map(added_text, before))).strip()
    return words.quoted(f"{'…' * (len(text) > 170)}{text[-170:]} …")


def _explained_bars(values: dict[str, float], labels: list[str], x: str, end: float) -> go.Figure:
    """Bars under their twins' names and what those mean. That takes no width, so it also suits a phone."""
    yaxis = {"visible": False, "range": [len(values) - 0.7, -0.75]}
    xaxis = {"tickformat": ".0%", "range": [0, end], "showgrid": False}
    figure = draw.canvas(x, xaxis=xaxis, yaxis=yaxis, height=80 + 52 * len(values))
    twins.bars(figure, values, labels, width=0.4)
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "showarrow": False}
    figure.layout.annotations = [dict(place, text=_explained(x), y=i - 0.17) for i, x in enumerate(values)]
    return figure


def _explained(name: str) -> str:
    label = f"<b>{theme.escape(theme.label(name))}</b>"
    return f"{label}: {GLOSSES[name]}" if name in GLOSSES else label


def remembers(result: Result) -> Chart:
    view, chances = result.extra["view"], _column(result, "probability")
    title = f"Probability given to {theme.escape(_asked(result))}"
    labels = [words.percent(p) for p in chances.values()]
    figure = _explained_bars(chances, labels, title, 1.2 * max(0.05, *chances.values()))
    note = f"The text ends {_ending(result)}. {_history(result)} "
    note += f"{view['added']:,} tokens of prose were put in. " * (view["added"] > 0)
    note += words.cut_notice(result) + "One text proves little; the curves average many names."
    return Chart(figure, _verdict(result), note, rows=result.extra["twins"])


def _history(result: Result) -> str:
    back, asked = result.extra["view"]["distance"], result.extra["asked"]
    if not asked["whole"]:
        return "This result scored one token, which may only start a word; run it again for all of it."
    came = (
        f"The word last came {units.counted(back, 'token')} earlier." if back else "It has not come before."
    )
    strangers = [words.named(row["mechanism"]) for row in result.extra["twins"] if not row["knows_script"]]
    unread = f" Its letters are only bytes to {words.listing(strangers)}." * bool(strangers)
    return came + f" Its chance is that of all its {asked['length']} tokens." * (asked["length"] > 1) + unread


def distance(result: Result) -> Chart | None:
    if not (rows := result.extra["recall"]):
        return None
    (figure, takeaway), back = twins.recall(rows, mode="lines"), result.extra["view"]["distance"]
    marks = {name: row["first_token"] for name, row in _readers(result).items() if back}
    for name, chance in marks.items():
        look = theme.look(name)
        marker = {"color": look.colour, "symbol": look.marker, "size": 12}
        draw.line(figure, name, [back], [chance], mode="markers", marker=marker, showlegend=False)
    note = f"Lines are recorded, over {rows[0]['count']} names in other sentences. "
    marked = f" The marks are for the start of {_asked(result)} in this text." * bool(marks)
    note += twins.seeds_note(rows) + marked
    return Chart(figure, takeaway, note, rows=rows)


def loss(result: Result) -> Chart:
    by_twin = draw.grouped(result.extra.get("whole", result.rows))  # any twin can shade, drawn or not
    chosen = result.extra["view"]["chosen"]
    others = [name for name in by_twin if name != "softmax"] or ["softmax"]
    name = result.config["shade"] if result.config["shade"] in others else others[0]
    rows, against = by_twin[name], by_twin.get("softmax") if name != "softmax" else None
    extra = [row["loss"] - (against[t]["loss"] if against else 0) for t, row in enumerate(rows)]
    tokens = [
        strip.Token(t, row["token"], max(-1, min(1, -x / _FULL_SHADE)), f"{x:+.2f} nats", _mark(row))
        for t, (row, x) in enumerate(zip(rows, extra, strict=True))
    ]
    strips = [strip.Strip(name, theme.label(name) + " against softmax" * bool(against), tokens)]
    shading = "Orange is worse than softmax, and blue better" if against else "Orange is its loss"
    note = (
        f"{words.cut_notice(result)}Loss is surprise: minus the log of a token's probability. {shading}; the "
        f"shade is full at {_FULL_SHADE:g} nats. An underlined token is repeated: it ends a rare pair of "
        "tokens that came earlier. Click a word to ask about it."
    )
    takeaway = _where(name, rows, extra, bool(against))
    return Chart(strip.picture(strips, chosen), takeaway, note, strip.buttons(strips, "token", chosen))


def _mark(row: Row) -> str:
    return "repeated" if row["repeated"] else ""


def _where(name: str, rows: list[Row], extra: list[float], against: bool) -> str:
    repeated = [x for x, row in zip(extra, rows, strict=True) if row["repeated"]]
    others = [x for x, row in zip(extra, rows, strict=True) if not row["repeated"]]
    what = f"The loss of {words.named(name)}{' over softmax' * against}"
    if not repeated:
        return f"No rare pair of tokens repeats here. {what} is {fmean(others):.2f} nats a token."
    again, rest = fmean(repeated), fmean(others)
    size = "larger" if claims.greater(again, rest, "{:.2f}".format) else "no larger"
    return f"{what} is {size} on repeated tokens: {again:.2f} nats each, against {rest:.2f} on the others."


def cost(result: Result) -> Chart:
    kept, length = _column(result, "bytes"), len(result.extra["tokens"]) + result.extra["view"]["added"]
    figure = draw.canvas(
        f"KiB kept after {units.counted(length, 'token')}",
        xaxis_range=[0, 1.4 * max(kept.values()) / 1024],
        yaxis=twins.names_axis(list(kept)),
        height=90 + 30 * len(kept),
    )
    twins.bars(figure, {name: x / 1024 for name, x in kept.items()}, [units.size(x) for x in kept.values()])
    takeaway = claims.lesson(
        claims.contrast(kept, units.size),
        "at this length {more} keeps more bytes than {less}: {numbers}.",
        "at this length {more} keeps {high}.",
    )
    note = (
        "A KV cache grows with every token and a state does not, so on a short text the state is the larger. "
        "Calculated for all layers, with a 16-bit cache and a 32-bit state."
    )
    return Chart(figure, takeaway, note, rows=result.extra["twins"])


FIGURES = (
    Figure("remembers", "Who remembers?", remembers),
    Figure("distance", "From how far back?", distance),
    Figure("loss", "Where is the loss?", loss, wide=True),
    Figure("cost", "What does it cost?", cost, wide=True),
)
