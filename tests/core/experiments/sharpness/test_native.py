"""`native`: each layer as it was trained."""

import math

import pytest
import torch

import linlens
from linlens.core.experiments.sharpness.learned import half_lives
from linlens.core.mechanisms.rule import Gates
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.sequence import Layer
from linlens.core.sequences.twins import MODELS, store, text
from linlens.viz.figures import cards

TEXT = "The owl saw the fox. " * 12 + "The owl saw the"


@pytest.mark.parametrize("model", MODELS)
def test_it_is_a_twins_default_and_draws_the_heads_own_weights(model):
    result = Result.from_json(
        linlens.run("sharpness", model=model, text=TEXT, layer=1, head=2).to_json().encode(), "it"
    )
    twin = store.load(model, torch.device("cpu"))
    layer = text.layers(twin, torch.tensor([twin.tokenizer.encode(TEXT).ids]))[1]
    rule = twin.net.blocks[1].attention.rule
    w = rule.weights(layer.q, layer.k, layer.gates)[0, 2, -1]
    assert result.extra["query_weights"]["native"] == pytest.approx((w / w.abs().sum()).tolist(), abs=1e-5)
    drawn = {card.name: card for card in cards(result)}
    assert ("gates" in drawn) == ("half_life" in drawn) == bool(rule.gate)
    assert all("2.6 M-parameter model · trained · " in card.provenance for card in drawn.values())
    if rule.gate:
        kept = [1 - share for share in result.extra["learned"]["forgets"]]
        assert kept == pytest.approx(layer.gates.log_gate[0, 2].exp().tolist(), abs=1e-4)


def test_the_hybrids_softmax_layer_does_the_recalling_and_has_no_half_life():
    result = linlens.run("sharpness", model="twins/hybrid")
    assert result.extra["view"]["layer"] == 2
    assert [None in row for row in result.extra["learned"]["half_life"]] == [False, False, True, False]


def test_a_swap_beside_it_is_called_untrained():
    result = linlens.run("sharpness", model="twins/softmax", mechanisms="native,softmax,delta")
    assert result.extra["maps"]["native"] == result.extra["maps"]["softmax"]
    assert "trained head beside an untrained swap · delta rule β = 1" in cards(result)[0].provenance


def test_a_constant_gate_has_its_textbook_half_life():
    x, gates = torch.zeros(1, 2, 5, 4), Gates(torch.tensor([0.5, 0.99]).log()[None, :, None].expand(1, 2, 5))
    assert half_lives(Layer(x, x, x, gates)).tolist() == pytest.approx([1, math.log(0.5, 0.99)], rel=1e-5)


def test_refusals():
    with pytest.raises(InputError, match="needs a text and a model"):
        linlens.run("sharpness", mechanisms="native")
    with pytest.raises(InputError, match="twins/elu is a twin"):
        linlens.run("swap", model="twins/elu")
