"""`state_indices`: slots of a pool are updated in place, and no others change."""

import pytest
import torch

import linlens
from tests.exact import (
    DEVICE,
    KERNEL,
    OUTPUT,
    assert_close,
    bf16,
    both_rules,
    call_for,
    draw,
    draw_delta,
    every_gate,
    every_way,
    fast_ways,
    fp32,
    fp64,
    needs_triton,
    oracle_for,
    size,
    thorough,
    tokens_first,
    with_heads,
)

on_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA GPU")
SLOTS = 5


def indices(*slots, dtype=torch.int32):
    return torch.tensor(slots, dtype=dtype, device=DEVICE)


def each(state, change):
    return linlens.State(*(None if t is None else change(t) for t in state))


def assert_updates(x, picks, attend=None, **way):
    """The call does to the picked slots what the oracle does to copies, and keeps all other bits."""
    pool, limit = x["state"], OUTPUT[x["v"].dtype]
    before, slots = each(pool, torch.clone), torch.as_tensor(picks, device=DEVICE).long()
    live = (slots >= 0) & (slots < len(pool.S))
    picked = each(before, lambda t: t[slots * live])
    if "beta" not in x and pool.z is None:
        picked = linlens.State(picked.S, torch.zeros_like(picked.S[..., 0]))
    expected, after = oracle_for(x)(**x | {"state": picked})
    out, returned = (attend or call_for(x))(**x, state_indices=picks, **way)

    assert returned.S is pool.S and returned.z is pool.z and out.dtype == x["v"].dtype
    rows = live
    if "cu_seqlens" in x:
        rows = live.repeat_interleave(torch.as_tensor(x["cu_seqlens"], device=DEVICE).diff())
        out, expected = out.transpose(0, 2), expected.transpose(0, 2)
    assert not out[~rows].any()
    others = [slot for slot in range(len(pool.S)) if slot not in slots.tolist()]
    for now, old, new in zip(pool, before, after, strict=True):
        assert now is None or torch.equal(now[others], old[others])
        if now is not None and live.any():
            assert_close(now[slots[live]], new[live], limit, what="state")
    if rows.any():
        assert_close(out[rows], expected[rows], limit, what="out")


@fast_ways
@both_rules
@every_gate
@pytest.mark.parametrize(("N", "dtype"), [(1, fp32), thorough(1, bf16), thorough(20, fp32)])
def test_picked_slots_are_updated(N, dtype, gate, draw, way):
    x = draw(N, 12, 20, B=3, dtype=dtype, gate=gate, state=SLOTS)
    x["k"][0] = x["v"][0] = torch.nan  # a padding row may hold anything
    assert_updates(x, indices(-1, 4, 0), **way)


@every_way
@both_rules
def test_packed_sequences(draw, way):
    x = draw(12, H=1, gate="head", state=SLOTS) | {"cu_seqlens": [0, 3, 7, 7, 12]}
    assert_updates(x, [3, -2, 1, 0], **way)


@fast_ways
@both_rules
@pytest.mark.parametrize("heads", [{"q": 1, "k": 1}, {"k": 1, "v": 1}])
@pytest.mark.parametrize("N", [1, thorough(5)])
def test_grouped_heads(N, heads, draw, way):
    x = tokens_first(with_heads(draw(N, B=2, gate="head", state=SLOTS), **heads))
    assert_updates(x | {"scale": 0.5}, indices(2, 1, dtype=torch.int64), **way)


@fast_ways
@pytest.mark.parametrize("feature_map", ["taylor", "dpfp", "identity"])
def test_feature_maps_and_a_pool_without_z(feature_map, way):
    x = draw(1, 4, B=2, gate="feature", feature_map=feature_map, state=SLOTS)
    x["state"] = linlens.State(x["state"].S, None if feature_map == "identity" else x["state"].z)
    assert_updates(x, [3, 0], **way)


@needs_triton
@pytest.mark.parametrize("feature_map", ["elu", "identity"])
@pytest.mark.parametrize(("D", "Dv"), [(128, 72), thorough(16, 16), thorough(128, 128)])
def test_all_tiles_of_a_state_read_the_old_z(D, Dv, feature_map):
    B = size(256, 1)
    x = draw(1, D, Dv, B=B, H=size(8, 1), gate="head", feature_map=feature_map, state=B + 1)
    assert_updates(x, indices(*range(B, 0, -1)), **KERNEL)


LAYOUTS = {
    "layer": lambda t: torch.stack([t, t, t], 1)[:, 1],
    "transposed": lambda t: t.mT.contiguous().mT,
    "interleaved": lambda t: torch.stack([t, t], -1)[..., 1],
}


@fast_ways
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_strided_pool_and_strided_indices(layout, way):
    x = draw(1, 16, 8, B=2, state=SLOTS)
    x["state"] = pool = each(x["state"], LAYOUTS[layout])
    whole = pool.S if pool.S._base is None else pool.S._base
    before, old = whole.clone(), pool.S.clone()
    for picks in (indices(4, 0, 1, 0), indices(2, 0, 4, 0)):  # a GPU runs the second from a tape
        assert_updates(x, picks[::2], **way)
    assert (whole != before).sum() == (old != pool.S).sum() > 0


@fast_ways
@pytest.mark.parametrize(("B", "N"), [(2, 1), (2, 3), (0, 1)])
def test_only_padding(B, N, way):
    assert_updates(draw(N, B=B, H=1, state=SLOTS), indices(*[-1] * B), **way)


def test_fp64():
    x = draw(3, B=2, dtype=fp64, state=SLOTS)
    assert_updates(x | {"state": each(x["state"], torch.Tensor.double)}, [1, 2])


@fast_ways
@pytest.mark.parametrize("field", ["S", "z"])
def test_a_backward_pass_that_saved_the_pool_is_refused(field, way):
    x, weight = draw(1, state=SLOTS), torch.ones((), device=DEVICE, requires_grad=True)
    loss = (weight * getattr(x["state"], field)).sum()
    linlens.attention(**x, state_indices=[0], **way)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@fast_ways
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_are_refused_unless_they_are_off(mode, way):
    x = draw_delta(1, state=SLOTS)
    x["beta"].requires_grad_()
    with pytest.raises(ValueError, match="beta requires a gradient"):
        linlens.delta_attention(**x, state_indices=[0], **way)
    with mode():
        assert_updates(x | {"state": each(x["state"], torch.clone)}, [0], **way)


@pytest.mark.parametrize(
    ("picks", "change", "error", "message"),
    [
        ([0, 5], None, ValueError, "slot 5, but the pool's last is 4"),
        ([3, 3], None, ValueError, "slot 3 more than once"),
        ([0], None, ValueError, r"must be \[2\]"),
        (torch.zeros(2), None, TypeError, "int32 or int64"),
        (torch.zeros(2, dtype=torch.int32, device="meta"), None, ValueError, "state_indices is on meta"),
        ([0, 1], lambda t: None, TypeError, "needs state to be a pool"),
        ([0, 1], lambda t: t.half(), TypeError, "must be torch.float32"),
        ([0, 1], lambda t: t[:, :1], ValueError, r"state.S must be \[5, 2, 16, 16\]"),
        ([-1, -1], lambda t: t[:0], ValueError, "slots ≥ 1"),
        ([0, 1], lambda t: t.to("meta"), ValueError, "state.S is on meta"),
        ([0, 1], lambda t: t[:1].expand_as(t), ValueError, "expanded"),
        ([0, 1], lambda t: t.requires_grad_(), ValueError, "state.S requires a gradient"),
    ],
)
def test_refusals(picks, change, error, message):
    x = draw(1, B=2, state=SLOTS)
    with pytest.raises(error, match=message):
        linlens.attention(**x | {"state": each(x["state"], change or torch.clone)}, state_indices=picks)


@fast_ways
@pytest.mark.parametrize(("draw", "N"), [(draw, 1), thorough(draw_delta, 1), thorough(draw_delta, 3)])
def test_one_compiled_graph_where_an_index_past_the_pool_is_padding(draw, N, way):
    x = draw(N, B=3, H=1, gate="head", state=SLOTS + 1)
    beyond = x["state"].S[SLOTS].clone()
    whole, x["state"] = x["state"], each(x["state"], lambda t: t[:SLOTS])
    torch.compiler.reset()
    attend = torch.compile(call_for(x), fullgraph=True, backend=size("inductor", "aot_eager"))
    for picks in ((1, SLOTS, 4), (-1, 0, 2**32 + 1)):
        assert_updates(x, indices(*picks, dtype=torch.int64), attend, **way)
    assert torch.equal(whole.S[SLOTS], beyond)


@on_gpu
@both_rules
@pytest.mark.parametrize("N", [1, 70])
def test_a_cuda_graph_takes_new_indices(N, draw):
    x, picks = draw(N, 128, B=3, dtype=bf16, gate="head", state=SLOTS), indices(-1, -1, -1)
    call_for(x)(**x, state_indices=picks, **KERNEL)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # a capture fails on any synchronisation
        results = call_for(x)(**x, state_indices=picks, **KERNEL)

    def replay(state_indices, **_):
        picks.copy_(state_indices)
        graph.replay()
        return results

    for slots in ((0, 1, 2), (4, -1, 0), (SLOTS, 3, 2**30)):
        assert_updates(x, indices(*slots), replay)


@on_gpu
@both_rules
@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_is_one_launch(compiled, draw):
    x, picks = draw(1, 128, B=2, dtype=bf16, gate="head", state=SLOTS), indices(3, 1)
    x["state"] = each(x["state"], LAYOUTS["layer"])
    torch.compiler.reset()
    attend = torch.compile(call_for(x), fullgraph=True) if compiled else call_for(x)
    attend(**x, state_indices=picks)
    torch.cuda.synchronize()
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
    ) as profile:
        attend(**x, state_indices=picks)
        torch.cuda.synchronize()
    assert [event.name for event in profile.events() if event.device_type.name == "CUDA"] == ["_step"]
