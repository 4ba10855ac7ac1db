"""The Twins tab: trained models that differ only in their attention."""

from ...core.experiments.compare.config import PRESETS
from ...core.mechanisms.table import NATIVE
from ...core.sequences.twins import TWINS
from ..figures import theme
from .models import model_labels, twin_labels
from .page import Page
from .panel import Panel
from .sharpness import clicked


def build(page: Page) -> None:
    for panel in panels():
        page.add(panel)


def panels() -> list[Panel]:
    labels = {name: theme.label(name) for name in TWINS}
    return [
        Panel(
            "compare",
            "compare",
            label="Your text",
            lead=3,
            title="Your text through trained models",
            intro="These small language models are twins: the same size, trained on the same text, and "
            "different only in their attention. End your text on something that it has already said, then "
            "push the question away from the fact.",
            shown=("text", "distance", "shade"),
            folded=("truncate", "device"),
            fixed={"mechanisms": TWINS},  # all of them run, and a pick chooses among them
            choices={"shade": {k: v for k, v in labels.items() if k != "softmax"}},
            sliders={"distance": (0, 960, 16)},
            live=("distance", "shade"),
            recorded={"compare": "A name"},
            presets={label: {"text": text, "token": None} for label, text in PRESETS.items()},
            reading="text",
        ),
        Panel(
            "scores",
            "evaluate",
            label="On average",
            figures=("gap", "recall", "copy"),
            title="What holds on average?",
            intro="The same twins on prose that they never saw, and on two tests of memory.",
            recorded={"evaluate": "The shipped twins"},
            run=None,
        ),
        Panel(
            "inside",
            "sharpness",
            label="Look inside",
            lead=2,
            picker=False,
            resets={"model": ("layer", "head")},
            borrows={"compare": ("text", "truncate")},
            title="Look inside a trained model",
            intro="The weights that a twin or a real hybrid uses on your text, which of its layers do the "
            "recalling, and what its gates learned to forget.",
            figures=("tokens", "gates", "half_life", "weights", "heads"),
            shown=("text", "model", "layer", "head"),
            folded=("hide_first", "truncate", "device"),
            fixed={"source": "text", "mechanisms": (NATIVE,)},
            choices={"model": twin_labels() | model_labels()},
            live=("layer", "head", "hide_first"),
            recorded={"sharpness_twin": "Gated DeltaNet", "sharpness_hybrid": "Hybrid"},
            on_click=clicked,
        ),
    ]
