"""What users stored from the second release on opens whole. tests/fixtures/ is never regenerated."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import torch

import linlens
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.twins import CHECKPOINT, store
from linlens.viz.export.pack import unpack
from linlens.viz.figures import card, cards, provenance_line

FOLDER = Path(__file__).parent / "fixtures" / "release2"
SHARED = json.loads((FOLDER / "shared.json").read_text(encoding="utf-8"))
TRAINED = Result.load(FOLDER / "twin" / "result.json")
FIGURES = {
    **dict.fromkeys(("compare", "compare_russian"), "remembers distance loss cost"),
    "compare_own": "remembers loss cost",
    "evaluate": "gap copy recall won won-others",
    "facts_twins": "count position answers",
    "sharpness_twin": "tokens half_life weights row position heads score scale",
    "decide_model": "verdict memory decode",
    "recall_update": "update",
    "result": "loss",
}


@pytest.mark.parametrize(
    "path",
    [*sorted(FOLDER.glob("results/*.json")), FOLDER / "twin" / "result.json"],
    ids=lambda path: path.stem,
)
def test_a_result_opens_with_all_its_figures(path):
    assert [each.name for each in cards(Result.load(path))] == FIGURES[path.stem].split()


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize(
    "path",
    sorted([*FOLDER.glob("results/*.json"), *FOLDER.parent.glob("format1/*.json")]),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_upgrading_only_adds_to_a_result_and_a_second_time_adds_nothing(path):
    result = Result.load(path)
    assert holds(result.to_dict(), json.loads(path.read_bytes()))
    assert Result.from_json(result.to_json().encode(), "again") == result


@pytest.mark.parametrize(
    ("name", "said"), [("facts", "β = 1 "), ("throughput", "β = 0.5 "), ("sweep", "β learned ")]
)
def test_a_result_that_does_not_state_its_beta_gets_the_one_it_ran_with(name, said):
    stored = json.loads((FOLDER.parent / "format1" / f"{name}.json").read_bytes())
    stored["rows"][0]["mechanism"] = "delta"
    assert "beta" not in stored["provenance"] and said in provenance_line(Result.from_dict(stored))


def test_sentences_that_sharpness_stored_are_shown():
    stored = json.loads((FOLDER / "results" / "sharpness_twin.json").read_bytes())
    training, beta = "trained head beside an untrained swap", "learned, and 1 where swapped"
    stored["provenance"] |= {"training": training, "beta": beta}
    line = provenance_line(Result.from_dict(stored))
    assert f"twins/hybrid, a 2.6 M-parameter model · {training} · delta rule β {beta} · " in line
    again = linlens.run("sharpness", model="twins/hybrid", text="a b", layer=0, mechanisms="native delta")
    assert again.provenance["swapped_beta"] == 1
    assert provenance_line(again).split(" · ")[1:4] == line.split(" · ")[1:4]


def test_a_result_that_scored_one_token_claims_no_word():
    latin, russian = (
        card(Result.load(FOLDER / f"results/{name}.json")).chart for name in ("compare", "compare_russian")
    )
    assert "gives the token “M” a higher chance" in latin.takeaway and "scored one token" in latin.note
    assert "never learned the script" in russian.takeaway
    curves = card(Result.load(FOLDER / "results/compare_russian.json"), "distance").chart.figure
    assert not any(trace.mode == "markers" for trace in curves.data)


@pytest.mark.parametrize(
    "shared", [each for each in SHARED if "#" in each["embed"]], ids=lambda each: each["panel"]
)
def test_an_embed_holds_its_result(shared):
    result = unpack(urlsplit(shared["embed"]).fragment)
    assert result.config == shared["config"] and card(result, shared["figure"]).question == shared["question"]


def test_a_twin_gives_the_losses_that_it_gave_and_is_scored_on_what_it_held_out():
    stored = Result.load(FOLDER / "results" / "compare_own.json")
    own = [str(FOLDER / "twin")]
    again = linlens.run("compare", **stored.config | {"own": own, "device": "cpu"})
    assert [row["loss"] for row in again.rows] == pytest.approx(
        [row["loss"] for row in stored.rows], abs=3e-4
    )
    scores = linlens.run("evaluate", texts=str(FOLDER / "texts"), own=own, trials=1, device="cpu")
    assert scores.rows[0]["score"] == pytest.approx(TRAINED.extra["held_out"], abs=3e-4)


def resume(out, trained=TRAINED):
    return linlens.run("pretrain", **trained.config | {"texts": str(FOLDER / "texts"), "out": str(out)})


@pytest.mark.parametrize("release", ["release2", "release3"])
def test_a_checkpoint_resumes_to_the_twin_that_an_unbroken_run_gave(tmp_path, release):
    stored = FOLDER.with_name(release)
    out, trained = (
        shutil.copytree(stored / "stopped", tmp_path / "run"),
        Result.load(stored / "twin/result.json"),
    )
    for step in (5, 8):  # the second time, from the checkpoint that the first wrote
        result = resume(out, trained)
        assert f"Went on from step {step}" in result.extra["reading"]
        assert [row["loss"] for row in result.rows] == pytest.approx(
            [row["loss"] for row in trained.rows], abs=1e-3
        )
        assert result.extra["held_out"] == pytest.approx(trained.extra["held_out"], abs=1e-3)
    ours, theirs = (store.load(str(each), torch.device("cpu")) for each in (out, stored / "twin"))
    assert (ours.recipe, ours.net.shape) == (theirs.recipe, theirs.net.shape)
    assert ours.by_tails == (release == "release2")


@pytest.mark.parametrize("place", [0, 0.2, 0.5, 0.8, 0.97])
@pytest.mark.parametrize("rewritten", [False, True], ids=["without a checksum", "with"])
def test_a_damaged_checkpoint_is_refused_and_left_as_it_is(tmp_path, rewritten, place):
    path = shutil.copytree(FOLDER / "stopped", tmp_path / "run") / CHECKPOINT
    if rewritten:
        about = store.read_about(path)
        store.write_tensors(path, store.read_tensors(path, about), about)
    data = bytearray(path.read_bytes())
    data[(start := int(place * len(data))) : start + 2**16] = bytes(2**16)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        resume(path.parent)
    assert path.read_bytes() == data
