"""Slides: how many lines they have, tables and heatmaps as pictures, and the deck."""

import csv
import xml.etree.ElementTree as ET

import pytest
from pypdf import PdfReader, mult

import linlens
from linlens.cli import main
from linlens.core.runs import recorded
from linlens.viz import figures
from linlens.viz.export import deck, files, fitting, vector
from linlens.viz.export.slide import Style, poster, staged
from linlens.viz.figures.story import RECORDED, STAGED

SLIDE = Style(slide=True)
CROWDED = [
    name
    for name in recorded.names()
    if name.startswith(("recall", "sweep", "throughput", "eval", "comp", "facts_t"))
]


@pytest.mark.parametrize("name", CROWDED)
def test_a_slide_has_at_most_four_lines_unless_more_are_asked_for(name):
    result = recorded.load(name)
    for whole in figures.cards(result):
        drawn = fitting.fitted(result, whole.name, SLIDE)
        assert fitting.count_lines(drawn) <= 4, whole.name
        thinned = {row["mechanism"] for row in drawn.rows if "mechanism" in row} < {
            row.get("mechanism") for row in whole.rows
        }
        assert not thinned or "mechanisms that ran are drawn" in drawn.chart.note


def test_a_users_own_result_is_drawn_whole_except_on_a_slide():
    result = linlens.run("recall", dims=(4, 8), pairs=(2, 4), reads=16)
    assert [fitting.count_lines(fitting.fitted(result, "pairs", each)) for each in (Style(), SLIDE)] == [
        12,
        4,
    ]


def test_plot_takes_mechanisms_and_a_title(tmp_path, capsys):
    page, table = tmp_path / "a.html", tmp_path / "a.csv"
    assert (
        main(["plot", "recall_bytes", "--only", "taylor", "elu", "--title", "<b>Mine", "--out", str(page)])
        == 0
    )
    assert "<title>&lt;b&gt;Mine</title>" in page.read_text() and "Linear, DPFP" not in page.read_text()
    for only, count in ((["--only", "taylor,elu"], 2), (["--only", "all"], 14), ([], 14)):
        assert main(["plot", "recall_bytes", *only, "--figure", "bytes", "--out", str(table)]) == 0
        assert (
            len({row["mechanism"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())})
            == count
        )
    assert main(["plot", "recall_age", "--only", "kda"]) == 2
    assert "has no 'kda'; it has softmax, window" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "figure"), [("decide", "verdict"), ("facts", "reads"), ("facts_twins", "answers")]
)
def test_a_table_is_a_slide_with_every_cell_or_a_count_of_the_rest(name, figure):
    drawn = figures.card(recorded.load(name), figure)
    layout = poster(drawn, SLIDE)["layout"]
    text = " ".join(note["text"] for note in layout["annotations"]).replace("<br>", " ")
    assert (layout["width"], layout["height"]) == (1280, 720) and drawn.provenance[:19] in text
    assert all(cell.text in text for row in drawn.chart.table[:9] for cell in row)
    long = len(drawn.chart.table) > 10
    assert ("24 more rows" in text) == long
    assert min(note["font"]["size"] for note in staged(drawn, SLIDE)["plot"]["layout"]["annotations"]) >= 16


def test_a_small_heatmap_leaves_as_rectangles_with_its_own_values():
    result = linlens.run("sharpness", length=20)
    plot = files.drawing(figures.card(result, "weights"), "svg", SLIDE)
    cells = plot["data"][0]
    assert {trace["type"] for trace in plot["data"]} == {"bar"}
    assert cells["marker"]["color"] == [w for row in result.extra["maps"]["softmax"] for w in row]
    assert (cells["x"][-1], cells["base"][-1], plot["layout"]["yaxis"]["range"]) == (19, 18.5, [19.5, -0.5])
    large = vector.sharpened(figures.card(linlens.run("sharpness", length=128, dim=4), "weights").plot())
    assert large["data"][0]["xgap"] > 0


def test_the_deck_is_the_story_and_a_result_takes_its_steps_place():
    slides = deck.deck()
    assert slides[0].question == deck.TITLE and slides[0].step["mechanisms"] == ("softmax", "identity")
    assert [each.step for each in slides[1:] if each.step] == [each.to_dict() for each in STAGED.values()]
    drawn = [each.name for each in slides if not each.step]
    assert drawn == ["pairs", "facts", "hybrid", "tracking", "prefill", "chunks", "summary"]
    assert {each.lead for each in slides} >= {step.lead for step in RECORDED.values()}
    named = deck.deck(slides=["name", "regrouping", "sharpness", "induction"])
    assert [each.name for each in named] == ["remembers", "regrouping", "tokens", "accuracy"]
    assert max(map(fitting.count_lines, slides)) <= 4
    assert "A fixed state fills up." in [note.text for note in slides[-1].chart.figure.layout.annotations]

    own = [linlens.run("recall", probe=probe, dims=4, pairs=8, reads=16) for probe in ("pairs", "age")]
    mine = deck.deck(own)
    assert [each.name for each in mine if each.provenance.startswith("Live")] == ["pairs", "age"]
    assert [each.name for each in mine][-2:] == ["age", "summary"] and len(mine) == len(slides) + 1


@pytest.mark.parametrize(
    ("slide", "cause"),
    [("age", "a slide is RECORDING:FIGURE"), ("recall_age:x", "no figure 'x'"), ("x:age", "cannot read")],
)
def test_an_unknown_slide_is_refused(slide, cause, tmp_path, capsys):
    assert main(["deck", "--slides", slide, "--out", str(tmp_path / "a.html")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "a.html").exists()


@pytest.mark.browser
def test_chosen_slides_make_a_pdf_of_text_and_no_bitmap(tmp_path):
    linlens.run("sharpness", length=20).save(tmp_path / "own.json")
    chosen = ["decide_model:verdict", "title", f"{tmp_path / 'own.json'}:weights"]
    assert main(["deck", "--slides", *chosen, "--out", str(tmp_path / "talk.pdf")]) == 0
    pages = PdfReader(tmp_path / "talk.pdf").pages
    for page, words in zip(pages, ("6.07 GiB", "plain sum recall it", "each query put"), strict=True):
        assert words in " ".join(page.extract_text().split()) and not page.images
        assert page.mediabox.width / page.mediabox.height == pytest.approx(16 / 9, rel=0.01)
    lefts = []  # of its texts, in points. The picture fills the page, with no frame
    pages[0].extract_text(
        visitor_text=lambda text, cm, tm, *_: text.strip() and lefts.append(mult(tm, cm)[4])
    )
    assert min(lefts) == pytest.approx(30, abs=1.5)


@pytest.mark.browser
@pytest.mark.thorough
def test_a_table_makes_an_svg_of_text(tmp_path):
    assert main(["plot", "facts", "--figure", "reads", "--slide", "--out", str(tmp_path / "a.svg")]) == 0
    picture = ET.parse(tmp_path / "a.svg").getroot()
    assert "capital of Peru: Lima" in "".join(picture.itertext()) and picture.get("height") == "720"
