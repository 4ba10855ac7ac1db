import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import linlens
from benchmarks import hard_inputs
from linlens.core.attention import oracle, torch_backend
from tests.exact import (
    DEVICE,
    FULL_DELTA,
    OUTPUT,
    assert_close,
    assert_exact,
    assert_exact_gradients,
    assert_same,
    bf16,
    both_gates,
    draw_delta,
    every_dtype,
    every_gate,
    every_way,
    fast_ways,
    fp32,
    fp64,
    size,
    span,
    thorough,
)


@every_way
def test_a_second_write_replaces_the_first(way):
    k = torch.tensor([[3.0, 4.0], [6.0, 8.0]], device=DEVICE)[None, None]
    v = torch.tensor([[1.0, 0.0], [0.0, 7.0]], device=DEVICE)[None, None]
    out, state = linlens.delta_attention(k, k, v, torch.ones(1, 1, 2, device=DEVICE), **way)
    assert_close(out, v, OUTPUT[fp32])
    assert state.z is None


@every_way
@every_gate
@pytest.mark.parametrize("N", [1, 63, 65, thorough(257)])
def test_ragged_lengths_and_widths(way, gate, N):
    x = draw_delta(N, 60, 24, H=1, gate=gate, state=True)
    assert_same(linlens.delta_attention(**x, **way), oracle.delta(**x), OUTPUT[fp32])


@fast_ways
@every_dtype
@every_gate
def test_every_dtype(way, dtype, gate):
    x = draw_delta(size(200, 40), 64, dtype=dtype, gate=gate)
    assert_same(linlens.delta_attention(**x, **way), oracle.delta(**x), OUTPUT[dtype])


@every_way
@both_gates
@pytest.mark.parametrize("reset", [-math.inf, -1e9])
def test_a_reset_equals_a_fresh_run(way, gate, reset):
    x = draw_delta(100, gate=gate, state=True)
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


@every_way
@pytest.mark.parametrize("strength", [-math.inf, thorough(-1e9), -20])
def test_a_gate_on_each_feature_is_exact_at_any_strength(way, strength):
    x = draw_delta(size(100, 70), 12, 5, H=size(2, 1), gate="feature", state=True)
    x["log_gate"][:, :, 30:60, ::2] = strength
    assert_exact(x, **way)
    assert_exact_gradients(x, **way)


@fast_ways
@every_dtype
@both_gates
def test_a_zero_key_writes_nothing_and_has_no_gradient(way, dtype, gate):
    x = draw_delta(size(70, 40), 64, H=1, dtype=dtype, gate=gate)
    x["k"][:, :, ::3] = x["q"][:, :, 1::3] = 0
    x["beta"].fill_(0.5)
    x["beta"][:, :, 1::6] = 0  # which writes nothing either, but does have a gradient
    found = assert_exact_gradients(x, **way)
    assert not any(t.any() for t in (found["k"][:, :, ::3], found["v"][:, :, ::3], found["q"][:, :, 1::3]))
    assert_exact(x, **way)


@fast_ways
@every_gate
def test_a_prefill_and_then_steps_equal_one_call(way, gate):
    x, outs, state = draw_delta(45, H=1, gate=gate), [], None
    for start, stop in [(0, 37), *((t, t + 1) for t in range(37, 45))]:
        out, state = linlens.delta_attention(**span(x, start, stop), state=state, **way)
        outs.append(out)
    assert_same((torch.cat(outs, 2), state), oracle.delta(**x), OUTPUT[fp32])


def full_state(gate, D=64, seed=0):
    x = draw_delta(500, D, H=1, dtype=bf16, gate=gate, seed=seed)
    x["log_gate"] /= 100
    x["beta"].fill_(1)
    return x


@fast_ways
@both_gates
@pytest.mark.parametrize(
    ("D", "chunk", "seed"),
    [
        thorough(40, None, 0),
        (56, None, 0),
        thorough(64, None, 0),
        thorough(64, 64, 1),
        thorough(128, None, 2),
    ],
)
def test_a_full_state_keeps_its_bound(way, gate, D, chunk, seed):
    assert_exact(full_state(gate, D, seed), FULL_DELTA, chunk=chunk, **way)


@pytest.mark.thorough
@fast_ways
@both_gates
def test_a_full_state_keeps_the_bound_on_gradients(way, gate):
    assert_exact_gradients(full_state(gate), **way)


# fla-core 0.6.2's errors in bf16 on an H100, as in docs/benchmarks.md: (output, gradients). It needs a GPU.
FLA_ON_HARD_INPUTS = {
    "one key, β = 1": (2.0e-2, 3.0e-2),
    "keys 5% apart, β = 1": (3.1e-2, 3.7e-2),
    "keys 5% apart, β = 1.9": (6.1e-2, 7.5e-2),
    "random keys, β = 1.9": (6.8e-3, 7.9e-3),
}


@fast_ways
@pytest.mark.parametrize(
    "name", [name if name == "keys 5% apart, β = 1.9" else thorough(name) for name in hard_inputs.HARD]
)
def test_on_hard_inputs_the_errors_are_no_worse_than_flas(way, name):
    output, gradients = FLA_ON_HARD_INPUTS[name]
    ours = hard_inputs.errors(lambda **x: linlens.delta_attention(**x, **way)[0], name, bf16, DEVICE)
    assert ours["error"] <= output
    assert ours["gradient"] <= gradients


@every_way
def test_beyond_beta_2_a_repeated_key_grows_without_bound(way):
    ones = torch.ones(1, 1, 10, 1, device=DEVICE)
    out = linlens.delta_attention(ones, ones, ones, 3 * ones[..., 0], **way)[0]
    assert out.flatten().tolist() == pytest.approx([1 - (-2) ** t for t in range(1, 11)], rel=1e-5)
