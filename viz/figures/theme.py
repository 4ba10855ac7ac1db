"""Colours and type. A figure is drawn once, in these light colours; `DARK` maps each to its dark twin."""

import html
import re
import zlib
from dataclasses import dataclass
from typing import Any

from ...core.mechanisms.table import HYBRID, MECHANISMS, MODEL, NATIVE

FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
DARK: dict[str, str] = {}


def _twin(light: str, dark: str) -> str:
    DARK[light] = dark
    return light


PAPER = _twin("#ffffff", "#161b24")
INK = _twin("#1b2330", "#e8ecf3")
MUTED = _twin("#5d6879", "#9ba7b9")
GRID = _twin("#e6e9ef", "#2a3240")
LINE = _twin("#d5dae3", "#364053")
GROUND = _twin("#f5f6f9", "#0e1218")
ACCENT = _twin("#1f5fd1", "#7fb0ff")
GOOD = _twin("#00785a", "#3fd0a5")
BAD = _twin("#bb3e00", "#ff9560")
# On the stage: a key or query, a value or output, and the two signs of a number in the state.
KEY, VALUE = _twin("#0a66c2", "#6db3ff"), _twin("#a82a96", "#f08fe0")
PLUS, MINUS = _twin("#27344d", "#d5deee"), _twin("#e8a013", "#d99a1f")

SEQUENTIAL = [
    [0.0, _twin("#f5f8fc", "#1a2130")],
    [0.15, _twin("#c3d9f3", "#23426f")],
    [0.5, _twin("#4b8fdb", "#3f8ae0")],
    [1.0, _twin("#0a2a66", "#e3f1ff")],
]
DIVERGING = [
    [0.0, _twin("#8c2d04", "#ffd9b8")],
    [0.3, _twin("#f0954f", "#c9651c")],
    [0.5, SEQUENTIAL[0][1]],
    [0.7, _twin("#5c9be0", "#3578c9")],
    [1.0, SEQUENTIAL[-1][1]],
]


@dataclass(frozen=True)
class Look:
    """Colour is never the only cue: each mechanism also has its own pair of dash and marker."""

    colour: str
    dash: str
    marker: str


# Hues from the Okabe-Ito and Tol palettes, which stay apart under the common kinds of colour blindness.
_LOOKS = {
    "softmax": Look(INK, "solid", "circle"),
    "recency": Look(_twin("#566070", "#b4bdcb"), "dot", "circle-open"),
    "window": Look(_twin("#858e9c", "#8892a2"), "dash", "square-open"),
    "topk": Look(_twin("#3d5a3d", "#a9c4a0"), "dashdot", "circle-dot"),
    "elu": Look(_twin("#d55e00", "#ff8a3d"), "solid", "square"),
    "elu_centred": Look(_twin("#d99400", "#f2bb3c"), "dash", "diamond-open"),
    "relu": Look(_twin("#cc79a7", "#e79ac4"), "dot", "triangle-down"),
    "identity": Look(_twin("#0072b2", "#4aa8ec"), "solid", "diamond"),
    "taylor": Look(_twin("#4b34a8", "#a99aff"), "dashdot", "star"),
    "dpfp": Look(_twin("#3fa5de", "#9ad8fb"), "dot", "hexagon"),
    "elu_gated": Look(_twin("#882255", "#e0648f"), "longdash", "triangle-left"),
    "gated": Look(_twin("#009e73", "#2fcf9f"), "solid", "triangle-up"),
    "selective": Look(_twin("#8a8a1f", "#cbcb52"), "dash", "cross"),
    "elu_selective": Look(_twin("#8c510a", "#d9a566"), "dashdot", "triangle-right"),
    "gla": Look(_twin("#2aa7a0", "#6fe0d6"), "longdash", "star-diamond"),
    "delta": Look(_twin("#aa4499", "#d77fd0"), "solid", "x"),
    "gated_delta": Look(_twin("#117733", "#7bc96f"), "dashdot", "pentagon"),
    "deltanet": Look(_twin("#7a2f8f", "#c9a0e8"), "longdash", "x-open"),
    "gated_deltanet": Look(_twin("#e0247f", "#ff77b7"), "dash", "hexagram"),
    "kda": Look(_twin("#004a66", "#5cc1dd"), "dot", "star-triangle-up"),
    HYBRID: Look(_twin("#1a8a3a", "#56d364"), "solid", "diamond-cross"),
    NATIVE: Look(_twin("#0b7a75", "#45d1c9"), "solid", "circle-cross"),
    MODEL: Look(_twin("#0b7a75", "#45d1c9"), "solid", "circle-x"),
}
_LABELS = {HYBRID: "Hybrid, 3 : 1", NATIVE: "Trained head", MODEL: "Model"}  # no rows of the table
# For registered mechanisms. No built-in one has these colours, this dash or these markers.
_SPARE = tuple(
    Look(_twin(light, dark), "longdashdot", marker)
    for light, dark, marker in (
        ("#e00018", "#ff5c66", "hourglass"),
        ("#5aa700", "#a4ec4e", "bowtie"),
        ("#8a2be2", "#c58bff", "star-square"),
        ("#b8a000", "#fff06a", "octagon"),
        ("#0038ff", "#6f8dff", "diamond-wide"),
        ("#5c2e2e", "#c99a9a", "diamond-tall"),
        ("#d000d0", "#ff70ff", "triangle-ne"),
        ("#00b35f", "#5cffb0", "triangle-sw"),
    )
)
NAMED = tuple(_LOOKS)
COLOURS = tuple(each.colour for each in (*_LOOKS.values(), *_SPARE))
# For lines that are not mechanisms (forms, backends, widths), in the order to use them.
SERIES = tuple(
    _LOOKS[name] for name in ("identity", "elu", "gated", "delta", "elu_centred", "taylor", "dpfp")
)


def look(mechanism: str) -> Look:
    """A mechanism without a row above gets a spare look by its name, or the next that no other has taken."""
    if mechanism in _LOOKS:
        return _LOOKS[mechanism]
    slots: dict[str, int] = {}
    for name in dict.fromkeys([*(name for name in MECHANISMS if name not in _LOOKS), mechanism]):
        first = zlib.crc32(name.encode(errors="replace"))
        tried = [(first + step) % len(_SPARE) for step in range(len(_SPARE))]
        slots[name] = next((slot for slot in tried if slot not in slots.values()), tried[0])
    return _SPARE[slots[mechanism]]


def variable(mechanism: str) -> str:
    """The mechanism's colour in CSS, which follows the theme. `COLOURS` has the values."""
    return f"var(--colour-{look(mechanism).colour[1:]})"


def label(mechanism: str) -> str:
    """The mechanism's name for people, as plain text. A twin's may go on: gla/pattern=3:1/heads=6."""
    name, *settings = re.split(r"/(?=\w+=)", mechanism)
    plain = MECHANISMS[name].label if name in MECHANISMS else _LABELS.get(name, name)
    return ", ".join([plain, *(re.sub("[=_]", " ", each).removeprefix("pattern ") for each in settings)])


def escape(text: str) -> str:
    """`text` as a Plotly label that shows as typed, with no tag, `%{field}` or `$formula$` read into it."""
    return html.escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def darken(node: Any, coloured: bool = False) -> Any:
    """A figure's JSON with its colours swapped for their dark twins. Labels and data are left alone."""
    if isinstance(node, dict):
        return {key: darken(value, "color" in key) for key, value in node.items()}
    if isinstance(node, list | tuple) and node and (coloured or isinstance(node[0], dict)):
        return [darken(item, coloured) for item in node]
    return DARK.get(node, node) if coloured and isinstance(node, str) else node


def template(size: int = 13) -> dict[str, Any]:
    """The Plotly template under every figure, with type of `size` pixels."""
    axis = {
        "automargin": True,
        "gridcolor": GRID,
        "linecolor": GRID,
        "zeroline": False,
        "ticklabelstandoff": 3,
        "tickfont": {"color": MUTED, "size": size - 1},
        "title": {"font": {"color": MUTED, "size": size}, "standoff": size * 0.7},
    }
    title = {"side": "right", "font": {"color": MUTED, "size": size}}
    bar = {"outlinewidth": 0, "thickness": size - 2, "tickfont": {"color": MUTED}, "title": title}
    return {
        "data": {"heatmap": [{"colorbar": bar, "colorscale": SEQUENTIAL}]},
        "layout": {
            "font": {"family": FONT, "size": size, "color": INK},
            "paper_bgcolor": PAPER,
            "plot_bgcolor": PAPER,
            "colorway": [each.colour for each in SERIES],
            "coloraxis": {"colorbar": bar, "colorscale": SEQUENTIAL},
            "margin": {"l": 8, "r": 12, "t": 24, "b": 8},
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1.02,
                "yanchor": "bottom",
                "bgcolor": "rgba(0,0,0,0)",
                "tracegroupgap": 0,
                "maxheight": 0.9,
            },
            "hoverlabel": {"bgcolor": PAPER, "bordercolor": MUTED, "font": {"color": INK}, "namelength": -1},
            "annotationdefaults": {"arrowcolor": MUTED},
            "shapedefaults": {"line": {"color": MUTED}},
            "xaxis": axis,
            "yaxis": axis,
        },
    }
