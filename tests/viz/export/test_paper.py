"""A user's labels, and figures for a paper."""

import pytest
from pypdf import PdfReader, mult

from linlens.cli import main
from linlens.core.runs import recorded
from linlens.viz.export import paper, plots
from linlens.viz.export.slide import Style


def drawn(recording, figure, style, only=(), **labels):
    return plots.of_one(recorded.load(recording), plots.Asked(figure, only, (), labels), style, False)[0]


def test_a_label_renames_one_mechanism_stays_text_and_keeps_its_line_on_a_slide():
    card = drawn("sweep", "trained", Style(), ["all"], softmax="<b>$x$")
    names = {trace.name for trace in card.chart.figure.data}
    assert {"&lt;b&gt;&#36;x&#36;", "Softmax, recency bias"} <= names and "Softmax" not in names
    assert "“<b>$x$”" in card.chart.takeaway
    assert {row["label"] for row in card.rows if row["mechanism"] == "softmax"} == {"<b>$x$"}
    slide = drawn("sweep", "trained", Style(slide=True), relu="Ours").chart.figure
    assert "Ours" in [trace.name for trace in slide.data]
    bars = drawn("evaluate", "gap", Style(), elu="Ours").chart.figure
    assert {"Ours", "Token gate, elu+1"} <= set(bars.layout.yaxis.ticktext)


def test_lines_differ_without_colour_and_the_foot_says_what_the_band_is():
    plot = paper.column(drawn("sweep", "trained", Style(paper=True)))
    lines = [trace for trace in plot["data"] if "mechanism" in trace.get("meta", {})]
    assert (
        len({x["line"]["dash"] for x in lines}) == len({x["marker"]["symbol"] for x in lines}) == len(lines)
    )
    foot = plot["layout"]["annotations"][-1]["text"].replace("<br>", " ")
    assert "mean of 3 seeds" in foot and "worst seed to the best" in foot and foot.endswith("seed 0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sweep --paper --slide --out a.pdf", "takes no --slide"),
        ("sweep --paper --out a.html", "needs --out with a .pdf"),
        ("facts --paper --figure reads --out a.pdf", "not 'reads'; it can draw leaks"),
        ("sweep --labels elu=a --out a.json", "with no labels"),
    ],
)
def test_flags_that_would_mean_nothing_are_refused(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["plot", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.browser
def test_the_pdf_is_a_column_wide_with_embedded_type_of_8_points_at_most_and_no_headline(tmp_path):
    flags = ["--figure", "trained", "--only", "softmax", "gla", "delta", "--labels", "gla=Our <b>rule"]
    assert main(["plot", "sweep", "sweep_layers", *flags, "--paper", "--out", str(tmp_path / "a.pdf")]) == 0
    (page,) = PdfReader(tmp_path / "a.pdf").pages
    assert float(page.mediabox.width) == pytest.approx(238, abs=0.5) and not page.images
    sizes = {}

    def measure(text, cm, tm, font, size):
        if text.strip():
            sizes[" ".join(text.split())] = size * max(map(abs, mult(tm, cm)[:2]))
            assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]

    text = " ".join(page.extract_text(visitor_text=measure).split())
    assert "Our <b>rule" in text and "?" not in text and "lies above" not in text
    assert sorted({round(size, 1) for size in sizes.values()}) == [5.5, 7, 8]
