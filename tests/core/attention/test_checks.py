"""Bad arguments to the public calls are refused by name."""

import subprocess
import sys

import pytest
import torch

import linlens
from linlens.core.attention.backend import pick_backend
from tests.exact import needs_triton

x = torch.ones(1, 2, 6, 4)
state = linlens.State(torch.ones(1, 2, 4, 4), torch.ones(1, 2, 4))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": x.numpy()}, TypeError, "q must be a torch.Tensor"),
        ({"q": x[0]}, ValueError, r"q must be \[B, H, N, D\]"),
        ({"q": x.long()}, TypeError, "q must be bfloat16"),
        ({"k": x[..., :3]}, ValueError, "k must have the shape of q"),
        ({"k": x.half()}, TypeError, "k is torch.float16"),
        ({"k": x.to("meta")}, ValueError, "k is on meta"),
        ({"v": x[:, :, :5]}, ValueError, r"v must be \[1, 2, 6, Dv\]"),
        ({"v": x.double()}, TypeError, "v is torch.float64"),
        ({"feature_map": "gelu"}, ValueError, "feature_map must be one of 'elu'"),
        ({"feature_map": "identity", "normalize": True}, ValueError, "normalize=True"),
        ({"normalize": "no"}, TypeError, "normalize must be"),
        ({"log_gate": -x[:, :1]}, ValueError, r"log_gate must be \[1, 2, 6\] or \[1, 2, 6, 4\]"),
        ({"log_gate": x}, ValueError, "log_gate is a logarithm"),
        ({"state": tuple(state)}, TypeError, "state must be a linlens.State"),
        ({"state": state, "feature_map": "dpfp"}, ValueError, r"state.S must be \[1, 2, 8, 4\]"),
        ({"state": linlens.State(state.S, None)}, ValueError, "state.z"),
        ({"cu_seqlens": torch.tensor([0.0, 6.0])}, TypeError, "cu_seqlens must be an int32"),
        ({"cu_seqlens": [0, 5]}, ValueError, "cu_seqlens must rise from 0 to N = 6"),
        ({"cu_seqlens": [0, 4, 2, 6]}, ValueError, "never fall"),
        ({"cu_seqlens": [0, 2, 6], "state": state}, ValueError, r"state.S must be \[2, 2, 4, 4\]"),
        ({"form": "fast"}, ValueError, "form must be one of"),
        ({"chunk": 0}, ValueError, "chunk must be at least 1"),
        ({"chunk": 1.5}, TypeError, "chunk must be an int"),
        ({"backend": "cuda"}, ValueError, "backend must be one of"),
    ],
)
def test_attention_names_the_argument(change, error, message):
    with pytest.raises(error, match=message):
        linlens.attention(**{"q": x, "k": x, "v": x} | change)


def test_the_other_calls_check_too():
    with pytest.raises(ValueError, match=r"beta must be \[1, 2, 6\]"):
        linlens.delta_attention(x, x, x, x)
    with pytest.raises(ValueError, match=r"log_gate must be \[1, 2, 6\] or \[1, 2, 6, 4\], not"):
        linlens.delta_attention(x, x, x, x[..., 0], log_gate=-x[..., :3])
    with pytest.raises(ValueError, match="k must have the shape of q"):
        linlens.attention_weights(x, x[:, :1])
    with pytest.raises(ValueError, match="v must be"):
        linlens.softmax_attention(x, x, x[0])


@needs_triton
@pytest.mark.parametrize(
    ("q", "F", "options", "reason"),
    [
        (x, 257, {}, "257 features"),
        (x.double(), 4, {}, "float64"),
        (x, 4, {"form": "parallel"}, "form='chunked'"),
        (x, 4, {"chunk": 48}, "chunk must be one of"),
    ],
)
def test_a_named_backend_that_cannot_run_raises(q, F, options, reason):
    q = q.cuda() if torch.cuda.is_available() else q
    assert pick_backend(q, F, **options) == "torch"
    with pytest.raises(ValueError, match=reason):
        pick_backend(q, F, backend="triton", **options)


@needs_triton
def test_cpu_tensors_need_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match="TRITON_INTERPRET=1"):
        linlens.attention(x, x, x, backend="triton")


def test_everything_but_the_kernels_works_without_triton():
    script = """
import sys
sys.modules["triton"] = None
import torch, linlens
x = torch.ones(1, 1, 3, 2)
print(linlens.linear_attention_chunked(x, x, x).sum().item())
linlens.attention(x, x, x, backend="triton")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "6.0\n"
    assert "Triton is not installed" in done.stderr
