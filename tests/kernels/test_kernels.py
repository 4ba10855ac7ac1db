"""What only the kernels can get wrong: tiles, splits, operators. In the interpreter, or on the GPU."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import linlens
from tests.exact import (
    DEVICE,
    KERNEL,
    OUTPUT,
    assert_exact,
    assert_exact_gradients,
    assert_same,
    bf16,
    both_gates,
    both_rules,
    call_for,
    draw,
    draw_delta,
    every_gate,
    fp32,
    gradients,
    oracle_for,
    size,
    thorough,
    tokens_first,
    with_heads,
)

pytest.importorskip("triton")
from linlens.kernels import ops
from linlens.kernels.common import launch, replay
from linlens.kernels.common.call import Problem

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
    assert_exact(draw_delta(150, 64, H=1, dtype=bf16, gate="head"), chunk=chunk, **KERNEL)


@pytest.mark.parametrize(
    ("D", "Dv", "feature_map"), [(100, 136, "elu"), thorough(128, 32, "dpfp"), (21, 7, "taylor")]
)
def test_the_widest_features(D, Dv, feature_map):
    x = draw(70, D, Dv, H=1, dtype=bf16, feature_map=feature_map, state=True)
    assert_exact(x, **KERNEL)
    assert_exact_gradients(x, **KERNEL)


@every_gate
def test_a_long_sequence_is_split(gate, launched):
    x = draw(size(800, 390), H=1, gate=gate, state=True)
    if gate:
        x["log_gate"] /= 20  # so that the first segment still counts in the last
    assert_exact(x, **KERNEL)
    assert launched.count("_summarise") == 1
    assert_exact_gradients(x, **KERNEL)
    maps_then_walks = {"walk": 3} if gate else {"_summarise": 4}
    assert {name: launched.count(name) for name in maps_then_walks} == maps_then_walks


@both_gates
def test_a_long_delta_sequence_is_split(gate, launched):
    x = draw_delta(size(800, 390), H=1, gate=gate, state=True)
    x["log_gate"] /= 100
    x["beta"] /= 50
    assert_exact(x, **KERNEL)
    assert_exact_gradients(x, **KERNEL)
    assert launched.count("_chain") == (3 if gate == "head" else 4)  # KDA does not keep the forward maps


@both_gates
def test_a_relay_gives_the_bits_of_a_single_walk(gate, monkeypatch):
    """The second program works the state out again, so nothing passes between the two."""
    x = draw_delta(70, 64, H=1, dtype=bf16, gate=gate, state=3) | {"cu_seqlens": [0, 0, 5, 70]}
    results = []
    for relay in (False, True):
        monkeypatch.setattr(replay, "_tapes", {})
        monkeypatch.setattr("linlens.kernels.gated_delta.passes.relay_pays", lambda p, C, relay=relay: relay)
        results.append(linlens.delta_attention(**x, **KERNEL))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_packed_sequences_of_very_different_lengths_are_split(launched):
    N = size(1500, 720)
    x = draw(N, H=1, gate="head", state=2) | {"cu_seqlens": [0, 20, N]}
    x["log_gate"] /= 20
    assert_exact(x, **KERNEL)
    assert "_summarise" in launched
    assert_exact_gradients(x, **KERNEL)


@both_rules
@every_gate
def test_one_token_takes_the_decode_kernel(draw, gate, launched):
    assert_exact(draw(1, 64, B=3, dtype=bf16, gate=gate, state=True), **KERNEL)
    assert launched == ["_step"]


@both_rules
@every_gate
def test_every_element_is_written_and_the_bits_repeat(draw, gate):
    x = draw(size(800, 40), H=1, gate=gate, state=True)
    attend = partial(call_for(x), **KERNEL)
    first = gradients(attend, x)
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new buffers with NaN
    try:
        second = gradients(attend, x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first[name], second[name]) for name in first)


@both_rules
@pytest.mark.parametrize("needs_grad", [False, True])
def test_the_operators_describe_themselves_truly(draw, needs_grad, monkeypatch):
    for name in ("floats", "operands"):  # the check compares even the parts of a buffer that nothing uses
        empty = getattr(Problem, name)
        monkeypatch.setattr(Problem, name, lambda *shape, empty=empty: empty(*shape).zero_())
    x = tokens_first(with_heads(draw(20, gate="head", state=True), q=1, k=1))
    tensors = (x["q"], x["k"], x["v"], x["log_gate"], x.get("beta"), *x["state"])
    call = ops.Call(*(t if t is None else t.requires_grad_(needs_grad) for t in tensors), scale=0.5)
    call = call if "beta" in x else call._replace(phi="elu", normalize=True)
    report = torch.library.opcheck(ops._train_op if needs_grad else ops._infer_op, tuple(call))
    assert set(report.values()) == {"SUCCESS"}


@both_rules
@pytest.mark.parametrize("packed", [thorough(False), True])
def test_torch_compile_makes_one_graph(draw, packed):
    x = draw(40, gate="head", state=2 if packed else 1) | {"scale": 0.5}
    x |= {"cu_seqlens": torch.tensor([0, 7, 40], device=DEVICE)} if packed else {}
    attend = partial(call_for(x), **KERNEL)
    torch.compiler.reset()
    compiled = torch.compile(attend, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    assert_same(compiled(**x), oracle_for(x)(**x), OUTPUT[fp32])
    eager, traced = gradients(attend, x), gradients(compiled, x)
    assert all(torch.equal(eager[name], traced[name]) for name in eager)


@pytest.mark.thorough
@settings(max_examples=12)
@given(
    N=st.integers(2, 90),
    D=st.integers(2, 40),
    Dv=st.integers(1, 80),
    gate=st.sampled_from([None, "head", "feature"]),
    chunk=st.sampled_from([16, 32, None]),
    draw=st.sampled_from([draw, draw_delta]),
)
def test_any_shape_equals_the_oracle(N, D, Dv, gate, chunk, draw):
    x = draw(N, D, Dv, H=1, gate=gate, state=True)
    assert_exact(x, chunk=chunk, **KERNEL)
    assert_exact_gradients(x, chunk=chunk, **KERNEL)
