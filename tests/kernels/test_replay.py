"""A repeated call runs from a tape of addresses, and must give what a first call gives."""

import ctypes
import gc
from functools import partial
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch

import linlens
from tests.exact import (
    DEVICE,
    KERNEL,
    assert_exact,
    bf16,
    draw,
    draw_delta,
    fp32,
    gradients,
    thorough,
)

pytest.importorskip("triton")
from linlens.kernels.common import launch, replay

attend = partial(linlens.attention, **KERNEL)


def at(address, like):
    """A tensor laid out as `like`, at a bare address."""
    elements = 1 + sum((size - 1) * stride for size, stride in zip(like.shape, like.stride(), strict=True))
    memory = (ctypes.c_char * (elements * like.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=like.dtype)


def rebuilt(given, noted):
    if isinstance(noted, tuple):
        assert given[1:] == (*noted[1:3], noted[3].value, noted[4].value)
        return at(given[0], noted[0]), *noted[1:]
    return at(given, noted) if torch.is_tensor(noted) else given


@pytest.fixture
def planned(monkeypatch):
    """The kernels that did not come from a tape. The interpreter is dressed up to take addresses."""
    kernels, dispatch = [], launch.dispatch

    def spy(kernel, programs, plan, noted):
        def run(gridX, gridY, gridZ, stream, function, *rest):
            dispatch(kernel, gridX, plan, [rebuilt(*pair) for pair in zip(rest[4:], noted, strict=True)])

        kernels.append(kernel)
        compiled = dispatch(kernel, programs, plan, noted)
        return compiled or SimpleNamespace(run=run, function=None, packed_metadata=None)

    monkeypatch.setattr(replay, "_tapes", {})
    monkeypatch.setattr(launch, "dispatch", spy)
    if DEVICE == "cpu":
        monkeypatch.setattr(replay, "driver", SimpleNamespace(active=SimpleNamespace(get_current_stream=id)))
    return kernels


def assert_replays(call, planned):
    """`call(1)` gives the same bits from the tape of `call(0)` as it does when it is planned."""
    call(0)
    first = len(planned)
    taped = call(1)
    assert len(planned) == first > 0
    replay._tapes.clear()
    torch.testing.assert_close(taped, call(1), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("N", "dtype", "gate"),
    [(1, bf16, None), (1, bf16, "head"), (1, bf16, "feature"),  # a decode step
     (390, fp32, None), thorough(390, fp32, "head"), thorough(390, fp32, "feature")],  # in segments
)  # fmt: skip
def test_outputs_and_gradients(N, dtype, gate, planned):
    def call(seed):
        x = draw(N, H=1, dtype=dtype, gate=gate, state=True, seed=seed)
        return attend(**x), gradients(attend, x)

    assert_replays(call, planned)


@pytest.mark.parametrize("N", [1, 390])
def test_the_delta_rule(N, planned):
    draw = partial(draw_delta, N, H=1, gate="head", state=True)
    assert_replays(lambda seed: linlens.delta_attention(**draw(seed=seed), **KERNEL), planned)


def test_other_slots_of_another_pool(planned):
    def call(seed):
        x = draw(1, B=2, state=3, seed=seed)
        pool = linlens.State(x["state"].S.mT, x["state"].z)
        return attend(**x | {"state": pool}, state_indices=[seed, 2])

    assert_replays(call, planned)


def test_other_bounds(planned):
    assert_replays(lambda seed: attend(**draw(40), cu_seqlens=[0, 3 + 30 * seed, 40]), planned)


def test_a_first_call_whose_inputs_are_one_tensor(planned):
    x = draw(40)
    assert_replays(lambda seed: attend(**x) if seed else attend(x["q"], x["q"], x["q"]), planned)


def test_each_layout_gets_its_own_tape(planned):
    x = draw(40)
    shifted = torch.cat([x["k"].new_zeros(1), x["k"].flatten()])[1:].view_as(x["k"])
    by_token = x["k"].transpose(1, 2).contiguous().transpose(1, 2)
    by_column = x["k"].mT.contiguous().mT  # is copied, and then takes the first tape
    for k in (x["k"], shifted, by_token, by_column) * 2:
        assert_exact(x | {"k": k}, **KERNEL)
    assert len(planned) == 3


def test_a_second_derivative_is_refused():
    x = draw(20)
    q = x["q"].requires_grad_()
    (dq,) = torch.autograd.grad(attend(**x)[0].square().sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        dq.sum().backward()


@pytest.mark.parametrize("unknown", ["release", "signature", "attributes"])
def test_an_unknown_launcher_gets_plain_launches(unknown, planned, monkeypatch):
    spy = launch.dispatch
    strangers = {
        "signature": SimpleNamespace(run=lambda grid, *_: pytest.fail("ran"), function=0, packed_metadata=0),
        "attributes": SimpleNamespace(),
    }
    if unknown == "release":
        monkeypatch.setattr("triton.__version__", "4.0.0")
    else:
        monkeypatch.setattr(launch, "dispatch", lambda *given: spy(*given) and strangers[unknown])
    for seed in range(3):
        assert_exact(draw(40, seed=seed), **KERNEL)
    assert len(planned) == 3


def test_a_tape_keeps_its_kernels_loaded(planned, monkeypatch):
    class Compiled:
        """Like Triton's, it is unloaded once nothing refers to it, whoever holds its handle."""

        def __init__(self, real):
            self.run, self.function, self.packed_metadata = real.run, real.function, real.packed_metadata

    spy, alive = launch.dispatch, WeakSet()
    monkeypatch.setattr(launch, "dispatch", lambda *given: alive.add(made := Compiled(spy(*given))) or made)
    attend(**draw(40))
    gc.collect()
    assert len(alive) == len(planned) > 0


def test_without_torchs_private_allocator_a_tape_takes_the_public_one(planned, monkeypatch):
    monkeypatch.setattr(replay, "_GUARDS", None)
    monkeypatch.setattr(replay, "_EMPTY_ON_CPU", replay._allocator("cpu"))
    monkeypatch.setattr(replay, "_EMPTY_ON_GPU", replay._allocator("cuda"))
    assert_replays(lambda seed: attend(**draw(40, seed=seed)), planned)


def test_fused_arithmetic_is_asked_for_and_not_left_to_tritons_default():
    assert launch.Plan(16, 16, 16, 4, 1).options["enable_fp_fusion"] is True
