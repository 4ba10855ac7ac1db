import json
import subprocess
import sys
from pathlib import Path

import pytest

from linlens.core.experiments import EXPERIMENTS
from linlens.core.runs import recorded
from linlens.core.runs.result import Result
from linlens.viz import figures
from linlens.viz.export import documents, files, slide

ROOT = Path(__file__).resolve().parent.parent


def example(name, *arguments):
    command = [sys.executable, "-m", f"examples.{name}", *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def test_attention():
    assert "The state is 64 KiB" in example("attention")


def test_talk(tmp_path):
    example("talk", tmp_path)
    assert "ll-slides" in (tmp_path / "recall.html").read_text(encoding="utf-8")
    assert "recall.html" in (tmp_path / "talk.qmd").read_text()


def test_call_the_api():
    names = [line.partition(":")[0] for line in example("call_the_api").splitlines()]
    assert names == ["sharpness", "recall", "throughput"]


def executed(notebook):
    """The variables that a notebook leaves, and the value that each of its code cells shows."""
    cells = json.loads((ROOT / "examples" / notebook).read_text(encoding="utf-8"))["cells"]
    names, shown = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        *statements, last = "".join(cell["source"]).splitlines()
        exec("\n".join(statements), names)
        shown.append(eval(last, names))
    return names, shown


def test_notebook():
    layout = executed("notebook.ipynb")[1][-1].layout
    assert (layout.width, layout.height) == (1280, 720)


def test_the_homework_runs_the_students_map_and_gate(registry):
    results = [each for each in executed("homework.ipynb")[1] if isinstance(each, Result)]
    assert [each.experiment for each in results] == ["sharpness", "recall", "recall", "train", "throughput"]
    for each in results:
        assert {"my_map", "my_gate"} & {row["mechanism"] for row in each.rows} and figures.cards(each)


def test_every_recipe_is_recorded_and_every_recording_has_a_recipe():
    assert recorded.names() == sorted(recorded.recipes())
    for recipe in recorded.recipes().values():
        EXPERIMENTS[recipe.experiment].config.parse(recipe.config)


@pytest.mark.parametrize("name", sorted(EXPERIMENTS.keys() - {"compare", "pretrain", "evaluate"}))
def test_a_file_of_the_first_format_still_draws_and_exports(name):
    result = Result.load(ROOT / "tests/fixtures/format1" / f"{name}.json")
    EXPERIMENTS[name].config.parse(result.config)
    cards = figures.cards(result)
    assert result.experiment == name and cards
    for card in cards:
        assert card.chart.takeaway and files.to_csv(card.rows, result).count(b"\n") > 1
        assert slide.poster(card, slide.Style(slide=True))["data"] or card.chart.table
    assert documents.page(cards, slide.Style()).count("</script>") <= 3
