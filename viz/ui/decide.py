"""The Decide tab."""

from .page import Page
from .panel import Panel

_SHAPE = ("layers", "heads", "kv_heads", "dim", "context")
# As published with each model. The context is the longest that it supports.
MODELS = {
    "GPT-2": (12, 12, 12, 64, 1024),
    "SmolLM2 135M": (30, 9, 3, 64, 8192),
    "Llama 3.2 1B": (16, 32, 8, 64, 131072),
    "Llama 3.1 8B": (32, 32, 8, 128, 131072),
    "Llama 3.1 70B": (80, 64, 8, 128, 131072),
}


def build(page: Page) -> None:
    page.add(
        Panel(
            "decide",
            "decide",
            title="At my shape and memory budget, which should I take?",
            intro="Start from a model's shape or give your own. "
            "Each number says whether it was measured, interpolated or calculated. "
            "More settings can time your shape on this device.",
            shown=(*_SHAPE, "batch", "budget", "pairs"),
            folded=("timings", "file", "beta", "seed", "device"),
            choices={"timings": {"recorded": "Recorded", "here": "Time it here"}},
            uploads={"file": (".json",)},
            when={"file": {"timings": ("recorded",)}},
            recorded={"decide": "Llama 3.1 8B"},
            presets={name: dict(zip(_SHAPE, shape, strict=True)) for name, shape in MODELS.items()},
            run="Compare",
        )
    )
