"""The kernels in Gluon: on an H100 or H200, or on a CPU through a stand-in."""

import math
from functools import partial

import pytest
import torch

import linlens
from benchmarks import hard_inputs
from tests.exact import (
    DEVICE,
    GRADIENT,
    KERNEL,
    assert_close,
    assert_exact,
    bf16,
    both_gates,
    call_for,
    draw,
    draw_delta,
    fp64,
    gradients,
    oracle_for,
    size,
    thorough,
    tokens_first,
    with_heads,
)

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("on_hopper")

PACKED = [0, 10, 600, 1024, 1024]  # cut in two places, with an empty sequence after a whole piece


def drawn(N, delta=True, gate="head", **options):
    if delta:
        return draw_delta(N, 128, dtype=bf16, gate=gate, **options)
    return draw(N, 128, dtype=bf16, gate=gate, feature_map="identity", **options)


def without_z(attend, **way):
    """The gradient of z takes more value columns, and so the plain kernels."""

    def call(state=None, **x):
        given = state and linlens.State(state.S, state.z if state.z is None else state.z.detach())
        out, (S, _) = attend(**x, state=given, **way)
        return out + (0 if state is None or state.z is None else 0 * state.z.sum()), (S,)

    return call


def assert_all_exact(x, reference=None):
    assert_exact(x, **KERNEL)
    actual = gradients(without_z(call_for(x), **KERNEL), x)
    for name, expected in gradients(without_z(reference or oracle_for(x)), x, dtype=fp64).items():
        assert_close(actual[name], expected, GRADIENT[bf16], what=name)
    return actual


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    ("delta", "gate"),
    [
        (True, "head"),
        thorough(False, "head"),
        thorough(True, "feature"),
        on_gpu(True, None),
        on_gpu(False, "feature"),
    ],
)
def test_packed_groups_of_heads(delta, gate):
    N = size(900, 75)
    x = tokens_first(with_heads(drawn(N, delta, gate, H=size(12, 4), state=4), q=2, k=2))
    assert_all_exact(x | {"cu_seqlens": [0, 0, 5, N, N], "scale": 0.3})


@pytest.mark.parametrize(
    ("delta", "gate", "bounds"),
    [
        thorough(True, "head", PACKED),
        on_gpu(True, "head", None),
        on_gpu(False, "head", PACKED),
        on_gpu(True, "feature", PACKED),
        on_gpu(False, "feature", None),
    ],
)
def test_a_long_sequence_is_cut(delta, gate, bounds, on_hopper):
    x = drawn(1024 if bounds else 1000, delta, gate, H=1, state=4 if bounds else True) | {
        "cu_seqlens": bounds
    }
    for name in {"log_gate", "beta"} & set(x):
        x[name] /= 50  # so that the first piece still counts in the last
    assert_all_exact(x)
    assert on_hopper.count("walk") == (6 if delta and gate != "feature" else 3)


@pytest.mark.gpu
@pytest.mark.parametrize(("B", "keys", "H"), [(9, 8, 16), (12, 1, 24), (5, 3, 3)])
@both_gates
def test_a_full_gpu_repeats_its_bits(B, keys, H, gate):
    x = tokens_first(with_heads(drawn(777, gate=gate, B=B, H=H, state=True), q=keys, k=keys))
    # The oracle would keep a state for each token, which fills an H100. Other tests hold this form to it.
    first = assert_all_exact(x, partial(call_for(x), backend="torch"))
    for _ in range(5):
        again = gradients(without_z(call_for(x), **KERNEL), x)
        assert all(torch.equal(first[name], again[name]) for name in first)


@both_gates
def test_resets_zero_keys_and_tokens_that_write_nothing(gate):
    x = drawn(130, gate=gate, H=1, state=True)
    x["log_gate"][:, :, 37], x["log_gate"][:, :, 90:100] = -math.inf, -20
    x["k"][:, :, ::3] = x["beta"][:, :, 1::6] = 0
    found = assert_all_exact(x)
    assert not found["k"][:, :, ::3].any() and not found["v"][:, :, 1::6].any()


def test_rows_that_are_not_aligned():
    x = drawn(70, H=1)
    x["v"] = torch.cat([x["v"][..., :3], x["v"]], 3)[..., 3:]
    x["q"] = x["q"].as_strided(x["q"].shape, (7, 3, 128, 1))
    assert_all_exact(x)


def test_a_relay(monkeypatch):
    monkeypatch.setattr("linlens.kernels.gated_delta.passes.relay_pays", lambda p, C: True)
    x = drawn(size(1300, 270), H=1, state=3) | {"cu_seqlens": [0, 0, 5, size(1300, 270)]}
    assert_exact(x, **KERNEL)


def test_alike_keys_keep_the_accuracy_of_short_chunks():
    """The bounds are what the plain kernels reach."""
    attend = partial(linlens.delta_attention, **KERNEL)
    found = hard_inputs.errors(lambda **x: attend(**x)[0], "keys 5% apart, β = 1", bf16, DEVICE)
    assert found["error"] <= 0.015 and found["gradient"] <= 0.019


@pytest.mark.gpu
def test_one_compiled_graph_trains_at_any_length():
    attend = partial(linlens.delta_attention, **KERNEL)
    torch.compiler.reset()
    compiled = torch.compile(attend, fullgraph=True, dynamic=True)
    for N, stance in ((100, "default"), (900, "fail_on_recompile")):  # whole, then cut
        x = drawn(N, H=1)
        with torch.compiler.set_stance(stance):
            eager, traced = gradients(attend, x), gradients(compiled, x)
        assert all(torch.equal(eager[name], traced[name]) for name in eager)
