import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import linlens
from linlens.core.attention import oracle, torch_backend
from tests.exact import (
    DEVICE,
    GRADIENT,
    OUTPUT,
    assert_close,
    assert_same,
    draw_delta,
    every_dtype,
    every_gate,
    every_way,
    fast_ways,
    fp32,
    fp64,
    gradients,
    needs_triton,
    span,
)

gated_or_not = pytest.mark.parametrize("gate", [None, "head"])


@every_way
def test_a_second_write_replaces_the_first(way):
    k = torch.tensor([[3.0, 4.0], [6.0, 8.0]], device=DEVICE)[None, None]
    v = torch.tensor([[1.0, 0.0], [0.0, 7.0]], device=DEVICE)[None, None]
    out, state = linlens.delta_attention(k, k, v, torch.ones(1, 1, 2, device=DEVICE), **way)
    assert_close(out, v, OUTPUT[fp32])
    assert state.z is None


@every_way
@gated_or_not
@pytest.mark.parametrize("N", [1, 63, 65, 257])
def test_ragged_lengths_and_widths(way, gate, N):
    x = draw_delta(N, 60, 24, H=1, gate=gate, state=True)
    assert_same(linlens.delta_attention(**x, **way), oracle.delta(**x), OUTPUT[fp32])


@fast_ways
@every_dtype
@gated_or_not
def test_every_dtype(way, dtype, gate):
    x = draw_delta(200, 64, dtype=dtype, gate=gate)
    assert_same(linlens.delta_attention(**x, **way), oracle.delta(**x), OUTPUT[dtype])


@every_way
@pytest.mark.parametrize("reset", [-math.inf, -1e9])
def test_a_reset_equals_a_fresh_run(way, reset):
    x = draw_delta(100, gate="head", state=True)
    x["log_gate"][:, :, 37] = reset
    out, state = linlens.delta_attention(**x, **way)
    assert_same((out[:, :, 37:], state), oracle.delta(**span(x, 37) | {"state": None}), OUTPUT[fp32])


@every_way
def test_repeated_and_zero_keys(way):
    x = draw_delta(100, gate="head", state=True)
    x["k"][:, :, 10:90] = x["k"][:, :, 10:11]
    x["k"][:, :, 3] = x["q"][:, :, 4] = 0
    x["beta"].fill_(1)
    assert_same(linlens.delta_attention(**x, **way), oracle.delta(**x), OUTPUT[fp32])


@every_gate
def test_gradients_come_from_the_pytorch_form(gate):
    x = draw_delta(100, gate=gate, state=True)
    expected = gradients(oracle.delta, x, dtype=fp64)
    for name, actual in gradients(linlens.delta_attention, x).items():
        assert_close(actual, expected[name], GRADIENT[fp32], what=name)


@needs_triton
def test_the_kernel_refuses_to_drop_gradients():
    x = draw_delta(10)
    x["beta"].requires_grad_()
    with pytest.raises(ValueError, match="needs gradients"):
        linlens.delta_attention(**x, backend="triton")


@given(
    N=st.integers(1, 40),
    D=st.integers(2, 6),
    chunk=st.integers(1, 48),
    cut=st.floats(0, 1),
    gate=st.sampled_from([None, "head", "feature"]),
)
def test_chunks_cut_anywhere_and_the_weights_equal_the_oracle(N, D, chunk, cut, gate):
    x, t = draw_delta(N, D, 3, dtype=fp64, gate=gate), int(cut * N)
    attend, expected = partial(linlens.delta_attention, chunk=chunk), oracle.delta(**x)
    first, state = attend(**span(x, 0, t))
    second, state = attend(**span(x, t), state=state)
    assert_same((torch.cat([first, second], dim=2), state), expected, OUTPUT[fp64])
    w = torch_backend.delta_weights(x["q"], x["k"], x["beta"], x.get("log_gate"))
    assert_close(w @ x["v"], expected[0], OUTPUT[fp64])


@pytest.mark.parametrize("form", ["recurrent", "parallel", "chunked"])
@pytest.mark.parametrize("strength", [-math.inf, -1e9, -20])
def test_a_gate_on_each_feature_is_exact_at_any_strength(form, strength):
    x = draw_delta(100, 12, 5, gate="feature", state=True)
    x["log_gate"][:, :, 30:60, ::2] = strength
    assert_same(linlens.delta_attention(**x, form=form), oracle.delta(**x), OUTPUT[fp32])


@needs_triton
def test_the_kernel_refuses_a_gate_on_each_feature():
    with pytest.raises(ValueError, match="not one for each feature"):
        linlens.delta_attention(**draw_delta(10, gate="feature"), backend="triton")
