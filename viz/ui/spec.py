"""What the browser is told of the panels. The rules that it follows are stated here, as data."""

from typing import Any

from ...core.mechanisms.table import HYBRID, MECHANISMS
from ...core.runs import recorded
from ..figures import theme
from ..figures.glossary import GLOSSES, family
from ..figures.only import BASELINES, few, widest
from . import board, controls
from .panel import Panel

# What fills a picker's row, after the mechanisms that its panel opens with.
_USUAL = ("softmax", "elu", "gated", "delta", "gated_deltanet", "identity", HYBRID)


def mechanisms() -> dict[str, Any]:
    return {
        name: {
            "label": theme.label(name),
            "family": family(name),
            "gloss": GLOSSES.get(name, ""),
            "colour": theme.variable(name),
        }
        for name in (*MECHANISMS, HYBRID)
    }


def values(panel: Panel) -> dict[str, Any]:
    """What the widgets hold at first: the options of what is drawn."""
    config = widest(recorded.load(next(iter(panel.recorded)))).config
    return controls.opening(panel) | {name: config[name] for name in ("dims",) if name in config}


def of(panel: Panel, typed: list[str], boxes: list[str]) -> dict[str, Any]:
    """`typed` are the controls that are typed into, and `boxes` those of them that take several lines."""
    options = panel.options
    recordings = {name: _recording(panel, name, label) for name, label in panel.recorded.items()}
    first = next(iter(recordings.values()))
    opening = controls.shown_values(panel, values(panel))
    live = [*panel.controls, "mechanisms"] if panel.live is True else list(panel.live or ())
    takes = options["mechanisms"].choices or () if panel.picks else ()
    return {
        "controls": {name: options[name].label for name in panel.controls},
        "values": dict.fromkeys(panel.controls) | opening,
        "blank": {name: options[name].default for name in panel.controls if name not in panel.uploads},
        "uploads": list(panel.uploads),
        "live": [name for name in live if name not in boxes],
        "typed": typed,
        "boxes": boxes,
        "recorded": recordings,
        "takes": [name for name in takes if name in MECHANISMS],
        "baselines": BASELINES.get(panel.experiment, ()) if panel.picker else (),
        "usual": list(dict.fromkeys([*first["drawn"], *_USUAL])),
        "clicks": panel.on_click is not None,
        **{
            name: getattr(panel, name)
            for name in ("when", "overrides", "resets", "borrows", "presets", "turns")
        },
        **{
            name: getattr(panel, name)
            for name in ("beside", "picker", "lead", "run", "workbench", "explains")
        },
    }


def _recording(panel: Panel, name: str, label: str) -> dict[str, Any]:
    result = recorded.load(name)
    found = board.summary(panel, widest(result), few(result))
    whole = {key: value for key, value in board.summary(panel, result).items() if value != found[key]}
    return {**found, "label": label, "whole": whole}
