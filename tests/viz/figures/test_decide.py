from dataclasses import replace

import pytest

import linlens
from linlens.viz import figures


@pytest.fixture(scope="module")
def llama():
    return linlens.run("decide", device="cpu", context=2**22)


def test_every_number_in_the_table_says_its_basis(llama):
    chart = figures.card(llama, "verdict").chart
    assert chart.html.count('class="basis') == sum(row["basis"] is not None for row in llama.rows)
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
