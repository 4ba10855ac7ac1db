import pytest
import torch
from safetensors.torch import load_file, save_file

from linlens.core.experiments import run
from linlens.core.runs.errors import InputError

SMALL = {"pairs": 8, "length": 48, "dim": 16}


def recall(result, stage):
    return next(r["accuracy"] for r in result.extra["recall"] if (r["stage"], r["pairs"]) == (stage, 8))


@pytest.mark.parametrize(
    ("mechanism", "task", "low", "high"),
    [
        ("softmax", "filler", 0.97, 1),
        ("elu", "plain", 0.8, 1),
        ("delta", "overwrite", 0.7, 1),
        ("identity", "overwrite", 0.3, 0.56),  # it knows no order, so a half is its ceiling
    ],
)
def test_training_reaches_what_the_mechanism_allows(mechanism, task, low, high):
    device = "cpu" if mechanism == "identity" else "auto"  # whose loss only just halves, and in bf16 may not
    result = run(
        "train", mechanism=mechanism, task=task, steps=400, learning_rate=0.03, device=device, **SMALL
    )
    assert low <= recall(result, "after") <= high
    assert result.rows[-1]["step"] == 400 and result.rows[-1]["loss"] < result.rows[0]["loss"] / 2


def test_saved_weights_load_as_the_same_model(tmp_path):
    path = str(tmp_path / "model.safetensors")
    first = run("train", steps=40, save=path, **SMALL)
    assert load_file(path)["embed.weight"].shape == (512, 64)
    assert recall(run("train", steps=1, load=path, **SMALL), "before") == recall(first, "after")
    with pytest.raises(InputError, match="holds 'selective' at dim 16"):
        run("train", load=path, mechanism="delta")


def test_other_files_are_refused(tmp_path):
    torch.save({"embed": torch.ones(1)}, tmp_path / "pickled")
    save_file({"embed": torch.ones(1)}, tmp_path / "foreign")
    for name, message in {
        "pickled": "not a safetensors",
        "foreign": "does not hold",
        "none": "cannot read",
    }.items():
        with pytest.raises(InputError, match=message):
            run("train", load=str(tmp_path / name))
    with pytest.raises(InputError, match="cannot write"):
        run("train", save=str(tmp_path / "no" / "folder"))


def test_too_short_a_sequence_is_refused():
    with pytest.raises(InputError, match="6 × pairs = 192"):
        run("train", task="overwrite", length=128)
