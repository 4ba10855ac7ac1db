"""The story as slides: the regrouping, the fixed state, blur, capacity, gates, speed."""

from collections.abc import Sequence
from typing import Any

from ...core.runs import recorded
from ...core.runs.result import Result
from ..figures import Card, card, cards
from . import assets, documents
from .slide import Style

# Each slide is a recording and one of its figures. A saved result that has that figure takes its place.
STORY = {
    "The regrouping": (("agreement", "blocks"),),
    "The fixed state": (("throughput", "state"),),
    "Blur": (("sharpness_fact", "tokens"), ("sharpness", "weights"), ("sharpness_fact", "score")),
    "Capacity": (("recall_pairs", "pairs"), ("recall_capacity", "capacity")),
    "Gates": (
        ("recall_age", "age"),
        ("recall_overwrite", "overwrite"),
        ("recall_update", "update"),
        ("recall_filler", "filler"),
        ("sweep", "recovered"),
    ),
    "Speed": (("throughput", "prefill"), ("throughput", "decode")),
}
# The slides of equations that open a chapter: a heading, and a file in static/.
_OPENINGS = {
    "The regrouping": ("Without the softmax, the product regroups", "deck-regrouping.html"),
    "The fixed state": ("The past becomes one matrix of a fixed size", "deck-state.html"),
    "Gates": ("A state that cannot grow must forget", "deck-gates.html"),
}


def deck(results: Sequence[Result] = (), dark: bool = False) -> str:
    """One offline HTML file. A result that has no place in the story gets a slide after it."""
    slides: list[Card | dict[str, Any]] = []
    placed = set()
    for chapter, figures in STORY.items():
        if chapter in _OPENINGS:
            slides.append(_opening(chapter))
        for name, figure in figures:
            default = recorded.load(name)
            own = [result for result in results if result.experiment == default.experiment]
            drawn = [(result, each) for result in own for each in cards(result, [figure])]
            placed |= {id(result) for result, _ in drawn}
            slides += [each for _, each in drawn] or cards(default, [figure])
    slides += [card(result) for result in results if id(result) not in placed]
    return documents.page(slides, Style(slide=True, dark=dark), title="What linear attention gains and loses")


def _opening(chapter: str) -> dict[str, Any]:
    heading, file = _OPENINGS[chapter]
    blank = dict.fromkeys(("takeaway", "note", "provenance"), "")
    name = file.removesuffix(".html")
    return {"name": name, "question": heading, "html": assets.read(file), "plot": None, "wide": True, **blank}
