"""The story of linear attention in six steps. The Start tab and the deck are both made from it."""

from typing import NamedTuple

from ...core.mechanisms.table import HYBRID
from ...core.runs import recorded
from . import claims
from .throughput.race import contenders, times


class Step(NamedTuple):
    question: str
    lead: str  # one sentence that explains the step's terms; the figure's takeaway is the second
    recording: str
    figure: str
    only: tuple[str, ...] | None = None
    terms: str = ""  # what the step names for the first time


STEPS = {
    "name": Step(
        "Who remembers the name?",
        "Twins are small language models that differ only in their attention, and each must predict the "
        "text's last word.",
        "compare",
        "remembers",
        ("softmax", "elu", "gated_deltanet", HYBRID),
        "Linear attention puts each query and key through a simple function, its feature map. The "
        "plainest is elu+1, which makes every number positive: x + 1 above zero, and exp(x) below.",
    ),
    "regrouping": Step(
        "Where does the state come from?",
        "Put a simple feature map, such as elu+1, in place of softmax's exponential, and the brackets can "
        "move: keys and values multiply first.",
        "agreement",
        "regrouping",
    ),
    "sharpness": Step(
        "Can it point at one word?",
        "Both get the same queries and keys from a real model, and the shading is the weight that the boxed "
        "word gives to each word before it.",
        "sharpness_fact",
        "tokens",
    ),
    "capacity": Step(
        "How much fits in the state?",
        "Random key–value pairs go into a state of d\u00a0×\u00a0d numbers, with elu+1 or with no feature "
        "map (identity), and recall is the share of keys that return the right value.",
        "recall_pairs",
        "pairs",
        ("softmax", "elu", "identity"),
    ),
    "repairs": Step(
        "What wins recall back?",
        "To close the gap to softmax, today's models add a gate that forgets, a delta rule that overwrites "
        "(Gated DeltaNet has both), or a few softmax layers (a hybrid).",
        "evaluate",
        "won",
        ("softmax", "elu", "elu_selective", "gated_deltanet", HYBRID),
    ),
    "speed": Step(
        "What do you gain?",
        "Softmax looks back at every token and linear attention only at its state, so we time one layer of "
        "each on a GPU, for which our code is written in Triton.",
        "throughput",
        "prefill",
        ("softmax", "elu", "triton"),
    ),
}


def headline() -> str:
    """The whole story in one sentence, from the recordings of its steps."""
    ratios = contenders(recorded.load("throughput").rows, "prefill")["elu"][1]
    rows = recorded.load("evaluate").rows
    loss = claims.points((row for row in rows if row["task"] == "repeated"), "score")
    gain, worse = ratios[max(ratios)], claims.greater(loss["elu"], loss["softmax"])
    return (
        f"Linear attention squeezes all it has read into one fixed memory, its state, so on a long text it "
        f"is {times(gain)} as fast as softmax, {'but it forgets more' if worse else 'and recalls as well'}."
    )
