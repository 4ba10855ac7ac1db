"""The reference values come from independent scripts, and are good to about ±0.05."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from linlens.core.experiments import run
from linlens.core.experiments.recall.capacity import predicted_capacity
from linlens.core.experiments.recall.config import PROBES, RecallConfig
from linlens.core.runs.errors import InputError

# Their error and ours, at 2,048 reads or more.
MARGIN = 0.06


def probe(name, **options):
    return run("recall", probe=name, device="cpu", **options).rows


def accuracies(name, **options):
    return [row["accuracy"] for row in probe(name, **options)]


@pytest.mark.parametrize(
    ("mechanism", "scale", "expected"),
    [
        ("softmax", 1, [1, 1, 1, 1, 1]),
        ("elu", 1, [0.87, 0.22, 0.04, 0.02, 0.01]),
        ("elu_centred", 1, [0.99, 0.98, 0.73, 0.21, 0.04]),
        ("elu", 8, [1, 0.83, 0.24, 0.04, 0.01]),
        ("relu", 1, [1, 0.89, 0.28, 0.05, 0.01]),
        ("identity", 1, [1, 1, 1, 0.71, 0.16]),
        ("dpfp", 1, [1, 1, 0.93, 0.41, 0.03]),
        ("taylor", 1, [1, 1, 1, 1, 0.48]),
        ("delta", 1, [1, 1, 0.89, 0.25, 0.10]),
        ("window", 1, [1, 1, 1, 0.25, 0.066]),
    ],
)
def test_recall_against_pairs(mechanism, scale, expected):
    # DPFP's trials differ most from one another, so it needs the most of them.
    sizes, reads = (4, 16, 64, 256, 1024), 16384 if mechanism == "dpfp" else 4096
    found = accuracies("pairs", mechanisms=mechanism, dims=64, pairs=sizes, key_scale=scale, reads=reads)
    assert found == pytest.approx(expected, abs=MARGIN)


@pytest.mark.parametrize(
    ("mechanism", "capacities", "exponent"),
    [
        ("identity", [25, 109, 395, 1325], 2),
        ("elu", [4, 6, 8, 11], 0.5),
        ("relu", [10, 22, 40, 71], 0.9),
        ("delta", [20, 55, 134, 327], 1.3),
        pytest.param("elu_centred", [7, 32, 116, 420], 2, marks=pytest.mark.thorough),
        pytest.param("dpfp", [28, 81, 199, 365], 1.2, marks=pytest.mark.thorough),
        pytest.param("taylor", [61, 296, 928], 2, marks=pytest.mark.thorough),
    ],
)
def test_capacity_and_its_exponent(mechanism, capacities, exponent):
    rows = probe("capacity", mechanisms=mechanism, dims=(16, 32, 64, 128)[: len(capacities)], reads=4096)
    found = list({row["dim"]: row["capacity"] for row in rows}.values())
    assert found == pytest.approx(capacities, rel=0.15)
    assert rows[0]["exponent"] == pytest.approx(exponent, abs=0.2)


def test_theory_predicts_the_identity_maps_capacity():
    assert [predicted_capacity(d) for d in (16, 32, 64, 128)] == pytest.approx([25, 109, 395, 1325], rel=0.08)


def test_a_capacity_out_of_range_is_not_made_up():
    row = probe("capacity", mechanisms="softmax", dims=(8, 16), key_scale=10)[-1]
    assert (row["accuracy"], row["capacity"], row["exponent"]) == (1, None, None)


@pytest.mark.parametrize(
    ("mechanism", "gamma", "expected", "total"),
    [
        ("identity", 1, [0.09, 0.07, 0.07, 0.07, 0.07, 0.07], 142),
        ("gated", 0.995, [0.99, 0.99, 0.93, 0.69, 0.27, 0.04], 157),
        ("gated", 0.98, [1, 1, 0.87, 0.15, 0.01, 0], 76),
        ("delta", 1, [1, 1, 0.81, 0.17, 0.01, 0], 75),
        ("elu_gated", 0.8, [0.60, 0.01, 0, 0, 0, 0], 11),
    ],
)
def test_recall_against_age(mechanism, gamma, expected, total):
    rows = probe("age", mechanisms=mechanism, gamma=gamma, reads=4096)
    by_age = [row["accuracy"] for row in rows for _ in range(row["age_from"], row["age_to"] + 1)]
    bands = [(0, 4), (4, 16), (16, 64), (64, 128), (128, 256), (256, 512)]
    assert len(by_age) == 2048
    assert [sum(by_age[a:b]) / (b - a) for a, b in bands] == pytest.approx(expected, abs=MARGIN)
    assert sum(by_age) == pytest.approx(total, rel=0.1, abs=3)


def test_overwriting_needs_a_way_to_forget():
    found = accuracies("overwrite", mechanisms="identity,gated,delta,softmax,recency", writes=4, reads=2048)
    assert found == pytest.approx([0.24, 1, 1, 0.25, 1], abs=MARGIN)


def test_filler_flips_the_ranking_and_a_token_gate_wins_it_back():
    found = accuracies("filler", mechanisms="identity,gated,delta,softmax,selective", filler=256, reads=2048)
    assert found == pytest.approx([0.66, 0.01, 0.01, 1, 1], abs=MARGIN)


def test_only_a_recent_needle_survives_a_gate():
    found = accuracies("needle", mechanisms="softmax,gated,window", lengths=8192, depths=(0, 0.5, 1))
    assert found == pytest.approx([1, 1, 1, 0, 0, 1, 0, 0, 1], abs=0.07)


class Largest(TorchFunctionMode):
    numbers = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        self.numbers = max(self.numbers, out.numel() if isinstance(out, torch.Tensor) else 0)
        return out


def largest_tensor(mechanism, length):
    with Largest() as watch:
        probe("needle", mechanisms=mechanism, lengths=length, dims=32)
    return watch.numbers


@pytest.mark.parametrize("mechanism", ["elu_gated", "delta"])
def test_memory_does_not_grow_with_length(mechanism):
    assert largest_tensor(mechanism, 65536) == largest_tensor(mechanism, 8192)


def test_softmaxs_memory_does():
    assert largest_tensor("softmax", 16384) == 2 * largest_tensor("softmax", 8192)


def test_bytes_gives_the_window_those_of_the_state():
    rows = probe("bytes", mechanisms="softmax,window,dpfp", dims=16, window_of="dpfp")
    assert [row["state_bytes"] for row in rows] == [256 * 32 * 2, 32 * 17 * 4, 32 * 17 * 4]
    assert rows[1]["window"] == 34


def test_a_row_depends_on_the_seed_and_not_on_the_rest_of_the_run():
    small = {"dims": 16, "pairs": 32}
    alone = probe("pairs", mechanisms="identity", **small)
    assert alone[0] in probe("pairs", mechanisms="taylor,identity", dims=(8, 16), pairs=(8, 32))
    assert alone != probe("pairs", mechanisms="identity", seed=1, **small)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["pairs", "filler"])
def test_a_gpu_writes_through_the_kernels_and_agrees(name):
    options = {"mechanisms": "identity,gated,delta", "dims": 64}
    rows = run("recall", probe=name, device="cuda", **options).rows
    assert {row["backend"] for row in rows} == {"triton"}
    assert [row["accuracy"] for row in rows] == pytest.approx(accuracies(name, **options), abs=0.01)


@pytest.mark.parametrize("name", PROBES)
def test_a_saved_config_reads_back(name):
    config = RecallConfig(probe=name)
    assert RecallConfig.parse(config.to_dict()) == config


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": 10**9}, "at most 65,536"),
        ({"filler": 8}, "pairs probe does not take filler"),
        ({"probe": "age", "pairs": (8, 16)}, "one number of pairs"),
        ({"probe": "needle", "lengths": 2**17, "device": "cpu"}, "needs a CUDA GPU"),
        ({"probe": "needle", "lengths": 16}, "6 depths need lengths of at least 24"),
        ({"probe": "overwrite", "pairs": 4096, "writes": 256}, "pairs × writes"),
        ({"mechanisms": "taylor", "dims": 256}, "state of taylor"),
        ({"probe": "filler", "filler": 65536, "reads": 16384}, "times the most work"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        RecallConfig.parse(options)


@pytest.mark.parametrize(
    ("beta", "expected"),
    [(1, [0.89, 0.52, 0.17]), (0.5, [0.99, 0.81, 0.31]), (0.1, [1, 0.96, 0.51])],
)
def test_a_small_beta_makes_the_delta_rule_hold_what_the_plain_state_holds(beta, expected):
    result = run("recall", mechanisms="delta", dims=64, pairs=(64, 128, 386), beta=beta)
    assert [row["accuracy"] for row in result.rows] == pytest.approx(expected, abs=0.05)
    assert result.provenance["beta"] == beta


@pytest.mark.parametrize(
    ("name", "gamma", "expected"),
    [
        ("identity", 1, [0.2, 0.99]),
        ("gated", 0.98, [0.68, 0.89]),
        ("gated", 0.95, [0.98, 0.21]),
        ("delta", 1, [1, 0.99]),
    ],
)
def test_only_the_delta_rule_updates_some_keys_and_keeps_the_rest(name, gamma, expected):
    rows = run("recall", probe="update", mechanisms=name, gamma=gamma).rows
    assert [(row["keys"], row["count"]) for row in rows] == [("rewritten", 8), ("untouched", 24)]
    assert [row["accuracy"] for row in rows] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("options", [{"writes": (2, 3)}, {"writes": 1}, {"pairs": 3}])
def test_an_update_with_nothing_to_compare_is_refused(options):
    with pytest.raises(InputError, match="the update probe takes"):
        run("recall", probe="update", **options)


def test_a_token_beta_is_told_what_is_filler_and_a_constant_one_is_not():
    names = ("gated_delta", "gated_deltanet", "kda", "gla")
    rows = run("recall", probe="filler", mechanisms=names, filler=512, reads=256).rows
    recall = {row["mechanism"]: row["accuracy"] for row in rows}
    assert recall.pop("gated_delta") < 0.05 and min(recall.values()) > 0.9
