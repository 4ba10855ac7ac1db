"""The story as slides."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from ...core.runs import InputError, Result, recorded
from ..figures import Card, Chart, card, cards, draw, theme
from ..figures.story import STEPS, Step, headline
from .fitting import fitted, thinned
from .slide import Style

TITLE = "What linear attention gains and loses"
_MOST_LESSONS = 8
_SLIDE = Style(slide=True)
_INDUCTION = Step(
    "What does the blur cost a real model?",
    "The model reads random tokens twice, and can predict the repeat only by pointing back.",
    "induction",
    "accuracy",
)
_CHUNKS = Step(
    "How does a GPU compute it?",
    "The kernel scores pairs of tokens only inside a chunk, and carries the rest in the state.",
    "throughput",
    "chunks",
)
# The slides that the Start tab lacks, by the step that they follow.
_AFTER = {"sharpness": [("induction", _INDUCTION)], "speed": [("chunks", _CHUNKS)]}
_STEPS = dict(each for name, step in STEPS.items() for each in [(name, step), *_AFTER.get(name, ())])
ORDER = ("title", *_STEPS, "summary")


def deck(
    results: Sequence[Result] = (), slides: Sequence[str] = (), load: Callable[[str], Result] = recorded.load
) -> list[Card]:
    """`slides` are names from `ORDER`, or SOURCE:FIGURE for `load`. By default they are all of `ORDER`.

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
        else:
            made.append(_title() if name == "title" else None if name == "summary" else _named(name, load))
    end = len(made) - (made[-1] is None)
    made[end:end] = [fitted(each, None, _SLIDE) for each in results if id(each) not in placed]
    return [each or _summary([other for other in made if other and other.rows]) for each in made]


def _told(step: Step) -> Card:
    drawn = card(recorded.load(step.recording), step.figure, step.only)
    chart = replace(drawn.chart, note=f"{step.terms} {drawn.chart.note}".strip())
    return replace(drawn, question=step.question, lead=step.lead, chart=chart)


def _named(name: str, load: Callable[[str], Result]) -> Card:
    source, _, figure = name.rpartition(":")
    if not source:
        kinds = f"RECORDING:FIGURE, FILE:FIGURE or one of {', '.join(ORDER)}"
        raise InputError(f"a slide is {kinds}, not {name!r:.60}")
    return fitted(load(source), figure, _SLIDE)


def _title() -> Card:
    lines = [(f"<b>{TITLE}</b>", 0.68, 36), (_wrapped(headline(), 72), 0.5, 20)]
    return _text("title", "", lines, "Made with linlens. Each slide says how its figure was made.")


def _summary(slides: list[Card]) -> Card:
    """Each slide's lesson: its takeaway up to where the numbers begin."""
    lessons = [re.match(r"(?:“[^”]*”|(?![:.](?: |$)).)*", each.chart.takeaway) for each in slides]
    said = list(dict.fromkeys(each[0] for each in lessons if each))[:_MOST_LESSONS]
    texts = [_wrapped(f"{text}.", 90) for text in said]
    tops = [0, *accumulate(text.count("<br>") + 1.8 for text in texts)]
    lines = [(text, 1 - top / max(tops[-1], 10), 16) for text, top in zip(texts, tops, strict=False)]
    return _text("summary", "Summary", lines, "Each line is computed from the data of one slide.")


def _wrapped(text: str, letters: int) -> str:
    return "<br>".join(map(theme.escape, textwrap.wrap(text, letters)))


def _text(name: str, heading: str, lines: list[tuple[str, float, int]], footer: str) -> Card:
    """A slide of words alone. `lines` are each a text, the height of its top and its type size."""
    axis = {"visible": False, "range": [0, 1], "fixedrange": True}
    place = {"x": 0, "xanchor": "left", "yanchor": "top", "align": "left", "showarrow": False}
    notes = [{"text": text, "y": y, "font": {"size": size}, **place} for text, y, size in lines]
    figure = draw.canvas(xaxis=axis, yaxis=axis, annotations=notes)
    return Card(name, heading, True, Chart(figure, ""), footer, [])
