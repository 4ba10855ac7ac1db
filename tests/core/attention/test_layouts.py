"""What today's models ask of a call: grouped heads, a scale, tokens first, and PyTorch's transforms."""

from functools import partial

import pytest
import torch

import linlens
from tests.exact import (
    DEVICE,
    GRADIENT,
    KERNEL,
    OUTPUT,
    assert_close,
    assert_exact,
    assert_exact_gradients,
    both_rules,
    call_for,
    draw,
    every_gate,
    fast_ways,
    fp32,
    gradients,
    needs_triton,
    oracle_for,
    size,
    thorough,
    tokens_first,
    with_heads,
)

GROUPS = {
    "qwen": {"q": 2, "k": 2},
    "llama": {"k": 2, "v": 2},
    "one key": {"k": 1, "v": 2},
    "one query": {"q": 1, "v": 2},
}


@fast_ways
@both_rules
@pytest.mark.parametrize(
    ("groups", "gate", "N"),
    [("qwen", "head", 40), ("llama", "feature", size(40, 20)), ("one key", None, 20),
     thorough("one query", "head", 20), ("llama", "head", 1), thorough("qwen", "feature", 1)],
)  # fmt: skip
def test_a_head_serves_its_consecutive_group(way, draw, groups, gate, N):
    x = with_heads(draw(N, H=4, B=1 + (N == 1), gate=gate, state=True), **GROUPS[groups])
    assert_exact(x, **way)
    assert_exact_gradients(x, **way)


@fast_ways
@both_rules
def test_groups_in_packed_sequences(way, draw):
    x = with_heads(draw(40, gate="head", state=3), k=1, v=1) | {"cu_seqlens": [0, 1, 35, 40]}
    assert_exact(x, **way)
    assert_exact_gradients(x, **way)


@pytest.mark.parametrize("heads", [(3, 2, 2), (6, 2, 3), (2, 0, 2)])
def test_heads_that_make_no_groups_are_refused(heads):
    with pytest.raises(ValueError, match="{}, {} and {} heads".format(*heads)):
        linlens.attention(*(torch.ones(1, H, 3, 4) for H in heads))


def test_grouped_keys_and_values_match_q_in_all_else():
    q, fewer = torch.ones(1, 4, 3, 8), torch.ones(1, 2, 3, 8)
    with pytest.raises(ValueError, match=r"k must have the shape of q but for its heads, \[1, 2, 3, 8\]"):
        linlens.attention(q, fewer[..., :5], fewer)
    with pytest.raises(ValueError, match=r"v must be \[1, 2, 3, Dv\]"):
        linlens.attention(q, fewer, fewer[:, :, :2])


@fast_ways
@both_rules
@every_gate
@pytest.mark.parametrize("N", [1, 40])
def test_the_scale_multiplies_the_query(way, draw, gate, N):
    x = draw(N, H=1, gate=gate, state=True) | {"scale": 0.3}
    x |= {} if "beta" in x else {"normalize": False}
    assert_exact(x, **way)
    assert_exact_gradients(x, **way)


@fast_ways
@every_gate
def test_the_scale_counts_in_the_denominator_and_its_clamp(way, gate):
    """relu(s q) = s relu(q), and at this scale the clamp binds for the first tokens only."""
    x, scale = draw(40, H=1, gate=gate, feature_map="relu"), 2.0**-24
    scaled = partial(linlens.attention, scale=scale, **way)

    def reference(q, **rest):
        return oracle_for(x)(q=q * scale, **rest)

    assert_close(scaled(**x)[0], reference(**x)[0], OUTPUT[fp32])
    assert not torch.allclose(scaled(**x)[0], linlens.attention(**x, **way)[0], atol=0.01)
    expected = gradients(reference, x, dtype=torch.float64)
    for name, actual in gradients(scaled, x).items():
        assert_close(actual, expected[name], GRADIENT[fp32], what=name)


@pytest.mark.parametrize(
    ("scale", "error"), [(None, TypeError), (torch.tensor(1.0), TypeError), (1e999, ValueError)]
)
def test_a_scale_is_a_finite_number(scale, error):
    with pytest.raises(error, match="scale must be"):
        linlens.attention(**draw(3), scale=scale)


@fast_ways
@both_rules
@every_gate
def test_tokens_first_in_is_tokens_first_out(way, draw, gate):
    x = draw(20, gate=gate)
    attend = partial(call_for(x), **way)
    out, expected = attend(**tokens_first(x))[0], attend(**x)[0]
    assert out.transpose(1, 2).is_contiguous() and expected.is_contiguous()
    assert_close(out, expected, OUTPUT[fp32])
    if way is KERNEL:
        assert all(t.transpose(1, 2).is_contiguous() for t in gradients(attend, tokens_first(x)).values())


@both_rules
def test_vmap_and_grad(draw):
    x = draw(20, B=3, gate="head")
    names, options = (
        [n for n in x if torch.is_tensor(x[n])],
        {n: t for n, t in x.items() if isinstance(t, str)},
    )

    def one(*tensors):
        return call_for(x)(**{n: t[None] for n, t in zip(names, tensors, strict=True)}, **options)[0][0]

    tensors, k = [x[name] for name in names], x["k"].clone().requires_grad_()
    expected = oracle_for(x)(**x | {"k": k})[0]
    assert_close(torch.vmap(one)(*tensors), expected, OUTPUT[fp32])
    each = torch.vmap(torch.func.grad(lambda *t: one(*t).square().sum(), argnums=1))(*tensors)
    assert_close(each, torch.autograd.grad(expected.square().sum(), k)[0], GRADIENT[fp32])


@needs_triton
def test_the_kernels_name_a_transform_that_they_cannot_take():
    with pytest.raises(ValueError, match="vmap"):
        torch.vmap(lambda q: linlens.attention(q, q, q, **KERNEL)[0])(
            torch.ones(2, 1, 1, 3, 4, device=DEVICE)
        )


def test_pytorch_compiles_packed_sequences_with_a_break_and_says_so():
    x = draw(20) | {"cu_seqlens": torch.tensor([0, 5, 20]), "backend": "torch"}
    torch.compiler.reset()
    with pytest.raises(Exception, match="reads cu_seqlens on the host"):
        torch.compile(linlens.attention, fullgraph=True, backend="eager")(**x)
    assert torch.equal(torch.compile(linlens.attention, backend="eager")(**x)[0], linlens.attention(**x)[0])
