"""The Start tab: the story's steps, each with one control and a way into the workbench."""

import html
from typing import Any

from ...core.runs import recorded
from ..figures.story import STEPS, headline
from .page import Page
from .panel import Panel
from .wiring import static

_CONTROLS: dict[str, dict[str, Any]] = {
    "name": {
        "workbench": "compare",
        "shown": ("text", "distance"),
        "sliders": {"distance": (0, 960, 16)},
        "live": ("distance",),
        "fixed": {"mechanisms": STEPS["name"].only},
        "run": "Run",
    },
    "regrouping": {"workbench": "equations"},  # its figure has a slider
    "sharpness": {
        "workbench": "weights",
        "recorded": {"sharpness_fact": "A fact", "sharpness_list": "A list", "sharpness_code": "Code"},
    },
    "capacity": {
        "workbench": "pairs",
        "shown": ("dims",),
        "sliders": {"dims": (8, 128, 8)},
        "live": True,
        "fixed": {"probe": "pairs", "mechanisms": STEPS["capacity"].only},
        "run": "",
    },
    "repairs": {
        "workbench": "scores",
        "turns": {"won": "Words that need recall", "won-others": "All other words"},
    },
    "speed": {
        "workbench": "speed",
        "turns": {"prefill": "Reading a prompt", "train": "Training", "decode": "Writing a token"},
    },
}


def build(page: Page) -> None:
    static(f'<h1 class="ll-headline">{html.escape(headline())}</h1>')
    for name, step in STEPS.items():
        own = _CONTROLS[name]
        usual: dict[str, Any] = {
            "figures": None if "turns" in own else (step.figure,),
            "recorded": {step.recording: "Recorded"},
            "run": None,
        }
        kind = recorded.load(step.recording).experiment
        page.add(
            Panel(
                f"start-{name}",
                kind,
                step.question,
                f"{step.lead} {step.terms}".strip(),
                only=step.only,
                folded=(),
                picker=False,
                **usual | own,
            )
        )
