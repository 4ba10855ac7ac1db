"""The scripts and styles in static/, joined for the page and for exported files."""

from functools import cache
from pathlib import Path

from plotly.offline import get_plotlyjs

from ..figures import theme
from .pack import script_json

STATIC = Path(__file__).resolve().parents[1] / "static"
_ROLES = ("INK", "MUTED", "GRID", "PAPER", "ACCENT", "GOOD", "BAD")
plotly = cache(get_plotlyjs)  # it matches the installed plotly, which the one inside Gradio does not


def read(*patterns: str) -> str:
    paths = [path for pattern in patterns for path in sorted(STATIC.glob(pattern))]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def styles(*patterns: str) -> str:
    """The theme as CSS variables, the styles of figures, and then `patterns`."""
    colours = {role.lower(): getattr(theme, role) for role in _ROLES}
    colours |= {f"colour-{colour[1:]}": colour for colour in theme.COLOURS}
    light = "".join(f"--{name}:{colour};" for name, colour in colours.items())
    dark = "".join(f"--{name}:{theme.DARK[colour]};" for name, colour in colours.items())
    variables = f":root{{--ll-font:{theme.FONT};{light}}}.dark{{{dark}}}\n"
    return variables + read("figure.css", "views/*.css", *patterns)


def scripts(*patterns: str) -> str:
    """The theme as data, the script that draws figures, and then `patterns`."""
    shared = script_json({"dark": theme.DARK, "template": theme.template()})
    return f"window.linlens = {{theme: {shared}}};\n" + read("figure.js", *patterns)
