from pathlib import Path
from statistics import fmean

import pytest

import linlens
from linlens.core.experiments import experiment, run
from linlens.core.experiments.sweep.config import SweepConfig
from linlens.core.experiments.train.plan import Plan
from linlens.core.runs import InputError, Result
from linlens.core.training.net import Net

SMALL = {"pairs": 4, "length": 24, "dims": 8, "seeds": 2, "steps": 30, "batch": 32, "device": "cpu"}
TINY = {"tasks": "cups", "length": 4, "test_length": 5, "dims": 4, "steps": 2, "batch": 256}
TINY |= {"seeds": 1, "learning_rates": 0.01, "device": "cpu"}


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
        curve = [x for x in result.extra["curves"] if x["task"] == row["task"]]
        assert (
            curve[-1]["step"] == 30 and curve[-1]["high"] < curve[0]["low"]
        )  # which a rate of 0 would not give
        assert all(x["low"] < x["loss"] < x["high"] for x in curve)


def test_the_time_limit_keeps_what_is_done_and_names_the_rest(monkeypatch):
    clock = iter(range(0, 1000, 10))
    monkeypatch.setattr("linlens.core.experiments.sweep.run.monotonic", lambda: next(clock))
    result = run("sweep", mechanisms="softmax,elu", tasks="plain", learning_rates=0.01, seconds=5, **SMALL)
    assert [row["mechanism"] for row in result.rows] == ["softmax"]
    assert result.extra["missing"] == [{"mechanism": "elu", "pattern": "linear", "max_beta": None, "dim": 8}]


def test_a_sweep_too_long_for_a_cpu_is_refused():
    with pytest.raises(InputError, match="on a CPU"):
        run("sweep", device="cpu", steps=20000)


def test_a_kernel_with_a_wrong_gradient_is_replaced_and_named(monkeypatch):
    def backends(net):
        return {"torch" if net.layers[0].attention.rule.settings.backend == "torch" else "triton"}

    loss = Plan.loss
    monkeypatch.setattr(
        Plan,
        "loss",
        lambda plan, net, *batch: loss(plan, net, *batch) * (1 if "torch" in net.backends else -1),
    )
    monkeypatch.setattr(Net, "backends", property(backends))
    result = run("sweep", mechanisms="elu", tasks="plain", learning_rates=0.01, **SMALL)
    assert [row["backend"] for row in result.rows] == ["torch"]
    assert result.extra["runs"][0]["problem"] == "the kernel's gradient differs from PyTorch's by 2"
    assert result.provenance["fallback"] == "PyTorch where a kernel failed its check"


def test_a_study_has_one_depth_and_trains_softmax_once():
    result = run("sweep", mechanisms="softmax,identity,deltanet", patterns="linear,3:1", **TINY)
    rows = {(row["mechanism"], row["pattern"], row["max_beta"]): row for row in result.rows}
    assert len(rows) == len(result.rows) == 1 + 2 + 4 and {row["layers"] for row in result.rows} == {4}
    state, cache = (rows[x]["state_bytes"] for x in (("identity", "linear", None), ("softmax", None, None)))
    assert (
        state == 4 * 4 * 4 * 4**2 and rows["identity", "3:1", None]["state_bytes"] == (3 * state + cache) / 4
    )
    beta = 4 * (32 + 1)  # a layer's projection and bias
    assert rows["deltanet", "3:1", 2]["parameters"] == rows["softmax", None, None]["parameters"] + 3 * beta
    assert Result.from_json(result.to_json().encode(), "saved") == result


@pytest.mark.parametrize(
    ("options", "layers"),
    [({}, 1), ({"tasks": "parity"}, 2), ({"patterns": "1:1"}, 2), ({"patterns": "linear,7:1,3:1"}, 8)],
)
def test_the_depth_is_the_least_that_fits(options, layers):
    assert SweepConfig.parse(options | {"steps": 10}).layers == layers


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"patterns": "1:1,3:1", "layers": 6}, "layers must be a multiple of 4 for the pattern 3:1"),
        ({"tasks": "plain,cups"}, "plain and cups are learned by different nets"),
        ({"runs": __file__, **TINY}, "runs must be a folder"),
    ],
)
def test_what_cannot_be_one_study_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        run("sweep", **options)


def test_a_study_goes_on_and_trains_only_what_is_new(tmp_path, monkeypatch):
    options = TINY | {"mechanisms": "softmax,elu", "runs": str(tmp_path / "study")}
    steps = experiment("sweep").steps(SweepConfig.parse(options))
    next(step for step in steps if "elu+1, d = 4: step" in getattr(step, "message", ""))
    steps.close()  # as Ctrl-C does
    trained, trainer = [], Plan.trainer
    monkeypatch.setattr(Plan, "trainer", lambda *x: trained.append(x[1][0].shape.period) or trainer(*x))
    assert len(run("sweep", **options).rows) == 2 and trained == [0]
    options["patterns"] = "1:1,linear"
    resumed = run("sweep", **options)
    assert trained == [0, 2] and resumed.extra["reading"].endswith("2 of them by an earlier run.")
    at_once = run("sweep", **options | {"runs": None})
    assert resumed.rows == at_once.rows and resumed.extra["lengths"] == at_once.extra["lengths"]


def test_a_folder_of_another_budget_or_of_a_changed_rule_is_refused(tmp_path, registry):
    def study(keep=0.9, **changes):
        linlens.register("mine", write=lambda S, k, v: keep * S + k[..., None] * v[..., None, :])
        return run("sweep", **TINY | {"mechanisms": "mine", "runs": str(tmp_path)} | changes)

    assert study().rows == study().rows
    with pytest.raises(InputError, match="mine has changed since"):
        study(keep=0.91)
    with pytest.raises(InputError, match="holds a study with steps 2, not 3"):
        study(mechanisms="elu", steps=3)
    with pytest.raises(InputError, match="holds a study with layers 2, not 4"):
        study(patterns="3:1")
    (kept,) = tmp_path.iterdir()
    kept.write_text(kept.read_text()[:-9])
    with pytest.raises(InputError, match=r"cannot go on from .*mine\.linear\.d4"):
        study()


def test_a_sweep_from_before_there_were_layers_has_one():
    stored = Result.load(Path(__file__).parents[3] / "fixtures" / "format1" / "sweep.json")
    assert stored.config["layers"] == SweepConfig().layers == 1
