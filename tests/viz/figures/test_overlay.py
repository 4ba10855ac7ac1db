"""Several results in one figure, through `linlens plot`."""

import csv
from dataclasses import replace

import pytest

from linlens.cli import main
from linlens.core.runs import Result, recorded
from linlens.viz.export import plots, pools

RECIPE = {
    "layers": 4,
    "dim": 64,
    "heads": 2,
    "steps": 3,
    "batch": 2,
    "length": 32,
    "texts": "ab",
    "edition": 2,
}


def twin(losses, mechanism="elu", seed=0, device="CPU", recipe=RECIPE, **options):
    config = {"mechanism": mechanism, "seed": seed, "learning_rate": 0.004, "drills": True, **options}
    config["out"] = f"runs/{mechanism}-{seed}"
    made = {"backend": "torch", "device": device, "dtype": "float32", "seed": seed, "date": "2026-01-01"}
    rows = [{"mechanism": mechanism, "step": at, "loss": x} for at, x in enumerate(losses, start=1)]
    extra = {"held_out": losses[-1]} | ({"recipe": recipe | {"seed": seed}} if recipe else {})
    return Result("pretrain", config, made, rows, extra)


def overlay(*results, figure=None):
    pooled = pools.pools([(f"{index}.json", each) for index, each in enumerate(results)])
    return plots.of_several(pooled, plots.Asked(figure, (), (), {}))[0]


def lines(card):
    return {trace.name: trace for trace in card.chart.figure.data if "mechanism" in (trace.meta or {})}


def saved(folder, results):
    for index, each in enumerate(results):
        (folder / str(index)).mkdir()
        each.save(folder / str(index) / "result.json")
    return [str(folder / str(index)) for index in range(len(results))]


def test_seeds_are_one_line_of_their_mean_in_a_band_of_their_range():
    seeds = twin([8, 6, 4]), twin([8, 5, 3], seed=1), twin([8, 7, 8], seed=4, device="H100")
    card = overlay(*seeds, twin([8, 4, 2], "softmax"))
    band, line = card.chart.figure.data[:2]
    assert (line.y, band.y) == ((8, 6, 5), (8, 7, 8, 3, 5, 8))
    assert card.chart.takeaway.endswith("above softmax at the last point that they share: 5 against 2.")
    assert "mean of 3 seeds" in card.chart.note and "“Softmax”: one seed" in card.chart.note
    assert card.provenance.endswith("torch backend · CPU and H100 · float32 · seeds 0, 1, 4")
    assert "level within noise" in overlay(*seeds, twin([8, 4, 3.5], "softmax")).chart.takeaway


def test_a_pool_ends_where_one_of_its_seeds_does():
    card = overlay(twin([8, 6, 4]), twin([8, 5], seed=1).noted(stopped=True))
    assert lines(card)["Linear, elu+1"].y == (8, 5.5)
    assert "left out" in card.chart.interval and "1 of 2 stopped early" in card.provenance


def test_other_runs_of_one_mechanism_are_told_apart_and_never_pooled():
    drawn = lines(overlay(twin([8, 6]), twin([8, 5], seed=1, learning_rate=0.01)))
    assert list(drawn) == ["Linear, elu+1, learning rate 0.004", "Linear, elu+1, learning rate 0.01"]
    assert (
        len({each.line.color for each in drawn.values()}) == len({x.line.dash for x in drawn.values()}) == 2
    )
    assert list(lines(overlay(twin([8, 6]), twin([8, 5])))) == [
        "Linear, elu+1, 0.json",
        "Linear, elu+1, 1.json",
    ]
    assert len(lines(overlay(twin([8, 6]), twin([8, 5], seed=1, recipe=RECIPE | {"heads": 4})))) == 2


def test_a_baseline_that_both_hold_is_drawn_once_in_each_plot():
    card = overlay(recorded.load("recall_pairs"), recorded.load("recall_pairs_beta"))
    names = [trace.name for trace in card.chart.figure.data]
    assert (names.count("Softmax"), names.count("Delta rule, beta 0.1"), names.count("Chance")) == (3, 3, 3)


def reseeded(name, seed, **changes):
    result = recorded.load(name)
    rows = [row | {"accuracy": row["low"], "low": row["low"] / 2} for row in result.rows]
    return replace(result, config=result.config | {"seed": seed, **changes}, rows=rows)


def test_pooled_sweeps_span_the_seeds_of_both():
    first = recorded.load("sweep")
    card = overlay(first, reseeded("sweep", 3), figure="trained")
    own = next(x for x in first.rows if (x["mechanism"], x["task"], x["dim"]) == ("delta", "plain", 16))
    row = next(x for x in card.rows if (x["mechanism"], x["x"]) == ("delta", 16))
    assert row["y"] == pytest.approx((own["accuracy"] + own["low"]) / 2)
    assert (row["low"], row["high"], row["seed"]) == (own["low"] / 2, own["high"], "0 1 2 3 4 5")


@pytest.mark.parametrize(
    ("results", "flags", "cause"),
    [
        ([twin([8]), twin([7], recipe=RECIPE | {"steps": 9})], [], "differ in steps (3 against 9)"),
        ([twin([8]), twin([7], recipe=RECIPE | {"texts": "cd"})], [], "differ in texts"),
        ([twin([8], recipe=None, batch=2), twin([7], recipe=None, batch=4)], [], "differ in batch"),
        ([twin([8]), twin([7], recipe=None)], [], "differ in edition (2 against 1)"),
        ([twin([8]), twin([8])], [], "would count twice"),
        ([recorded.load("sweep"), reseeded("sweep", 2)], [], "both hold the run with seed 2"),
        ([recorded.load("sweep"), reseeded("sweep", 3, pairs=16)], [], "differ in pairs"),
        ([recorded.load("evaluate"), recorded.load("evaluate").noted(model="9 M")], [], "differ in model"),
        ([twin([8]), twin([7], seed=1)], ["--labels", "a", "b"], "one line and take one label"),
        ([twin([8]), twin([7], "softmax")], ["--labels", "a"], "pool of seeds (2 here)"),
        ([twin([8]), twin([7], "softmax")], ["--labels", "a", "a"], "differ from each other"),
        ([twin([8])], ["--labels", "delta=a"], "names delta, but there is only elu"),
        ([twin([8]), twin([7], "softmax")], ["--only", "elu"], "leaves nothing of"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(results, flags, cause, tmp_path, capsys):
    assert main(["plot", *saved(tmp_path, results), *flags]) == 2
    assert cause in capsys.readouterr().err


def test_bars_are_refused_with_the_figures_that_can_be_overlaid(tmp_path, capsys):
    first = recorded.load("evaluate")
    sources = saved(tmp_path, [first, replace(first, config=first.config | {"trials": 8})])
    assert main(["plot", *sources, "--figure", "won", "--out", str(tmp_path / "a.html")]) == 2
    assert "not made of lines; facts, copy, recall" in capsys.readouterr().err


def test_the_csv_has_each_point_with_its_label_and_how_its_own_runs_were_made(tmp_path):
    sources = saved(tmp_path, [twin([8, 6]), twin([8, 2], "softmax", device="H100"), twin([8, 5], seed=1)])
    assert main(["plot", *sources, "--labels", "=1+1", "记忆 <b>", "--out", str(tmp_path / "a.csv")]) == 0
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [[row[key] for key in ("label", "y", "low", "high", "seed", "device")] for row in rows[1::2]] == [
        ["'=1+1", "5.5", "5", "6", "0 1", "CPU"],
        ["记忆 <b>", "2", "", "", "0", "H100"],
    ]
