"""Imports point one way, against the flow of data, and each decision is made in one place."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Each may import those before it.
LAYERS = (
    *(
        "kernels/common",
        "kernels",
        "core/stored",
        "core/runs",
        "core/attention",
        "core/mechanisms",
        "core/patching",
        "core/training",
        "core/sequences",
        "core/sizing",
        "core",
    ),
    *("viz/figures", "viz/export", "viz", "linlens"),
)
# The only folders that may import these libraries.
LIBRARIES = {
    "gradio": "viz/ui",
    "gradio_client": "viz/ui",
    "spaces": "viz/ui",
    "plotly": "viz",
    "transformers": ("core/sequences", "core/patching", "core/sizing"),
    "triton": "kernels",
    "torch": ("core", "kernels"),
    "numpy": ("core", "viz"),
}
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for top in ("core", "kernels", "viz", "linlens")
    for path in (ROOT / top).rglob("*.py")
}


def nodes(kind):
    return [
        (path, node) for path, tree in SOURCES.items() for node in ast.walk(tree) if isinstance(node, kind)
    ]


def imports():
    """(file, the full name that it imports)."""
    for path, node in nodes(ast.Import):
        yield from ((path, alias.name) for alias in node.names)
    for path, node in nodes(ast.ImportFrom):
        package = ".".join(["linlens", *path.removeprefix("linlens/").split("/")[:-1]])
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from ((path, f"{module}.{alias.name}") for alias in node.names)


def height(path):
    return next((i for i, layer in enumerate(LAYERS) if f"{path}/".startswith(f"{layer}/")), len(LAYERS) - 1)


def test_no_import_runs_upwards():
    ours = [(path, name.removeprefix("linlens.")) for path, name in imports() if name.startswith("linlens")]
    assert len(ours) > 500
    assert [(path, name) for path, name in ours if height(name.replace(".", "/")) > height(path)] == []


def test_each_library_stays_in_its_layer():
    assert [
        (p, name) for p, name in imports() if not p.startswith(LIBRARIES.get(name.split(".")[0], ""))
    ] == []


def test_the_packages_import_each_other_relatively():
    """An editor can follow those in a checkout, where `linlens.core` exists only at run time."""
    absolute = [(path, node.module) for path, node in nodes(ast.ImportFrom) if not node.level]
    absolute += [(path, alias.name) for path, node in nodes(ast.Import) for alias in node.names]
    banned = {"core", "kernels", "viz"}
    assert [
        (path, name)
        for path, name in absolute
        if (top := name.split(".")[0]) in banned or (top == "linlens" and not path.startswith("linlens/"))
    ] == []


def test_no_module_reaches_for_anothers_private_name():
    imported = [(path, name) for path, name in imports() if name.startswith("linlens")]
    assert [(path, name) for path, name in imported if re.search(r"\._[^_]", name)] == []
    written = [(path, node) for path, node in nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)]
    private = [(path, ast.unparse(node)) for path, node in written if node.attr.startswith("_")]
    assert [(path, x) for path, x in private if not re.match(r"(self|cls)\.|.*__$", x)] == []


def test_nothing_but_the_table_and_register_knows_the_kinds_of_rule():
    kinds = re.compile(r"mechanisms\.\w+\.(Cached|Softmax|Chunked|Linear|Centred|Delta|Stepwise)$")
    knowing = {path for path, name in imports() if kinds.search(name)}
    assert knowing == {f"core/mechanisms/{name}.py" for name in ("table", "register", "delta")}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import linlens", "torch gradio transformers plotly pydantic"),
        (
            "import linlens.cli as c; c.parser(); c.commands.recorded.load('decide')",
            "torch gradio transformers plotly numpy pydantic",
        ),
        ("import linlens; linlens.run('decide'); linlens.run('decide', preset='gpt2')", "torch numpy"),
        (
            "from linlens.viz.ui import page, host, routes; routes.routes(page.Page(host.Host()))",
            "torch transformers",
        ),
    ],
)
def test_starting_leaves_heavy_libraries_alone(code, unwanted):
    check = f"{code}\nimport sys; print(*(set({unwanted.split()}) & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True).strip() == ""


@pytest.mark.thorough
def test_the_wheel_holds_every_module_and_its_data(tmp_path):
    tops = ("core", "kernels", "viz", "linlens", "examples")
    for top in tops:
        shutil.copytree(ROOT / top, tmp_path / top, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = [path.relative_to(tmp_path) for top in tops for path in (tmp_path / top).rglob("*.*")]
    names = (path.as_posix().removeprefix("linlens/") for path in files if path.suffix != ".ipynb")
    wanted = {f"linlens/{name}" for name in names}
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--quiet", "."]
    subprocess.run(build, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("linlens/")} == wanted


def test_a_package_that_loads_lazily_lacks_other_names_as_any_does():
    """torch.compile pickles its graphs, and pickle asks every module for a name."""
    for package in ("linlens", "linlens.core.attention"):
        assert not any(
            hasattr(import_module(package), name) for name in ("torch", "torch.ops", "__wrapped__")
        )
