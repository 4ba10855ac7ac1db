"""The story of linear attention, a point to each step. The Start tab and the deck are both made from it."""

from typing import Any, NamedTuple

from ...core.mechanisms.table import HYBRID
from ...core.runs import recorded
from . import claims
from .throughput.race import contenders, times


class Staged(NamedTuple):
    """A step on the stage, which the browser computes. `static/stage/presets.js` has the texts."""

    question: str  # its lesson, which holds for any text
    lead: str  # a term is between asterisks where it is first named
    hint: str  # what to try
    preset: str
    dim: int
    mechanisms: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Recorded(NamedTuple):
    question: str
    lead: str  # explains the step's terms; the figure's takeaway follows it
    recording: str
    figure: str
    only: tuple[str, ...] | None = None


STAGED = {
    "cache": Staged(
        "Softmax keeps a row for every word",
        "Attention is how a model looks back. Here it has one job: given a word, recall what followed it "
        "last time. Each word gets a *key* k and a *value* v: random patterns of d numbers, each +1 (filled) "
        "or −1 (pale). The model *writes* each word's value under the key of the word before it, and *reads* "
        "with the word's own key as the *query* q. *Softmax* attention keeps every pair as a row of its "
        "*cache*, which never stops growing. The more a row's key is like the query, the more *weight* its "
        "value gets in a blend, the *output* o. The answer is the word whose value is most like that blend. "
        "A *window* keeps only the newest d rows.",
        "Press Play.",
        "name",
        16,
        ("softmax", "window"),
    ),
    "square": Staged(
        "Linear attention keeps one square instead",
        "Multiply each number of the *key* by each number of the *value*, and you get a square pattern. "
        "*Linear attention* adds all these patterns into one square, its *state* S, which has the same size "
        "after any number of words. Multiplying the state by a *query* brings back the value whose key it "
        "is. Other keys match a little by chance, so their values are added or subtracted a little too. "
        "This simplest kind is the *plain sum*, which the other tabs call identity.",
        "Press Play, and watch how many numbers each keeps.",
        "name",
        16,
        ("softmax", "identity"),
    ),
    "full": Staged(
        "A fixed state fills up",
        "All pairs share the same d × d numbers, so every write leaks a little into every read. On a long "
        "text the leaks drown the right answer. A wider state has room for more: that is its *capacity*. "
        "The strip at the foot tests the words that come a second time, with a tall mark for each miss.",
        "Click a wrong answer to see what drowned it, then drag the width d up.",
        "prose",
        32,
        ("softmax", "identity"),
    ),
    "blur": Staged(
        "Positive keys blur the read",
        "Softmax's weights are positive and add up to 100%. To copy that, the textbook linear attention puts "
        "each key and query through a function φ, its *feature map*. That one, *elu+1*, turns +1 into 2 and "
        "−1 into 0.37. With no negative numbers left, every key matches every query, and all words get "
        "nearly the same weight. That is *blur*, and it needs no long text.",
        "Drag d up: the weights stay flat.",
        "name",
        32,
        ("softmax", "identity", "elu"),
    ),
    "overwrite": Staged(
        "A sum cannot change its mind",
        "The plain sum only adds, so it answers with what it was told most often. The *delta rule* first "
        "takes out what a key holds, and then adds the new value: it *overwrites*. Softmax fails here too, "
        "because it ignores the order of its rows. In a trained model it is also told each word's position, "
        "and can prefer the newest.",
        "Press Play, and watch the delta rule at “Lima”.",
        "move",
        32,
        ("softmax", "identity", "delta"),
    ),
    "choose": Staged(
        "A small state must choose what to write",
        "This state is too small for its text. A *gate* fades the whole state a little at each word, so that "
        "new pairs stand out, and the delta rule wears old pairs away too. But both forget the name along "
        "with the small talk. What training buys is *choosing*: a model learns, word by word, when to write "
        "and fade, and when to leave its state alone.",
        "Be the gate: press “Mark the writes”, then click “Juniper” and a few other words.",
        "far",
        12,
        ("identity", "gated", "delta"),
    ),
}

RECORDED = {
    "holds": Recorded(
        "Does training remove the limit?",
        "A real model learns its keys, and stacks several attention steps, its layers. We trained small "
        "twins that differ only in their attention, each from three random starts, or seeds. Identity is the "
        "plain sum, and Gated DeltaNet the delta rule with a learned gate.",
        "evaluate",
        "facts",
        ("softmax", "elu", "identity", "gated_deltanet"),
    ),
    "repairs": Recorded(
        "Why do models keep a few softmax layers?",
        "A hybrid keeps softmax in one layer of four, so it needs only a quarter of the cache. To see what "
        "each layer is for, we let it see only the newest tokens (words, or pieces of words), or switch it "
        "off. Then we measure recall, and loss: how surprised the model is by prose that it never saw.",
        "evaluate",
        "hybrid",
        (HYBRID,),
    ),
    "tracking": Recorded(
        "Is softmax always the stronger?",
        "Tiny models say after each bit whether the count of ones is odd or even: its parity. They train on "
        "short rows and are tested on long ones. DeltaNet is the delta rule, and β is how much of a key's "
        "old value it takes out. Taking it out twice flips its sign, like a light switch.",
        "tracking",
        "tracking",
        ("softmax", "deltanet"),
    ),
    "speed": Recorded(
        "What do you gain?",
        "For each token, softmax reads its whole cache and linear attention "
        "only its state. We time one layer of each on a GPU. Triton is the language of our code for that.",
        "throughput",
        "prefill",
        ("softmax", "elu", "triton"),
    ),
}


def headline() -> str:
    """The whole story in one sentence, from the recordings of its steps."""
    ratios = contenders(recorded.load("throughput").rows, "prefill")["elu"][1]
    scores = recorded.load("evaluate")
    loss = claims.points((row for row in scores.rows if row["task"] == "repeated"), "score")
    states = (loss[row["mechanism"]] for row in scores.extra["twins"] if row["fixed"])
    gain, worse = ratios[max(ratios)], all(claims.greater(each, loss["softmax"]) for each in states)
    return (
        f"Linear attention squeezes all it has read into one fixed memory, so one layer reads a text of "
        f"{max(ratios):,} tokens {times(gain)} as fast as softmax, "
        f"{'but it forgets more' if worse else 'and recalls as well'}."
    )
