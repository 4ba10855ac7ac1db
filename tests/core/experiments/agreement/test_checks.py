from itertools import count

import pytest
import torch
import torch.nn.functional as F

import linlens
from linlens.viz.figures import card
from tests.core.mechanisms import copies

pytestmark = pytest.mark.usefixtures("registry")
CALLS = count()


def outer(k, v):
    return k[..., None] * v[..., None, :]


def checked(equal_to=None, **rule):
    linlens.register("mine", **rule)
    return linlens.run("agreement", mechanisms="mine", equal_to=equal_to, dim=16, device="cpu")


@pytest.mark.parametrize(
    ("rule", "check", "advice"),
    [
        ({"write": lambda S, k, v: S + outer(k, v - (k[..., None] * S).sum(-2))}, "finite", "unit length"),
        (
            {"write": lambda S, k, v: S / S.norm(dim=-1, keepdim=True) + outer(k, v)},
            "finite",
            "division by 0",
        ),
        ({"write": lambda S, k, v: S + outer(k, v) * next(CALLS)}, "causal", "outside S"),
        ({"weights": lambda scores: scores.softmax(-2).nan_to_num(0)}, "causal", "last axis"),
        ({"weights": lambda scores: scores.clamp(min=-1).softmax(-1)}, "causal", "weight of 0"),
        ({"write": lambda S, k, v: S + outer(F.normalize(k), v)}, "separate", "dim=-1"),
        ({"weights": lambda scores: scores.relu() / scores.shape[-1]}, "resumed", "number of tokens"),
        ({"write": lambda S, k, v: S.detach() + outer(k, v)}, "gradients", "detach"),
        (
            {
                "write": lambda S, k, v, b: S + outer(k, v),
                "read": lambda S, q: S.sum(-2).abs().sqrt() * 0 + (S * 0).sqrt().sum(-2),
                "per_head": {"b": 1},
            },
            "gradients",
            "not finite",
        ),
    ],
)
def test_a_faulty_rule_fails_its_check_with_advice(rule, check, advice):
    result = checked(**rule)
    first = next(row for row in result.extra["checks"] if row["status"] != "ok")
    assert first["check"] == check and advice in first["reason"]
    assert {row["status"] for row in result.rows} == {"failed"}
    assert advice in card(result, "checks").chart.takeaway


@pytest.mark.parametrize(
    ("write", "read", "status", "said"),
    [
        (copies.delta, copies.unit_read, "ok", "at β = 0.7"),
        (lambda S, k, v, beta: copies.delta(S, k, v, beta**0), copies.unit_read, "ok", "at β = 1"),
        (copies.delta, None, "failed", "how q is scaled"),
        (lambda S, k, v, beta: S + outer(k, v), copies.unit_read, "failed", "even the first output"),
        (
            lambda S, k, v, beta: S + outer(F.normalize(k, dim=-1), v),
            copies.unit_read,
            "failed",
            "already in memory",
        ),
    ],
)
def test_a_rule_is_held_to_the_one_that_it_should_equal(write, read, status, said):
    *others, equal = checked("delta", write=write, read=read, per_head={"beta": 0.7}).extra["checks"]
    assert {row["status"] for row in others} == {"ok"}
    assert (equal["check"], equal["status"]) == ("equal", status) and said in equal["reason"]


def test_a_function_that_fails_in_fp64_is_named():
    W = torch.eye(16)
    with pytest.raises(ValueError, match=r"write of mine fails on .* RuntimeError"):
        checked(write=lambda S, k, v: S + outer(k @ W, v))
