"""The twins' takeaways, on results that are made up to test them."""

import re
from dataclasses import replace

import numpy as np
import pytest

from linlens.core.runs import recorded
from linlens.viz.figures import card, cards, theme, twins
from linlens.viz.figures.evaluate.losses import won_back


def losses(seed, **pairs):
    return [
        {"mechanism": name, "task": task, "seed": seed, "score": x}
        for name, pair in pairs.items()
        for task, x in zip(("repeated", "others"), pair, strict=True)
    ]


def drawn(figure, first, *more):
    same = {"length": 8, "seeds": 1, "count": 5}
    rows = [row | same | {"low": row["score"], "high": row["score"]} for row in first]
    extra = {"by_seed": [row for each in (first, *more) for row in each if more]}
    return card(replace(recorded.load("evaluate"), rows=rows, extra=extra), figure).chart


def scored(**pairs):
    return drawn("gap", losses(0, **pairs)).takeaway


def test_a_share_is_worked_out_within_each_seed():
    first = losses(0, softmax=(2, 3), elu=(4, 4), elu_selective=(3.5, 3.1), hybrid=(2.2, 3))
    second = losses(1, softmax=(1, 3), elu=(5, 4), elu_selective=(3, 4.5), hybrid=(0, 3))
    chart = drawn("won", first, second)
    assert [(row["won_low"], row["won_back"], row["won_high"]) for row in chart.rows[2:]] == [
        (0.25, 0.25, 0.5),
        (0.9, 0.9, 1.25),
    ]
    assert chart.figure.data[1].text[2] == "  3.50 (25%)"


def test_the_share_won_back_needs_a_gap():
    assert won_back({"softmax": 2, "elu": 4, "a": 3.5, "b": 1}) == {"a": 0.25, "b": 1.5}
    assert won_back({"softmax": 4, "elu": 4, "a": 3}) == won_back({"softmax": 2, "a": 3}) == {}


def test_the_gap_is_told_as_it_is():
    assert scored(softmax=(2, 3), elu=(4, 4), kda=(3.5, 3.1), hybrid=(1, 3)) == (
        "On repeated tokens, only the hybrid can match softmax's loss of 2.00. "
        "Next is Kimi Delta Attention, at 3.50."
    )
    assert scored(softmax=(2, 3), elu=(4, 2)).startswith("On repeated tokens, no twin here can match")
    assert scored(softmax=(2, 3), elu=(1, 2)).startswith("On repeated tokens, every twin here can match")
    assert scored(elu=(4, 2), window=(3, 9)).endswith("(elu+1): 3.00 against 4.00.")


def changed(figure, change):
    """The recording's takeaway, where `change(row)` may give a row another score."""

    def altered(rows):
        return [
            row | dict.fromkeys(("score", "low", "high"), x) if (x := change(row)) else row for row in rows
        ]

    whole = recorded.load("evaluate")
    result = replace(
        whole, rows=altered(whole.rows), extra=whole.extra | {"cuts": altered(whole.extra["cuts"])}
    )
    return card(result, figure, ["softmax", "gated_deltanet", "hybrid"]).chart.takeaway


def test_a_state_is_said_to_fill_up_only_if_it_falls_and_softmax_does_not():
    def at_longest(name, score):
        return changed("facts", lambda row: (row["mechanism"], row["length"]) == (name, 128) and score)

    assert "fills up. Of the longest list, Gated DeltaNet recalls 30%, and" in at_longest(
        "gated_deltanet", 0.3
    )
    assert "fills up" not in at_longest("gated_deltanet", 0.99) + at_longest("softmax", 0.3)
    assert "fills up" not in card(recorded.load("evaluate"), "facts", ["softmax", "elu"]).chart.takeaway


@pytest.mark.parametrize(("score", "said"), [(0.1, "holds less"), (0.8, "overlap"), (0.99, "holds more")])
def test_a_smaller_state_is_told_as_it_is(score, said):
    assert said in changed("states", lambda row: row["mechanism"].endswith("heads=12") and score)


@pytest.mark.parametrize(
    ("hurt", "said"),
    [
        ({}, "no layer has to see far back"),
        ({2: 0.2}, "needs its softmax layer to recall. .* to 20%, .* hardly changes. No other layer"),
        ({0: 0.1, 2: 0.2}, "needs one linear layer .* to 10%, .* rises too. One other layer"),
    ],
)
def test_a_hybrid_is_said_to_need_the_layers_whose_windows_hurt(hurt, said):
    assert re.search(said, changed("hybrid", lambda x: x["task"] == "list" and hurt.get(x.get("layer"), 1)))


def test_a_score_at_the_greatest_length_is_told_with_its_seeds():
    rows = [
        {"mechanism": "softmax", "length": 64, "score": 0.9, "low": 0.8, "high": 1},
        {"mechanism": "window", "length": 64, "score": 0.1},
        {"mechanism": "window", "length": 8, "score": 1},
    ]
    said = "Softmax does better than the sliding window at it: 90% (80 to 100% by seed) against 10%."
    assert twins.furthest(rows, "it") == said
    assert "level within noise" in twins.furthest([rows[0], rows[1] | {"score": 0.85}], "it")


def test_the_live_marks_stand_at_the_texts_distance():
    result = recorded.load("compare")
    marks = [trace for trace in card(result, "distance").chart.figure.data if trace.mode == "markers"]
    back = result.extra["view"]["distance"]
    assert [(t.x, t.y) for t in marks] == [((back,), (row["first_token"],)) for row in result.extra["twins"]]


def test_a_band_has_a_dark_twin():
    fills = {trace.fillcolor for trace in card(recorded.load("evaluate"), "recall").chart.figure.data} - {
        None
    }
    assert fills and fills <= set(theme.DARK)


def test_the_shade_is_the_loss_over_softmax_and_repeats_are_marked():
    result = recorded.load("compare")
    chart = card(result, "loss").chart
    ours, theirs = ([row for row in result.rows if row["mechanism"] == name] for name in ("elu", "softmax"))
    wanted = [max(-1, min(1, (b["loss"] - a["loss"]) / 5)) for a, b in zip(ours, theirs, strict=True)]
    assert list(chart.figure.data[0].marker.color) == pytest.approx(wanted, abs=1e-6)
    assert chart.html.count("repeated") == sum(row["repeated"] for row in ours) > 0


@pytest.mark.parametrize("name", ["compare", "evaluate", "sharpness_twin"])
def test_every_figure_gives_the_models_size(name):
    assert all("2.6 M-parameter" in each.provenance for each in cards(recorded.load(name)))


def test_the_note_says_whose_seed_a_score_is():
    alone, spread = {"low": 1, "high": 1}, {"low": 1, "high": 2}
    assert twins.seeds_note([alone]) == "One training seed."
    assert twins.seeds_note([alone, spread]) == "Of the first training seed; bands span all seeds."
    assert twins.seeds_note([spread | {"statistic": "mean", "seeds": 3}]).startswith("The mean of 3 models")


def test_the_example_is_typical_of_the_mean_over_many_names():
    result = recorded.load("compare")
    back = result.extra["view"]["distance"]
    for twin in result.extra["twins"]:
        curve = [row for row in result.extra["recall"] if row["mechanism"] == twin["mechanism"]]
        mean = np.interp(back, *([row[key] for row in curve] for key in ("length", "score")))
        assert twin["first_token"] == pytest.approx(mean, abs=0.2)
