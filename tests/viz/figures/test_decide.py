from dataclasses import replace

import pytest

import linlens
from linlens.core.experiments.decide.presets import MODELS
from linlens.viz import figures


@pytest.fixture(scope="module")
def llama():
    return linlens.run("decide", device="cpu", context=2**22)


def test_every_number_in_the_table_says_its_basis(llama):
    chart = figures.card(llama, "verdict").chart
    assert chart.html.count('class="basis') == chart.html.count("<b ") == 4 * 3 + 2 * 2
    assert "calculated: extrapolated" in chart.html
    assert chart.html.count("over budget") == 1
    assert chart.takeaway.startswith("Softmax's cache of 512 GiB is over the budget of 8 GiB.")


def test_the_cache_meets_the_state_at_the_windows_length(llama):
    lines = {
        each.name: dict(zip(each.x, each.y, strict=True))
        for each in figures.card(llama, "memory").chart.figure.data
    }
    assert lines["Softmax"][129] == lines["Linear, elu+1"][129] == lines["Window of 129 tokens"][2**22]
    assert set(lines["Budget"].values()) == {8 * 2**30}


def test_an_extrapolated_point_is_drawn_open(llama):
    line = figures.card(llama, "speed").chart.figure.data[0]
    assert (line.x[-1], line.marker.symbol[-1]) == (2**22, "square-open")


def test_text_from_a_saved_run_stays_text(llama):
    rows = [row | {"detail": '"><img src=x>'} for row in llama.rows]
    assert "<img" not in figures.card(replace(llama, rows=rows), "verdict").chart.html


def test_no_winner_is_named_on_recall_at_another_context():
    result = linlens.run("decide", device="cpu", mechanisms=["identity"], pairs=64)
    verdict, recall = (figures.card(result, name).chart for name in ("verdict", "recall"))
    assert "%" not in verdict.takeaway and "Recall" not in verdict.html
    assert "Recall at this context was not measured; the twins' curves" in verdict.takeaway
    assert "these pairs stored and nothing else" in recall.takeaway and "64 pairs" in recall.note


@pytest.fixture(
    scope="module", params=[*MODELS, "4 linear heads=2 dim=8", "1 window heads=2 dim=8 window=64"]
)
def sized(request):
    model = {"preset" if request.param in MODELS else "stack": request.param}
    return linlens.run("decide", **model, dim=8, mechanisms=["elu"], batch=3, context=50_000, device="cpu")


def test_every_figure_and_its_data_state_the_shape_context_and_batch(sized, llama):
    assert [card.name for card in figures.cards(sized)] == ["verdict", "memory", "decode"]
    for result, shape in ((sized, sized.extra["model"]["stack"]), (llama, "32 layers of 32 heads")):
        context, batch = result.config["context"], result.config["batch"]
        for card in figures.cards(result):
            assert shape in card.chart.note and f"Context {context:,}, batch {batch}." in card.chart.note
            assert all(
                shape in row["shape"] and (row["context"], row["batch"]) == (context, batch)
                for row in card.rows
            )
            assert ("not measured" in card.provenance) == (result is sized)


def test_the_areas_add_up_to_the_table_and_the_line_passes_through_its_time(sized):
    rows = {row["quantity"]: row["value"] for row in sized.rows if row["mechanism"] == "model"}
    areas = [each for each in figures.card(sized, "memory").chart.figure.data if each.stackgroup]
    assert sum(each.y[each.x.index(50_000)] for each in areas) == rows["bytes"]
    line = figures.card(sized, "decode").chart.figure.data[0]
    assert line.y[line.x.index(50_000)] == rows["decode"]
