import pytest
import torch

import linlens
from linlens.core.attention import backend as choice


def test_a_kernel_that_cannot_compile_is_turned_off_and_named(monkeypatch):
    def fail():
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(choice, "_no_triton", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(choice, "_launch", fail)
    assert choice.try_kernels.__wrapped__() == "Triton failed here (RuntimeError), so PyTorch ran"
    with pytest.raises(ValueError, match="Triton failed here"):
        choice.pick_backend(torch.ones(1, 1, 4, 16), 16, backend="triton")


def test_every_run_says_when_triton_failed(monkeypatch):
    monkeypatch.setattr(choice, "try_kernels", lambda: "Triton failed here (OSError), so PyTorch ran")
    assert linlens.run("facts").provenance["fallback"].startswith("Triton failed")
    assert "fallback" not in linlens.run("facts", device="cpu").provenance
