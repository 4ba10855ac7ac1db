"""Accuracy on a repeated sequence: as trained, with heads swapped, and with a fitted feature map."""

from ...core.runs import Result, Row
from . import Chart, Figure, claims, draw, theme, words
from .curves import last

_FITTED_LOOKS = [theme.SERIES[index] for index in (0, 2, 3, 5)]


def _name(row: Row) -> str:
    if row["features"]:
        return f"Fitted, {row['features']} features"
    return f"{theme.label(row['mechanism'])}, {'as ' * (row['training'] == 'trained')}{row['training']}"


def accuracy(result: Result) -> Chart:
    view, lengths = result.extra["view"], sorted(result.config["lengths"])
    figure = draw.canvas("Tokens in the sequence", "Accuracy on the repeat", log_x=True)
    figure.update_layout(xaxis_tickvals=lengths, yaxis={"tickformat": ".0%", "range": [-0.02, 1.02]})
    widths = list(dict.fromkeys(row["features"] for row in result.rows if row["features"]))
    for name, rows in draw.grouped([{**row, "line": _name(row)} for row in result.rows], "line").items():
        points, features = draw.columns(rows, "length", "accuracy", "low", "high"), rows[0]["features"]
        look, dash = (_FITTED_LOOKS[widths.index(features)], "dash") if features else (None, None)
        draw.line(figure, rows[0]["mechanism"], *points, name=name, look=look, dash=dash)
    note = (
        f"Random tokens are read twice, with {words.swapped_heads(view)} swapped. An untrained swap is "
        "unfair to linear attention, as the model never learned to use it. Bands are 95% intervals."
    )
    if widths:
        note += (
            f" A fitted map learns to match softmax's weights in {result.config['steps']:,} steps a layer, "
            f"on other sequences of {view['fit_length']} tokens."
        )
    return Chart(figure, _takeaway(result.rows), note)


def _takeaway(rows: list[Row]) -> str:
    fitted = max((row for row in rows if row["features"]), key=lambda row: row["accuracy"], default=None)
    length = fitted["length"] if fitted else max(draw.column(rows, "length"))
    plain = claims.points(row for row in rows if row["length"] == length and not row["features"])
    if fitted is None or "softmax" not in plain:
        return claims.lesson(
            claims.contrast(plain, words.percent),
            "the model copies better with {more} than with {less}: {numbers} of {which}.",
            "with {more}, the model copies {high} of {which}.",
            which="the longest sequence drawn" if fitted is None else "the repeat",
        )
    best, trained, spell = claims.point(fitted), plain.pop("softmax"), words.percent
    if claims.greater(best, trained, spell):
        lesson = "beats softmax"
    elif claims.level(trained, best, spell):
        lesson = "is level with softmax, within noise"
    elif plain and all(claims.greater(best, swapped, spell) for swapped in plain.values()):
        lesson = "wins part of the copying back"
    else:
        lesson = "falls short of softmax" + ", and is not clearly ahead of an untrained swap" * bool(plain)
    own = [row for row in rows if row["features"] == fitted["features"]]
    longest = claims.point(last(own, "length")[0])
    if claims.greater(best, longest, spell) and not claims.reaches(longest, best.value / 2):
        return (
            f"At its best length a fitted feature map {lesson}, but it does far worse on the longest: "
            f"{spell(best.value)} against {spell(longest.value)}."
        )
    return (
        f"At its best length a fitted feature map {lesson}: it copies {spell(best.value)}, "
        f"where softmax copies {spell(trained.value)}."
    )


FIGURES = (Figure("accuracy", "Can the model still copy?", accuracy, wide=True),)
