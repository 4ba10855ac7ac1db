"""Why linear attention is blurred: its weight hardly rises with the score, however long the vectors."""

import math

from ....core.runs import Result, Row
from .. import Chart, claims, draw, theme, words
from .view import NO_WEIGHT, View

_MOST_POINTS = 2048  # over all mechanisms


def score(result: Result) -> Chart | None:
    view, scores = View(result), result.extra["query_scores"]
    keys = sorted(range(view.first_key, len(scores)), key=scores.__getitem__)
    if not keys:
        return None
    room = _MOST_POINTS // len(view.mechanisms)
    # Nearly all of the weight is among the best scores, so those are all kept.
    rest, best = keys[: -room // 2], keys[-room // 2 :]
    drawn = rest[:: math.ceil(len(rest) / (room // 2)) or 1] + best
    labels = [theme.escape(words.token(view.tokens[s])) for s in drawn]
    figure = draw.canvas("Score, q·k / √D", "Weight", yaxis_tickformat=".0%")
    x = [round(scores[s], 3) for s in drawn]
    points: Row = {"mode": "markers", "text": labels, "hovertemplate": "%{text}: %{y:.2%}", "opacity": 0.85}
    if "softmax" in view.query_weights:
        top, weight = scores[keys[-1]], view.query_weights["softmax"][keys[-1]]
        curve = [top - (top - scores[keys[0]]) * (i / 60) ** 2 for i in range(60, -1, -1)]
        heights = [words.short(weight * math.exp(s - top)) for s in curve]
        draw.guide(figure, "exp(score)", [round(s, 3) for s in curve], heights, hoverinfo="skip")
    for name, weights in view.query_weights.items():
        y = [words.short(weights[s]) for s in drawn]
        draw.line(figure, name, x, y, **points)
    ends = {
        name: (weights[keys[-1]], weights[keys[len(keys) // 2 - (len(keys) > 1)]])
        for name, weights in view.query_weights.items()
    }
    takeaway = claims.lesson(
        claims.contrast({name: _ratio(*two) for name, two in ends.items()}, _times, baseline=None),
        "a high score counts for more under {more} than under {less}: the best key gets {high} the weight of "
        "the median key{sign}, against {low}.",
        "under {more}, the best-scoring key gets {high} the weight of the median key{sign}.",
        "Neither the best-scoring key nor the median key gets any weight.",
        sign=", by size" * any(min(two) < 0 for two in ends.values()),
    )
    thinned = f"{len(drawn):,} of {len(keys):,} keys are drawn, the best among them. " * (drawn != keys)
    note = f"{view.subject()}Each point is a key, as scored by {view.name(view['query'])}. {thinned}"
    return Chart(figure, takeaway, note, rows=view.query_rows())


def _ratio(best: float, middle: float) -> float | None:
    if middle == 0:
        return math.inf if best else None
    return abs(best / middle)


def _times(ratio: float) -> str:
    if ratio > 1e6:
        return "above 1,000,000×"
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def scale(result: Result) -> Chart:
    view, scales, lines = View(result), result.extra["scales"], result.extra["sweep"]
    labels = [f"{s:g}×" if s >= 1 else f"1/{1 / s:g}" for s in scales[::2]]
    figure = draw.canvas("Scale of q and k", "Effective keys", log_x=True, yaxis_rangemode="tozero")
    figure.update_xaxes(tickvals=scales[::2], ticktext=labels)
    for name, values in lines.items():
        draw.line(figure, name, scales, [words.short(value) for value in values])
    later = range(view["swept"] // 2, view["swept"])
    uniform = (later[0] + later[-1]) / 2 + 1 - view.first_key
    draw.guide(figure, "Uniform", [scales[0], scales[-1]], [uniform, uniform])
    if scales[0] <= (chosen := result.config["scale"]):
        draw.upright(figure, chosen, theme.ACCENT)
    takeaway = claims.lesson(
        claims.contrast({name: values[-1] for name, values in lines.items()}, "{:,.1f}".format),
        "with the longest q and k tried, {more} is more blurred than {less}: in effect it reads {high} keys, "
        "against {low}.",
        "with the longest q and k tried, {more} in effect reads {high} keys.",
        NO_WEIGHT,
    )
    note = f"{view.subject()}The mean over queries {later[0]} to {later[-1]}."
    note += " The upright line is the scale in use."
    rows = [
        {"mechanism": name, "scale": s, "effective_keys": value}
        for name, values in lines.items()
        for s, value in zip(scales, values, strict=True)
    ]
    return Chart(figure, takeaway, note, rows=rows)
