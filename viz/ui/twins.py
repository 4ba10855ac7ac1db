"""The Twins tab: trained models that differ only in their attention."""

from ...core.experiments.compare.config import PRESETS
from ...core.mechanisms.table import NATIVE
from ...core.sequences.twins import ALL, PREFIX, TWINS
from ..figures import theme
from .board import Board
from .form import READING, Form, model_labels, twin_labels
from .outline import Outline
from .panel import Panel
from .sharpness import clicked


def build(page: Outline) -> None:
    compare = Form(
        ("text", READING, "distance", "shade"),
        folded=("truncate", "device"),
        live=("distance", "shade"),
        fixed={"mechanisms": list(TWINS)},  # all of them run, and a pick chooses among them
        presets={label: {"text": text} for label, text in PRESETS.items()},
        choices={"shade": {name: theme.label(name) for name in TWINS if name != "softmax"}},
        sliders={"distance": (0, 960, 16)},
    )
    inside = Form(
        ("text", "model", "layer", "head"),
        folded=("hide_first", "truncate", "device"),
        live=("layer", "head", "hide_first"),
        fixed={"source": "text", "mechanisms": [NATIVE]},
        defaults={"model": f"{PREFIX}gated_deltanet", "measure": "induction"},
        choices={"model": twin_labels() | model_labels()},
        resets={"model": ("layer", "head")},
        borrows=("compare", ("text", "truncate")),
    )
    page.add(
        Panel(
            "compare",
            "compare",
            "Your text through trained models",
            "These small language models are twins: the same size, trained on the same text, and different "
            "only in their attention. End your text on something that it has already said, then push the "
            "question away from the fact.",
            {"compare": ""},
            compare,
            Board(lead=3),
        ),
        Panel(
            "scores",
            "evaluate",
            "What holds on average?",
            "One text proves little. Here each twin is asked many questions, and reads prose that it never "
            "saw. Each was trained three times from different random seeds, and the figures give the mean "
            "and the range.",
            {"evaluate": ""},
            board=Board(("facts", "states", "hybrid", "gap", "copy", "names", "recall"), lead=3),
        ),
        Panel(
            "my-facts",
            "facts",
            "How many of my facts can they hold?",
            "Each twin gets more and more of your facts in its prompt, and is asked for one. Only the whole "
            "value counts. A run takes a minute or two on two CPU cores.",
            {"facts_twins": ""},
            Form(
                ("text", READING),
                folded=("separator", "reads", "seed", "device"),
                fixed={"model": ALL},
                defaults={"reads": 64},
            ),
            Board(("count", "position", "answers")),
        ),
        Panel(
            "inside",
            "sharpness",
            "Look inside a trained model",
            "The weights that a twin or a real hybrid uses on your text, which of its layers do the "
            "recalling, and what its gates learned to forget.",
            {"sharpness_twin": "Gated DeltaNet", "sharpness_hybrid": "Hybrid"},
            inside,
            Board(
                ("tokens", "gates", "half_life", "weights", "heads"), lead=2, picker=False, on_click=clicked
            ),
        ),
    )
