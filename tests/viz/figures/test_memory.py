import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments import experiment, run
from linlens.core.experiments.recall.config import PROBES, RecallConfig
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs import recorded
from linlens.core.runs.result import Result
from linlens.viz.figures import card, cards
from linlens.viz.figures.only import checked
from linlens.viz.figures.sweep import gaps
from linlens.viz.figures.train import history
from linlens.viz.figures.words import named

SMALLEST = {
    "pairs": {"pairs": 1},
    "age": {"pairs": 1},
    "overwrite": {"pairs": 1, "writes": 1},
    "filler": {"pairs": 1, "filler": 0},
    "needle": {"lengths": 16, "depths": 0.5},
    "bytes": {"pairs": 1},
}


def lines(chart):
    return [t for t in chart.figure.data if t.meta and "mechanism" in t.meta]


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize(
    "options",
    [{"mechanisms": "softmax", "dims": 2}, {"mechanisms": tuple(MECHANISMS), "dims": (2, 5), "gamma": 0}],
)
def test_every_probe_draws_at_the_edges_of_its_options(probe, options):
    drawn = cards(run("recall", probe=probe, reads=16, **options, **SMALLEST.get(probe, {})))
    assert drawn[0].name == probe
    for each in drawn:
        assert each.chart.takeaway.endswith(".") and "None" not in each.chart.takeaway
        assert not re.search(
            r"(?<![\d.,])1 (pair|key|token)s|\b1 \w+ keys", f"{each.chart.takeaway} {each.chart.note}"
        )
        json.dumps(each.plot(), allow_nan=False)


def test_the_pairs_figure_plots_the_rows_with_bands_and_chance():
    result = run("recall", mechanisms="identity", dims=16, pairs=(8, 64))
    chart = card(result, "pairs").chart
    band, line, chance = chart.figure.data
    assert list(line.y) == [row["accuracy"] for row in result.rows]
    assert list(band.y[:2]) == [row["high"] for row in result.rows]
    assert list(chance.y) == [1 / 256] * 2


def test_the_capacity_takeaway_states_the_fitted_exponent():
    result = run("recall", probe="capacity", mechanisms="delta,softmax", dims=(8, 16), key_scale=10)
    chart = card(result, "capacity").chart
    assert f"the delta rule goes as d to the power {result.rows[0]['exponent']:.1f}" in chart.takeaway
    assert "Off the plot: softmax" in chart.note


def test_a_slide_says_that_the_token_gate_is_told():
    assert "told what is filler" in card(recorded.load("recall_filler"), "filler").chart.takeaway


def test_facts_stay_text():
    result = run("facts", text='<b>y</b> <br>: </script>\n%{x}: "><i>', dim=2)
    table, labels = card(result, "reads").chart.html, card(result, "leaks").chart.figure.layout.yaxis.ticktext
    assert "&lt;b&gt;y&lt;/b&gt;" in table and "</script>" not in table and '"><i>' not in table
    assert not any("<br>" in label or "%{" in label for label in labels)


def test_a_long_table_is_sampled_and_says_so():
    result = run("facts", text="".join(f"k{i}: v{i}\n" for i in range(900)), mechanisms="identity", dim=64)
    reads = card(result, "reads")
    assert reads.chart.html.count("<button") <= 301 and len(reads.rows) == 900
    assert "one fact in 3" in reads.chart.note
    assert "pooled" in card(result, "state").chart.note


def swept(**scores):
    return [
        {"mechanism": name, "dim": dim, "task": "overwrite", "accuracy": x, "low": x, "high": x, "chance": 0}
        | {"state_bytes": MECHANISMS[name].state_bytes(dim, dim, 192)}
        for name, each in scores.items()
        for dim, x in zip((8, 16), each, strict=False)
    ]


def test_the_gap_runs_from_the_ungated_state_to_the_better_softmax():
    rows = swept(softmax=(0.5, 0.5), recency=(1, 1), identity=(0.2, 0.4), gated=(0.4, 0.9), delta=(0.1,))
    found = [(row["mechanism"], row["dim"], row["recovered"]) for row in gaps(rows)]
    assert found == [("gated", 8, 0.25), ("gated", 16, 0.8333), ("delta", 8, -0.125)]
    assert gaps(swept(softmax=(1, 1), identity=(0.99, 1), gated=(1, 1))) == []


def test_a_state_that_wins_by_its_size_is_said_to():
    whole = recorded.load("sweep")
    rows = swept(taylor=(0.9,), identity=(0.1,))
    takeaway = card(
        Result("sweep", whole.config, whole.provenance, rows, whole.extra), "trained"
    ).chart.takeaway
    assert "is not the smallest" in takeaway  # 45 × 9 numbers against 8 × 8


def test_an_unfinished_sweep_draws_what_it_has_and_names_the_rest():
    whole = recorded.load("sweep")
    extra = whole.extra | {"missing": [{"mechanism": "delta", "dim": 8}]}
    (only,) = cards(Result("sweep", whole.config, whole.provenance, swept(softmax=(0.5,)), extra))
    assert [list(line.y) for line in lines(only.chart)] == [[0.5]]
    assert "Not trained in every setting: the delta rule" in only.chart.note


def test_a_gap_within_the_spread_of_the_seeds_is_left_out():
    rows = swept(softmax=(1, 1), identity=(0.8, 0.8), gated=(0.9, 0.9))
    rows[2]["high"] = 1
    assert [row["dim"] for row in gaps(rows)] == [16]


def test_the_recorded_sweep_is_not_pooled_over_states_too_small_for_the_pairs():
    plain, drawn = (card(recorded.load("sweep"), name) for name in ("recovered", "recovered-overwrite"))
    at = {(row["mechanism"], row["task"], row["dim"]): row["recovered"] for row in plain.rows + drawn.rows}
    assert at["gated", "overwrite", 8] < 0.1 and ("gated", "plain", 32) not in at
    assert drawn.chart.takeaway.endswith("at best 94%, by the delta rule at d = 32.")
    alone = card(recorded.load("sweep"), "recovered-overwrite", ["gated"])  # without the gap's two ends
    assert alone.rows == [row for row in drawn.rows if row["mechanism"] == "gated"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("recall", {"dims": 4, "pairs": 4}),
        ("facts", {}),
        ("sharpness", {"length": 8}),
        ("decide", {"dim": 4, "pairs": 16}),
    ],
)
def test_every_figure_with_the_delta_rule_prints_beta(name, options):
    changed, usual, without = (
        run(name, mechanisms=mechanism, beta=beta, **options)
        for mechanism, beta in (("delta", 0.25), ("delta", 1), ("elu", 0.25))
    )
    assert changed.rows != usual.rows
    assert all("β = 0.25" in each.provenance for each in cards(changed) if not each.chart.calculated)
    assert not any("β" in each.provenance for each in cards(without))


@pytest.mark.parametrize(("name", "said"), [("recall_age", "β = 1 "), ("sweep", "β learned")])
def test_a_result_that_does_not_state_beta_is_given_the_one_that_ran(name, said):
    assert said in card(recorded.load(name)).provenance


@given(st.lists(st.sampled_from([0.2, 0.86, 0.95]), min_size=6, max_size=6))
def test_the_update_takeaway_gives_the_measured_values_of_the_best(scores):
    whole, names = recorded.load("recall_update"), ("identity", "gated", "delta")
    rows = [row | {"accuracy": x, "low": x, "high": x} for row, x in zip(whole.rows[2:], scores, strict=True)]
    first, *rest = card(replace(whole, rows=rows)).chart.takeaway.lower().split(". ")
    pairs = dict(zip(names, zip(scores[::2], scores[1::2], strict=True), strict=True))
    (best,) = (name for name in names if named(name) in first)
    assert min(pairs[best]) == max(map(min, pairs.values()))
    assert "recalls {:.0%} of the rewritten keys and {:.0%} of the untouched".format(*pairs[best]) in first
    assert "lost" not in " ".join(rest) and "90%" not in first
    for name in set(names) - {best}:
        worse = [each.split()[0] for each in rest if named(name) in each]
        assert worse == {-1: ["rewritten"], 0: [], 1: ["untouched"]}[np.sign(pairs[name][0] - pairs[name][1])]


@pytest.mark.parametrize("options", [{"gamma": 1}, {"pairs": 32, "gamma": 0.999}])
def test_a_tie_of_two_is_not_said_of_all(options):
    drawn = card(run("recall", probe="age", mechanisms="softmax,elu,identity,gated", **options), "kept")
    total = next(row["recalled"] for row in drawn.rows if row["mechanism"] == "gated")
    assert set(drawn.chart.takeaway.lower().partition(" are level: ")[0].split(" and ")) == {
        named("gated"),
        named("identity"),
    }
    assert drawn.chart.takeaway.endswith(f"each recalls {total:.0f} pairs in all.")


def test_sizes_that_a_stopped_run_never_reached_are_not_measured():
    config = RecallConfig(probe="capacity", mechanisms=("identity",), dims=(64, 128))
    stages = (step for step in experiment("recall").steps(config) if isinstance(step, Result))
    chart = card(next(each for each in stages if len(each.rows) == 3), "capacity").chart
    assert "not measured past 8 pairs at d = 64" in chart.note and "Not measured: d = 128." in chart.note
    assert "over " not in chart.note and chart.takeaway.startswith("Not measured")


@pytest.mark.parametrize(
    ("dim", "mechanisms", "cause"),
    [
        (8, "softmax,elu,identity", "Here even softmax falls"),
        (16, "softmax,elu,identity", "Here even softmax falls"),
        (64, "softmax,elu,identity", "A fixed state fills up"),
        (64, "softmax,elu", "Recall falls as pairs are added"),  # from blur
        (8, "identity", "Recall falls as pairs are added"),  # with nothing to tell the cause by
    ],
)
def test_a_full_state_is_blamed_only_where_softmax_holds(dim, mechanisms, cause):
    assert card(run("recall", dims=dim, mechanisms=mechanisms, reads=128)).chart.takeaway.startswith(cause)


def test_a_sweep_whose_bands_overlap_is_level():
    whole, rows = recorded.load("sweep"), swept(softmax=(0.36,), delta=(0.35,))
    rows = [row | {"low": 0.3, "high": 0.4} for row in rows]
    assert card(replace(whole, rows=rows), "trained").chart.takeaway == (
        "Softmax and the delta rule are level within noise: trained with overwriting, each recalls 35% "
        "to 36%."
    )


def test_a_stopped_training_run_does_not_quote_an_earlier_one():
    whole = recorded.load("train")
    stopped = replace(whole, rows=whole.rows[:9], extra={"recall": [], "earlier": history(whole)})
    assert card(stopped, "runs").chart.takeaway.startswith("Not measured: this run has not been scored")
    assert card(whole, "runs").chart.takeaway.startswith("This run ")


def test_curves_far_apart_are_not_said_to_agree():
    whole = recorded.load("recall_capacity")
    assert card(whole, "collapse", ["elu"]).chart.takeaway.startswith("Not here")
    assert card(whole, "collapse", ["identity"]).chart.takeaway.startswith("It is for")


@pytest.mark.parametrize("probe", PROBES)
def test_every_stage_of_a_probe_draws(probe):
    small = {"lengths": (32, 64), "depths": (0, 1)} if probe == "needle" else {}
    small |= {"pairs": (2, 4)} if probe == "pairs" else {"pairs": 8} if "pairs" in PROBES[probe] else {}
    config = RecallConfig(probe=probe, mechanisms=("softmax", "gated"), dims=(2, 3), reads=16, **small)
    stages = [step for step in experiment("recall").steps(config) if isinstance(step, Result)]
    assert len(stages) > 1 and [len(each.rows) for each in stages] == sorted(
        {len(each.rows) for each in stages}
    )
    for each in stages:
        assert card(each, probe).chart.takeaway
        assert cards(Result.from_json(each.to_json().encode(), "a part"))


def test_the_recording_shows_a_state_that_keeps_track_where_softmax_cannot():
    for name in ("tracking", "tracking-cups"):
        chart = card(recorded.load("tracking"), name).chart
        assert [t.name for t in lines(chart)] == ["Softmax", "DeltaNet, β up to 2", "DeltaNet, β up to 1"]
        assert re.search("up to 2 keeps track of .* better than softmax", chart.takeaway)
        assert chart.figure.layout.shapes[0].x0 == 32 and chart.figure.data[-1].name == "Chance"


def test_a_run_is_drawn_beside_the_recording_only_at_its_size_and_budget():
    own = run("train", task="cups", steps=1, batch=8)
    alike = replace(own, config=own.config | {"steps": 400, "batch": 32})
    assert [each.name for each in cards(own)] == ["tracking-cups", "loss"]
    assert [len(lines(card(each).chart)) for each in (own, alike)] == [1, 4]
    assert card(alike).chart.takeaway.startswith("This model does not keep track of the ball")
    right = [row | {"accuracy": 0.9, "low": 0.8, "high": 1} for row in own.extra["lengths"]]
    assert "with 90% right" in card(replace(own, extra=own.extra | {"lengths": right})).chart.takeaway


def test_each_pattern_is_a_line_that_can_be_picked():
    whole = recorded.load("sweep")
    scores = {"linear": ((0.2,), (0.4,)), "7:1": ((0.6,), (0.9,)), "3:1": ((0.99,), (0.95,))}
    rows = swept(softmax=(1,))
    for pattern, (identity, gated) in scores.items():
        rows += [row | {"pattern": pattern} for row in swept(identity=identity, gated=gated)]
    rows = [row | {"parameters": 1000} for row in rows]
    curves = [row | {"step": 800, "loss": row["accuracy"]} for row in rows]
    study = replace(whole, rows=rows, extra=whole.extra | {"curves": curves})
    chart = card(study, "patterns").chart
    assert [list(t.y) for t in lines(chart)] == [[1, 1], [0.2, 0.6, 0.99], [0.4, 0.9, 0.95]]
    assert "(identity) in a 3 : 1 hybrid gets more right than linear attention (identity):" in chart.takeaway
    assert [row["recovered"] for row in card(study, "recovered").rows] == [0.25, 0.75]  # within each pattern
    for name in ("trained", "curves"):
        drawn = card(study, name, checked(study, ["softmax", "gated", "7:1", "linear"]))
        assert [t.name for t in lines(drawn.chart)] == ["Softmax", "Constant gate", "Constant gate, 7 : 1"]
        assert len(drawn.rows) == 3
