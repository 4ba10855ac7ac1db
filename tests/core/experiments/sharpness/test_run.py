import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import linlens
from linlens.core.experiments import run
from linlens.core.experiments.sharpness.config import SharpnessConfig
from linlens.core.experiments.sharpness.heads import head_batches
from linlens.core.mechanisms.rule import Gates
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs.errors import InputError
from linlens.core.sequences.models.model import LanguageModel
from linlens.core.sequences.sequence import Layer, Sequence
from linlens.core.sequences.synthetic import random_vectors
from tests.tiny_models import tiny_model

EVERY = list(MECHANISMS)
CPU = torch.device("cpu")


def column(result, mechanism, name):
    return [row[name] for row in result.rows if row["mechanism"] == mechanism]


def test_rows_match_the_definitions_worked_by_hand():
    result = run("sharpness", source="random", length=20, dim=8, scale=1.5, head=2, query=11, device="cpu")
    (layer,) = random_vectors(20, 8, 0, CPU).layers
    q, k, v = (x[0, 2].double().numpy() for x in (layer.q, layer.k, layer.v))
    q, k = 1.5 * q, 1.5 * k
    phi_q, phi_k = (np.where(x > 0, x + 1, np.exp(x)) for x in (q, k))
    scores = {"softmax": np.tril(np.exp(q @ k.T / 8**0.5)), "elu": np.tril(phi_q @ phi_k.T)}
    weights = {name: w / w.sum(1, keepdims=True) for name, w in scores.items()}
    for name, w in weights.items():
        keys = [np.exp(-(row[: t + 1] * np.log(row[: t + 1])).sum()) for t, row in enumerate(w)]
        gap = np.linalg.norm((w - weights["softmax"]) @ v, axis=1) / np.linalg.norm(
            weights["softmax"] @ v, axis=1
        )
        assert column(result, name, "effective_keys") == pytest.approx(keys, rel=2e-5)
        assert column(result, name, "output_error") == pytest.approx(gap, abs=2e-5)
        assert result.extra["query_weights"][name] == pytest.approx(w[11, :12], abs=1e-5)
        assert result.extra["maps"][name][11] == result.extra["query_weights"][name]
        cell = {measure: grid[0][2] for measure, grid in result.extra["overview"][name].items()}
        assert cell["effective_keys"] == pytest.approx(np.mean(keys[10:]), rel=2e-5)
        assert cell["top_weight"] == pytest.approx(w[10:].max(1).mean(), rel=2e-5)
        assert cell["divergence"] == pytest.approx(
            abs(w - weights["softmax"])[10:].sum(1).mean() / 2, abs=1e-5
        )
    assert result.extra["query_scores"] == pytest.approx(k[:12] @ q[11] / 8**0.5, abs=1e-4)


@pytest.mark.parametrize("name", EVERY)
def test_the_weights_shown_are_those_of_the_real_output(name):
    (layer,) = random_vectors(70, 8, 1, CPU).layers
    rule, layer = MECHANISMS[name].using(gamma=0.9, window=4), replace(layer, v=layer.v[..., :3])
    torch.testing.assert_close(layer.weights(rule) @ layer.v, layer.attend(rule), atol=1e-4, rtol=1e-4)


def test_softmax_finds_the_needle_and_elu_does_not():
    result = run("sharpness")
    needle = result.extra["view"]["target"]
    assert result.extra["tokens"][needle] == "needle"
    assert result.extra["query_weights"]["softmax"][needle] > 0.9
    assert result.extra["query_weights"]["elu"][needle] < 0.04


def test_scale_takes_softmax_to_one_key_while_elu_levels_off():
    result = run("sharpness", source="random")
    softmax, elu = result.extra["sweep"].values()
    assert softmax[0] > 45 and softmax[-1] < 1.1
    assert elu[-1] > 40 and elu[-1] == pytest.approx(elu[-3], rel=0.02)
    at_one = result.extra["scales"].index(1)
    assert softmax[at_one] == pytest.approx(result.extra["overview"]["softmax"]["effective_keys"][0][0])


def test_zero_scale_is_uniform_and_relu_marks_its_clamped_rows():
    result = run("sharpness", scale=0, length=8, mechanisms="softmax,elu,relu")
    for name in ("softmax", "elu"):
        assert column(result, name, "effective_keys") == pytest.approx(range(1, 9), rel=1e-5)
        assert not any(column(result, name, "clamped"))
    assert all(column(result, "relu", "clamped"))
    assert column(result, "relu", "effective_keys") == [None] * 8


def test_hiding_the_first_token():
    shown, hidden = (run("sharpness", source="random", hide_first=hide) for hide in (False, True))
    first, *rest = shown.extra["query_weights"]["softmax"]
    expected = [0, *(w / (1 - first) for w in rest)]
    assert hidden.extra["query_weights"]["softmax"] == pytest.approx(expected, abs=1e-5)
    assert column(hidden, "elu", "effective_keys")[:2] == [None, 1]


def test_long_maps_are_pooled_by_their_peaks():
    results = [run("sharpness", length=400, dim=16, query=query) for query in range(396, 400)]
    view, rows = results[0].extra["view"], [each.extra["query_weights"]["softmax"] for each in results]
    assert view["block"] == 4 and len(rows[-1]) == 400
    assert results[0].extra["maps"]["softmax"][-1][view["target"] // 4] == max(map(max, rows))


@pytest.mark.parametrize("options", [{"scale": 16, "gamma": 0}, {"length": 2, "dim": 1, "hide_first": True}])
def test_extreme_settings_give_strict_json_and_the_same_rows_twice(options):
    first, second = (run("sharpness", mechanisms=EVERY, **{"dim": 16, **options}) for _ in range(2))
    assert first.to_json() == second.to_json() == pickle.loads(pickle.dumps(first)).to_json()
    assert first.rows != run("sharpness", mechanisms=EVERY, seed=1, **{"dim": 16, **options}).rows


def test_another_head_or_query_does_not_run_the_model_again(monkeypatch):
    options = {"text": "to be or not to be, or not", "model": tiny_model("llama")}
    first = run("sharpness", **options, layer=0, head=0)
    monkeypatch.delattr(LanguageModel, "logits")
    second = run("sharpness", **options, layer=1, head=3, query=2, scale=2)
    assert first.extra["maps"] != second.extra["maps"]
    assert len(second.extra["query_weights"]["elu"]) == 3


def test_the_open_head_is_the_one_that_looks_hardest_at_the_answer():
    options = {"text": "to be or not to be or", "model": tiny_model("llama"), "mechanisms": "softmax"}
    chosen = run("sharpness", **options)
    assert chosen.extra["tokens"][chosen.extra["view"]["target"]] == " not"
    every = [run("sharpness", **options, layer=i, head=j) for i in range(2) for j in range(4)]
    assert chosen.rows == max(every, key=lambda each: each.extra["query_weights"]["softmax"][3]).rows


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"head": 12}, "head must be from 0 to 11"),
        ({"layer": 1}, "layer must be from 0 to 0"),
        ({"length": 4096, "dim": 256, "mechanisms": "taylor"}, "taylor for 4,096 tokens at d = 256"),
    ],
)
def test_what_does_not_exist_or_fit_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        run("sharpness", **options)


@pytest.mark.model
@pytest.mark.parametrize(("preset", "answer"), [("fact", " Pepper"), ("list", " knife"), ("code", " height")])
def test_each_preset_opens_on_a_head_that_recalls(preset, answer):
    result = run("sharpness", preset=preset)
    softmax, elu = result.extra["query_weights"].values()
    best = max(range(len(softmax)), key=softmax.__getitem__)
    assert result.extra["tokens"][best] == answer
    assert softmax[best] > 0.4 and elu[best] < 0.06


@pytest.mark.model
def test_distilgpt2s_induction_heads_and_their_loss_under_elu():
    overview = run("sharpness", model=SharpnessConfig.model).extra["overview"]
    known = {(3, 10): 0.95, (3, 2): 0.87, (4, 6): 0.67, (4, 9): 0.67, (5, 9): 0.51, (3, 11): 0.47}
    for (layer, head), score in known.items():
        assert overview["softmax"]["induction"][layer][head] == pytest.approx(score, abs=0.05)
        assert overview["elu"]["induction"][layer][head] == pytest.approx(0.02, abs=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("text", [False, True])
def test_a_gpu_runs_the_kernel_and_agrees_with_the_cpu(text):
    options = {"mechanisms": EVERY, "head": 1, **({"model": tiny_model("llama"), "layer": 1} if text else {})}
    gpu, cpu = (run("sharpness", device=device, **options) for device in ("cuda", "cpu"))
    assert set(column(gpu, "elu", "backend")) == {"triton"} and "triton" in gpu.provenance["backend"]
    for name in EVERY:
        for measure in ("effective_keys", "output_error"):
            assert column(gpu, name, measure) == pytest.approx(column(cpu, name, measure), rel=1e-3, abs=1e-3)


def test_layers_may_differ_in_heads_dimension_mechanism_and_gates(monkeypatch):
    source = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1, 2, 10, 6, generator=source)
    own = Gates(-torch.rand(1, 2, 10, generator=source))
    layers = [*random_vectors(10, 8, 0, CPU).layers, Layer(q, k, v, own, MECHANISMS["selective"])]
    hybrid = Sequence("hybrid", layers)
    monkeypatch.setattr("linlens.core.experiments.sharpness.source.random_vectors", lambda *_: hybrid)
    result = run("sharpness", source="random", mechanisms="softmax,selective", layer=1, head=1)

    w = linlens.attention_weights(q, k, feature_map="identity", log_gate=own.log_gate)[0, 1, -1]
    assert result.extra["query_weights"]["selective"] == pytest.approx((w / w.abs().sum()).tolist(), abs=1e-5)
    overview = result.extra["overview"]["softmax"]["top_weight"]
    assert [sum(cell is not None for cell in row) for row in overview] == [12, 2]
    assert result.extra["view"]["width"] == 6
    with pytest.raises(InputError, match="head must be from 0 to 1"):
        run("sharpness", source="random", layer=1, head=5)


def test_wide_states_go_a_few_heads_at_a_time_however_short_the_sequence():
    sequence = Sequence("short", [Layer(*torch.zeros(3, 1, 64, 1, 256))])
    assert {heads.heads for _, heads in head_batches(sequence, MECHANISMS["taylor"], 1)} == {1}
