from statistics import fmean

import pytest

from linlens.core.experiments import run
from linlens.core.experiments.sweep import run as sweep
from linlens.core.runs.errors import InputError
from linlens.core.training.net import Net

SMALL = {"pairs": 4, "length": 24, "dims": 8, "seeds": 2, "steps": 30, "batch": 32, "device": "cpu"}


def test_rows_report_fresh_data_at_the_rate_that_validated_best():
    result = run("sweep", mechanisms="identity", tasks="plain,overwrite", learning_rates=(0, 0.03), **SMALL)
    assert len(result.extra["runs"]) == 8 and result.extra["missing"] == []
    for row in result.rows:
        chosen = [r for r in result.extra["runs"] if (r["task"], r["learning_rate"]) == (row["task"], 0.03)]
        tests = [each["test"] for each in chosen]
        assert row["learning_rate"] == 0.03
        assert (row["low"], row["accuracy"], row["high"]) == pytest.approx(
            (min(tests), fmean(tests), max(tests)), abs=1e-4
        )
        assert tests != [each["validation"] for each in chosen]


def test_the_time_limit_keeps_what_is_done_and_names_the_rest(monkeypatch):
    clock = iter(range(0, 1000, 10))
    monkeypatch.setattr("linlens.core.experiments.sweep.run.monotonic", lambda: next(clock))
    result = run("sweep", mechanisms="softmax,elu", tasks="plain", learning_rates=0.01, seconds=5, **SMALL)
    assert [row["mechanism"] for row in result.rows] == ["softmax"]
    assert result.extra["missing"] == [{"mechanism": "elu", "dim": 8}]


def test_a_sweep_too_long_for_a_cpu_is_refused():
    with pytest.raises(InputError, match="on a CPU"):
        run("sweep", device="cpu", steps=20000)


def test_a_kernel_with_a_wrong_gradient_is_replaced_and_named(monkeypatch):
    def backends(net):
        return {"torch" if net.layers[0].attention.rule.settings.backend == "torch" else "triton"}

    loss = sweep.loss
    monkeypatch.setattr(
        sweep, "loss", lambda net, *batch: loss(net, *batch) * (1 if "torch" in net.backends else -1)
    )
    monkeypatch.setattr(Net, "backends", property(backends))
    result = run("sweep", mechanisms="elu", tasks="plain", learning_rates=0.01, **SMALL)
    assert [row["backend"] for row in result.rows] == ["torch"]
    assert result.extra["runs"][0]["problem"] == "the kernel's gradient differs from PyTorch's by 2"
    assert result.provenance["fallback"] == "PyTorch where a kernel failed its check"
