from itertools import pairwise
from statistics import fmean

import pytest
import torch

from linlens.core.experiments.evaluate.cuts import Windowed, cuts
from linlens.core.experiments.evaluate.tasks import LISTED, tasks
from linlens.core.mechanisms.rule import Gates
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs import recorded
from linlens.core.sequences.twins import CONTEXT, SHIPPED, TOKENIZER, TWINS, store, vocabulary
from linlens.core.sequences.twins.undrilled import NAMES

TOKENS, SCORES = vocabulary.read(SHIPPED / TOKENIZER), recorded.load("evaluate")
TASKS = {task[:2]: task for task in tasks(TOKENS, len(NAMES), 0)}
CPU = torch.device("cpu")


def recorded_at(task, length, key="score"):
    return {
        row["mechanism"]: row[key] for row in SCORES.rows if (row["task"], row["length"]) == (task, length)
    }


def by_seed(name, *tasks):
    found = {}
    for row in SCORES.extra["by_seed"]:
        if row["mechanism"] == name and row["task"] in tasks:
            found.setdefault(row["seed"], {})[row["task"], row["length"]] = row["score"]
    return found


def test_every_answer_stands_earlier_in_its_sequence_and_fits_the_context():
    assert [length for name, length in TASKS if name == "list"] == list(LISTED)
    for task in TASKS.values():
        assert task.ids.shape[1] <= CONTEXT
        if task.name == "copy":
            assert (task.ids[task.asked] == task.ids.roll(task.length, 1)[task.asked]).all()
            continue
        for ids, asked, name in zip(task.ids, task.asked, NAMES, strict=True):
            prompt, answer = (TOKENS.decode(x.tolist()) for x in (ids[: asked.int().argmax()], ids[asked]))
            if task.name == "name":
                assert f" {name}." in prompt and f" {name}".startswith(answer)
                continue
            *facts, question = prompt.split(".")
            assert len(facts) == task.length
            assert [fact for fact in facts if fact.startswith(f"{question} ")] == [question + answer]


def test_every_seed_of_the_recording_learned_to_look_back():
    assert {row["seeds"] for row in SCORES.rows} == {3} and recorded_at("all", CONTEXT).keys() > set(TWINS)
    assert recorded_at("all", CONTEXT, "high")["softmax"] <= 3.55
    for name in ("softmax", "hybrid", "gated_deltanet"):
        assert recorded_at("list", 32, "low")[name] >= 0.85 and recorded_at("named", 1, "low")[name] >= 0.5


def test_each_halving_of_the_state_holds_less():
    sizes = ["gated_deltanet", "gated_deltanet/heads=6", "gated_deltanet/heads=12"]
    for whole, half in pairwise(sizes):
        assert all(recorded_at("list", n)[whole] > recorded_at("list", n)[half] for n in (64, 128))
        assert recorded_at("copy", 500, "low")[whole] > recorded_at("copy", 500, "high")[half]


@pytest.mark.parametrize("name", TWINS)
def test_the_median_seed_ships_and_its_stored_weights_score_as_recorded(name):
    twin, seeds = store.load(f"twins/{name}", CPU), by_seed(name, "list", "named")
    assert sorted(seeds, key=lambda seed: fmean(seeds[seed].values()))[1] == twin.recipe["seed"]
    key = "name", 33  # whose questions are the same in every run
    assert TASKS[key].score(twin) == pytest.approx(by_seed(name, "name")[twin.recipe["seed"]][key], abs=2e-3)


def test_a_fact_counts_only_if_its_whole_word_is_right():
    twin, task = store.load("twins/identity", CPU), TASKS["named", 1]
    last = task.asked & ~task.asked.roll(-1, 1)
    assert task.score(twin) > 0.9 and task._replace(ids=task.ids.masked_fill(last, 0)).score(twin) == 0


@pytest.mark.parametrize("name", ["softmax", "elu_selective", "gla", "gated_deltanet"])
def test_a_window_is_the_rule_started_afresh_before_each_token(name):
    source, rule = torch.Generator().manual_seed(0), MECHANISMS[name]
    q, k, v, x = torch.randn(4, 2, 2, 13, 8, generator=source, dtype=torch.float64)
    gates = rule.taken(k, Gates(), Gates(-x[..., 0].abs() / 4, x[..., 1].sigmoid()))
    found = Windowed(rule, 5).attend(q, k, v, gates)[0]
    for t in range(13):
        near = slice(max(0, t - 4), t + 1)
        alone = rule.attend(
            *(each[:, :, near] for each in (q, k, v)), gates.map(lambda g, at=near: g[:, :, at])
        )
        torch.testing.assert_close(found[:, :, t], alone[0][:, :, -1])


def test_only_a_hybrid_is_cut_and_it_stays_as_it_was():
    hybrid, task = store.load("twins/hybrid", CPU), TASKS["list", 64]
    task = task._replace(ids=task.ids[:8], asked=task.asked[:8])
    cut = {(said["layer"], said["cut"]): twin for said, twin in cuts(hybrid)}
    assert len(cut) == 8 and not list(cuts(store.load("twins/softmax", CPU)))
    assert task.score(cut[2, "off"]) == 0 and task.score(cut[2, "window"]) <= 0.5
    assert task.score(cut[3, "window"]) == task.score(hybrid) == 1
