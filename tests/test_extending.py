"""docs/extending.md, followed to the letter in a copy of the source."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/extending.md").read_text(encoding="utf-8"))
# One process runs every command, since each would import torch anew.
DRIVER = """
import json, sys
from linlens.cli import main
from linlens.viz.ui.host import Host

for command in json.loads(sys.argv[1]):
    print(json.dumps(command), flush=True)
    assert main(command) == 0, command
assert Host().admit("norms", {"length": "8"}).length == 8
damaged = json.load(open("norms.json"))
damaged["rows"][0]["norm"] = "large"
json.dump(damaged, open("damaged.json", "w"))
assert main(["plot", "damaged.json"]) == 2
"""


def follow(copy):
    """A block that begins with a path is that file, or a change to it."""
    for language, block in BLOCKS:
        if language != "sh":
            name, code = re.fullmatch(r"(?s)# (\S+)\n(.*)", block).groups()
            path = copy / name
            if language == "diff":
                before, after = (re.sub(rf"(?m)^{gone}.*\n|^.", "", code) for gone in (r"\+", "-"))
                code = path.read_text("utf-8").replace(before, after)
            path.parent.mkdir(exist_ok=True)
            path.write_text(code, "utf-8")
            yield name


def test_a_new_experiment_runs_saves_loads_narrows_and_draws(tmp_path):
    for top in ("core", "kernels", "viz", "linlens"):
        shutil.copytree(ROOT / top, tmp_path / top)
    (tmp_path / "examples/recorded").mkdir(parents=True)
    assert [name for name in follow(tmp_path) if "norms" not in name] == [
        "core/mechanisms/table.py",
        "core/experiments/__init__.py",
    ]
    commands = [line.split()[1:] for kind, block in BLOCKS if kind == "sh" for line in block.splitlines()]
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, json.dumps(commands)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "damaged: 'norm' must be a number" in done.stderr

    rows = json.loads((tmp_path / "norms.json").read_text())["rows"]
    assert len(rows) == 3 * 128 and all(row["norm"] > 0 for row in rows)
    assert re.search(r"norms: How large .*\n +At the last token, the delta rule .* than softmax", done.stdout)
    drawn = (tmp_path / "norms.csv").read_text("utf-8-sig").splitlines()[1:]
    assert {line.partition(",")[0] for line in drawn} == {"softmax", "elu"}
    assert {row["status"] for row in json.loads((tmp_path / "cold.json").read_text())["checks"]} == {"ok"}
    assert json.loads((tmp_path / "examples/recorded/norms.json").read_text())["config"]["length"] == 32
