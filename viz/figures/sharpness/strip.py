"""The text itself, each token shaded by the weight that the query gives it."""

import math

from ....core.runs import Result
from .. import Chart, strip, theme, words
from .view import View

_MOST_BUTTONS = 3072  # over all mechanisms


def tokens(result: Result) -> Chart:
    view = View(result)
    N, room, query = len(view.tokens), _MOST_BUTTONS // len(view.mechanisms), view["query"]
    end = min(N, max(room, query + room // 8))
    shown = range(max(0, end - room), end)
    peak = max(abs(w) for weights in view.query_weights.values() for w in weights) or 1.0

    def strips(positions: range) -> list[strip.Strip]:
        return [
            strip.Strip(name, theme.label(name), [_token(view, t, weights, peak) for t in positions])
            for name, weights in view.query_weights.items()
        ]

    part = f"Only tokens {shown[0]:,} to {shown[-1]:,}, around the query, are shown. " * (len(shown) < N)
    if (taps := view.learned.get("taps", 1)) > 1:
        part += f"A convolution mixes each token into the next {taps - 1}, so a head may read it from those. "
    note = (
        f"{view.subject()}{part}Shading follows the square root of the weight, and is full at "
        f"{words.percent(peak)}{'; orange is negative' * view.signed}. Click a token to make it the query."
    )
    picture = strip.picture(strips(range(shown[0], query + 1)), query)
    markup = strip.buttons(strips(shown), "query", query)
    return Chart(picture, view.pointing(), note, markup, view.query_rows())


def _token(view: View, t: int, weights: list[float], peak: float) -> strip.Token:
    text = view.tokens[t] if view["kind"] == "text" else f" {view.tokens[t]} "
    if t >= len(weights):
        return strip.Token(t, text, 0, mark="unseen")
    shade = math.copysign((abs(weights[t]) / peak) ** 0.5, weights[t])
    return strip.Token(t, text, shade, words.percent(weights[t]), "unseen" * (t < view.first_key))
