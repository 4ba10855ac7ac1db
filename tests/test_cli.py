import csv
import json
import os
import re
import signal
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from PIL import Image

import linlens
from linlens.cli import main, parser
from linlens.core.experiments import EXPERIMENTS, Experiment
from linlens.core.runs import recorded
from linlens.core.runs.result import Result
from linlens.core.training.trainer import Trainer

ROOT = Path(__file__).resolve().parent.parent
SMALL = ["recall", "--dims", "8", "--pairs", "2,4", "16", "--mechanisms", "softmax", "elu"]


def test_flags_give_the_result_that_the_library_does(tmp_path, capsys):
    assert main([*SMALL, "--out", str(tmp_path / "r.json")]) == main(SMALL) == 0
    wanted = linlens.run("recall", dims=[8], pairs=[2, 4, 16], mechanisms=["softmax", "elu"]).rows
    assert Result.load(tmp_path / "r.json").rows == json.loads(capsys.readouterr().out)["rows"] == wanted


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_option_has_a_flag(name, capsys):
    with pytest.raises(SystemExit):
        parser().parse_args([name, "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{option.replace('_', '-')}" in shown for option in EXPERIMENTS[name].config.options())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "COMMAND"),
        (["sharpen"], "invalid choice: 'sharpen'"),
        (["sharpness", "--text", ""], "the text is empty"),
        (["sharpness", "--length", "0"], "length must be at least 2"),
        (["sharpness", "--scale", "nan"], "finite number"),
        (["sharpness", "--file", "missing.txt"], "missing.txt: there is no such file"),
        (["throughput", "--lengths", "1000000000"], "lengths must be at most"),
        (["recall", "--probe", "colour"], "probe must be one of pairs"),
        (["recall", "--out", "nowhere/r.json"], "there is no folder nowhere"),
        (["recall", "--out", "r.png"], "linlens plot"),
        (["plot", "README.md", "--out", "x.html"], "not a result file"),
        (["plot", "recall_age", "--out", "x.gif"], "must end in .html"),
        (["plot", "sweep", "recall_age"], "only results of one experiment"),
        (["record", "nothing"], "no recipe 'nothing'"),
        (["serve", "--port", "70000"], "port must be from 1"),
    ],
)
def test_a_refusal_is_one_line_and_comes_before_any_heavy_import(arguments, message):
    code = (
        "import sys, linlens.cli as c; s = c.main(); print(*{'torch', 'gradio'} & set(sys.modules)); exit(s)"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip(), done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_an_interrupted_run_keeps_the_part_that_ran(tmp_path, monkeypatch):
    def steps(*_):
        yield Result("recall", {}, {}, [{"mechanism": "elu"}])
        raise KeyboardInterrupt

    monkeypatch.setattr(Experiment, "steps", steps)
    assert main(["recall", "--out", str(tmp_path / "r.json")]) == 130
    assert Result.load(tmp_path / "r.json").provenance == {"stopped": True}


def test_plot_lists_figures_and_writes_the_rows(tmp_path, capsys):
    assert main(["plot", "recall_age"]) == 0
    assert capsys.readouterr().out.startswith("age: ")
    assert main(["plot", "recall_age", "--out", str(tmp_path / "age.csv")]) == 0
    rows = csv.DictReader((tmp_path / "age.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["accuracy"]) for row in rows] == [
        r["accuracy"] for r in recorded.load("recall_age").rows
    ]


@pytest.mark.browser
def test_plot_writes_images(tmp_path):
    for kind in ("svg", "png", "pdf"):
        assert main(["plot", "recall_age", "--slide", "--dark", "--out", str(tmp_path / f"age.{kind}")]) == 0
    assert "Recorded" in "".join(ET.parse(tmp_path / "age.svg").getroot().itertext())
    image = Image.open(tmp_path / "age.png").convert("L")
    assert image.size == (2560, 1440) and image.getpixel((5, 5)) < 50
    assert (tmp_path / "age.pdf").read_bytes().startswith(b"%PDF")


def test_without_kaleido_the_refusal_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    assert main(["plot", "recall_age", "--out", str(tmp_path / "age.png")]) == 2
    assert "pip install kaleido" in capsys.readouterr().err


def test_record_makes_a_marked_result_from_its_recipe(tmp_path):
    assert main(["record", "facts", "--folder", str(tmp_path)]) == 0
    again = Result.load(tmp_path / "facts.json")
    assert again.provenance["recorded"] == "facts"
    assert again.config.items() >= recorded.load("facts").config.items()


def test_record_skips_what_it_cannot_make_unless_that_is_named(tmp_path, monkeypatch, capsys):
    recipes = {"big": recorded.Recipe("facts", gpu=True), "read": recorded.Recipe("facts", reads=["absent"])}
    monkeypatch.setattr(recorded, "recipes", lambda: recipes)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    record = ["record", "--folder", str(tmp_path)]
    assert main(record) == 0 and capsys.readouterr().err.count("is left as it is") == 2
    for asked, cause in [("big", "a GPU"), ("--gpu", "a GPU"), ("read", "the folder absent")]:
        assert main([*record, asked]) == 2 and f"needs {cause}" in capsys.readouterr().err
    assert main([*record, "--allow-cpu"]) == 0 and [path.name for path in tmp_path.iterdir()] == ["big.json"]


@pytest.mark.parametrize("first", [True, False])
def test_a_plugin_runs_before_the_flags_are_read(first, registry, capsys):
    plugin, command = ["--plugin", str(ROOT / "examples/plugin.py")], ["facts", "--mechanisms", "softplus"]
    assert main(command) == 2
    assert main(plugin + command if first else command + plugin) == 0
    assert {row["mechanism"] for row in json.loads(capsys.readouterr().out)["rows"]} == {"softplus"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "there is no such file"),
        ("import linlens\nlinlens.register(name)", "my.py, line 2: NameError"),
        ("import linlens\n\nlinlens.register('x', gate='head')", "my.py, line 3: gate must be"),
        ("def phi(x)", "SyntaxError"),
    ],
)
def test_a_broken_plugin_is_refused_in_one_line(source, cause, tmp_path, capsys):
    if source:
        (tmp_path / "my.py").write_text(source, encoding="utf-8-sig")
    assert main(["--plugin", str(tmp_path / "my.py"), "facts"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


TINY = ["train", "--pairs", "2", "--length", "8", "--steps", "2", "--dim", "4"]


def test_weights_beside_a_result_never_replace_a_file(tmp_path, capsys):
    (tmp_path / "model.safetensors").write_text("mine")
    assert main([*TINY, "--out", str(tmp_path / "model.json")]) == 0
    assert (tmp_path / "model.safetensors").read_text() == "mine"
    assert f"wrote the weights to {tmp_path / 'model-2.safetensors'}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        [*TINY, "--out", "both.safetensors"],
        [*TINY, "--save", "in.json", "--out", "link.json"],
        [*TINY, "--load", "in.json", "--out", "in.json"],
        ["facts", "--file", "in.json", "--out", "./in.json"],
        ["sharpness", "--file", "link.json", "--out", "in.json"],
        ["plot", "in.json", "--out", "link.json"],
        ["--plugin", "in.json", "facts", "--out", "in.json"],
    ],
)
def test_an_output_never_replaces_an_input_or_another_output(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("linlens.plugins.loaded", [])
    Path("in.json").write_text("{}")
    Path("link.json").symlink_to("in.json")
    assert main(command) == 2 and re.search("would replace|weights go to --save", capsys.readouterr().err)
    assert Path("in.json").read_text() == "{}" and len(list(tmp_path.iterdir())) == 2


def test_a_failed_write_through_a_link_names_its_file_and_keeps_the_old_one(tmp_path, monkeypatch, capsys):
    def full(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    old, link = tmp_path / "old.json", tmp_path / "link.json"
    old.write_text("precious")
    link.symlink_to(old)
    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", full)
        assert main(["facts", "--out", str(link)]) == 2
    assert f"{link}: No space left" in capsys.readouterr().err
    assert old.read_text() == "precious" and len(list(tmp_path.iterdir())) == 2
    assert main(["facts", "--out", str(link)]) == 0 and link.is_symlink() and Result.load(old).rows
    assert capsys.readouterr().err.startswith("From the text: “capital of Peru” → “Lima”; ")


def test_ctrl_c_in_training_keeps_the_weights(tmp_path, monkeypatch):
    def interrupted(trainer):
        yield from whole(trainer)
        raise KeyboardInterrupt

    whole = Trainer.run
    with monkeypatch.context() as patched:
        patched.setattr(Trainer, "run", interrupted)
        assert main([*TINY, "--out", str(tmp_path / "m.json")]) == 130
    assert main([*TINY, "--load", str(tmp_path / "m.safetensors")]) == 0


def test_ctrl_c_keeps_both_the_part_and_the_whole_result_that_was_there(tmp_path, monkeypatch, capsys):
    def interrupted(trainer):
        trainer.step(0)
        yield 1
        raise KeyboardInterrupt

    def steps(*_):
        yield Result("recall", {}, {}, [{"mechanism": "elu"}])
        os.kill(os.getpid(), signal.SIGTERM)  # as a scheduler stops a job

    monkeypatch.chdir(tmp_path)
    commands = [*TINY, "--save", "m.safetensors"], [*SMALL, "--out", "r.json"]
    assert [main(each) for each in commands] == [0, 0]
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(Trainer, "run", interrupted)
    assert main(commands[0]) == 130
    monkeypatch.setattr(Experiment, "steps", steps)
    assert main(commands[1]) == 130
    assert {path: path.read_bytes() for path in before} == before
    assert Result.load("r-2.json").provenance["stopped"] and Path("m-2.safetensors").exists()
    assert "wrote the weights to m-2.safetensors; m.safetensors is as it was" in capsys.readouterr().err


def test_a_deck_that_is_not_named_replaces_none(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("linlens-deck.html").write_text("mine")
    assert main(["deck", "--slides", "title"]) == 0
    assert (
        Path("linlens-deck.html").read_text() == "mine" and Path("linlens-deck-2.html").stat().st_size > 1000
    )
    assert "wrote the deck to linlens-deck-2.html" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("title", "status"), [("Rappel\u00a0: می\u200cخواهم", 0), ("two\nlines", 2), ("a\u2028b", 2)]
)
def test_a_title_is_any_one_line(title, status, tmp_path):
    assert main(["plot", "recall_age", "--title", title, "--out", str(tmp_path / "a.html")]) == status


def test_damaged_weights_of_train_are_refused(tmp_path, capsys):
    path = tmp_path / "m.safetensors"
    assert main([*TINY, "--save", str(path)]) == 0
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    assert main([*TINY, "--load", str(path)]) == 2 and "do not match its checksum" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("facts", {"text": "a secret: kept", "file": "facts.txt"}),
        ("sharpness", {"text": "a secret", "source": "needle"}),
    ],
)
def test_a_text_that_did_not_run_is_not_stored(name, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("facts.txt").write_text("sun: hot\nice: cold\n")
    assert "secret" not in linlens.run(name, **options).to_json()
