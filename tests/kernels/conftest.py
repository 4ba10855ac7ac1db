import pytest
import torch

from tests.exact import DEVICE
from tests.kernels.interpreter import confine, kept_types  # noqa: F401 (a fixture)


@pytest.fixture
def on_hopper(monkeypatch):
    """The kernels for Hopper that ran, on such a GPU or through the stand-in. There must be some."""
    from linlens.kernels.common import call, launch, replay

    if DEVICE == "cpu":
        from tests.kernels import gluon

        gluon.install(monkeypatch)
        confine(monkeypatch)
        monkeypatch.setattr(call, "gpu", lambda index: call.Gpu(90, 8, gluon=True))
    elif call.gpu(0).capability != 90 or not call.gpu(0).gluon:
        pytest.skip("needs an H100 or H200")
    names, dispatch = [], launch.dispatch

    def spy(kernel, *rest):
        names.extend([kernel.fn.__name__] * (".hopper." in kernel.fn.__module__))
        return dispatch(kernel, *rest)

    monkeypatch.setattr(replay, "_tapes", {})
    monkeypatch.setattr(launch, "dispatch", spy)
    torch.use_deterministic_algorithms(DEVICE == "cpu")  # which fills new buffers with NaN
    yield names
    torch.use_deterministic_algorithms(False)
    assert names
