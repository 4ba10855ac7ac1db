import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core import oracle
from linlens.core.mechanisms import MECHANISMS, equal_window
from linlens.core.mixing import Cache, Mixer


def sequence(N, seed=0, D=6):
    source = torch.Generator().manual_seed(seed)
    q, k, v = torch.randn(3, 2, 1, N, D, generator=source, dtype=torch.float64)
    return q, k, v, -torch.rand(2, 1, N, generator=source, dtype=torch.float64)


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_weights_give_the_output(name):
    mixer, (q, k, v, g) = Mixer(MECHANISMS[name], 0.9), sequence(20)
    torch.testing.assert_close(mixer.weights(q, k, g) @ v, mixer.attend(q, k, v, g), atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", MECHANISMS)
@given(cut=st.integers(1, 19), gamma=st.sampled_from([0.0, 0.5, 0.98, 1.0]))
def test_a_read_after_writing_in_blocks_is_the_last_output(name, cut, gamma):
    mixer, (q, k, v, g) = Mixer(MECHANISMS[name], gamma), sequence(20, seed=cut)
    memory = mixer.write(k[:, :, :cut], v[:, :, :cut], None, g[..., :cut])
    memory = mixer.write(k[:, :, cut:], v[:, :, cut:], memory, g[..., cut:])
    expected = mixer.attend(q, k, v, g)[:, :, -1:]
    torch.testing.assert_close(mixer.read(q[:, :, -1:], memory), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("name", ["elu_gated", "dpfp", "identity"])
def test_a_write_leaves_the_oracles_state(name, backend):
    if backend == "triton":
        pytest.importorskip("triton")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    mixer = Mixer(MECHANISMS[name], 0.9, backend=backend)
    _, k, v, g = (x.float().to(device) for x in sequence(70))
    gate = torch.full_like(g, mixer.log_gamma) if mixer.mechanism.gate else None
    expected = oracle.linear(k, k, v, feature_map=mixer.mechanism.feature_map, log_gate=gate)[1]
    state = mixer.write(k, v).state
    assert mixer.backend_for(k) == backend
    assert oracle.relative_error(state.S, expected.S) < 1e-5
    assert oracle.relative_error(state.z, expected.z) < 1e-5


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_stated_bytes_are_those_kept(name):
    mechanism, (_, k, v, g) = MECHANISMS[name], sequence(40)
    memory = Mixer(mechanism).write(k[:1], v[:1], None, g[:1])
    if isinstance(memory, Cache):
        kept = 2 * (memory.k.numel() + memory.v.numel())
    else:
        kept = 4 * memory.state.S.numel()
        kept += 4 * memory.state.z.numel() if mechanism.normalized else 0
        kept += 4 * memory.value_sum.numel() if mechanism.centred else 0
    assert mechanism.state_bytes(6, 6, 40) == kept


def test_the_window_gets_the_bytes_of_the_state():
    assert equal_window(64, 64) == 64
    assert equal_window(64, 64, "dpfp") == 130
