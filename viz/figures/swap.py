"""A model's predictions and loss, before and after its heads are swapped."""

import math
from statistics import fmean

from ...core.runs import Result
from . import Chart, Figure, claims, draw, theme, ticks, words

_MOST_POINTS = 2048  # over all lines


def _note(result: Result) -> str:
    return (
        f"{words.cut_notice(result)}Softmax is the model as trained; the others replace it in "
        f"{words.swapped_heads(result.extra['view'])}. That is unfair to them, as the model never learned "
        "to use them."
    )


def _label(name: str) -> str:
    return "Softmax (before)" if name == "softmax" else theme.label(name)


def predictions(result: Result) -> Chart:
    names = list(draw.grouped(result.rows))
    ranked = sorted(result.extra["predictions"], key=lambda each: -max(each[name] for name in names))
    shown = ranked[: max(10, result.config["top"])]
    height = max(360, 90 + len(shown) * (8 + 9 * len(names)))
    figure = draw.canvas("Probability of being the next token", height=height, showlegend=True)
    labels = [theme.escape(words.token(each["token"])) for each in shown]
    figure.update_layout(xaxis_tickformat=".0%", yaxis=ticks.listed(labels))
    for name in names:
        x, y = [words.short(each[name]) for each in shown], list(range(len(shown)))
        draw.bars(figure, name, _label(name), x=x, y=y, orientation="h", hovertemplate="%{y}: %{x:.2%}")
    best = max(ranked, key=lambda each: each["softmax"])
    ending = words.running("".join(result.extra["tokens"][-4:]).strip(" "))
    takeaway = claims.lesson(
        claims.contrast({name: best[name] for name in names}, words.percent),
        "after {ending}, the model expects {token} more under {more} than under {less}: {numbers}.",
        "after {ending}, the model gives {token} a chance of {high} under {more}.",
        ending=words.quoted(f"…{ending}"),
        token=words.quoted(words.token(best["token"])),
    )
    rows = [
        {"mechanism": name, "token": x["token"], "probability": x[name]} for name in names for x in ranked
    ]
    return Chart(figure, takeaway, _note(result), rows=rows)


def loss(result: Result) -> Chart:
    lines = draw.grouped(result.rows)
    block = math.ceil(len(result.rows) / _MOST_POINTS)
    figure = draw.canvas("Position", "Loss (nats)", yaxis_rangemode="tozero", hovermode="x unified")
    for name, rows in lines.items():
        spans = [rows[start : start + block] for start in range(0, len(rows), block)]
        x = [span[0]["position"] for span in spans]
        y = [round(fmean(draw.column(span, "loss")), 3) for span in spans]
        tokens = [theme.escape(words.token(span[0]["token"])) + "…" * (block > 1) for span in spans]
        draw.line(figure, name, x, y, name=_label(name), text=tokens, hovertemplate="%{text}: %{y:.2f}")
    means = {name: fmean(draw.column(rows, "loss")) for name, rows in lines.items()}
    takeaway = claims.lesson(
        claims.contrast(means, "{:.2f}".format),
        "the text surprises the model more under {more} than under {less}: a mean loss of {numbers}.",
        "under {more}, the model's mean loss on this text is {high}.",
    )
    pooled = f" Each point is the mean of {block} tokens." if block > 1 else ""
    return Chart(figure, takeaway, _note(result) + pooled)


FIGURES = (
    Figure("predictions", "What does the model say next?", predictions),
    Figure("loss", "Which tokens does it find harder?", loss),
)
