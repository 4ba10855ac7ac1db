"""What only the kernels can get wrong: tiles, splits, operators. In the interpreter, or on the GPU."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import linlens
from linlens.core.attention import oracle
from tests.exact import (
    DEVICE,
    KERNEL,
    OUTPUT,
    assert_exact,
    assert_exact_gradients,
    assert_same,
    bf16,
    draw,
    draw_delta,
    every_gate,
    fp32,
    gradients,
)

pytest.importorskip("triton")
from linlens.kernels.common import launch, replay
from linlens.kernels.linear import ops

attend = partial(linlens.attention, **KERNEL)


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that ran."""
    names, dispatch = [], launch.dispatch

    def spy(kernel, *rest):
        names.append(kernel.fn.__name__)
        dispatch(kernel, *rest)

    monkeypatch.setattr(replay, "_tapes", {})
    monkeypatch.setattr(launch, "dispatch", spy)
    return names


@pytest.mark.parametrize("chunk", [16, 32, 64, 128])
@every_gate
def test_every_chunk_size(chunk, gate):
    assert_exact(draw(150, 64, H=1, dtype=bf16, gate=gate), chunk=chunk, **KERNEL)


@pytest.mark.parametrize("chunk", [16, 32, 64, 128])
def test_every_chunk_size_of_the_delta_rule(chunk):
    x = draw_delta(150, 32, H=1, gate="head")
    assert_same(linlens.delta_attention(**x, chunk=chunk, **KERNEL), oracle.delta(**x), OUTPUT[fp32])


@pytest.mark.parametrize(
    ("D", "Dv", "feature_map"), [(100, 136, "elu"), (128, 32, "dpfp"), (21, 7, "taylor")]
)
def test_the_widest_features(D, Dv, feature_map):
    x = draw(70, D, Dv, H=1, dtype=bf16, feature_map=feature_map, state=True)
    assert_exact(x, **KERNEL)
    assert_exact_gradients(x, **KERNEL)


@every_gate
def test_a_long_sequence_is_split(gate, launched):
    x = draw(800, H=1, gate=gate, state=True)
    if gate:
        x["log_gate"] /= 20  # so that the first segment still counts in the last
    assert_exact(x, **KERNEL)
    assert launched.count("_summarise") == 1
    assert_exact_gradients(x, **KERNEL)
    assert launched.count("_summarise") == 4


def test_a_long_delta_sequence_is_split(launched):
    x = draw_delta(800, H=1, gate="head", state=True)
    x["log_gate"] /= 100
    x["beta"] /= 50
    assert_same(linlens.delta_attention(**x, **KERNEL), oracle.delta(**x), OUTPUT[fp32])
    assert "_chain" in launched


def test_packed_sequences_of_very_different_lengths_are_split(launched):
    x, bounds = draw(1500, H=1, gate="head", state=2), [0, 20, 1500]
    x["log_gate"] /= 20
    exact = partial(linlens.attention, cu_seqlens=bounds, backend="torch")
    assert_same(attend(**x, cu_seqlens=bounds), exact(**x), OUTPUT[fp32])
    assert "_summarise" in launched
    assert_exact_gradients(x, reference=exact, cu_seqlens=bounds, **KERNEL)


@every_gate
def test_one_token_takes_the_decode_kernel(gate, launched):
    assert_exact(draw(1, 64, B=3, dtype=bf16, gate=gate, state=True), **KERNEL)
    assert launched == ["_step"]


@every_gate
def test_every_element_is_written_and_the_bits_repeat(gate):
    x = draw(800, H=1, gate=gate, state=True)
    if DEVICE == "cpu":
        x = draw(70, H=1, gate=gate, state=True)
    first = gradients(attend, x)
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new buffers with NaN
    try:
        second = gradients(attend, x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("needs_grad", [False, True])
def test_the_operators_describe_themselves_truly(needs_grad):
    x = draw(40, gate="head", state=True)
    *tensors, S, z = (
        t.requires_grad_(needs_grad) for t in (x["q"], x["k"], x["v"], x["log_gate"], *x["state"])
    )
    call = ops.Call(*tensors, S=S, z=z, phi="elu", normalize=True)
    report = torch.library.opcheck(ops._train_op if needs_grad else ops._infer_op, tuple(call))
    assert set(report.values()) == {"SUCCESS"}


def test_torch_compile_makes_one_graph():
    compiled = partial(torch.compile, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    x = draw(40, gate="head", state=True)
    assert_same(compiled(attend)(**x), oracle.linear(**x), OUTPUT[fp32])
    eager, traced = gradients(attend, x), gradients(compiled(attend), x)
    assert all(torch.equal(eager[name], traced[name]) for name in eager)
    x = draw_delta(40, gate="head")
    assert_same(compiled(linlens.delta_attention)(**x, **KERNEL), oracle.delta(**x), OUTPUT[fp32])


@settings(max_examples=8)
@given(
    N=st.integers(2, 90),
    D=st.integers(2, 40),
    Dv=st.integers(1, 80),
    gate=st.sampled_from([None, "head", "feature"]),
    chunk=st.sampled_from([16, 32, None]),
)
def test_any_shape_equals_the_oracle(N, D, Dv, gate, chunk):
    assert_exact(draw(N, D, Dv, H=1, gate=gate, state=True), chunk=chunk, **KERNEL)
