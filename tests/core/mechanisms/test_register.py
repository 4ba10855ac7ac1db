import numpy as np
import pytest
import torch
import torch.nn.functional as F

import linlens
from linlens.core.attention.features import FEATURE_MAPS
from linlens.core.attention.oracle import relative_error
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.sequence import Layer
from linlens.viz.figures import cards, theme
from tests.core.mechanisms import definitions

pytestmark = pytest.mark.usefixtures("registry")


def softplus(x):
    return np.log1p(np.exp(x))


def signs(x):
    return torch.cat([x.relu(), (-x).relu(), x[..., :1] * 0 + 1], dim=-1)


# What is registered, and the same in the terms of `definitions`: its equations, options and gate from a key.
OWN = {
    "softplus": (
        {"feature_map": F.softplus},
        definitions.linear,
        {"phi": softplus, "normalised": True},
        None,
    ),
    "unnormalised": (
        {"feature_map": F.softplus, "normalize": False},
        definitions.linear,
        {"phi": softplus},
        None,
    ),
    "silu": (
        {"feature_map": F.silu, "normalize": False},
        *(definitions.linear, {"phi": lambda x: x / (1 + np.exp(-x))}, None),
    ),
    "wider": (
        {"feature_map": signs, "gate": "constant"},
        definitions.linear,
        {"phi": lambda x: np.concatenate([x.clip(0), (-x).clip(0), [1]]), "normalised": True},
        lambda k: np.full((len(k), 1), 0.9),
    ),
    "mapped_delta": (
        {"feature_map": "dpfp", "rule": "delta"},
        definitions.delta,
        {"phi": definitions.dpfp},
        None,
    ),
    "own_gate": (
        {"gate": lambda k: -k[..., 0].abs()},
        definitions.linear,
        {},
        lambda k: np.exp(-abs(k[:, :1])),
    ),
    "own_feature_gate": (
        {"gate": F.logsigmoid, "rule": "delta", "feature_map": F.softplus},
        *(definitions.delta, {"phi": softplus}, lambda k: 1 / (1 + np.exp(-k))),
    ),
    "feature_gate": (
        {"feature_map": "elu", "gate": "feature"},
        definitions.linear,
        {"phi": definitions.elu, "normalised": True},
        lambda k: np.tile(0.9 ** (4.0 ** np.linspace(-1, 1, 6)), (len(k), 1)),
    ),
}
RUNS = {
    "sharpness": {"length": 20, "dim": 8},
    "recall": {"probe": "filler", "dims": 8, "pairs": 4, "filler": (0, 8), "reads": 16},
    "facts": {"dim": 8},
    "throughput": {"modes": ("prefill", "train", "decode"), "lengths": 16, "dim": 8, "backends": "torch"},
    "agreement": {"length": 20, "dim": 8},
    "decide": {"dim": 4, "pairs": 4},
}


@pytest.mark.parametrize("name", OWN)
def test_a_registered_row_computes_its_definition(name):
    given, equations, options, gate = OWN[name]
    linlens.register(name, **given)
    rule = MECHANISMS[name].using(gamma=0.9, beta=0.7)
    q, k, v = torch.randn(3, 1, 1, 40, 6, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    arrays = [x[0, 0].numpy() for x in (q, k, v)]
    kept = gate(arrays[1]) if gate else np.ones((40, 1))
    expected = torch.from_numpy(equations(*arrays, kept, np.full((40, 1), 0.7), **options))[None, None]
    gates = rule.gates(k)
    torch.testing.assert_close(rule.attend(q, k, v, gates)[0], expected)
    torch.testing.assert_close(rule.weights(q, k, gates) @ v, expected)
    torch.testing.assert_close(rule.read(q[:, :, -1:], rule.write(k, v, gates)), expected[:, :, -1:])


@pytest.mark.parametrize("name", ["softplus", "wider", "mapped_delta", "own_gate"])
def test_the_kernels_run_a_registered_row(name):
    pytest.importorskip("triton")
    linlens.register(name, **OWN[name][0])
    source, device = torch.Generator().manual_seed(1), "cuda" if torch.cuda.is_available() else "cpu"
    layer = Layer(*torch.randn(3, 1, 1, 40, 8, generator=source).to(device))
    found, expected = (
        layer.attend(MECHANISMS[name].using(gamma=0.9, backend=b)) for b in ("triton", "torch")
    )
    assert relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("name", ["wider", "own_feature_gate"])
@pytest.mark.parametrize("experiment", [*RUNS, "train"])
def test_it_runs_and_its_result_draws_where_it_is_not_registered(experiment, name):
    linlens.register(name, **OWN[name][0], label="<b>Mine</b>")
    if experiment == "train":
        result = linlens.run("train", mechanism=name, pairs=2, length=8, steps=3, dim=4, device="cpu")
    else:
        result = linlens.run(experiment, mechanisms=name, device="cpu", **RUNS[experiment])
    own = [row for row in result.rows if row["mechanism"] == name and row.get("backend") != "triton"]
    assert own and all(row.get("status", "ok") == "ok" for row in own)
    known = cards(result)
    assert not any("<b>Mine" in each.chart.html + str(each.plot()) for each in known)

    del MECHANISMS[name], FEATURE_MAPS[name]
    unknown = cards(Result.from_json(result.to_json().encode(), "saved"))
    assert [each.name for each in unknown] == [each.name for each in known] != []
    assert [each.provenance for each in unknown] == [each.provenance for each in known]


def test_each_gets_a_colour_of_its_own():
    for i in range(8):
        linlens.register(f"map{i}", F.softplus)
    colours = [theme.look(name).colour for name in MECHANISMS]
    assert len(set(colours)) == len({theme.DARK[colour] for colour in colours}) == len(MECHANISMS)


def test_registering_again_replaces_the_row_and_what_was_computed_with_it():
    def overview(feature_map):
        linlens.register("mine", feature_map)
        return linlens.run("sharpness", mechanisms="mine", length=8, dim=4).extra["overview"]["mine"]

    assert overview(F.softplus) != overview(torch.exp)


def test_a_map_of_one_head_dimension_is_refused_at_another():
    W = torch.randn(16, 40, generator=torch.Generator().manual_seed(0))
    linlens.register("projected", lambda x: (x @ W.to(x)).relu())
    assert linlens.run("facts", mechanisms="projected", dim=16).rows[0]["state_bytes"] == 4 * 40 * 17
    with pytest.raises(InputError, match=r"feature map of projected fails on \[2, 3, 5, 8\]"):
        linlens.run("facts", mechanisms="projected", dim=8)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"feature_map": F.silu}, "can be negative.*normalize=False"),
        ({"feature_map": F.gelu, "normalize": True}, "can be negative"),
        ({"normalize": True}, "can be negative"),
        ({"feature_map": F.softplus, "normalize": True, "rule": "delta"}, "no normaliser"),
        ({"rule": "softmax"}, "rule must be"),
        ({"gate": "head"}, "gate must be"),
        ({"gate": torch.sigmoid}, "logarithms"),
        ({"gate": lambda k: -k[..., :2].abs()}, r"must give \[B, H, N\] or"),
        ({"feature_map": "cosine"}, "feature_map must be a function or one of"),
        ({"feature_map": lambda x: x.sum(-1)}, r"must take \[..., D\] to"),
        ({"feature_map": lambda x: x.softmax(-2)}, "one token alone"),
        ({"feature_map": lambda x: torch.rand_like(x)}, "one token alone"),
        ({"feature_map": torch.relu_}, "in place"),
        ({"feature_map": torch.sqrt}, "without NaN"),
        ({"feature_map": lambda x: x.numpy()}, "must return a tensor"),
        ({"feature_map": lambda x: x.softplus()}, "fails on .* with AttributeError"),
        ({"name": "elu"}, "already uses"),
        ({"name": "my map"}, "name is a letter"),
        ({"label": ""}, "label must be"),
    ],
)
def test_what_no_rule_implements_is_refused_at_once(given, cause):
    before = dict(MECHANISMS), dict(FEATURE_MAPS)
    with pytest.raises(ValueError, match=cause):
        linlens.register(**{"name": "mine", **given})
    assert before == (MECHANISMS, FEATURE_MAPS)


@pytest.mark.parametrize(
    ("experiment", "options"),
    [("sharpness", {"scale": 16}), ("recall", {"key_scale": 50, "dims": 8, "pairs": 4})],
)
def test_an_overflow_is_named_and_not_plotted(experiment, options):
    linlens.register("steep", lambda x: (3 * x).exp())
    assert cards(linlens.run("sharpness", mechanisms="steep", length=16))  # only its largest scales overflow
    with pytest.raises(InputError, match="steep overflows"):
        linlens.run(experiment, mechanisms="steep", **options)


@pytest.mark.parametrize("part", ["gate", "feature_map"])
def test_parameters_that_training_would_not_reach_are_refused_until_frozen(part, registry, tmp_path):
    last = torch.nn.LogSigmoid() if part == "gate" else torch.nn.Softplus()
    module, x = torch.nn.Sequential(torch.nn.Linear(16, 16), last), torch.randn(1, 4, 16)
    linlens.register("mine", **{part: lambda k: module(k)})
    for train in (
        lambda: linlens.run("train", mechanism="mine"),
        lambda: linlens.run("sweep", mechanisms="mine", dims=16),
        lambda: linlens.run("pretrain", mechanism="mine", texts=".", out=str(tmp_path)),
        lambda: linlens.nn.Attention(16, 1, "mine")(x),
    ):
        with pytest.raises(ValueError, match="has parameters of its own"):
            train()
    assert linlens.run("facts", mechanisms="mine", dim=16, device="cpu").rows
    linlens.register("mine", **{part: module.requires_grad_(False)})
    assert linlens.nn.Attention(16, 1, "mine")(x)[0].requires_grad
