import shutil
from pathlib import Path
from statistics import fmean

import pytest

import linlens
from linlens.core.runs import InputError, Result
from linlens.core.training.trainer import Trainer
from linlens.viz.figures import cards

TEXTS = Path(__file__).parents[3] / "fixtures" / "release2" / "texts"
TINY = {"texts": str(TEXTS), "steps": 4, "batch": 2, "length": 32, "layers": 2, "seeds": 2, "device": "cpu"}


def study(runs, **options):
    return linlens.run("sweep", **TINY | {"runs": str(runs), "mechanisms": "softmax,elu"} | options)


def test_a_study_stops_goes_on_and_is_the_mean_of_the_twins_in_its_folder(tmp_path, monkeypatch):
    step, taken = Trainer.step, []

    def counted(trainer, number):
        taken.append(number)
        if len(taken) == 7:
            raise KeyboardInterrupt
        step(trainer, number)

    monkeypatch.setattr(Trainer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        study(tmp_path, patterns="1:1")
    result = Result.from_json(study(tmp_path, patterns="1:1").to_json().encode(), "it")
    assert taken == [0, 1, 2, 3, 0, 1, 2, 2, 3]
    (row,) = [row for row in result.rows if (row["mechanism"], row["task"]) == ("elu", "text")]
    twins = [Result.load(path) for path in tmp_path.glob("elu.1to1.d32.rate0.004.seed?/result.json")]
    losses = [each.extra["held_out"] for each in twins]
    assert [row[x] for x in ("low", "loss", "high")] == pytest.approx(
        [min(losses), fmean(losses), max(losses)], abs=1e-4
    )
    assert result.extra["curves"][-1]["loss"] == pytest.approx(
        fmean(x.rows[-1]["loss"] for x in twins), abs=1e-4
    )
    drawn = cards(result)
    assert [each.name for each in drawn] == ["loss", "curves"] and "held-out text" in drawn[0].chart.note
    assert linlens.run("sweep", **result.config).rows == result.rows and len(taken) == 9


def test_the_rate_is_chosen_on_text_that_is_not_reported(tmp_path):
    result = study(tmp_path, mechanisms="softmax", seeds=1, learning_rates=(0, 0.01), dims=16)
    chosen = result.extra["runs"][1]
    assert (
        result.rows[0]["learning_rate"] == 0.01
        and result.rows[0]["loss"] == chosen["test"] != chosen["validation"]
    )
    assert result.rows[0]["state_bytes"] == 2 * 32 * 2 * 64 * 2


def test_the_texts_may_move_but_not_change(tmp_path):
    moved, few = shutil.copytree(TEXTS, tmp_path / "moved"), {"mechanisms": "elu", "seeds": 1, "steps": 1}
    assert study(tmp_path / "runs", **few).rows == study(tmp_path / "runs", **few, texts=str(moved)).rows
    (moved / "more.txt").write_text("Some more words.\n" * 20)
    with pytest.raises(InputError, match="holds a study of other texts"):
        study(tmp_path / "runs", **few, texts=str(moved))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"runs": None}, "needs texts, a folder to read, and runs"),
        ({"tasks": "plain"}, "does not take tasks"),
        ({"max_betas": 2}, "does not take max_betas"),
        ({"dims": 24}, "dims must be at least 4, and divide 64"),
        ({"patterns": "3:1"}, "layers must be a multiple of 4"),
        ({"texts": None, "size": "small"}, "size is for a study on texts"),
    ],
)
def test_refusals(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        linlens.run("sweep", **TINY | {"runs": str(tmp_path)} | options)
