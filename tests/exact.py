"""The tolerances, and the means to hold a call to the fp64 recurrence."""

from functools import partial
from importlib.util import find_spec
from itertools import pairwise

import pytest
import torch

import linlens
from linlens.core.attention import oracle
from linlens.core.attention.features import FEATURE_MAPS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
bf16, fp16, fp32, fp64 = torch.bfloat16, torch.float16, torch.float32, torch.float64

# Relative error against the oracle on the same rounded inputs.
OUTPUT = {bf16: 4e-3, fp16: 1e-3, fp32: 1e-5, fp64: 1e-12}
GRADIENT = {bf16: 1e-2, fp16: 2e-3, fp32: 1e-5, fp64: 1e-12}
# Once its state is full the delta rule reads back what it rounded.
FULL_DELTA = OUTPUT | {bf16: 5e-3}

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton exists for Linux only")
KERNEL = {"backend": "triton"}
CHUNKED = {"backend": "torch"}
fast_ways = pytest.mark.parametrize(
    "way", [pytest.param(KERNEL, id="triton", marks=needs_triton), pytest.param(CHUNKED, id="chunked")]
)
every_way = pytest.mark.parametrize(
    "way",
    [
        pytest.param(KERNEL, id="triton", marks=needs_triton),
        pytest.param({**CHUNKED, "chunk": 24}, id="chunked"),
        pytest.param({"form": "parallel"}, id="parallel"),
        pytest.param({"form": "recurrent"}, id="recurrent"),
    ],
)
every_gate = pytest.mark.parametrize("gate", [None, "head", "feature"])
both_gates = pytest.mark.parametrize("gate", ["head", "feature"])
every_dtype = pytest.mark.parametrize("dtype", [bf16, fp16, fp32], ids=["bf16", "fp16", "fp32"])


def thorough(*values):
    """A case that adds more of what a quick one covers."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def size(on_gpu, on_cpu):
    """The interpreter's time goes by the chunk, so there a test takes the fewest that cross its edges."""
    return on_cpu if DEVICE == "cpu" else on_gpu


def draw(N, D=16, Dv=None, *, B=1, H=2, dtype=fp32, gate=None, feature_map="elu", state=False, seed=0):
    """Keyword arguments for `linlens.attention`. `state` may be a number of states."""
    generator = torch.Generator().manual_seed(seed)
    Dv, F = Dv or D, FEATURE_MAPS[feature_map].width(D)

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(DEVICE)

    x = {name: normal(B, H, N, width).to(dtype) for name, width in (("q", D), ("k", D), ("v", Dv))}
    if gate:
        x["log_gate"] = -0.1 * (normal(B, H, N) if gate == "head" else normal(B, H, N, F)).abs()
    if state:
        rows = B if state is True else state
        earlier = normal(rows, H, 5, D), normal(rows, H, 5, D), normal(rows, H, 5, Dv)
        x["state"] = linlens.attention(*earlier, feature_map=feature_map, backend="torch")[1]
    return {**x, "feature_map": feature_map}


def draw_delta(*shape, **options):
    """The same for `linlens.delta_attention`."""
    x = draw(*shape, feature_map="identity", **options)
    del x["feature_map"]
    if "state" in x:
        x["state"] = linlens.State(x["state"].S, None)
    return x | {"beta": x["v"].sum(-1).float().sin().abs()}


both_rules = pytest.mark.parametrize("draw", [draw, draw_delta], ids=["linear", "delta"])


def call_for(x):
    return linlens.delta_attention if "beta" in x else linlens.attention


def oracle_for(x):
    """The oracle, with groups, `scale` and `cu_seqlens` spelled out: repeated heads and separate calls."""
    recurrence = oracle.delta if "beta" in x else oracle.linear

    def reference(cu_seqlens=None, state=None, scale=1.0, **x):
        if cu_seqlens is not None:
            parts = [
                reference(
                    state=state and _each(state, lambda t, i=i: t[i : i + 1]), scale=scale, **span(x, *ends)
                )
                for i, ends in enumerate(pairwise(torch.as_tensor(cu_seqlens).tolist()))
            ]
            S, z = zip(*(state for _, state in parts), strict=True)
            return torch.cat([out for out, _ in parts], 2), linlens.State(
                torch.cat(S), None if None in z else torch.cat(z)
            )
        H, kept = (max(x[name].shape[1] for name in names) for names in ("qkv", "kv"))

        def repeated(t):
            return t.repeat_interleave(H // t.shape[1], 1) if torch.is_tensor(t) else t

        x = {name: repeated(t) for name, t in x.items()}
        if x["q"].shape[2] == 0:
            return x["v"].double(), state
        out, after = recurrence(**x, state=state and _each(state, repeated))
        # Away from its clamp, the normaliser divides the scale out again.
        normalized = "beta" not in x and x.get(
            "normalize", FEATURE_MAPS[x.get("feature_map", "elu")].positive
        )
        return out if normalized else scale * out, _each(after, lambda t: t[:, :: H // kept])

    return reference


def _each(state, change):
    return linlens.State(*(None if t is None else change(t) for t in state))


def with_heads(x, **heads):
    """The arguments with only the first few heads of q, k or v, and gates and a state to match."""
    x = x | {name: x[name][:, :count].contiguous() for name, count in heads.items()}
    H = max(x["k"].shape[1], x["v"].shape[1])
    x |= {name: x[name][:, :H].contiguous() for name in ("log_gate", "beta") if name in x}
    return x | ({"state": _each(x["state"], lambda t: t[:, :H].contiguous())} if "state" in x else {})


def tokens_first(x):
    return {
        n: t.transpose(1, 2).contiguous().transpose(1, 2) if torch.is_tensor(t) else t for n, t in x.items()
    }


def span(x, start, stop=None):
    """The arguments for tokens start to stop alone."""
    return {name: t[:, :, start:stop] if torch.is_tensor(t) else t for name, t in x.items()}


def assert_close(actual, expected, limit, floor=0.0, what=""):
    assert actual.shape == expected.shape, what
    error = oracle.relative_error(actual, expected, floor)
    assert error <= limit, f"{what}: {error:.2e} > {limit:.0e}"


def assert_same(actual, expected, limit):
    """Of two (out, state) pairs."""
    for what, a, b in zip(
        ("out", "S", "z"), (actual[0], *actual[1]), (expected[0], *expected[1]), strict=True
    ):
        if b is None:
            assert a is None
        else:
            assert_close(a, b, limit, what=what)


def assert_exact(x, limits=OUTPUT, **way):
    actual = call_for(x)(**x, **way)
    assert actual[0].dtype == x["v"].dtype
    assert_same(actual, oracle_for(x)(**x), limits[x["v"].dtype])


def gradients(attend, x, *, dtype=None, through_state=True):
    """{input's name: gradient} of a fixed random projection of the results."""
    tensors = {name: t for name, t in x.items() if torch.is_tensor(t) and t.is_floating_point()}
    tensors |= x["state"]._asdict() if "state" in x else {}
    leaves = {
        name: t.detach().to(dtype or t.dtype).requires_grad_() for name, t in tensors.items() if t is not None
    }
    arguments = x | {name: t for name, t in leaves.items() if name in x}
    if "state" in x:
        arguments["state"] = linlens.State(leaves["S"], leaves.get("z"))
    out, state = attend(**arguments)
    results = [out, *(t for t in state if t is not None and through_state)]
    generator = torch.Generator().manual_seed(1)
    # Rounded to bf16, so that every dtype is given the same numbers. The state's share is kept small,
    # or it would drown the output's.
    upstream = [
        torch.randn(t.shape, generator=generator).to(bf16).to(t) / (1 if t is out else 64) for t in results
    ]
    return dict(zip(leaves, torch.autograd.grad(results, list(leaves.values()), upstream), strict=True))


def assert_exact_gradients(x, *, vanishing=False, through_state=True, **way):
    """Where gradients are `vanishing`, their error is measured against the size of v's gradient."""
    actual = gradients(partial(call_for(x), **way), x, through_state=through_state)
    expected = gradients(oracle_for(x), x, dtype=fp64, through_state=through_state)
    floor = expected["v"].norm().item() if vanishing else 0.0
    for name in expected:
        assert_close(actual[name], expected[name], GRADIENT[x["v"].dtype], floor, what=f"gradient of {name}")
    return actual
