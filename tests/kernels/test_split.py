"""The forward pass of linear attention on Hopper, cut into segments that look back at one another."""

import random
from functools import partial
from itertools import accumulate, pairwise

import pytest
import torch

import linlens
from tests.exact import (
    DEVICE,
    KERNEL,
    OUTPUT,
    assert_exact,
    assert_exact_gradients,
    assert_same,
    bf16,
    draw,
    thorough,
    tokens_first,
    with_heads,
)

pytest.importorskip("triton")
import triton
import triton.language as tl

from linlens.kernels.common import call, tiles
from linlens.kernels.common.plans import Plan
from linlens.kernels.linear_attention.hopper import plans, split
from linlens.kernels.linear_attention.hopper.plans import Cut

WIDTH = tl.constexpr(16)
PLAN = Plan(1, WIDTH.value, WIDTH.value, 4, 1)


@triton.jit
def _counted(tokens, at, S, z):
    """A walk in which each token doubles the state and adds itself."""
    kept = z * 0 + 1
    for n in range(at.count):
        token = tl.load(tokens + n)
        S, z, kept = 2 * S + token, 2 * z - token, 2 * kept
    return S, z, kept


@triton.jit
def _walk(tokens, S_in, z_in, S_out, z_out, posts, flags, order, span, group, B, bounds, H, N):
    """The kernel's use of `split.py`, which the interpreter can run."""
    at, i = split.locate(tl.program_id(0), order, bounds, B, H, N, span), tl.arange(0, WIDTH)
    if at.index < 0:
        return
    tokens += (at.batch * H + at.head) * N + at.first
    board = split.board_of(at, posts, flags, span, group, B, H)
    own = _counted(tokens, at, tl.zeros([WIDTH, WIDTH], tl.float32), tl.zeros([WIDTH], tl.float32))
    S, z = split.given_state(S_in, z_in, at, i, i, WIDTH, WIDTH)
    S, z = split.look_back(board, at, i, i, S, z, own)
    S, z, _ = _counted(tokens, at, S, z)
    if at.followed:
        split.hand_over(board, i, i, S, z)
    else:
        tiles.store_state(S_out, at.row, i[:, None], i[None, :], WIDTH, WIDTH, S)
        tiles.store_state(z_out, at.row, i, 0, WIDTH, 1, z)


def problem(B, N, H, D=WIDTH.value, bounds=None, gate=None):
    x = torch.zeros((), dtype=bf16, device=DEVICE).expand(B, H, N, D)
    bounds = bounds and torch.tensor(bounds, device=DEVICE)
    return call.Problem(call.Call(x, x, x, gate and x[..., 0], bounds=bounds))


@pytest.mark.parametrize(
    ("B", "lengths", "cut"),
    [
        (2, [7], Cut(2, 0)),
        (2, [7], Cut(2, 1)),
        (1, [19], Cut(1, 8)),
        (1, [9, 0, 3, 1, 8], Cut(2, 1, 3)),
        (1, [9, 0, 3, 1, 8], Cut(2, 2, 3)),
    ],
)
def test_each_segment_starts_from_all_before_it(B, lengths, cut):
    """The sums are whole numbers, so they must be exact, and a token's place in them is its own bit."""
    H, bounds = 2, [0, *accumulate(lengths)]
    p = problem(B, bounds[-1], H, bounds=bounds if len(lengths) > 1 else None)
    draw_bits = partial(torch.randint, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    tokens = draw_bits((B, H, p.N)).to(DEVICE)
    S, z = draw_bits((p.sequences, H, p.F, p.F)).to(DEVICE), draw_bits((p.sequences, H, p.F)).to(DEVICE)
    S_out, z_out = torch.full_like(S, torch.nan), torch.full_like(z, torch.nan)
    programs, arguments = split.split(p, PLAN, cut)
    _walk[(programs,)](tokens, S, z, S_out, z_out, *arguments, B, p.bounds, H, p.N)

    sequences = [row[:, first:end] for row in tokens for first, end in pairwise(bounds)]
    for i, sequence in enumerate(sequences):
        for token in sequence.T:
            S[i], z[i] = 2 * S[i] + token[:, None, None], 2 * z[i] - token[:, None]
    assert torch.equal(S_out, S)
    assert torch.equal(z_out, z)


def scheduled(bounds, N, cut):
    return split.split(problem(1, N, 1, bounds=bounds), PLAN, cut)[1].order[:, :2].tolist()


def test_whole_sequences_start_first_and_the_longest_before_all():
    order = scheduled([0, *accumulate([3, 70, 40, 0, 64])], 177, Cut(32, 2, 40))
    assert order == [[2, 0], [0, 0], [3, 0], [1, 0], [1, 1], [1, 2], [4, 0], [4, 1], [0, -1], [0, -1]]


def test_unchecked_bounds_leave_no_segment_waiting_for_a_missing_one():
    """A captured graph may be replayed on bounds that overlap, and so need more programs than it has."""
    order = scheduled([0, 999, -5, 128], 128, Cut(32, 2))
    assert order == [[1, 0], [0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]]


@pytest.fixture
def hopper_plan(monkeypatch):
    monkeypatch.setattr(call, "gpu", lambda index: call.Gpu(90, 132, gluon=True))

    def plan(k):
        x = call.Call(k.contiguous(), k, k.contiguous())
        return plans.hopper_plan(call.Problem(x), x, 64)

    return plan


def rows(width):
    return torch.zeros(1, 2, 320, width, dtype=bf16)


def test_only_aligned_rows_go_to_the_kernel(hopper_plan):
    assert all(map(hopper_plan, [rows(64), rows(96), rows(72)[..., 8:]]))
    assert not any(map(hopper_plan, [rows(60), rows(72)[..., 4:68], rows(68)[..., :64], rows(64).half()]))


@pytest.mark.parametrize(
    ("shape", "chunks", "group"),
    [
        ((8, 8192, 16, 128), 128, 0),  # whole
        ((32, 2048, 16, 64), 32, 0),
        ((10, 8192, 14, 128), 16, 0),  # a relay
        ((1, 65536, 16, 128), 128, 4),  # one wave
        ((4, 4096, 16, 64), 16, 2),
        ((4, 16384, 16, 64), 6, 1),  # short segments
        ((1, 262144, 4, 64), 6, 8),
    ],
)
def test_where_sequences_are_cut(shape, chunks, group, hopper_plan):
    assert plans.cut_for(problem(*shape), hopper_plan(rows(shape[3]))) == Cut(64 * chunks, group)


@pytest.mark.gpu
@pytest.mark.parametrize("gate", [None, "head"])
@pytest.mark.parametrize(
    ("B", "N", "H", "D"), [(3, 30007, 7, 64), (1, 50001, 5, 128), (20, 4100, 15, 64), (10, 4100, 14, 128)]
)
def test_a_full_gpu_gives_the_same_bits_each_time(B, N, H, D, gate):
    """Only then do programs wait for one another, and finish in an order that changes from run to run."""
    x = {name: torch.randn(B, H, N, D, device="cuda", dtype=bf16) for name in "qkv"}
    x |= {"log_gate": -torch.rand(B, H, N, device="cuda") / 1000} if gate else {}
    attend = partial(linlens.attention, **x, **KERNEL)
    first = attend()
    exact = linlens.attention(**{name: t.double() for name, t in x.items()}, backend="torch", chunk=256)
    assert_same(first, exact, OUTPUT[bf16])
    for _ in range(5):
        torch.testing.assert_close(attend(), first, rtol=0, atol=0)


@pytest.mark.parametrize(("D", "gate", "feature_map"), [(48, "feature", "relu"), thorough(96, None, "elu")])
def test_packed_heads_that_do_not_fill_their_tiles(D, gate, feature_map, on_hopper):
    x = draw(1500, D, dtype=bf16, gate=gate, feature_map=feature_map, state=4)
    x |= {"log_gate": x["log_gate"] / 30} if gate else {}  # so that each segment counts in the next
    assert_exact(x | {"cu_seqlens": [0, 1100, 1100, 1137, 1500]}, **KERNEL)


@pytest.mark.parametrize("seed", [*range(3), *map(thorough, range(3, 12))])
def test_any_cut_gives_the_recurrence(seed, on_hopper, monkeypatch):
    """Twelve seeds take each gate with each kind of cut. On a CPU, either group of warps runs ahead."""
    chance, gate, group = random.Random(seed), [None, "head", "feature"][seed % 3], [2, 0, 4, 1][seed % 4]
    N, D = chance.randint(257, 700), chance.choice([48, 64, 80, 128])
    bounds = chance.choice([None, [0, *sorted(chance.choices(range(N), k=2)), N]])
    x = draw(N, D, H=chance.choice([1, 2]), dtype=bf16, gate=gate, state=3 if bounds else True, seed=seed)
    x = chance.choice([dict, tokens_first])(with_heads(x, q=1, k=1)) | {"cu_seqlens": bounds}
    x |= {"log_gate": x["log_gate"] / 30} if gate else {}
    cut = Cut(64 * chance.choice([1, 2, 5] if N > 320 else [1, 2]), group, chance.choice([0, 200]))
    monkeypatch.setattr("linlens.kernels.linear_attention.forward.cut_for", lambda p, plan: cut)
    for leader in (0, 1):
        monkeypatch.setattr("tests.kernels.gluon.Turns.leader", leader)
        assert_exact(x, **KERNEL)
    assert on_hopper.count("forward_hopper") >= 1


@pytest.mark.parametrize("gate", ["head", thorough(None), thorough("feature")])
def test_the_backward_pass_gets_its_denominators_from_every_segment(gate, on_hopper, monkeypatch):
    monkeypatch.setattr("linlens.kernels.linear_attention.forward.cut_for", lambda p, plan: Cut(128, 1))
    assert_exact_gradients(draw(270, 64, H=1, dtype=bf16, gate=gate, state=True), **KERNEL)
