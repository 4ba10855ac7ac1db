import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments import run
from linlens.core.experiments.train import tracking
from linlens.core.experiments.train.config import TrainConfig
from linlens.core.experiments.train.model import fresh_net
from linlens.core.runs.errors import InputError


@given(st.integers(1, 70), st.integers(0, 99))
def test_the_labels_are_those_of_the_game(length, seed):
    for bits, labels in zip(*(x.tolist() for x in tracking.draw("parity", length, 2, seed)), strict=True):
        assert labels == [sum(bits[: i + 1]) % 2 for i in range(length)] and set(bits) <= {0, 1}
    for swaps, labels in zip(*(x.tolist() for x in tracking.draw("cups", length, 2, seed)), strict=True):
        cups = ["ball", None, None]
        for swap, label in zip(swaps, labels, strict=True):
            a, b = [(0, 1), (0, 2), (1, 2)][swap]
            cups[a], cups[b] = cups[b], cups[a]
            assert cups[label] == "ball"


@given(st.integers(4, 70), st.integers(1, 300))
def test_stretches_cover_each_position_once_and_end_at_the_training_length(length, more):
    found = tracking.stretches(torch.arange(length + more).double(), length)
    assert length in found and max(found) == length + more
    assert [x.item() for x in found.values()] == [
        (start + end - 1) / 2 for start, end in zip([0, *found], found, strict=False)
    ]


def test_softmax_has_rotary_positions():
    assert all(block.attention.rotary for block in fresh_net("parity", "softmax", 8, 0).layers)


def test_parity_holds_past_the_training_length_only_if_beta_can_flip():
    small = {"task": "parity", "length": 12, "test_length": 48, "steps": 200}
    erases, flips = (run("train", max_beta=most, **small).extra["lengths"][-1] for most in (1, 2))
    assert erases["position"] == 48 and erases["accuracy"] < 0.6 and flips["accuracy"] > 0.95


def test_weights_load_for_their_own_task_and_beta_alone(tmp_path):
    path, small = str(tmp_path / "model.safetensors"), {"task": "cups", "length": 4, "steps": 3}
    first, again = run("train", save=path, **small), run("train", load=path, learning_rate=0, **small)
    assert first.extra["lengths"] == again.extra["lengths"]
    for options, cause in (
        ({"task": "plain"}, "holds a net for cups, not recall"),
        ({"task": "parity"}, "holds a net for cups, not parity"),
        ({"task": "cups", "max_beta": 1}, "β up to 2, not 1"),
    ):
        with pytest.raises(InputError, match=cause):
            run("train", load=path, **options)


def test_recall_keeps_its_defaults():
    config = TrainConfig()
    assert (config.mechanism, config.pairs, config.length, config.steps) == ("selective", 32, 192, 1000)
    assert TrainConfig(mechanism="delta").max_beta == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "parity", "pairs": 4}, "does not take pairs"),
        ({"test_length": 400}, "does not take test_length"),
        ({"task": "cups", "test_length": 32}, "must be more than length"),
        ({"mechanism": "softmax", "max_beta": 2}, "max_beta is for the delta rules"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        TrainConfig(**options)
