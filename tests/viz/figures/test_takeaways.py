"""Every takeaway, on the recordings and on results whose measurements are drawn at random."""

import json
import random
import re
import sys
from dataclasses import replace
from numbers import Real

import numpy as np
import pytest

import linlens
from linlens.core.experiments import EXPERIMENTS
from linlens.core.mechanisms.table import with_state
from linlens.core.runs import recorded
from linlens.viz import figures
from linlens.viz.export.labels import unpacked
from linlens.viz.figures import card, cards, claims, only, story, words
from linlens.viz.ui.host import Host
from linlens.viz.ui.page import Page
from linlens.viz.ui.request import Request

SHARES = ("accuracy", "probability", "recalled", "top_weight", "floor_share")
SIZES = ("ms", "peak_bytes", "kept_bytes", "loss", "score", "effective_keys", "heads_median", "capacity")
# Digits in these are no measurements.
NAMES = r"“[^”]*”|elu\+1|[137] : 1|β up to [12]|top 8|, heads \d+|b?float\d+|distilgpt2|Qwen3-Next 80B"
NAMES += r"| \(\S+ to \S+ by seed\)"  # and a mean's range counts with it
KINDS = [
    *("agreement", "compare", "decide", "evaluate", "facts", "facts_twins", "induction", "swap", "train"),
    *("recall_age", "recall_bytes", "recall_capacity", "recall_filler", "recall_needle_gpu", "recall_pairs"),
    *("recall_overwrite", "recall_update", "sharpness_fact", "sweep_layers", "throughput_mechanisms"),
    "tracking",
]
BANDED = (
    *((key, "low", "high") for key in ("accuracy", "score")),
    *((key, f"{key}_low", f"{key}_high") for key in ("ms", "capacity")),
)
WITH_BANDS = {
    **{f"recall_{probe}": probe for probe in ("pairs", "capacity", "overwrite", "filler", "update")},
    **{"recall_age": "age kept", "recall_needle_gpu": "needle", "sweep": "trained trained-filler"},
    **{
        "train": "recall",
        "induction": "accuracy",
        "evaluate": "copy recall facts names",
        "compare": "distance",
    },
    **{"decide": "recall", "facts_twins": "position", "throughput": "prefill decode forms chunks"},
    "throughput_layers": "prefill train",
    "tracking": "tracking tracking-cups",
}
GREATER = (
    r"\bthan\b|\bleads?\b|favours|raises|lowers|(?<!Nothing here )beats|falls short|as fast|does best|matters"
)
# These speak of a mean, a ratio or a slope of what they plot, or plot it in other units.
SUMMARIES = {
    *(("sharpness", name) for name in ("weights", "row", "heads", "score", "tokens")),
    *(("recall", name) for name in ("capacity", "needle")),
    *(("throughput", name) for name in ("prefill", "train")),
    *(("evaluate", name) for name in ("gap", "won", "won-others")),
    *(("compare", "cost"), ("swap", "loss"), ("agreement", "blocks"), ("facts", "state")),
}


def numbers(text):
    return re.findall(r"\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?", re.sub(NAMES, "", text))


def assert_plain(text):
    assert len(numbers(text)) <= 2, text
    assert re.fullmatch(r"[A-Z“].*\.", text), text
    assert not re.search(r"\b(undefined|nan|inf|None)\b|\w_\w|  ", re.sub(NAMES, "x", text)), text


def scrambled(name, seed):
    """Every third seed makes all measurements equal, and the others also make some ties and zeros."""
    source, whole = random.Random(seed), recorded.load(name)

    def draw(key, old):
        if old is None or isinstance(old, list) or key not in SHARES + SIZES:
            return old
        if seed % 3 == 0:
            return 1.0
        return source.choice([0.0, 1.0, source.random()]) if key in SHARES else 10 ** source.uniform(-1, 3)

    def mixed(rows):
        return [banded({key: draw(key, old) for key, old in row.items()}) for row in rows]

    def banded(row):
        for key, low, high in BANDED:
            if row.get(key) is not None and low in row:
                row |= {
                    low: row[key] * source.choice([1, 0.9, 0.5]),
                    high: row[key] * source.choice([1, 1.1]),
                }
        return row

    tables = {
        key: mixed(whole.extra[key]) for key in ("twins", "recall", "lengths", "curves") if key in whole.extra
    }
    names = only.held(whole)
    return replace(whole, rows=mixed(whole.rows), extra=whole.extra | tables), source.sample(
        names, source.randint(1, min(3, len(names)))
    )


@pytest.mark.parametrize("name", recorded.names())
def test_a_recording_is_told_with_at_most_two_numbers(name):
    result = recorded.load(name)
    for each in cards(result, None, only.few(result)):
        assert_plain(each.chart.takeaway)


@pytest.mark.parametrize("name", KINDS)
def test_any_measurements_and_any_picks_are_told_plainly(name):
    for seed in range(4):
        result, picked = scrambled(name, seed)
        left_out = set(only.held(result)) - {*picked, *EXPERIMENTS[result.experiment].declaration.baselines}
        for each in cards(result, None, picked):
            assert_plain(each.chart.takeaway)
            lines = {
                (trace.get("meta") or {}).get("mechanism") for trace in (each.plot() or {}).get("data", ())
            }
            assert not lines & left_out
            json.dumps(each.rows, allow_nan=False)


def unresolved(name, spread):
    """Its measurements, scattered a little, in bands that all overlap; or else all the same."""
    source, whole = random.Random(1), recorded.load(name)

    def blurred(row):
        for key, low, high in BANDED:
            if row.get(key) is not None and low in row:
                row = row | {key: 0.6 + spread * source.random(), low: 0.6 - spread, high: 0.6 + 2 * spread}
        return row | (
            {"exponent": 1 + spread * source.random(), "exponent_margin": spread} if "exponent" in row else {}
        )

    tables = {
        key: list(map(blurred, whole.extra[key])) for key in ("recall", "lengths") if key in whole.extra
    }
    return replace(whole, rows=list(map(blurred, whole.rows)), extra=whole.extra | tables)


@pytest.mark.parametrize("spread", [0, 0.05], ids=["ties", "overlapping bands"])
@pytest.mark.parametrize(("name", "figures"), WITH_BANDS.items())
def test_nothing_is_called_greater_where_nothing_is(name, figures, spread):
    drawn = cards(unresolved(name, spread), figures.split())
    assert len(drawn) == len(figures.split())
    for each in drawn:
        assert_plain(each.chart.takeaway)
        assert not re.search(GREATER, each.chart.takeaway), each.chart.takeaway


def plotted(drawn):
    """Every number in a figure's traces, by its size."""
    parts = [trace.get(axis, ()) for trace in (drawn.plot() or {}).get("data", ()) for axis in "xyz"]
    rows = [unpacked(part) if isinstance(part, dict) else np.array(part, object) for part in parts]
    return np.array([abs(x) for row in rows for x in row.ravel() if isinstance(x, Real)])


@pytest.fixture
def contrasted(monkeypatch):
    """The points that takeaways have compared."""
    seen, contrast = [], claims.contrast

    def spy(found, *rest, **more):
        seen.extend(x for x in found.values() if x is not None)
        return contrast(found, *rest, **more)

    for experiment in EXPERIMENTS:
        figures.figures(experiment)
    for module in [each for name, each in sys.modules.items() if name.startswith(figures.__name__)]:
        if getattr(module, "contrast", None) is contrast:
            monkeypatch.setattr(module, "contrast", spy)
    return seen


@pytest.mark.parametrize("name", KINDS)
def test_at_every_stage_what_is_compared_is_what_is_plotted(name, contrasted):
    """A run that is cancelled holds its first rows. Percentages in a sentence are plotted too."""
    whole = recorded.load(name)
    stages = [len(whole.rows)]
    if whole.experiment in ("recall", "throughput", "induction"):
        stages += [len(whole.rows) * part // 7 // 2 * 2 for part in range(1, 7)]
    for rows in filter(None, stages):
        for each in figures.figures(whole.experiment):
            contrasted.clear()
            for drawn in cards(replace(whole, rows=whole.rows[:rows]), [each.name]):
                assert_plain(drawn.chart.takeaway)
                if (whole.experiment, each.name) in SUMMARIES or drawn.plot() is None:
                    continue
                shown = plotted(drawn)
                for x in contrasted:
                    value = x.value if isinstance(x, claims.Point) else x
                    assert np.isclose(shown, abs(value), 1e-3, 1e-4).any(), (each.name, x)
                for share in re.findall(r"([\d.]+)%(?! of the pairs)", drawn.chart.takeaway):
                    assert np.isclose(100 * shown, float(share), 0, 0.51).any(), drawn.chart.takeaway


SLIDERS = [
    (panel, probe, name, end)
    for panel in Page(Host()).panels.values()
    if panel.experiment in ("recall", "facts", "compare", "sharpness")
    for probe in sorted(panel.probes.keys() - {"needle"}) or [None]
    for name, (*ends, _) in panel.form.sliders.items()
    if name in panel.form.shown
    for end in ends
]


@pytest.mark.parametrize(("panel", "probe", "name", "end"), SLIDERS, ids=lambda x: getattr(x, "name", x))
def test_the_ends_of_every_slider_are_told_plainly(panel, probe, name, end):
    quick = {"reads": 32} if panel.experiment == "recall" else {}
    quick |= {"probe": probe, "dims": 16} if probe else {}
    config = Request(options={name: end, **quick}).config(Host(), panel, {})
    for each in cards(linlens.run(panel.experiment, **config.to_dict()), panel.board.figures):
        assert_plain(each.chart.takeaway)
        assert not re.search(r"(?<![\d.,])1 \w+s\b|[-−]\d+%", each.chart.takeaway)


@pytest.mark.parametrize("seed", range(6))
def test_signed_weights_are_compared_by_size(seed):
    result = linlens.run(
        "sharpness", source="random", length=4, dim=4, seed=seed, mechanisms="softmax,identity"
    )
    weights = result.extra["query_weights"]
    key = weights["softmax"].index(max(weights["softmax"]))
    said = card(result, "tokens").chart.takeaway
    sizes = sorted((abs(each[key]) for each in weights.values()), reverse=True)
    assert re.findall(r"[-−]?[\d.]+%", said) == list(dict.fromkeys(map(words.percent, sizes)))
    assert ("by size" in said) == (weights["identity"][key] < 0) and "-" not in card(
        result, "score"
    ).chart.takeaway.replace("best-", "")


@pytest.mark.parametrize("seed", range(1, 12))
def test_a_state_is_said_to_fill_up_only_if_every_state_does_and_softmax_does_not(seed):
    result, picked = scrambled("recall_pairs", seed)
    ends = {
        row["mechanism"]: row["accuracy"] for row in result.rows if (row["dim"], row["pairs"]) == (64, 2048)
    }
    said = card(result, "pairs", picked).chart.takeaway
    full = ends["softmax"] >= 0.895 and all(ends[name] < 0.5 for name in picked if name in with_state())
    assert full or "fills up" not in said
    assert set(re.findall(r"\d+%", said)) <= {words.whole_percent(ends[name]) for name in picked}


@pytest.mark.parametrize("seed", range(12))
def test_age_is_said_to_matter_as_it_does(seed):
    result, picked = scrambled("recall_age", seed)
    drawn = card(result, "age", picked)
    curves = [[row for row in drawn.rows if row["mechanism"] == name] for name in picked]
    newer, older = (any(each[a]["low"] > each[b]["high"] for each in curves) for a, b in ((0, -1), (-1, 0)))
    assert ("level within noise" in drawn.chart.takeaway) == (not newer and not older)
    assert newer or "favours new" not in drawn.chart.takeaway
    assert older or "favours old" not in drawn.chart.takeaway


def test_the_error_along_the_sequence_is_called_a_mean():
    whole = recorded.load("agreement")
    along = [each and {"span": 1, "errors": [1e-7] * 7 + [9e-7]} for each in whole.extra["along"]]
    said = card(replace(whole, extra=whole.extra | {"along": along}), "along").chart.takeaway
    assert said.startswith("The error builds up:") and "its mean is 5.0e-07 in the last quarter" in said


def test_the_headline_is_one_computed_sentence_and_the_story_names_a_thing_before_using_it():
    assert_plain(story.headline())
    assert story.headline().count(". ") == 0
    times = {
        row["mechanism"]: row["ms"]
        for row in recorded.load("throughput").rows
        if (row["mode"], row["length"]) == ("prefill", 65536)
        and (row["backend"] == "triton" or row["mechanism"] == "softmax")
    }
    assert numbers(story.headline()) == ["65,536", f"{times['softmax'] / times['elu']:.0f}"]
    told = " ".join(each.lead for each in (*story.STAGED.values(), *story.RECORDED.values())).lower()
    for term in re.findall(r"\*(.+?)\*", told):
        assert told.index(f"*{term}*") + 1 == re.search(rf"\b{re.escape(term)}\b", told).start(), term
    assert not any(numbers(step.lead) for step in story.RECORDED.values())


@pytest.mark.parametrize("seed", range(12))
def test_a_model_is_said_to_keep_track_only_if_it_does(seed):
    source, whole = random.Random(seed), recorded.load("tracking")
    scores = {beta: source.choice([0.49, 0.52, 0.7, 0.8, 1]) for beta in (None, 1, 2)}
    rows = [
        row | dict.fromkeys(("accuracy", "low", "high"), scores[row["max_beta"]])
        for row in whole.extra["lengths"]
    ]
    said = card(replace(whole, extra=whole.extra | {"lengths": rows}), "tracking").chart.takeaway
    best, names = max(scores.values()), {None: "softmax", 1: "up to 1", 2: "up to 2"}
    assert said.startswith("Nothing here keeps track") == (best < 0.75)
    for beta, name in names.items():
        assert scores[beta] >= 0.75 or not re.search(f"{name} keeps track", said), said
