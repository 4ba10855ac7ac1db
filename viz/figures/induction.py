"""Accuracy on a repeated sequence: as trained, with heads swapped, and with a fitted feature map."""

from ...core.runs.result import Result, Row
from . import Chart, Figure, draw, theme, words

_FITTED_LOOKS = [theme.SERIES[index] for index in (0, 2, 3, 5)]


def _name(row: Row) -> str:
    if row["features"]:
        return f"Fitted, {row['features']} features"
    return (
        "Softmax, as trained"
        if row["mechanism"] == "softmax"
        else f"{theme.label(row['mechanism'])}, untrained"
    )


def accuracy(result: Result) -> Chart:
    view, lengths = result.extra["view"], sorted(result.config["lengths"])
    figure = draw.canvas("Tokens in the sequence", "Accuracy on the repeat", log_x=True)
    figure.update_layout(xaxis_tickvals=lengths, yaxis={"tickformat": ".0%", "range": [-0.02, 1.02]})
    widths = list(dict.fromkeys(row["features"] for row in result.rows if row["features"]))
    for name, rows in draw.grouped([{**row, "line": _name(row)} for row in result.rows], "line").items():
        x, y, low, high = (draw.column(rows, key) for key in ("length", "accuracy", "low", "high"))
        features = rows[0]["features"]
        look, dash = (_FITTED_LOOKS[widths.index(features)], "dash") if features else (None, None)
        draw.line(figure, rows[0]["mechanism"], x, y, low=low, high=high, name=name, look=look, dash=dash)
    note = (
        f"Random tokens are read twice, with {words.swapped_heads(view)} swapped. An untrained swap is "
        "unfair to linear attention, as the model never learned to use it. Bands are 95% intervals."
    )
    if widths:
        note += (
            f" A fitted map learns to match softmax's weights in {result.config['steps']:,} steps a layer, "
            f"on other sequences of {view['fit_length']} tokens."
        )
    return Chart(figure, _takeaway(result.rows, lengths), note)


def _takeaway(rows: list[Row], lengths: list[int]) -> str:
    fitted = max((row for row in rows if row["features"]), key=lambda row: row["accuracy"], default=None)
    length = fitted["length"] if fitted else lengths[-1]
    plain = {
        row["mechanism"]: row["accuracy"] for row in rows if row["length"] == length and not row["features"]
    }
    said = f"At {length:,} tokens the model copies {words.compared(plain, words.percent)}."
    if fitted is None:
        return said
    said += f" A fitted map of {fitted['features']} features reaches {words.percent(fitted['accuracy'])}"
    longest = [row for row in rows if row["features"] == fitted["features"]][-1]
    return said + (
        "."
        if longest is fitted
        else f", and {words.percent(longest['accuracy'])} at {longest['length']:,} tokens."
    )


FIGURES = (Figure("accuracy", "Can the model still copy?", accuracy, wide=True),)
