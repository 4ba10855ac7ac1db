"""What the interpreter cannot show: size, compiled code, graphs."""

from functools import partial

import pytest
import torch

import linlens
from linlens.core.attention import oracle
from tests.exact import (
    FULL_DELTA,
    GRADIENT,
    KERNEL,
    OUTPUT,
    assert_close,
    assert_exact,
    assert_exact_gradients,
    assert_same,
    bf16,
    both_gates,
    both_rules,
    draw,
    every_gate,
    fp16,
    fp32,
    fp64,
    gradients,
    tokens_first,
    with_heads,
)

pytestmark = pytest.mark.gpu
attend = partial(linlens.attention, **KERNEL)
PLANNED = [(dtype, D) for dtype in (bf16, fp32) for D in (256, 128, 64, 32, 16)]


def in_fp64(x):
    """The PyTorch chunked form, which the other tests hold to the oracle, where that would take minutes."""
    return x | {name: x[name].double() for name in "qkv"} | {"backend": "torch", "chunk": 1024}


@pytest.mark.parametrize("delta", [False, True], ids=["linear", "delta"])
@pytest.mark.parametrize("shape", [(17, 64, 16384, 128), (4097, 16, 4, 16)], ids=["offsets", "grid"])
def test_the_last_batch_of_a_huge_input_equals_that_batch_alone(shape, delta):
    def attend(q, k, v):
        if not delta:
            return linlens.attention(q, k, v, **KERNEL)
        beta = v.new_full(v.shape[:3], 0.5)
        return linlens.delta_attention(q, k, v, beta, log_gate=-beta.float() / 16, **KERNEL)

    if torch.cuda.mem_get_info()[0] < (28 if delta else 16) * torch.Size(shape).numel():
        pytest.skip("needs more GPU memory")
    x = torch.randn(shape, device="cuda", dtype=bf16, requires_grad=True)
    last = x[-1:].detach().requires_grad_()
    out, alone = attend(x, x, x)[0], attend(last, last, last)[0]
    assert_close(out[-1:], alone, OUTPUT[bf16])
    (dx,), (d_last,) = (
        torch.autograd.grad(out, x, x.detach()),
        torch.autograd.grad(alone, last, last.detach()),
    )
    assert_close(dx[-1:], d_last, GRADIENT[bf16])
    del x, out, dx
    torch.cuda.empty_cache()


@pytest.mark.parametrize("dtype", [bf16, fp16, fp32])
def test_no_drift_over_262144_tokens(dtype):
    x = draw(262144, 64, H=1, dtype=dtype)
    (out, state), expected = attend(**x), linlens.attention(**in_fp64(x))
    assert_same((out, state), expected, OUTPUT[dtype])
    assert_close(out[:, :, -1024:], expected[0][:, :, -1024:], OUTPUT[dtype])


def test_a_gates_gradient_does_not_drift():
    x = draw(65536, 64, H=1, dtype=bf16, gate="head")
    expected = gradients(linlens.attention, in_fp64(x), dtype=fp64)
    for name, actual in gradients(attend, x).items():
        assert_close(actual, expected[name], GRADIENT[bf16], what=name)


def test_new_lengths_do_not_recompile(monkeypatch):
    import triton

    compiled = []
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda **about: compiled.append(1))
    for N in range(2, 5000, 100):
        attend(**draw(N, 32, 48, dtype=bf16))
    assert 1 <= len(compiled) <= 4


@both_rules
@every_gate
@pytest.mark.parametrize(("dtype", "D"), PLANNED)
def test_every_launch_plan(D, dtype, gate, draw):
    """Long enough to be split, so that every kernel runs. fp16 has the plans of fp32."""
    x = draw(1100, D, min(D, 128), H=1, dtype=dtype, gate=gate, state=True)
    if gate:
        x["log_gate"] /= 30  # so that each segment counts in the next
        x["log_gate"][:, :, 1000:1020] = -3
    assert_exact(x, FULL_DELTA if "beta" in x and gate == "feature" else OUTPUT, **KERNEL)
    assert_exact_gradients(x, **KERNEL)


@pytest.mark.parametrize("chunk", [16, 32, 64, 128])
@pytest.mark.parametrize("dtype", [bf16, fp32])
@pytest.mark.parametrize("D", [32, 128, 256])
def test_every_launch_plan_of_a_chosen_chunk(D, dtype, chunk):
    assert_exact(draw(300, D, H=1, dtype=dtype), chunk=chunk, **KERNEL)


@both_rules
@every_gate
@pytest.mark.parametrize(("D", "Dv"), [(16, 64), (32, 128), (64, 16), (128, 32), (64, 128), (128, 64)])
def test_every_launch_plan_of_unequal_widths(D, Dv, gate, draw):
    x = draw(200, D, Dv, H=1, dtype=bf16, gate=gate)
    assert_exact(x, chunk=64, **KERNEL)
    assert_exact_gradients(x, **KERNEL)


@both_rules
@both_gates
def test_the_calls_that_models_make(gate, draw):
    """Heads of 128 in groups, stored tokens first and packed, with no map and no normaliser."""
    x = draw(700, 128, H=4, dtype=bf16, gate=gate, state=3)
    x = tokens_first(with_heads(x, q=2, k=2)) | {"cu_seqlens": [0, 37, 300, 700], "scale": 128**-0.5}
    x |= {} if "beta" in x else {"feature_map": "identity"}
    assert_exact(x, **KERNEL)
    assert_exact_gradients(x, **KERNEL)


def test_tf32_is_used_only_when_asked_for(monkeypatch):
    x = draw(150, 64)
    expected = oracle.linear(**x)[0]
    assert_close(attend(**x)[0], expected, OUTPUT[fp32])
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert OUTPUT[fp32] < oracle.relative_error(attend(**x)[0], expected) <= OUTPUT[fp16]


@pytest.mark.parametrize("N", [1, 1100])
def test_a_cuda_graph_replays_on_new_values(N):
    x = draw(N, 64, H=1, dtype=bf16, gate="head", state=True)
    upstream = torch.randn_like(x["v"])

    def step():
        v = x["v"].detach().requires_grad_()
        return attend(**x)[0], torch.autograd.grad(attend(**x | {"v": v})[0], v, upstream)[0]

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    x["k"].normal_()
    graph.replay()
    assert all(torch.equal(a, b) for a, b in zip(captured, step(), strict=True))


def test_bounds_on_the_gpu_are_read_once_and_again_when_they_change():
    x = draw(40) | {"cu_seqlens": torch.tensor([0, 7, 40], device="cuda")}
    attend(**x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        attend(**x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    x["cu_seqlens"][1] = 41
    with pytest.raises(ValueError, match="never fall"):
        attend(**x)
