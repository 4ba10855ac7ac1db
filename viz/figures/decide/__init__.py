"""The Decide tab's figures: of the user's model, or without one of each mechanism at one shape."""

from .. import Draw, Figure
from . import model, uniform


def _either(of_model: Draw | None, of_shape: Draw | None) -> Draw:
    return lambda result: (draw := of_model if "model" in result.extra else of_shape) and draw(result)


FIGURES = (
    Figure(
        "verdict", "What does it cost at this context?", _either(model.verdict, uniform.verdict), wide=True
    ),
    Figure("memory", "When does the cache stop fitting?", _either(model.memory, uniform.memory)),
    Figure("decode", "From which context does attention matter?", _either(model.decode, None)),
    Figure("recall", "How many pairs fit in the same bytes?", _either(None, uniform.recall)),
    Figure("speed", "From which length is linear faster?", _either(None, uniform.speed)),
)
