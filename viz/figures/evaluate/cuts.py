"""A hybrid with each layer in turn cut to a window or switched off: its recall, and the rest of its loss."""

from ....core.mechanisms.table import WINDOW
from ....core.runs import Result, Row
from .. import Chart, claims, draw, theme, ticks, twins, words
from ..curves import PADDED

_CUTS = {  # the legend, the colour, and how far from the layer's place its bar lies
    "none": ("As trained", theme.MUTED, 0),
    "window": (f"Sees only the last {WINDOW} tokens", theme.look("taylor").colour, -0.2),
    "off": ("Switched off", theme.look("elu_centred").colour, 0.2),
}
_SPELL = {"list": words.whole_percent, "others": "{:.2f}".format}
_LITTLE = 0.05  # of the loss


def hybrid(result: Result) -> Chart | None:
    """Of the first hybrid that is drawn."""
    if not (cuts := [row for row in result.extra["cuts"] if row["task"] in _SPELL]):
        return None
    name, measured = cuts[0]["mechanism"], {(row["task"], row["length"]) for row in cuts}
    whole = [row for row in draw.grouped(result.rows)[name] if (row["task"], row["length"]) in measured]
    rows = [row | {"layer": -1, "rule": None, "cut": "none"} for row in whole] + draw.grouped(cuts)[name]
    by_task = draw.grouped(rows, "task")
    if not (listed := by_task.get("list")):
        return None
    titles = {
        "list": f"Recall of {listed[0]['length']} facts",
        "others": "Loss on ordinary prose",
    }
    tasks = [task for task in titles if task in by_task]
    layers = {row["layer"]: row["rule"] for row in listed}
    axis = ticks.listed([_layer(*each) for each in layers.items()])
    figure = draw.facets(
        [titles[x] for x in tasks], None, axis, row_height=90 + 52 * len(layers), legend=PADDED
    )
    for index, task in enumerate(tasks):
        place, end = draw.facet(index), max(1, *draw.column(by_task[task], "high"))
        x = {"tickformat": ".0%", "tickvals": [0, 0.5, 1]} if task == "list" else {"title": "Less is better"}
        draw.axis(figure, "xaxis", index).update(x, range=[0, 1.4 * end])
        for cut, own in draw.grouped(by_task[task], "cut").items():
            label, colour, offset = _CUTS[cut]
            y, scores = [row["layer"] + 1 + offset for row in own], draw.column(own, "score")
            look = {"name": label, "legendgroup": label, "marker_color": colour, "showlegend": index == 0}
            figure.add_bar(x=scores, y=y, orientation="h", width=0.38, hoverinfo="skip", **look, **place)
            twins.whiskers(figure, own, list(map(_SPELL[task], scores)), y=y, **place)
    figure.update_layout(barmode="overlay")
    note = f"One layer's attention at a time is changed in {words.named(name)}, which is not trained again. "
    note += "The loss, in nats, leaves out the words that need recall. " * ("others" in tasks)
    return Chart(figure, _needs(by_task), note + twins.seeds_note(rows, "whiskers"), rows=rows, unpicked=True)


def _layer(layer: int, rule: str | None) -> str:
    return (
        "No change" if layer < 0 else f"Layer {layer + 1}<br>{'softmax' if rule == 'softmax' else 'linear'}"
    )


def _needs(by_task: dict[str, list[Row]]) -> str:
    """Of the windows alone: a layer that is switched off also takes with it what the later ones expect."""
    whole, *cut = (row for row in by_task["list"] if row["cut"] != "off")
    before = claims.point(whole, "score")
    needed = [row for row in cut if claims.greater(before, claims.point(row, "score"), words.whole_percent)]
    if not needed:
        return f"The hybrid recalls {claims.ranged(before)}, and no layer has to see far back for that."
    worst = min(needed, key=lambda row: row["score"])
    kind = "softmax" if worst["rule"] == "softmax" else "linear"
    alike = sum((row["rule"] == "softmax") == (kind == "softmax") for row in cut)
    layer = f"{'its' if alike == 1 else 'one'} {kind} layer"
    said = (
        f"The hybrid needs {layer} to recall. If that sees only nearby words, recall falls from "
        f"{claims.ranged(before)} to {claims.ranged(claims.point(worst, 'score'))}"
    )
    losses = {(row["layer"], row["cut"]): row["score"] for row in by_task.get("others", ())}
    if losses:
        change = losses[worst["layer"], "window"] / losses[-1, "none"] - 1
        how = "hardly changes" if abs(change) < _LITTLE else "rises too" if change > 0 else "falls"
        said += f", and the loss on ordinary prose {how}"
    others = len(needed) - 1
    rest = ["No other layer has", "One other layer also has", "Other layers also have"][min(others, 2)]
    return f"{said}. {rest} to see far back."
