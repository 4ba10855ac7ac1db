import pytest
import torch

from linlens.core import attend, fallback


def test_a_kernel_that_cannot_compile_is_turned_off_and_named(monkeypatch):
    def fail():
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(attend, "_HAS_TRITON", True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(fallback, "_launch", fail)
    assert fallback.try_kernels.__wrapped__() == "Triton failed here (RuntimeError), so PyTorch ran"
    with pytest.raises(ValueError, match="Triton"):
        attend.pick_backend(torch.ones(1, 1, 4, 16), 16, backend="triton")
