"""Imports point one way: page → figures → experiments → maths → kernels."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from linlens.core.experiments import EXPERIMENTS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ("gradio", "gradio_client", "spaces", "linlens.viz.ui")
ABOVE_CORE = ("linlens.viz", "linlens.cli", "linlens.commands", "plotly", *PAGE)
FORBIDDEN = {
    "kernels": ("linlens.core", "transformers", "numpy", *ABOVE_CORE),
    "core": ABOVE_CORE,
    "core/configs": ("torch", "transformers"),
    "core/sequences": tuple(f"linlens.core.experiments.{name}" for name in EXPERIMENTS),
    "viz": ("linlens.kernels", "linlens.cli", "linlens.commands", "torch", "triton", "transformers"),
    "viz/figures": PAGE,
    "linlens": ("gradio",),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offences(paths, banned):
    prefixes = tuple(f"{name}." for name in banned)
    assert paths
    return [(path.name, name) for path in paths for name in imports(path) if f"{name}.".startswith(prefixes)]


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(folder):
    assert offences(list((ROOT / folder).rglob("*.py")), FORBIDDEN[folder]) == []


def test_only_the_page_imports_gradio():
    assert offences(list((ROOT / "viz").glob("*.py")), PAGE) == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import linlens", "torch gradio transformers plotly"),
        ("import linlens.cli as c; c.parser()", "torch gradio transformers plotly numpy"),
        (
            "from linlens.viz.ui import page, host, routes; routes.routes(page.Page(host.Host()))",
            "torch transformers",
        ),
    ],
)
def test_starting_leaves_heavy_libraries_alone(code, unwanted):
    check = f"{code}\nimport sys; print(*(set({unwanted.split()}) & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True).strip() == ""


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    sources = [path for top in ("core", "kernels", "viz") for path in (ROOT / top).rglob("*.py")]
    found = {".".join(("linlens", *path.parent.relative_to(ROOT).parts)) for path in sources}
    assert found - set(listed) == set()
