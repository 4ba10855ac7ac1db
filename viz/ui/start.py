"""The Start tab: the story's steps, each with one control and a way into the workbench."""

import html

from ...core.runs import recorded
from ..figures.story import STEPS, headline
from .board import Board
from .form import Form
from .page import Page
from .panel import Panel
from .sharpness import TEXTS
from .wiring import static

_WORKBENCH = {
    "name": "compare",
    "regrouping": "equations",
    "sharpness": "weights",
    "capacity": "fits",
    "repairs": "scores",
    "speed": "speed",
}
# A step's control is a form, a choice of figure or of recording, or a slider of its figure's own.
_FORMS = {
    "name": Form(
        ("text", "distance"),
        live=("distance",),
        fixed={"mechanisms": STEPS["name"].only},
        sliders={"distance": (0, 960, 16)},
    ),
    "capacity": Form(
        ("dims",),
        run="",
        live=True,
        fixed={"probe": "pairs", "mechanisms": STEPS["capacity"].only},
        sliders={"dims": (8, 128, 8)},
    ),
}
_TURNS = {
    "repairs": {"won": "Words that need recall", "won-others": "All other words"},
    "speed": {"prefill": "Reading a prompt", "train": "Training", "decode": "Writing a token"},
}


def build(page: Page) -> None:
    static(f'<h1 class="ll-headline">{html.escape(headline())}</h1>')
    for name, step in STEPS.items():
        turns = _TURNS.get(name, {})
        page.add(
            Panel(
                f"start-{name}",
                recorded.load(step.recording).experiment,
                step.question,
                f"{step.lead} {step.terms}".strip(),
                TEXTS if name == "sharpness" else {step.recording: ""},
                _FORMS.get(name, Form(run=None)),
                Board(list(turns) or [step.figure], turns=turns, picker=False, only=step.only),
                workbench=_WORKBENCH[name],
            )
        )
