import subprocess

import pytest

import linlens
from linlens.core.experiments.agreement import interpreter
from linlens.core.experiments.agreement import run as agreement
from linlens.core.experiments.agreement.config import AgreementConfig
from linlens.core.mechanisms.table import MECHANISMS

SMALL = {"length": 70, "dim": 12, "chunk": 16, "device": "cpu", "interpret": False}


@pytest.mark.parametrize(("dtype", "limit"), [("float64", 1e-13), ("float32", 1e-5), ("bfloat16", 4e-3)])
def test_the_forms_agree_for_every_mechanism(dtype, limit):
    # The centred read is a difference of two rounded numbers, which half precision cannot hold to this.
    names = [name for name in MECHANISMS if (name, dtype) != ("elu_centred", "bfloat16")]
    result = linlens.run("agreement", mechanisms=names, dtype=dtype, **SMALL)
    forms = [row for row in result.rows if row["backend"] == "torch"]
    assert len(forms) == sum(len(MECHANISMS[name].forms) for name in names)
    assert {row["status"] for row in result.extra["checks"]} == {"ok"}
    assert max(max(row["error"], row["state_error"]) for row in forms) <= limit


def test_the_same_seed_gives_the_same_rows():
    first, again, other = (linlens.run("agreement", seed=seed, **SMALL).rows for seed in (1, 1, 2))
    assert first == again != other


def test_the_kernel_runs_on_a_gpu_or_else_in_the_interpreter():
    pytest.importorskip("triton")
    result = linlens.run("agreement", **SMALL | {"interpret": True, "device": "auto"})
    kernel = [row for row in result.rows if row["backend"] == "triton"]
    assert [row["status"] for row in kernel] == ["ok"] * 3, kernel
    assert all(0 < row["error"] <= 1e-5 for row in kernel)
    assert kernel[0]["interpreted"] == result.provenance["device"].startswith("CPU")


def test_without_triton_the_kernels_row_says_so(monkeypatch):
    monkeypatch.setattr(interpreter, "find_spec", lambda name: None)
    result = linlens.run("agreement", mechanisms=["elu"], **SMALL)
    assert (result.rows[-1]["status"], result.provenance["backend"]) == ("skipped", "torch")
    assert "not installed" in result.rows[-1]["reason"]


def test_a_cancel_stops_the_interpreter(monkeypatch):
    pytest.importorskip("triton")
    children, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: children.append(start(*a, **k)) or children[-1])
    steps = agreement.steps(AgreementConfig.parse(SMALL | {"interpret": True}))
    next(step for step in steps if "interpreter" in getattr(step, "message", ""))
    steps.close()
    assert children[-1].returncode not in (None, 0)
