import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import linlens
from linlens.cli import main
from linlens.core.experiments import experiment
from linlens.core.experiments.pretrain.config import PretrainConfig
from linlens.core.experiments.pretrain.run import together
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.twins import WEIGHTS, store, stretch
from linlens.core.training.trainer import Trainer, schedule
from linlens.viz.figures import cards

TINY = {"size": "small", "steps": 8, "batch": 2, "length": 32, "device": "cpu"}


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "prose.txt").write_text(Path(stretch.__file__).with_name("filler.txt").read_text() * 2)
    return str(folder)


def pretrain(texts, out, **options):
    return linlens.run("pretrain", texts=texts, out=str(out), **TINY | options)


def test_it_learns_and_is_not_set_beside_larger_twins(texts, tmp_path, capsys):
    out = tmp_path / "my twin"
    flags = [f"--{name}={value}" for name, value in (TINY | {"steps": 40, "drills": None}).items() if value]
    assert main(["pretrain", "--texts", texts, "--out", str(out), "--mechanism", "hybrid", *flags]) == 0
    assert "Held-out loss" in capsys.readouterr().err
    result = Result.load(out / "result.json")
    assert result.extra["held_out"] < np.log(4096) - 1.5
    assert f"{result.extra['held_out']:.2f} nats" in cards(result)[0].chart.takeaway

    assert main(["compare", "--own", str(out), "--out", str(tmp_path / "r.json")]) == 0
    alone = Result.load(tmp_path / "r.json")
    assert "left out, since yours has dim 64, not 192" in capsys.readouterr().err
    assert [row["mechanism"] for row in alone.extra["twins"]] == ["hybrid"] and not alone.extra["recall"]
    assert "0.5 M-parameter model ·" in cards(alone)[0].provenance
    inside = linlens.run("sharpness", model=str(out), mechanisms="native")
    assert inside.extra["learned"]["mechanism"] == ["gated_deltanet"] * 2 + ["softmax", "gated_deltanet"]


def test_after_ctrl_c_it_goes_on_to_the_very_same_weights(texts, tmp_path, monkeypatch):
    whole, step = pretrain(texts, tmp_path / "whole"), Trainer.step

    def interrupted(trainer, number):
        if number == 5:
            raise KeyboardInterrupt
        step(trainer, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        pretrain(texts, tmp_path / "cut")
    assert not (tmp_path / "cut" / WEIGHTS).exists()
    resumed = pretrain(texts, tmp_path / "cut")
    assert "Went on from step 5" in resumed.extra["reading"] and resumed.rows == whole.rows
    assert (tmp_path / "cut" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()


def test_a_plugins_mechanism_trains(texts, tmp_path, registry):
    linlens.register("softplus", feature_map=torch.nn.functional.softplus)
    pretrain(texts, tmp_path, mechanism="softplus")
    assert store.load(str(tmp_path), torch.device("cpu")).net.shape.mechanism == "softplus"


def test_a_rule_that_has_changed_or_divides_by_zero_is_refused(texts, tmp_path, registry):
    linlens.register("mine", feature_map=torch.exp)
    pretrain(texts, tmp_path / "a", mechanism="mine", steps=1)
    linlens.register("mine", feature_map=torch.sigmoid)
    with pytest.raises(InputError, match="mine has changed since"):
        pretrain(texts, tmp_path / "a", mechanism="mine", steps=1)
    linlens.register(
        "mine", write=lambda S, k, v: S + (k / k.norm(dim=-1, keepdim=True))[..., None] * v[..., None, :]
    )
    with pytest.raises(InputError, match="must take a key of zero"):
        pretrain(texts, tmp_path / "b", mechanism="mine", steps=1)


def test_seeds_are_one_line_with_their_mean_and_other_budgets_stand_apart(texts, tmp_path):
    for name, options in {"a": {}, "b": {"seed": 1}, "c": {"heads": 4}}.items():
        pretrain(texts, tmp_path / name, mechanism="elu", layers=1, **options)
    result = linlens.run("evaluate", texts=texts, own=[str(tmp_path)], trials=1)
    alone = [Result.load(tmp_path / name / "result.json").extra["held_out"] for name in "ab"]
    first = result.rows[0]
    assert (first["mechanism"], first["task"], first["seeds"]) == ("elu", "all", 2) and alone[0] != alone[1]
    assert [first[x] for x in ("low", "score", "high")] == pytest.approx(
        [min(alone), np.mean(alone), max(alone)], abs=2e-4
    )
    assert [row["mechanism"] for row in result.extra["twins"]] == ["elu", "elu/heads=4"]
    assert "2 × 32 × 32 and 4 × 16 × 16" in cards(result, ["states"])[0].chart.note
    pretrain(texts, tmp_path / "d", mechanism="elu", layers=1, steps=1)
    with pytest.raises(InputError, match="cannot be compared, since one has steps 1, not 8"):
        linlens.run("evaluate", own=[str(tmp_path)])


def test_side_by_side_each_twin_is_what_it_would_be_alone_even_if_one_is_further_on(texts, tmp_path):
    options = TINY | {"texts": texts, "layers": 2, "pattern": "1:1", "batch": 8}
    members = [{"seed": 0}, {"seed": 1}, {"seed": 1, "learning_rate": 0.01}]
    alone = [
        linlens.run("pretrain", **options, **x, out=f"{tmp_path}/alone{i}") for i, x in enumerate(members)
    ]
    outs = tmp_path / "a", tmp_path / "alone1", tmp_path / "c"
    list(
        together([PretrainConfig(**options, **x, out=str(out)) for x, out in zip(members, outs, strict=True)])
    )
    for out, wanted in zip(outs, alone, strict=True):
        found = Result.load(out / "result.json")
        assert found.extra["held_out"] == pytest.approx(wanted.extra["held_out"], abs=2e-3)
    assert len({each.extra["held_out"] for each in alone}) == 3
    shape = store.load(str(outs[0]), torch.device("cpu")).net.shape
    assert [rule.name for rule in shape.rules] == ["gated_deltanet", "softmax"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"heads": 3}, "heads must divide 64"),
        ({"pattern": "7:1", "layers": 4}, "layers must be a multiple of 8"),
        ({"pattern": "7:1", "mechanism": "hybrid"}, "hybrid has a pattern of its own"),
    ],
)
def test_a_shape_that_cannot_be_is_refused(texts, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        pretrain(texts, tmp_path, **options)


def test_another_runs_folder_is_left_alone(texts, tmp_path):
    pretrain(texts, tmp_path, steps=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="holds a run with mechanism gated_deltanet, not elu"):
        pretrain(texts, tmp_path, steps=1, mechanism="elu")
    with pytest.raises(InputError, match="holds a run with pattern linear, not 3:1"):
        pretrain(texts, tmp_path, steps=1, pattern="3:1")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "not a folder"),
        ({"texts/empty.txt": " "}, "holds no text"),
        ({"texts/short.txt": "Too short."}, "add text, or lower length"),
        ({"out": ""}, "out must be a folder"),
        ({"out/model.safetensors": "someone else's"}, "cannot go on from"),
    ],
)
def test_refusals(tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        pretrain(str(tmp_path / "texts"), tmp_path / "out")


def test_the_schedule_rises_holds_and_falls():
    rates = [schedule(step, 4000) for step in (0, 99, 2666, 3999)]
    assert rates == pytest.approx([0.01, 1, 1, 3 / 4000])


def test_a_second_run_into_a_folder_that_is_in_use_is_refused(texts, tmp_path):
    config = PretrainConfig(texts=texts, out=str(tmp_path), **TINY)
    first = experiment("pretrain").steps(config)
    next(first)
    flags = ["pretrain", "--texts", texts, "--out", str(tmp_path), "--mechanism", "elu"]
    second = subprocess.run([sys.executable, "-m", "linlens", *flags], capture_output=True, text=True)
    assert second.returncode == 2 and "another run is writing" in second.stderr
    assert list(first)[-1].rows[0]["mechanism"] == "gated_deltanet"


@pytest.mark.parametrize("out", [".", "tx", "tx/run"])
def test_the_twin_may_go_above_into_or_below_its_texts(texts, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(texts, "tx")
    first, again = (pretrain("tx", out, steps=1) for _ in range(2))
    assert first.extra["held_out"] == again.extra["held_out"]
    assert "Text files read: 1." in first.extra["reading"] and "Went on from step 1" in again.extra["reading"]


def test_one_line_files_are_as_easy_held_out_as_in_training(tmp_path):
    (tmp_path / "tx").mkdir()
    for i in range(300):
        (tmp_path / "tx" / f"{i}.txt").write_text(f"The number of this line is {i}, and that is all.\n")
    result = pretrain(str(tmp_path / "tx"), tmp_path / "out", steps=60, batch=4, drills=False)
    assert result.extra["held_out"] < result.rows[-1]["loss"] + 0.5 < 3


def test_a_file_that_came_between_two_sittings_is_not_replaced(texts, tmp_path):
    pretrain(texts, tmp_path, steps=1)
    (tmp_path / WEIGHTS).unlink()
    (tmp_path / "result.json").write_text("mine")
    pretrain(texts, tmp_path, steps=1)
    assert (tmp_path / "result.json").read_text() == "mine" and Result.load(tmp_path / "result-2.json").rows
