import pytest
import torch

from linlens.core.experiments import run
from linlens.core.experiments.facts.hashing import effective_rank
from linlens.core.mechanisms.table import MECHANISMS


def right(result, mechanism):
    return sum(row["correct"] for row in result.rows if row["mechanism"] == mechanism)


def test_a_larger_state_returns_more():
    small, large = run("facts", dim=8), run("facts", dim=64)
    assert right(small, "identity") < 16
    assert right(large, "identity") == right(large, "softmax") == 32


def test_a_repeated_key_is_asked_once_for_its_newest_value():
    result = run("facts", text="pin: 1234\nCo: cobalt\nCO: gas\npin: 9876", mechanisms="delta", dim=64)
    found = [(row["key"], row["answer"], row["correct"], row["replaces_line"]) for row in result.rows]
    assert found == [("Co", "cobalt", True, None), ("CO", "gas", True, None), ("pin", "9876", True, 1)]


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_leaks_add_up_to_the_verdict(name):
    read = run("facts", mechanisms=name, dim=6).extra["read"]
    parts = [read["own"], *read["leaks"], read["rest"]]
    size = sum(abs(part["push"]) for part in parts)
    assert not read["correct"] and read["rival"] == read["answer"]
    assert read["rival_score"] > read["score"]
    gap = read["rival_score"] - read["score"]
    assert sum(part["push"] for part in parts) == pytest.approx(gap, abs=1e-3 * size)


def test_the_chosen_read_is_explained():
    read = run("facts", read=3, read_from="softmax", dim=64).extra["read"]
    assert (read["mechanism"], read["key"], read["correct"]) == ("softmax", "capital of Japan", True)
    assert read["own"]["weight"] > 0.95


def test_keys_that_share_words_leak_into_each_other():
    text = "old red barn door: a\nold red barn roof: b\nsky: c\nsea: d"
    read = run("facts", text=text, mechanisms="identity", dim=256, encoding="words", read=1).extra["read"]
    assert read["leaks"][0]["key"] == "old red barn roof"
    assert read["leaks"][0]["weight"] / read["own"]["weight"] == pytest.approx(0.75, abs=0.1)


def test_the_state_fills():
    result = run("facts")
    frames = result.extra["frames"]["identity"]
    assert [frame["written"] for frame in frames] == list(range(1, 33))
    assert (frames[0]["rank"], frames[0]["recalled"]) == (1, 1)
    assert 8 < frames[-1]["rank"] <= 16
    assert frames[-1]["recalled"] == pytest.approx(right(result, "identity") / 32, abs=1e-4)
    assert result.extra["frames"]["softmax"][-1]["S"] is None


def test_effective_rank_counts_equal_directions():
    assert effective_rank(torch.diag(torch.tensor([2.0, -2, 2, 0]))) == pytest.approx(3)
    assert effective_rank(torch.zeros(3, 3)) == 0
