"""The twins' scores: loss on held-out text, copying, and recall of a name."""

from functools import partial

from ...core.runs.result import Result, Row
from . import Chart, Figure, draw, theme, twins, words

_PARTS = {"repeated": "Repeated tokens", "others": "All other tokens"}
_PLAIN, _GATED = "elu", "elu_selective"


def won_back(losses: dict[str, float]) -> dict[str, float]:
    """The share of the gap from plain linear attention to softmax that each twin closes, if there is one."""
    if _PLAIN not in losses or "softmax" not in losses or (gap := losses[_PLAIN] - losses["softmax"]) <= 0:
        return {}
    return {name: (losses[_PLAIN] - x) / gap for name, x in losses.items() if name not in (_PLAIN, "softmax")}


def _won(result: Result, task: str) -> dict[str, float]:
    """The gap's two ends count even where they are not drawn."""
    rows = result.extra.get("whole", result.rows)
    return won_back({row["mechanism"]: row["score"] for row in rows if row["task"] == task})


def won(result: Result, task: str) -> Chart | None:
    rows = [row for row in result.rows if row["task"] == task]
    shares = {name: x for name, x in _won(result, task).items() if name in draw.grouped(rows)}
    if not shares:
        return None
    title = "Share of the gap from linear attention to softmax"
    labels = list(map(words.whole_percent, shares.values()))
    figure = twins.explained_bars(shares, labels, title, 1.15 * max(1, *shares.values()))
    mark = {"text": "Softmax", "textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}
    figure.add_shape(
        type="line", x0=1, x1=1, yref="paper", y0=0, y1=1, line_dash="dot", label=mark, layer="below"
    )
    kind = "words that need recall" if task == "repeated" else "words that need no recall"
    whole = words.listing([words.named(name) for name, share in shares.items() if share >= 1])
    who = "none of these" if not whole else "each of these" if min(shares.values()) >= 1 else f"only {whole}"
    found = words.contrast(shares, words.whole_percent)
    assert found is not None
    takeaway = words.lesson(
        found,
        "on {kind}, {who} can close the whole gap: {subject} wins back {high} of it, and {less} {low}.",
        "on {kind}, {more} wins back {high} of the gap.",
        kind=kind,
        who=who,
        subject="it" if whole == found.more else found.more,
    )
    which = "end" if task == "repeated" else "do not end"
    note = (
        f"The gap is in loss, on the {rows[0]['count']:,} held-out tokens that {which} a rare pair of tokens "
        "seen earlier in the context. Past 100% a twin does better than softmax. "
    )
    data = [
        row | {"won_back": round(shares[row["mechanism"]], 4)} for row in rows if row["mechanism"] in shares
    ]
    return Chart(figure, takeaway, note + twins.seeds_note(rows, None), rows=data)


def gap(result: Result) -> Chart | None:
    by_task = draw.grouped(result.rows, "task")
    if not (parts := {task: by_task[task] for task in _PARTS if task in by_task}):
        return None
    rows = [row for each in parts.values() for row in each]
    names = list(draw.grouped(rows))
    losses = {task: {row["mechanism"]: row["score"] for row in each} for task, each in parts.items()}
    shares = {task: {k: x for k, x in _won(result, task).items() if k in names} for task in parts}
    x = {"title": {"text": "Loss, nats (less is better)"}, "range": [0, 1.9 * max(draw.column(rows, "high"))]}
    figure = draw.facets([_PARTS[task] for task in parts], x, twins.names_axis(names), row_height=360)
    for index, (task, each) in enumerate(parts.items()):
        won = {name: f"<br>  wins back {words.whole_percent(share)}" for name, share in shares[task].items()}
        labels = [f"  {loss:.2f}{won.get(name, '')}" for name, loss in losses[task].items()]
        place = draw.facet(index)
        twins.bars(figure, losses[task], [""] * len(each), **place)
        figure.add_scatter(x=draw.column(each, "high"), text=labels, **_seeds(each), **place)
    counts = {task: each[0]["count"] for task, each in parts.items()}
    note = (
        f"{sum(counts.values()):,} held-out tokens, of which {counts.get('repeated', 0):,} are repeated: "
        "they end a rare pair of tokens that came earlier in the context. "
        + "The gap to win back is that from linear (elu+1) to softmax. " * any(shares.values())
        + twins.seeds_note(rows, "whiskers")
    )
    return Chart(figure, _gap_takeaway(losses, shares), note, rows=rows)


def _seeds(rows: list[Row]) -> dict[str, object]:
    """Whiskers from the worst seed back to the best. They carry the labels, which so stand clear of them."""
    spans = {"array": [0] * len(rows), "arrayminus": [row["high"] - row["low"] for row in rows]}
    return {
        "y": list(range(len(rows))),
        "error_x": {"symmetric": False, "color": theme.MUTED, "thickness": 1.5, **spans},
        "mode": "text",
        "textposition": "middle right",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _gap_takeaway(losses: dict[str, dict[str, float]], shares: dict[str, dict[str, float]]) -> str:
    task, first = next(iter(losses.items()))
    where, best = f"On {_PARTS[task].lower()}", min(first, key=first.__getitem__)
    if "softmax" not in first or len(first) == 1:
        return f"{where}, the least loss is that of {words.named(best)}: {first[best]:.2f} nats."
    level = [words.named(name) for name, x in first.items() if name != "softmax" and x <= first["softmax"]]
    who = f"only {words.listing(level)}" if level else "no twin here"
    who = "every twin here" if len(level) == len(first) - 1 else who
    lesson = f"{where}, {who} can match softmax."
    if len(shares) < 2 or not all(_GATED in each for each in shares.values()):
        return lesson
    repeated, others = (words.whole_percent(each[_GATED]) for each in shares.values())
    return f"{lesson} A gate wins back {repeated} of the gap there, and {others} on all other tokens."


def copying(result: Result) -> Chart:
    rows = draw.grouped(result.rows, "task")["copy"]
    note = f"Each of {rows[0]['count']} random strings is read twice, and the twin predicts the repeat. "
    figure = twins.curves(rows, "Random tokens to copy", "Share copied correctly")
    takeaway = twins.furthest(rows, "copying {:,} random tokens")
    return Chart(figure, takeaway, note + twins.seeds_note(rows), rows=rows)


def recall(result: Result) -> Chart:
    rows = draw.grouped(result.rows, "task")["name"]
    note = f"A name is given, prose follows, and it is asked for. The mean over {rows[0]['count']} names. "
    return Chart(
        twins.recall_curves(rows), twins.recall_takeaway(rows), note + twins.seeds_note(rows), rows=rows
    )


FIGURES = (
    Figure("gap", "What do a gate, the delta rule and a hybrid win back?", gap, wide=True),
    Figure("copy", "How much can each copy?", copying),
    Figure("recall", "From how far back does each recall a name?", recall),
    Figure("won", "What is won back where a word needs recall?", partial(won, task="repeated")),
    Figure("won-others", "And on all other words?", partial(won, task="others")),
)
