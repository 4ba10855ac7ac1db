import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import linlens
from linlens.cli import main
from linlens.core.experiments import experiment
from linlens.core.experiments.pretrain.batches import Batches
from linlens.core.experiments.pretrain.config import PretrainConfig
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.twins import TWINS, WEIGHTS, store, stretch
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


def test_it_learns_and_its_twin_joins_the_others(texts, tmp_path, capsys):
    out = tmp_path / "my twin"
    flags = [f"--{name}={value}" for name, value in (TINY | {"steps": 40, "drills": None}).items() if value]
    assert main(["pretrain", "--texts", texts, "--out", str(out), "--mechanism", "hybrid", *flags]) == 0
    assert "Held-out loss" in capsys.readouterr().err
    result = Result.load(out / "result.json")
    assert result.extra["held_out"] < np.log(4096) - 1.5
    assert f"{result.extra['held_out']:.2f} nats" in cards(result)[0].chart.takeaway

    assert main(["compare", "--own", str(out), "--shade", "my twin", "--out", str(tmp_path / "r.json")]) == 0
    together = Result.load(tmp_path / "r.json")
    assert [row["mechanism"] for row in together.extra["twins"]] == [*TWINS, "my twin"]
    assert "2.6 M and 0.5 M-parameter" in cards(together)[0].provenance
    assert "my twin" in cards(together)[2].chart.takeaway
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


def test_a_second_seed_widens_the_band_and_other_tokens_stand_apart(texts, tmp_path):
    folders = [str(tmp_path / name) for name in "ab"]
    for seed, folder in enumerate(folders):
        pretrain(texts, folder, seed=seed, tokenizer="new", mechanism="elu")
    both, second = (linlens.run("evaluate", texts=texts, own=own, trials=1) for own in (folders, folders[1:]))
    assert "shipped twins are left out" in both.extra["reading"]
    first, other = both.rows[0], second.rows[0]["score"]
    assert (first["mechanism"], first["task"], first["seeds"]) == ("a", "all", 2)
    assert [first["low"], first["high"]] == sorted([first["score"], other]) and other != first["score"]
    assert [row["seed"] for row in both.extra["by_seed"] if row["task"] == "others"] == [0, 1]
    assert {row["mechanism"] for row in both.rows} == {"a"} and len(cards(both)) == 3


def test_another_runs_folder_is_left_alone(texts, tmp_path):
    pretrain(texts, tmp_path, steps=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="holds a run with mechanism gated_deltanet, not elu"):
        pretrain(texts, tmp_path, steps=1, mechanism="elu")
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


@given(st.integers(16, 200), st.integers(0, 10**6))
def test_a_batch_is_text_but_for_two_drills_in_eight(length, step):
    batches = Batches(np.arange(1000, 2000), 1000, 8, length, 0, drills=True)
    rows = batches[step]
    assert (rows == batches[step]).all() and (np.diff(rows[2:]) == 1).all()
    assert any((rows[0, n:] == rows[0, :-n]).all() for n in range(8, length // 2 + 1))
    planted = rows[1][rows[1] < 1000]
    assert (
        len(planted) == 24 * min(6, length // 48)
        and (np.unique(planted, return_counts=True)[1] % 2 == 0).all()
    )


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
