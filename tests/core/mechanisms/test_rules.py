from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.attention import oracle
from linlens.core.mechanisms.rule import DEFINITION, Gates
from linlens.core.mechanisms.table import MECHANISMS, equal_window
from linlens.core.sequences.sequence import Layer
from tests.core.mechanisms.definitions import ROWS, WINDOW

close = partial(torch.testing.assert_close, atol=1e-9, rtol=1e-9)


def case(name, N=40, seed=0, gamma=0.9):
    """A rule, q, k, v and its gates; and what its definition gives. Each kind of gate has other values."""
    source, m = torch.Generator().manual_seed(seed), MECHANISMS[name]
    q, k, v = torch.randn(3, 1, 1, N, 6, generator=source, dtype=torch.float64)
    token, beta = torch.rand(2, N, 1, generator=source, dtype=torch.float64)
    kinds = {None: 1 + 0 * token, "constant": gamma + 0 * token, "token": token}
    kinds["feature"] = torch.rand(N, m.features(6), generator=source, dtype=torch.float64)
    betas = {None: beta, "constant": 0.7 + 0 * beta, "token": 2 * beta}

    equations, gate_kind, beta_kind, options = ROWS[name]
    given = (x.numpy() for x in (q[0, 0], k[0, 0], v[0, 0], kinds[gate_kind], betas[beta_kind]))
    expected = torch.from_numpy(equations(*given, **options))[None, None]

    def offered(gate, beta):
        return Gates(kinds[gate].log().squeeze(-1), betas[beta][:, 0]).map(lambda x: x[None, None])

    by_token = offered("feature" if m.gate == "feature" else "token", "token")
    return (
        m.using(window=WINDOW),
        q,
        k,
        v,
        m.taken(k, offered("constant", "constant"), by_token),
        expected,
    )


def test_every_row_has_a_definition():
    assert set(MECHANISMS) == set(ROWS)


@pytest.mark.parametrize("name", ROWS)
def test_the_output_and_the_weights_are_those_of_the_definition(name):
    rule, q, k, v, gates, expected = case(name)
    for form in (*rule.forms, DEFINITION):
        close(rule.using(form=form, chunk=7).attend(q, k, v, gates)[0], expected)
    close(rule.weights(q, k, gates) @ v, expected)


@pytest.mark.parametrize("name", ROWS)
@given(cut=st.integers(1, 19), gamma=st.sampled_from([0.0, 0.5, 0.98, 1.0]))
def test_a_read_after_writing_in_blocks_is_the_definitions_last_output(name, cut, gamma):
    (rule, q, k, v, gates, expected), memory = case(name, 20, cut, gamma), None
    for part in (slice(cut), slice(cut, None)):
        memory = rule.write(k[:, :, part], v[:, :, part], gates.map(lambda x, p=part: x[:, :, p]), memory)
    close(rule.read(q[:, :, -1:], memory), expected[:, :, -1:])


def test_no_two_rows_agree_on_heads_that_learned_no_gate():
    layer = Layer(*torch.randn(3, 1, 1, 40, 6, generator=torch.Generator().manual_seed(0)))
    outputs = {
        name: layer.attend(m.using(gamma=0.8, window=WINDOW, beta=0.7)) for name, m in MECHANISMS.items()
    }
    gaps = {pair: oracle.relative_error(*map(outputs.get, pair)) for pair in combinations(outputs, 2)}
    assert {pair for pair, gap in gaps.items() if gap < 0.01} == set()


@pytest.mark.parametrize("name", ["selective", "gated", "gated_delta"])
def test_a_gate_of_zero_is_a_reset_only_where_it_applies(name):
    gates = MECHANISMS[name].using(gamma=0).gates(torch.ones(1, 1, 2, 4), torch.tensor([0.0, 1.0]))
    assert gates.log_gate.flatten().tolist() == [0 if name == "selective" else -np.inf, -np.inf]


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("name", ["elu_gated", "dpfp", "identity"])
def test_a_write_leaves_the_oracles_state(name, backend):
    if backend == "triton":
        pytest.importorskip("triton")
    rule = MECHANISMS[name].using(gamma=0.9, backend=backend)
    k, v = (x.float().to("cuda" if torch.cuda.is_available() else "cpu") for x in case(name, 70)[2:4])
    gates = rule.gates(k)
    expected = oracle.linear(k, k, v, feature_map=rule.feature_map, log_gate=gates.log_gate)[1]
    state = rule.write(k, v, gates)
    assert rule.backend_for(k) == backend
    assert oracle.relative_error(state.S, expected.S) < 1e-5
    assert oracle.relative_error(state.z, expected.z) < 1e-5


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_stated_bytes_are_those_kept(name):
    rule, _, k, v, gates, _ = case(name)
    memory = rule.write(k, v, gates)._asdict()
    sizes = {"S": 4, "z": 4 * (rule.row_sum is not None), "value_sum": 4, "k": 2, "v": 2}
    kept = sum(size * memory[name].numel() for name, size in sizes.items() if memory.get(name) is not None)
    assert rule.state_bytes(6, 6, 40) == kept


def test_the_window_gets_the_bytes_of_the_state():
    assert equal_window(64, 64) == 64
    assert equal_window(64, 64, "dpfp") == 130
