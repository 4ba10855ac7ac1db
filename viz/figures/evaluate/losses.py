"""The twins' loss on held-out text, and the share of the gap to softmax that each wins back."""

from collections.abc import Sequence

from ....core.runs import Result, Row
from .. import Chart, claims, draw, twins, words

_PARTS = {"repeated": "Repeated tokens", "others": "All other tokens"}
_PLAIN = "elu"
_spell = "{:.2f}".format


def won_back(losses: dict[str, float]) -> dict[str, float]:
    """The share of the gap from plain linear attention to softmax that each twin closes, if there is one."""
    if _PLAIN not in losses or "softmax" not in losses or (gap := losses[_PLAIN] - losses["softmax"]) <= 0:
        return {}
    return {name: (losses[_PLAIN] - x) / gap for name, x in losses.items() if name not in (_PLAIN, "softmax")}


def _with_shares(result: Result, task: str) -> list[Row]:
    """The gap's ends count even where they are not drawn. A seed's twins saw the same batches."""
    seeds = draw.grouped(result.extra["by_seed"], "seed").values()
    every = [
        won_back({row["mechanism"]: row["score"] for row in rows if row["task"] == task})
        for rows in (result.extra.get("whole", result.rows), *seeds)
    ]
    found = []
    for row in draw.grouped(result.rows, "task").get(task, ()):
        shares = [round(each[row["mechanism"]], 4) for each in every if row["mechanism"] in each]
        won = {"won_back": shares[0], "won_low": min(shares), "won_high": max(shares)} if shares else {}
        found.append(row | won if row["mechanism"] in every[0] else row)
    return found


def gap(result: Result, tasks: Sequence[str] = tuple(_PARTS)) -> Chart | None:
    if not (parts := {task: rows for task in tasks if (rows := _with_shares(result, task))}):
        return None
    rows = [row for each in parts.values() for row in each]
    names = list(draw.grouped(rows))
    x = {"title": {"text": "Loss, nats (less is better)"}, "range": [0, 1.9 * max(draw.column(rows, "high"))]}
    titles, height = [_PARTS[task] for task in parts], max(360, 90 + 34 * len(names))
    figure = draw.facets(titles, x, twins.names_axis(names), row_height=height)
    for index, each in enumerate(parts.values()):
        losses = {row["mechanism"]: row["score"] for row in each}
        twins.bars(figure, losses, [""] * len(each), **draw.facet(index))
        twins.whiskers(figure, each, list(map(_label, each)), **draw.facet(index))
    counts = words.listing([f"{each[0]['count']:,} {task.rstrip('s')}" for task, each in parts.items()])
    note = (
        f"Held-out text, with {counts} tokens. A repeated one ends a rare pair of tokens that came earlier, "
        "so it needs recall. "
        + "In brackets is the share that it wins back of the gap from linear (elu+1) to softmax. "
        * any("won_back" in x for x in rows)
        + twins.seeds_note(rows, "whiskers")
    )
    return Chart(figure, _matching(*next(iter(parts.items()))), note, rows=rows)


def _label(row: Row) -> str:
    won = f" ({words.whole_percent(row['won_back'])})" if "won_back" in row else ""
    return _spell(row["score"]) + won


def _matching(task: str, rows: list[Row]) -> str:
    where, losses = f"on {_PARTS[task].lower()}", claims.points(rows, "score")
    if "softmax" not in losses or len(losses) == 1:
        differ = "{where}, {less} has a lower loss than {more}: {low} against {high}."
        return claims.lesson(
            claims.by_seed(losses, _spell), differ, "{where}, {more} has a loss of {high}.", where=where
        )
    softmax = losses.pop("softmax")
    behind = {name: x for name, x in losses.items() if claims.greater(x, softmax, _spell)}
    level = [words.named(name) for name in losses if name not in behind]
    who = "every twin here" if not behind else f"only {words.listing(level)}" if level else "no twin here"
    said = words.capital(f"{where}, {who} can match softmax's loss of {claims.ranged(softmax, _spell)}.")
    if not behind:
        return said
    nearest = min(behind, key=lambda name: behind[name].value)
    return f"{said} Next is {words.named(nearest)}, at {claims.ranged(behind[nearest], _spell)}."
