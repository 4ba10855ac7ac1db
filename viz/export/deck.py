"""The story as slides."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from ...core.mechanisms.table import HYBRID
from ...core.runs import InputError, Result, recorded
from ..figures import Card, Chart, card, cards, draw, theme
from ..figures.story import RECORDED, STAGED, Recorded, Staged, headline
from .fitting import fitted, thinned
from .slide import Style

TITLE = "What linear attention gains and loses"
_MOST_LESSONS = 12
_SLIDE = Style(slide=True)
# Start's recorded steps, and those that only the deck has.
_STEPS = RECORDED | {
    "capacity": Recorded(
        "How much fits in the state?",
        "Random key–value pairs go into a state of d\u00a0×\u00a0d numbers, with elu+1 or as a plain sum "
        "(identity), and recall is the share of keys that return the right value.",
        "recall_pairs",
        "pairs",
        ("softmax", "elu", "identity"),
    ),
    "chunks": Recorded(
        "How does a GPU compute it?",
        "The kernel scores pairs of tokens only inside a chunk, and carries the rest in the state.",
        "throughput",
        "chunks",
    ),
    "name": Recorded(
        "Who remembers the name?",
        "These small trained models differ only in their attention, and each must predict the last word.",
        "compare",
        "remembers",
        ("softmax", "elu", "gated_deltanet", HYBRID),
    ),
    "regrouping": Recorded(
        "Where does the state come from?",
        "With a feature map in place of softmax's exponential, the brackets can move: keys and values "
        "multiply first.",
        "agreement",
        "regrouping",
    ),
    "sharpness": Recorded(
        "Can it point at one word?",
        "Both get the same queries and keys from a real model, and the shading is the weight that the boxed "
        "word gives to each word before it.",
        "sharpness_fact",
        "tokens",
    ),
    "induction": Recorded(
        "What does the blur cost a real model?",
        "The model reads random tokens twice, and can predict the repeat only by pointing back.",
        "induction",
        "accuracy",
    ),
}
ORDER = (
    "title",
    "cache",
    "square",
    "full",
    "blur",
    "capacity",
    "overwrite",
    "choose",
    "holds",
    "repairs",
    "tracking",
    "speed",
    "chunks",
    "summary",
)


def deck(
    results: Sequence[Result] = (), slides: Sequence[str] = (), load: Callable[[str], Result] = recorded.load
) -> list[Card]:
    """`slides` are names of steps, or SOURCE:FIGURE for `load`. By default they are `ORDER`.

    Each of `results` replaces the steps that it can draw, or else gets a slide of its own after them.
    """
    made: list[Card | None] = []  # None stands for the summary, which is made from the others
    placed = set()
    for name in slides or ORDER:
        if name in _STEPS:
            step = _STEPS[name]
            kind = recorded.load(step.recording).experiment
            alike = [each for each in results if each.experiment == kind]
            own = [(each, drawn) for each in alike for drawn in cards(each, [step.figure])]
            placed |= {id(each) for each, _ in own}
            made += [thinned(each, drawn, _SLIDE) for each, drawn in own] or [_told(step)]
        elif name in STAGED or name == "title":
            made.append(_staged(name, STAGED.get(name) or _title()))
        else:
            made.append(None if name == "summary" else _named(name, load))
    end = len(made) - (made[-1] is None)
    made[end:end] = [fitted(each, None, _SLIDE) for each in results if id(each) not in placed]
    return [each or _summary([x for x in made if x and x.name != "title"]) for each in made]


def _told(step: Recorded) -> Card:
    drawn = card(recorded.load(step.recording), step.figure, step.only)
    return replace(drawn, question=step.question, lead=step.lead)


def _staged(name: str, step: Staged) -> Card:
    return Card(name, step.question, True, Chart(None, step.question), "", [], step=step.to_dict())


def _named(name: str, load: Callable[[str], Result]) -> Card:
    source, _, figure = name.rpartition(":")
    if not source:
        kinds = f"RECORDING:FIGURE, FILE:FIGURE or one of {', '.join(dict.fromkeys([*ORDER, *_STEPS]))}"
        raise InputError(f"a slide is {kinds}, not {name!r:.60}")
    return fitted(load(source), figure, _SLIDE)


def _title() -> Staged:
    return STAGED["square"]._replace(question=TITLE, lead=headline(), hint="")


def _summary(slides: list[Card]) -> Card:
    """Each slide's lesson: its takeaway up to where the numbers begin."""
    lessons = [re.match(r"(?:“[^”]*”|(?![:.](?: |$)).)*", each.chart.takeaway) for each in slides]
    said = list(dict.fromkeys(each[0] for each in lessons if each))[:_MOST_LESSONS]
    texts = ["<br>".join(map(theme.escape, textwrap.wrap(f"{text}.", 90))) for text in said]
    tops = [0, *accumulate(text.count("<br>") + 1.8 for text in texts)]
    place = {"x": 0, "xanchor": "left", "yanchor": "top", "align": "left", "showarrow": False}
    notes = [
        {"text": text, "y": 1 - top / max(tops[-1], 10), "font": {"size": 16}, **place}
        for text, top in zip(texts, tops, strict=False)
    ]
    axis = {"visible": False, "range": [0, 1], "fixedrange": True}
    figure = draw.canvas(xaxis=axis, yaxis=axis, annotations=notes)
    return Card("summary", "Summary", True, Chart(figure, ""), "Each line is the lesson of one slide.", [])
