import pytest
import torch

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
