import json
import math
import re
from html import unescape

import numpy as np
import pytest
import torch

from linlens.core.attention.softmax import scores
from linlens.core.experiments import run
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs import recorded
from linlens.core.sequences.synthetic import planted_needle
from linlens.viz.figures import card, cards, strip, theme, words
from tests.tiny_models import tiny_model


def of_text(text, experiment="sharpness", **options):
    return run(experiment, text=text, model=tiny_model(), **options)


def test_takeaways_and_plots_come_from_the_result():
    result = run("sharpness")
    softmax, elu = result.extra["query_weights"].values()
    said = f"linear attention (elu+1): {softmax[14]:.0%} of the weight against {elu[14]:.1%}."
    assert card(result, "tokens").chart.takeaway.endswith(said)
    assert card(result, "row").chart.figure.data[0].y == pytest.approx(softmax, rel=1e-3)
    heatmaps = card(result, "weights").chart.figure
    assert list(heatmaps.data[1].z[-1]) == elu
    assert {trace.coloraxis for trace in heatmaps.data} == {
        "coloraxis"
    } and heatmaps.layout.coloraxis.cmin == 0
    uniform = card(result, "position").chart.figure.data[-1]
    assert (uniform.x, uniform.y) == ((0, 63), (1, 64))
    curve, points = card(result, "score").chart.figure.data[:2]
    assert curve.y[0] == pytest.approx(points.y[0], rel=2e-3)
    assert points.y[0] / points.y[-1] == pytest.approx(math.exp(points.x[0] - points.x[-1]), rel=3e-3)


@pytest.mark.parametrize(
    "measure", ["effective_keys", "top_weight", "divergence", "induction", "output_error"]
)
def test_the_overview_draws_the_chosen_measure(measure):
    result = of_text("to be or not to be", measure=measure)
    drawn = card(result, "heads").chart.figure.data[1].z
    np.testing.assert_allclose(drawn, result.extra["overview"]["elu"][measure], rtol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda every: of_text("to", mechanisms=every),
        lambda every: of_text("to be", mechanisms=every, query=0, hide_first=True),
        lambda every: run("sharpness", mechanisms=every, scale=0, length=3, dim=2, measure="induction"),
        lambda every: run("sharpness", mechanisms="relu", scale=0),
        lambda every: of_text("to be", "swap", mechanisms=every),
    ],
)
def test_degenerate_results_still_draw(make):
    drawn = cards(make(list(MECHANISMS)))
    assert len(drawn) >= 2
    for each in drawn:
        assert each.chart.takeaway and not re.search(
            r"\b(nan|inf|None|undefined)\b", each.chart.takeaway + each.chart.note
        )
        json.dumps(each.to_dict(), allow_nan=False)


def test_clamped_rows_and_a_cut_text_are_stated():
    chart = card(run("sharpness", mechanisms="relu", scale=0, length=5), "weights").chart
    assert chart.figure.data[1].y == (0, 1, 2, 3, 4) and "clamp binds" in chart.note
    for experiment in ("sharpness", "swap"):
        for each in cards(of_text("to" + " be" * 199, experiment, truncate=True)):
            assert "the first 160 of 200 tokens" in each.chart.note


def test_a_pooled_map_keeps_the_peak_and_says_so():
    result = run("sharpness", length=1024, dim=32, device="cpu")
    head = planted_needle(1024, 32, 0.25, 0, torch.device("cpu")).layers[0].select(range(1))
    w, chart = scores(head.q, head.k).softmax(-1)[0, 0], card(result, "weights").chart
    assert "peak of 8 × 8" in chart.note
    peaks = w.view(128, 8, 128, 8).amax((1, 3))
    np.testing.assert_allclose(np.nan_to_num(chart.figure.data[0].z), peaks, atol=1e-5)
    assert max(card(result, "row").chart.figure.data[0].y) == pytest.approx(w[-1].max().item(), rel=1e-3)


def test_markup_in_the_text_stays_text():
    text = '<b>y</b> $x$ %{z} "</script>&amp;'
    result = of_text(text)
    strip = card(result, "tokens").chart.html.split("</p>")[0]
    assert unescape("".join(re.findall(r"<button [^>]*>([^<]*)</button>", strip))) == text
    ticks = "".join(card(result, "weights").chart.figure.layout.xaxis.ticktext)
    assert not set("<>$") & set(ticks) and unescape(ticks).replace("␣", "") == text.replace(" ", "")


def test_labels_show_what_would_be_invisible():
    assert [words.token(text) for text in (" cat", "  ", "\n", "\u202e")] == ["cat", "␣␣", "↵", "U+202E"]


def test_the_swap_figures_show_before_and_after():
    result = of_text("to be or not to be", "swap", heads="1")
    before = np.mean([row["loss"] for row in result.rows[:5]])
    assert f"{before:.2f}" in card(result, "loss").chart.takeaway
    chart = card(result, "predictions").chart
    assert [bar.name for bar in chart.figure.data] == ["Softmax (before)", theme.label("elu")]
    assert max(chart.figure.data[0].x) == pytest.approx(result.extra["predictions"][0]["softmax"], rel=1e-3)
    assert "heads 1.0, 1.1, 1.2 and 1.3" in chart.note


def test_induction_lines_say_whether_they_are_fitted():
    result = recorded.load("induction")
    lines = [trace for trace in card(result).chart.figure.data if trace.name]
    names = ["Softmax, as trained", "Linear, elu+1, untrained", "Fitted, 32 features", "Fitted, 128 features"]
    assert [line.name for line in lines] == names
    assert [y for line in lines for y in line.y] == [row["accuracy"] for row in result.rows]


def test_hebrew_runs_right_to_left_around_an_english_stretch():
    texts = ["<start>", "שלום", " לך", " big", " cat", " עולם", " טוב", "."]
    strips = [strip.Strip("elu", "elu", [strip.Token(t, text, 0) for t, text in enumerate(texts)])]
    markup = strip.buttons(strips, "query", 0)
    assert 'role="toolbar" dir="rtl"' in markup
    assert re.sub("<.*?>", "", re.findall('<span dir="ltr">(.*?)</span>', markup)[-1]) == " big cat"
    left = strip.picture(strips, 0).data[0].base
    assert sorted(range(8), key=lambda t: -left[t]) == [0, 1, 2, 4, 3, 5, 6, 7]


def test_a_quoted_word_cannot_reorder_its_sentence():
    assert (words.quoted("cat"), words.quoted("قطة 1")) == ("“cat”", "“\u2068قطة 1\u2069”")
    result = run("facts", text="חתול: פלפל\nכלב: רקס", dim=2)
    assert not re.search("“[א-ת]", card(result, "leaks").chart.takeaway)
