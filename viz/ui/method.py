"""The Method tab: the equations and their papers, a step-through, and a live check that the forms agree."""

import gradio as gr

from ...core.mechanisms.table import MECHANISMS
from ..export import assets
from .board import Board
from .form import Form
from .page import Page
from .panel import Panel
from .wiring import mount

# Gradio ships KaTeX with its fonts, so the equations need no network.
_MATHS: list[dict[str, str | bool]] = [
    {"left": "$$", "right": "$$", "display": True},
    {"left": "$", "right": "$", "display": False},
]
_CHECKED = ("elu", "elu_gated", "delta", "kda")


def _text(page: Page, name: str, label: str, file: str) -> None:
    """Each section of a Markdown file as a card."""
    with page.section(name, label), gr.Row(elem_classes="method"):
        for section in assets.read(f"views/method-{file}.md").split("\n---\n"):
            with gr.Column(min_width=340, elem_classes="method-card"):
                gr.Markdown(section, latex_delimiters=_MATHS)


def build(page: Page) -> None:
    _text(page, "equations", "The regrouping", "regrouping")
    _text(page, "rules", "Gates and the delta rule", "gates")
    with page.section("stepper", "Step through it"):
        mount("stepper", "stepper")
    _text(page, "papers", "Papers and models", "papers")
    page.add(
        Panel(
            "agreement",
            "agreement",
            "Check it",
            "The three forms and the Triton kernel get the same random input, and each is compared with the "
            "definition in fp64. Any rule, your own too, is also checked for the usual mistakes.",
            {"agreement": ""},
            Form(
                ("length", "dim", "chunk", "dtype", "equal_to"),
                None,
                "Run the check",
                defaults={"mechanisms": _CHECKED},
                choices={"equal_to": {None: "None", **{x.name: x.label for x in MECHANISMS.values()}}},
            ),
            Board(("errors", "checks", "along", "blocks"), lead=2),
        )
    )
