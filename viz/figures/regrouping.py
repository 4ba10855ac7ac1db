"""(QKᵀ)V against Q(KᵀV), drawn to scale. Each product lies where its two factors cross."""

from typing import Any

from ...core.runs import Result
from . import Chart, draw, theme

_MULTIPLES = (0.5, 1, 2, 3, 4, 6, 7, 8)  # the lengths on the slider, in head dimensions
_OPENS_AT = 5
Box = tuple[float, float, float, float]  # left, top, width, height


def regrouping(result: Result) -> Chart:
    d = result.config["dim"]
    lengths = [round(times * d) for times in _MULTIPLES]
    side = lengths[-1] + 1.3 * d
    axis = {"visible": False, "fixedrange": True, "constrain": "domain"}
    figure = draw.canvas(
        xaxis=axis | {"range": [0, 2.1 * side]},
        yaxis=axis | {"range": [side, 0], "scaleanchor": "x", "constraintoward": "top"},
        showlegend=False,
        margin={"t": 50},
        meta={"aspect": 0.48},
    )
    frames = [_frame(N, d, 1.1 * side) for N in lengths]
    now = frames[_OPENS_AT]
    for i, colour in enumerate((theme.GRID, theme.look("softmax").colour, theme.look("elu").colour)):
        figure.add_scatter(x=now["x"][i], y=now["y"][i], mode="none", fill="toself", fillcolor=colour)
    names = ["Q", "Kᵀ", "Kᵀ", "V"]
    figure.add_scatter(x=now["x"][3], y=now["y"][3], mode="text", text=names, cliponaxis=False)
    figure.update_traces(hoverinfo="skip")
    above = {"y": 0, "xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False, "yshift": 4}
    figure.layout.annotations = [
        {"text": _heading("Softmax: (QKᵀ) V", lengths[_OPENS_AT]), "x": 0, **above},
        {"text": _heading("Linear: Q (KᵀV)", d), "x": 1.1 * side, **above},
    ]
    titles = [{"annotations[0].text": _heading("Softmax: (QKᵀ) V", N)} for N in lengths]
    steps: Any = {f"{N:,}": [frame, title] for N, frame, title in zip(lengths, frames, titles, strict=True)}
    draw.slider(figure, "Tokens: ", steps, _OPENS_AT)
    takeaway = (
        "QKᵀ grows with the square of the length, but the state KᵀV does not grow: it is always "
        f"{d}\u00a0×\u00a0{d}."
    )
    note = (
        f"One head of dimension {d}. Linear attention first passes Q and K through a feature map, which "
        "takes the place of softmax's exponential. The causal mask is left out."
    )
    rows = [{"length": N, "scores": N * N, "state": d * d} for N in lengths]
    return Chart(figure, takeaway, note, rows=rows, calculated=True)


def _heading(name: str, size: int) -> str:
    return f"<b>{name}</b><br>{size:,} × {size:,} numbers"


def _frame(N: int, d: int, right: float) -> dict[str, list[Any]]:
    """x and y of the four traces: the factors, the two products, and the factors' names."""
    gap = d / 5
    factors = [(0, d + gap, d, N), (d + gap, 0, N, d), (right, N + gap, N, d), (right + N + gap, 0, d, N)]
    groups: list[Any] = [factors, [(d + gap, d + gap, N, N)], [(right + N + gap, N + gap, d, d)]]
    return {
        "x": [*(_outlines(boxes, 0) for boxes in groups), [x + w / 2 for x, _, w, _ in factors]],
        "y": [*(_outlines(boxes, 1) for boxes in groups), [y + h / 2 for _, y, _, h in factors]],
    }


def _outlines(boxes: list[Box], axis: int) -> list[float | None]:
    corners = ((0, 1, 1, 0, 0), (0, 0, 1, 1, 0))[axis]
    return [at for box in boxes for at in (*(box[axis] + box[axis + 2] * c for c in corners), None)]
