"""The Start tab: the story, a step at a time. Each leads to the next, and into the workbench."""

import html

from ...core.runs import recorded
from ..figures.story import RECORDED, STAGED, headline
from .board import Board
from .outline import Outline
from .panel import Panel

# Each step's label, and the question of the workbench that takes it further.
_STEPS = {
    "cache": ("The cache", "weights"),
    "square": ("The state", "equations"),
    "full": ("Capacity", "fits"),
    "blur": ("Blur", "weights"),
    "overwrite": ("Overwriting", "forgets"),
    "choose": ("Choosing", "inside"),
    "holds": ("Trained", "my-facts"),
    "repairs": ("Hybrids", "scores"),
    "tracking": ("Tracking", "train"),
    "speed": ("Speed", "speed"),
}
_TURNS = {
    "holds": {"facts": "By mechanism", "states": "By size of state"},
    "tracking": {"tracking": "Odd or even", "tracking-cups": "Three cups"},
    "speed": {"prefill": "Reading a prompt", "train": "Training", "decode": "Writing a token"},
}


def build(page: Outline) -> None:
    for number, (name, (label, further)) in enumerate(_STEPS.items(), 1):
        section = f"start-{name}"
        with page.section(section, f"{number} {label}", further=further):
            if name in STAGED:
                page.stage(section, STAGED[name])
            else:
                step, turns = RECORDED[name], _TURNS.get(name, {})
                board = Board(list(turns) or [step.figure], turns=turns, picker=False, only=step.only)
                kind = recorded.load(step.recording).experiment
                page.fill(Panel(section, kind, step.question, step.lead, {step.recording: ""}, board=board))
            page.mount("onwards", section)


def banner() -> str:
    return f'<h1 class="ll-headline">{html.escape(headline())}</h1>'
