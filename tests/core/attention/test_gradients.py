"""Gradients against fp64 autograd through the recurrence."""

import math
from functools import partial

import pytest
import torch

import linlens
from linlens.core.attention import oracle
from linlens.core.attention.features import FEATURE_MAPS
from tests.exact import (
    DEVICE,
    GRADIENT,
    OUTPUT,
    assert_close,
    assert_exact,
    assert_exact_gradients,
    bf16,
    both_gates,
    both_rules,
    call_for,
    draw,
    draw_delta,
    every_dtype,
    every_gate,
    every_way,
    fast_ways,
    fp16,
    fp32,
    gradients,
    oracle_for,
    size,
    thorough,
)


@fast_ways
@both_rules
@every_dtype
@every_gate
def test_every_input(way, draw, dtype, gate):
    assert_exact_gradients(draw(size(150, 70), 64, H=1, dtype=dtype, gate=gate, state=True), **way)


@pytest.mark.gpu
@both_rules
@pytest.mark.parametrize("D", [16, 32, 128])
def test_fp16_under_a_feature_gate_compiles_rightly_at_each_width(draw, D):
    assert_exact_gradients(draw(150, D, H=1, dtype=fp16, gate="feature", state=True), backend="triton")


@every_way
@both_rules
@every_gate
@pytest.mark.parametrize("N", [1, 65])
def test_ragged_lengths_and_widths(way, draw, gate, N):
    assert_exact_gradients(draw(N, 60, 24, H=1, gate=gate, state=True), **way)


@fast_ways
@pytest.mark.parametrize("feature_map", FEATURE_MAPS)
def test_every_feature_map(way, feature_map):
    assert_exact_gradients(
        draw(40, 8, 16, H=size(2, 1), gate="head", feature_map=feature_map, state=True), **way
    )


@fast_ways
def test_without_normalising(way):
    assert_exact_gradients(draw(70, gate="head", state=True) | {"normalize": False}, **way)


@fast_ways
@both_rules
@pytest.mark.parametrize("gate", [None, "head"])
def test_values_wider_than_a_tile(way, draw, gate):
    assert_exact_gradients(draw(40, 16, 144, H=1, gate=gate, state=True), **way)


@every_way
def test_constant_values_give_q_and_k_no_gradient(way):
    x = draw(70, H=3)
    x["v"] = torch.ones_like(x["v"])
    assert_close(linlens.attention(**x, **way)[0], x["v"], OUTPUT[fp32])
    found = gradients(partial(linlens.attention, **way), x, through_state=False)
    assert max(found["q"].norm(), found["k"].norm()) <= GRADIENT[fp32] * found["v"].norm()


CONSTANT_GATES = [
    (dtype, strength) if (dtype, strength) in [(fp32, -2), (bf16, -25)] else thorough(dtype, strength)
    for dtype in (bf16, fp32)
    for strength in (0, -2, -6, -10, -25, -math.inf)
]


@fast_ways
@both_rules
@both_gates
@pytest.mark.parametrize(("dtype", "strength"), CONSTANT_GATES)
def test_constant_gates_of_any_strength(way, draw, gate, dtype, strength):
    x = draw(size(100, 70), 64, H=1, dtype=dtype, gate=gate, state=True)
    x["log_gate"].fill_(strength)
    assert_exact(x, **way)
    assert_exact_gradients(x, vanishing=strength < -2, **way)


@every_way
def test_a_query_of_100(way):
    x = draw(70)
    x["q"].fill_(100)
    assert_exact(x, **way)
    assert_exact_gradients(x, vanishing=True, **way)


@every_way
def test_the_denominator_has_no_gradient_where_the_clamp_binds(way):
    x = draw(70)
    x["q"][:, :, :30] -= 22
    assert linlens.attention_weights(x["q"], x["k"]).sum(-1)[:, :, :3].max() < 1
    assert_exact_gradients(x, **way)


@fast_ways
@both_rules
@every_gate
@pytest.mark.parametrize("bounds", [[0, 0, 5, 5, 70], thorough([0, 37, 128])])
def test_packed_sequences(way, draw, gate, bounds):
    x = draw(bounds[-1], H=1, gate=gate, state=len(bounds) - 1)
    x["cu_seqlens"] = torch.tensor(bounds, device=DEVICE)
    assert_exact(x, **way)
    assert_exact_gradients(x, **way)


@fast_ways
@pytest.mark.parametrize(
    ("draw", "name"),
    [*((draw, n) for n in ("q", "k", "v", "log_gate")), (draw_delta, "beta"), (draw_delta, "k")],
)
def test_one_input_alone_keeps_its_gradient(way, draw, name):
    x = draw(40, H=size(2, 1), gate="head")
    x[name].requires_grad_()
    (actual,) = torch.autograd.grad(call_for(x)(**x, **way)[0].sum(), x[name])
    (expected,) = torch.autograd.grad(oracle_for(x)(**x)[0].sum(), x[name])
    assert_close(actual, expected, GRADIENT[fp32])


@fast_ways
@every_gate
def test_a_loss_on_the_state_alone(way, gate):
    x = draw(40, H=size(2, 1), gate=gate, feature_map="identity")
    k = x["k"].requires_grad_()
    for part in ("S", "z"):
        actual, expected = (
            torch.autograd.grad(getattr(state, part).square().sum(), k)[0]
            for _, state in (linlens.attention(**x, **way), oracle.linear(**x))
        )
        assert_close(actual, expected, GRADIENT[fp32])
