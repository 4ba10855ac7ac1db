"""Rules that are given as a `write` or as `weights`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import linlens
from linlens.core.attention import softmax
from linlens.core.attention.oracle import relative_error
from linlens.core.experiments.throughput.footprint import peak_bytes
from linlens.core.mechanisms.rule import DEFINITION, Gates
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs.result import Result
from linlens.viz.figures import cards
from tests.core.mechanisms import copies
from tests.exact import DEVICE
from tests.tiny_models import tiny_model

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def _copies(registry):
    copies.register()


def random(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def numbers(node):
    """Every number of a result, in order."""
    if isinstance(node, dict | list):
        return [x for each in (node.values() if isinstance(node, dict) else node) for x in numbers(each)]
    return [node] if isinstance(node, int | float) else []


def runs(folder):
    tiny, small = {"pairs": 4, "length": 24, "steps": 5}, {"dims": 8, "reads": 32}
    model = {"model": tiny_model("gpt2")}
    return {
        "pairs": ("recall", {"pairs": (4, 40), **small}),
        "update": ("recall", {"probe": "update", "pairs": 8, **small}),
        "needle": ("recall", {"probe": "needle", "lengths": 150, **small}),
        "facts": ("facts", {"dim": 8}),
        "sharpness": ("sharpness", {"length": 20, "dim": 8}),
        "swap": ("swap", {"text": "to be or not to be", "heads": "0.0", **model}),
        "train": ("train", {"dim": 8, **tiny}),
        "sweep": ("sweep", {"dims": 8, "seeds": 1, "tasks": "plain", "learning_rates": 0.01, **tiny}),
        "pretrain": (
            "pretrain",
            {
                "texts": str(ROOT / "tests/fixtures/release2/texts"),
                "steps": 3,
                "batch": 2,
                "length": 32,
                "out": str(folder),
            },
        ),
    }


@pytest.mark.parametrize("own", ["my_delta", "my_softmax"])
@pytest.mark.parametrize(
    "run", ["pairs", "update", "needle", "facts", "sharpness", "swap", "train", "sweep", "pretrain"]
)
def test_a_copy_gives_the_built_ins_numbers(run, own, tmp_path):
    def result(name):
        experiment, options = runs(tmp_path / name)[run]
        options |= {"mechanism" if experiment in ("train", "pretrain") else "mechanisms": name}
        return linlens.run(experiment, **options | ({} if trained else {"beta": 0.5}), device="cpu")

    trained = run in ("train", "sweep", "pretrain")
    ours, theirs = (
        result(own),
        result("softmax" if own == "my_softmax" else "deltanet" if trained else "delta"),
    )
    if run == "swap":  # which always has softmax's rows too
        theirs.rows[:], ours.rows[:] = theirs.rows[-len(ours.rows) // 2 :], ours.rows[len(ours.rows) // 2 :]
    if run == "sweep":  # a copy's β is a number of its own, which max_beta does not set
        theirs.rows[:] = [row | {"max_beta": None} for row in theirs.rows]
    assert numbers(ours.rows) == pytest.approx(numbers(theirs.rows), rel=1e-3, abs=2e-4) != []
    if run in ("facts", "sharpness", "train"):
        assert numbers(ours.extra) == pytest.approx(numbers(theirs.extra), rel=1e-3, abs=2e-4)
    del MECHANISMS[own]  # it still draws, and says how it ran
    drawn = cards(Result.from_json(ours.to_json().encode(), "saved"))
    assert {"token by token" in each.provenance for each in drawn if not each.chart.calculated} == {
        own == "my_delta"
    }


def test_timings_check_the_answer_and_count_the_bytes_that_are_kept():
    names = ("my_delta", "my_softmax", "topk", "delta")
    options = {"modes": ("prefill", "train", "decode"), "lengths": 40, "dim": 8, "heads": 2, "kv_heads": 1}
    result = linlens.run("throughput", mechanisms=names, dtype="float32", batch=1, **options)
    assert {row["status"] for row in result.rows} == {"ok"}
    kept = {row["mechanism"]: row["kept_bytes"] for row in result.rows if row["mode"] == "decode"}
    assert kept["my_delta"] == kept["delta"] and kept["my_softmax"] == kept["topk"] == kept["softmax"]
    prefill = cards(result, ["prefill"])[0]
    assert "my_delta · PyTorch, token by token" in [trace.name for trace in prefill.chart.figure.data]


@given(N=st.integers(1, 70), cut=st.integers(0, 70), group=st.integers(1, 2))
def test_blocks_give_the_plain_loops_outputs_and_gradients(N, cut, group):
    q, (k, v), beta = random(2, 2 * group, N, 3), random(2, 2, 2, N, 3, seed=1), random(2, 2, N).sigmoid()
    leaves = [x.clone().requires_grad_() for x in (q, k, v, beta)]

    def outcome(rule, parts):
        outs, memory = [], None
        for part in parts:
            q, k, v, beta = (x[:, :, part] for x in leaves)
            out, memory = rule.attend(q, k, v, Gates(numbers=(beta,)), memory)
            outs.append(out)
        total = torch.cat(outs, 2).square().sum() + memory.S.sum()
        return total, *torch.autograd.grad(total, leaves)

    rule = MECHANISMS["my_delta"]
    torch.testing.assert_close(
        outcome(rule, (slice(cut), slice(cut, None))), outcome(rule.using(form=DEFINITION), [slice(N)])
    )


def test_training_memory_grows_as_the_root_of_the_length():
    def states(N):
        """Held at the peak."""
        q, k, v = (x.requires_grad_() for x in random(3, 1, 1, N, 128, dtype=torch.float32).clone().unbind())
        rule = MECHANISMS["my_delta"]
        peak = peak_bytes(lambda: rule.attend(q, k, v, rule.gates(k))[0].sum().backward(), k.device)[1]
        return (peak - 12 * q.nbytes) / rule.state_bytes(128, 128, N)

    assert states(256) < 2.5 * states(64) + 32 < 10 * 256**0.5 + 32


def test_a_cache_is_weighed_in_blocks_of_queries(monkeypatch):
    q, k, v = (x.requires_grad_() for x in random(3, 1, 2, 30, 4).clone().unbind())

    def outcome():
        out = MECHANISMS["recency"].attend(q[:, :, 7:], k, v, MECHANISMS["recency"].gates(k))[0]
        return out, *torch.autograd.grad(out.square().sum(), (q, k, v))

    whole = outcome()
    monkeypatch.setattr(softmax, "_MOST_SCORES", 300)
    torch.testing.assert_close(outcome(), whole)


@pytest.mark.gpu
def test_replayed_blocks_give_what_the_cpu_gives():
    layer, x = linlens.nn.Attention(32, 2, "my_delta"), torch.randn(2, 300, 32)
    found = []
    for device in ("cpu", DEVICE, DEVICE):
        y = layer.to(device)(x.to(device))[0]
        found.append([y, *torch.autograd.grad(y.square().sum(), list(layer.parameters()))])
    assert (
        max(relative_error(a, b) for later in found[1:] for a, b in zip(later, found[0], strict=True)) < 1e-4
    )


@pytest.mark.gpu
def test_a_loop_that_cannot_be_captured_says_so_and_runs():
    linlens.register(
        "asking", write=lambda S, k, v: S + k[..., None] * v[..., None, :] * k.new_ones(()).item()
    )
    q, k, v = random(3, 1, 2, 200, 8).to(DEVICE)
    with pytest.warns(UserWarning, match="cannot be a CUDA graph"):
        out = MECHANISMS["asking"].attend(q, k, v, Gates())[0]
    torch.testing.assert_close(out, MECHANISMS["identity"].attend(q, k, v, Gates())[0])
    assert torch.rand(1, device=DEVICE) < 1  # a failed capture must not leave the generator locked


# The papers' equations, in their own letters and layout. Each takes one head.


def rwkv7(r, k, v, sigmoid_d, a):
    """wkv_t = wkv_{t-1} (diag(w_t) − κ̂_tᵀ (a_t ⊙ κ̂_t)) + v_tᵀ k̃_t, with row vectors."""
    wkv = np.zeros((v.shape[1], k.shape[1]))
    for t in range(len(k)):
        w, kappa = np.exp(-np.exp(-0.5) * sigmoid_d[t]), k[t] / np.linalg.norm(k[t])
        wkv = wkv @ (np.diag(w) - np.outer(kappa, a[t] * kappa)) + np.outer(v[t], k[t] * a[t])
        yield r[t] @ wkv.T


def longhorn(q, k, x, beta):
    """S_{t,i} = (1 − ε_{t,i} k_t²) ⊙ S_{t-1,i} + ε_{t,i} k_t x_{t,i}, with ε = β / (1 + β kᵀk)."""
    S = np.zeros((x.shape[1], k.shape[1]))
    for t in range(len(k)):
        for i, epsilon in enumerate(beta[t] / (1 + beta[t] * (k[t] @ k[t]))):
            S[i] = (1 - epsilon * k[t] ** 2) * S[i] + epsilon * k[t] * x[t, i]
        yield S @ q[t]


def top4(q, k, v):
    for t in range(len(k)):
        P = k[: t + 1] @ q[t] / np.sqrt(k.shape[1])
        A = np.exp(P) * (np.sort(P)[-4:][0] <= P)
        yield A @ v[: t + 1] / A.sum()


@pytest.mark.parametrize(("file", "equations"), [("rwkv7", rwkv7), ("longhorn", longhorn), ("top_k", top4)])
def test_an_example_computes_its_papers_equations_and_passes_every_check(file, equations):
    runpy.run_path(str(ROOT / "examples" / f"{file}.py"))
    rule = MECHANISMS[equations.__name__]
    q, k, v, *own = random(3 + len(rule.numbers), 1, 1, 30, 6)
    own = tuple(x.sigmoid() for x in own)
    expected = np.array(list(equations(*(x[0, 0].numpy() for x in (q, k, v, *own)))))
    torch.testing.assert_close(rule.attend(q, k, v, Gates(numbers=own))[0][0, 0].numpy(), expected)
    torch.testing.assert_close(rule.weights(q, k, rule.gates(k)) @ v, rule.attend(q, k, v, rule.gates(k))[0])
    assert {
        row["status"] for row in linlens.run("agreement", mechanisms=rule.name, dim=8).extra["checks"]
    } == {"ok"}
    layer, x = linlens.nn.Attention(12, 2, rule.name), torch.randn(1, 9, 12)
    first, state = layer(x[:, :1])
    torch.testing.assert_close(
        torch.cat([first, layer(x[:, 1:], state)[0]], 1), y := layer(x)[0], atol=1e-4, rtol=1e-3
    )
    assert all(each.any() for each in torch.autograd.grad(y.square().sum(), list(layer.parameters())))


def outer(k, v):
    return k[..., None] * v[..., None, :]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"write": lambda S, k, v: S + outer(v, k)}, r"write of mine fails on \[2, 3, 64, 65\]"),
        (
            {"write": lambda S, k, v, w: S * w[..., None] + outer(v, k), "per_feature": {"w": 1}},
            "write of mine fails",
        ),
        ({"write": lambda S, k, v: outer(v, k)}, r"must return the next S, .* not \[2, 3, 65, 64\]"),
        ({"write": lambda S, k, v: (S, k)}, "must return a tensor"),
        ({"write": lambda S, k, v: S.add_(outer(k, v))}, "in place"),
        ({"write": lambda S, k, v, keep: keep * S, "per_head": {"keep": 0.9}}, "write of mine fails"),
        ({"write": lambda S, k, v: S, "per_head": {"keep": 0.9}}, "unexpected keyword argument 'keep'"),
        ({"write": lambda S, k, v, keep: S, "per_head": {"keep": 2}}, "number from 0 to 1"),
        ({"write": lambda S, k, v, keep: S, "per_head": ["keep"]}, "must map names to values"),
        ({"write": lambda S, k, v, a: S, "per_head": {"a": 1}, "per_feature": {"a": 1}}, "in both"),
        (
            {"write": lambda S, k, v: S, "read": lambda S, q: S.sum(-1)},
            r"read of mine must return \[..., Dv\]",
        ),
        ({"write": "delta"}, "must be a function"),
        ({"write": lambda S, k, v: S, "gate": "token"}, "give write without"),
        ({"weights": F.relu, "write": lambda S, k, v: S}, "give write without weights"),
        ({"weights": F.relu, "per_head": {"a": 1}}, "go with write"),
        ({"weights": lambda scores: scores.topk(4).values}, "must keep the shape"),
    ],
)
def test_a_wrong_shape_is_refused_when_it_is_registered(given, cause):
    with pytest.raises(ValueError, match=cause):
        linlens.register("mine", **given)
    assert "mine" not in MECHANISMS


def test_a_write_with_parameters_of_its_own_is_not_trained():
    rate = torch.nn.Parameter(torch.ones(()))
    linlens.register("mine", write=lambda S, k, v: S + rate * outer(k, v))
    with pytest.raises(ValueError, match="has parameters of its own"):
        linlens.run("train", mechanism="mine")


@pytest.mark.parametrize("squash", [False, True])
def test_figures_say_when_a_read_is_no_weighted_sum(squash):
    linlens.register("mine", write=lambda S, k, v: (torch.tanh if squash else torch.clone)(S + outer(k, v)))
    weights = cards(linlens.run("sharpness", mechanisms="mine", length=12, dim=4), ["weights"])[0]
    leaks = cards(linlens.run("facts", mechanisms="mine"), ["leaks"])[0]
    assert ["no weighted sum" in each.chart.note for each in (weights, leaks)] == [squash] * 2


def test_sharpness_names_the_rules_whose_weights_do_not_give_their_output(registry):
    linlens.register("summed", write=lambda S, k, v: S + k[..., None] * v[..., None, :])
    linlens.register("squashed", write=lambda S, k, v: (S + k[..., None] * v[..., None, :]).tanh())
    result = linlens.run("sharpness", source="random", length=48, mechanisms=["summed", "squashed"])
    assert result.extra["view"]["inexact"] == ["squashed"]
