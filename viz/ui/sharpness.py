"""The Sharpness tab: the weights, and then what losing them does to a model."""

from collections.abc import Mapping
from typing import Any

from ...core.experiments.model_options import HYBRID_MODEL
from ...core.experiments.sharpness.config import MOST_SCALE, SharpnessConfig
from ..figures.sharpness.heads import MEASURES
from .models import model_labels
from .page import Page
from .panel import Click, Panel

_SOURCES = {"needle": "Planted needle", "random": "Random vectors", "text": "Your text", "file": "Your file"}
_LAYOUTS = {
    "auto": "From the shape",
    "hnd": "[H, N, D]",
    "nhd": "[N, H, D]",
    "bhnd": "[B, H, N, D]",
    "bnhd": "[B, N, H, D]",
}
_VIEWING = ("scale", "hide_first", "measure")
_APPLIES = {
    "length": ("needle", "random"),
    "dim": ("needle", "random"),
    "depth": ("needle",),
    "text": ("text",),
    "model": ("text", "file"),
    "layer": ("text", "file"),
    "truncate": ("text", "file"),
    "charset": ("file",),
    "file": ("file",),
    "layout": ("file",),
}


def build(page: Page) -> None:
    for panel in panels():
        page.add(panel)


def panels() -> list[Panel]:
    models = model_labels()
    softmax = {name: label for name, label in models.items() if name != HYBRID_MODEL} or models
    return [_weights(models), _swap(softmax), _induction(softmax)]


def clicked(click: Click, config: SharpnessConfig) -> Mapping[str, Any] | None:
    if click.figure == "heads":
        return {"layer": int(click.y), "head": int(click.x)}
    if click.figure == "half_life":
        layer, head = map(int, click.customdata)
        return {"layer": layer, "head": head}
    if click.figure == "weights":
        return {"query": int(click.y)}
    return {"query": int(click.x)} if click.figure == "position" else None


def _weights(models: dict[str, str]) -> Panel:
    return Panel(
        "weights",
        "sharpness",
        label="Weights",
        run_after="length",
        lead=2,
        title="Can it point at one token?",
        intro="Every mechanism gets the same queries and keys. Softmax can put nearly all of its weight on "
        "one key; see what the others do, on a planted needle or on your own words in a real model.",
        shown=("source", "text", "file", "model", "length", "layer", "head", *_VIEWING),
        # The query has no widget: a click sets it, and a new sequence forgets it.
        folded=("dim", "depth", "layout", "charset", "truncate", "gamma", "beta", "window", "seed", "device"),
        when={name: {"source": sources} for name, sources in _APPLIES.items()},
        choices={
            "source": _SOURCES,
            "model": models,
            "layout": _LAYOUTS,
            "measure": {name: measure.label for name, measure in MEASURES.items()},
        },
        sliders={"scale": (0.1, MOST_SCALE, 0.1)},
        uploads={"file": (".txt", ".md", ".py", ".npz", ".safetensors")},
        # Another model or file has other layers and heads.
        resets={
            **dict.fromkeys(("source", "model"), ("layer", "head")),
            "file": ("layer", "head", "layout", "charset"),
        },
        live=("depth", "layer", "head", *_VIEWING, "gamma", "beta", "window", "mechanisms"),
        recorded={
            "sharpness": "A needle",
            "sharpness_fact": "A fact",
            "sharpness_list": "A list",
            "sharpness_code": "Code",
        },
        defaults={"model": next(iter(models))},
        on_click=clicked,
    )


def _swap(models: dict[str, str]) -> Panel:
    return Panel(
        "swap",
        "swap",
        label="Swap it in",
        title="What does it do to the model?",
        intro="Take softmax out of some heads, and ask the model for the next token.",
        shown=("text", "model", "heads"),
        folded=("top", "truncate", "gamma", "beta", "window", "seed", "device"),
        choices={"model": models},
        recorded={"swap": "A fact"},
        defaults={"model": next(iter(models))},
        run="Swap",
    )


def _induction(models: dict[str, str]) -> Panel:
    return Panel(
        "induction",
        "induction",
        label="Fit it",
        title="Can a fitted feature map win it back?",
        intro="The induction test: the model reads random tokens twice, and can predict the repeat only by "
        "looking back. Fitting takes about a minute on a laptop.",
        shown=("model", "heads", "lengths", "fit"),
        choices={"model": models},
        recorded={"induction": "distilgpt2"},
        defaults={"model": next(iter(models))},
        run="Test",
    )
