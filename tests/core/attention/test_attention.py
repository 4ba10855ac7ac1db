"""Linear attention's results, on every backend and form."""

import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import linlens
from linlens.core.attention import oracle
from linlens.core.attention.features import FEATURE_MAPS
from tests.exact import (
    DEVICE,
    KERNEL,
    OUTPUT,
    assert_close,
    assert_exact,
    assert_same,
    bf16,
    both_gates,
    draw,
    every_dtype,
    every_gate,
    every_way,
    fast_ways,
    fp16,
    fp32,
    fp64,
    size,
    span,
)


def full(value, N, dtype):
    return torch.full((1, 1, N, 64), value, dtype=dtype, device=DEVICE)


def test_the_oracle_gives_a_hand_worked_answer():
    # φ(k) = 1 and 2, and the second gate halves the first pair: (0.5·1·10 + 2·40) / (0.5·1 + 2).
    q, k, v = (torch.tensor(x, dtype=fp64).view(1, 1, 2, 1) for x in ([3, 3], [0, 1], [10, 40]))
    out, state = oracle.linear(q, k, v, log_gate=torch.tensor([[[0, math.log(0.5)]]], dtype=fp64))
    assert out.flatten().tolist() == pytest.approx([10, 34])
    assert (state.S.item(), state.z.item()) == pytest.approx((85, 2.5))


def test_taylor_features_expand_the_softmax_score():
    q, k = torch.randn(2, 9, 7, dtype=fp64, generator=torch.Generator().manual_seed(0))
    s = (q * k).sum(-1) / 7**0.5
    assert_close(
        (FEATURE_MAPS["taylor"].function(q) * FEATURE_MAPS["taylor"].function(k)).sum(-1),
        1 + s + s * s / 2,
        OUTPUT[fp64],
    )


def test_dpfp_multiplies_neighbours():
    assert FEATURE_MAPS["dpfp"].function(torch.tensor([2.0, 3.0, -5.0])).tolist() == [10, 6, 0, 0, 0, 0]


@every_way
@pytest.mark.parametrize("dtype", [bf16, fp16])
@pytest.mark.parametrize("N", [1, 3])
def test_very_negative_inputs_do_not_cancel_to_zero(way, dtype, N):
    out, _ = linlens.attention(full(-8, N, dtype), full(-8, N, dtype), full(1, N, dtype), **way)
    assert out.eq(1).all()


@every_way
def test_a_key_sum_past_the_range_of_fp16(way):
    way = way | {"chunk": size(None, 128)} if way == KERNEL else way
    out, state = linlens.attention(full(10, 8192, fp16), full(10, 8192, fp16), full(1, 8192, fp16), **way)
    assert out.eq(1).all()
    assert state.z.eq(11 * 8192).all()


@fast_ways
def test_decoding_after_a_prefill_equals_one_call(way):
    N = size(2100, 140) if way == KERNEL else 2100
    x = draw(N, H=1)
    out, state = linlens.attention(**span(x, 0, 100), **way)
    outs = [out]
    for t in range(100, N):
        out, state = linlens.attention(**span(x, t, t + 1), state=state, **way)
        outs.append(out)
    assert_same((torch.cat(outs, dim=2), state), oracle.linear(**x), OUTPUT[fp32])


@every_way
@every_gate
@pytest.mark.parametrize("N", [1, 63, 65, 257])
def test_ragged_lengths_and_widths(way, gate, N):
    assert_exact(draw(N, 60, 24, H=1, gate=gate, state=True), **way)


@fast_ways
@every_dtype
@every_gate
def test_every_dtype(way, dtype, gate):
    assert_exact(draw(size(150, 70), 64, dtype=dtype, gate=gate), **way)


@every_way
@pytest.mark.parametrize("gate", [None, "feature"])
@pytest.mark.parametrize("feature_map", FEATURE_MAPS)
def test_every_feature_map(way, gate, feature_map):
    assert_exact(draw(40, 8, 16, gate=gate, feature_map=feature_map, state=True), **way)


@every_way
def test_z_is_kept_without_normalising(way):
    assert_exact(draw(70, state=True) | {"normalize": False}, **way)


@every_way
def test_the_clamp_binds_on_a_query_with_no_features(way):
    x = draw(40, feature_map="relu")
    x["q"][:, :, 7] = -1
    assert linlens.attention(**x, **way)[0][:, :, 7].eq(0).all()
    assert_exact(x, **way)


@every_way
@both_gates
@pytest.mark.parametrize("reset", [-math.inf, -1e9])
def test_a_reset_equals_a_fresh_run(way, gate, reset):
    x = draw(100, gate=gate, state=True)
    x["log_gate"][:, :, 37] = reset
    out, state = linlens.attention(**x, **way)
    assert_same((out[:, :, 37:], state), oracle.linear(**span(x, 37) | {"state": None}), OUTPUT[fp32])


@fast_ways
@both_gates
@pytest.mark.parametrize("dtype", [bf16, fp32])
def test_mild_gates_after_many_strong_ones(way, gate, dtype):
    x = draw(150, 64, H=size(2, 1), dtype=dtype, gate=gate)
    x["log_gate"][:, :, :20] = -97.3
    x["log_gate"][:, :, 64:110] = -math.inf
    assert_exact(x, **way)


@every_way
@pytest.mark.parametrize("layout", ["sliced", "heads inside", "width outside", "expanded"])
def test_strided_input(way, layout):
    rearrange = {
        "sliced": lambda t: torch.cat([t, t], dim=3).repeat_interleave(2, dim=2)[:, :, 1::2, 3:19],
        "heads inside": lambda t: t.transpose(1, 2).contiguous().transpose(1, 2),
        "width outside": lambda t: t.mT.contiguous().mT,
        "expanded": lambda t: t[:1, :1].expand(t.shape),
    }[layout]
    x = draw(40, B=2, gate="feature")
    assert_exact({name: rearrange(t) if torch.is_tensor(t) else t for name, t in x.items()}, **way)


@every_way
@every_gate
@pytest.mark.parametrize("bounds", [[0, 0, 5, 5, 70], [0, 37, 128]])
def test_packed_sequences_equal_separate_calls(way, gate, bounds):
    x = draw(bounds[-1], gate=gate, state=len(bounds) - 1)
    out, state = linlens.attention(**x, cu_seqlens=torch.tensor(bounds, device=DEVICE), **way)
    for i, (start, stop) in enumerate(pairwise(bounds)):
        before, after = (linlens.State(s.S[i : i + 1], s.z[i : i + 1]) for s in (x["state"], state))
        if start == stop:
            assert torch.equal(after.S, before.S) and torch.equal(after.z, before.z)
        else:
            alone = oracle.linear(**span(x, start, stop) | {"state": before})
            assert_same((out[:, :, start:stop], after), alone, OUTPUT[fp32])


@every_way
@pytest.mark.parametrize("N", [0, 1, 40])
def test_the_given_state_is_left_alone(way, N):
    x = draw(N, gate="head", state=True)
    before = [t.clone() for t in x["state"]]
    out, state = linlens.attention(**x, **way)
    assert out.shape == x["v"].shape
    for old, given_, new in zip(before, x["state"], state, strict=True):
        assert torch.equal(old, given_) and new.data_ptr() != given_.data_ptr()
        assert torch.equal(old, new) == (N == 0)


@every_way
@pytest.mark.parametrize("dtype", [bf16, fp32])
@pytest.mark.parametrize("name", ["q", "k", "v", "log_gate"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nan_is_not_hidden(way, dtype, name):
    x = draw(size(150, 20), 64, dtype=dtype, gate="head")
    x[name][0, 0, 5] = math.nan
    if name == "log_gate" and DEVICE == "cpu":
        with pytest.raises(ValueError, match="log_gate"):
            linlens.attention(**x, **way)
    else:
        assert linlens.attention(**x, **way)[0][0, 0, 5].isnan().all()


@every_gate
@pytest.mark.parametrize("feature_map", FEATURE_MAPS)
def test_weights_times_values_is_the_output(gate, feature_map):
    x = draw(50, 8, 16, gate=gate, feature_map=feature_map)
    w = linlens.attention_weights(**{name: t for name, t in x.items() if name != "v"})
    assert w.triu(1).eq(0).all()
    assert_close(w @ x["v"], linlens.attention(**x)[0], OUTPUT[fp32])


def test_the_textbook_call():
    x = draw(300, 64)
    out = linlens.linear_attention_chunked(x["q"], x["k"], x["v"])
    assert_close(out, oracle.linear(**x)[0], OUTPUT[fp32])


def test_softmax_is_causal_and_scaled():
    q, k, v = (draw(30, 16, 8)[name] for name in "qkv")
    scores = (q.double() @ k.double().mT / 4).exp().tril()
    assert_close(linlens.softmax_attention(q, k, v), scores / scores.sum(-1, True) @ v.double(), OUTPUT[fp32])


@fast_ways
def test_autocast_sets_the_dtype_and_leaves_the_state_in_fp32(way):
    x = draw(150, 64)
    with torch.autocast(DEVICE, dtype=bf16):
        out, state = linlens.attention(**x, **way)
    assert (out.dtype, state.S.dtype, state.z.dtype) == (bf16, fp32, fp32)
    assert_same((out, state), oracle.linear(*(x[name].to(bf16) for name in "qkv")), OUTPUT[bf16])


@given(
    N=st.integers(2, 40),
    D=st.integers(1, 6),
    Dv=st.integers(1, 5),
    chunk=st.integers(1, 48),
    cut=st.floats(0, 1),
    form=st.sampled_from(["chunked", "parallel", "recurrent"]),
    gate=st.sampled_from([None, "head", "feature"]),
    feature_map=st.sampled_from(list(FEATURE_MAPS)),
)
def test_any_form_cut_anywhere_equals_the_oracle(N, D, Dv, chunk, cut, form, gate, feature_map):
    x, t = draw(N, D, Dv, dtype=fp64, gate=gate, feature_map=feature_map), int(cut * N)
    first, state = linlens.attention(**span(x, 0, t), form=form, chunk=chunk)
    second, state = linlens.attention(**span(x, t), state=state, form=form, chunk=chunk)
    assert state.S.dtype == fp64
    assert_same((torch.cat([first, second], dim=2), state), oracle.linear(**x), OUTPUT[fp64])
