import json

import pytest
from PIL import Image

import linlens
from linlens.core.runs import recorded
from linlens.viz.export import documents
from linlens.viz.export.slide import Style
from linlens.viz.figures import card

pytestmark = pytest.mark.browser


def cell(panel, mechanism, heading):
    row = panel.card("verdict").locator("tbody tr", has_text=mechanism).last
    return " ".join(row.locator(f'[data-heading="{heading}"]').inner_text().split())


def test_a_preset_and_then_a_budget(app):
    panel = app.open("Decide").panel("size").example("One mechanism in every layer")
    assert "cache of 16 GiB is over the budget of 8 GiB" in panel.takeaway("verdict")
    panel.example("GPT-2")
    assert "cache of 36 MiB fits" in panel.takeaway("verdict")
    assert cell(panel, "Delta rule", "Cache and state") == "2.25 MiB calculated"
    panel.set("budget", 0.01).run()
    assert "fills the budget at 291 tokens." in panel.takeaway("memory")

    panel.set("kv_heads", 5).run()
    assert "multiple of “Key-value heads”" in panel.message
    assert panel.config["kv_heads"] == 12


def test_an_uploaded_run_at_the_same_shape_is_measured(app):
    row = recorded.load("throughput").rows[0]
    panel = app.open("Decide").panel("size").example("One mechanism in every layer")
    panel.set("batch", row["batch"]).set("heads", row["heads"]).set("kv_heads", 1).set("dim", row["dim"])
    panel.set("context", 1024).set("file", recorded.FOLDER / "throughput.json").run()
    assert cell(panel, "elu+1", "Prefill speed at this context").endswith("softmax measured")
    assert cell(panel, "Delta rule", "Prefill speed at this context") == "Not timed"


@pytest.mark.thorough
def test_another_model_on_another_gpu(app):
    panel = app.open("Decide").panel("size").set("preset", "Gemma 3").set("bandwidth", "L4,")
    assert cell(panel, "All softmax", "Cache and state") == "62 GiB over budget calculated"
    assert panel.config["bandwidth"] == 300


def test_typed_layers_then_an_upload(app, tmp_path):
    panel = app.open("Decide").panel("size")
    assert cell(panel, "Qwen3-Next", "Cache and state") == "3.07 GiB calculated"
    panel.set("preset", "Your own").set("stack", "8 full heads=32 dim=8").run()
    assert cell(panel, "Your model", "Cache and state") == "1 GiB calculated"
    link = panel.copy("memory", "link")
    (path := tmp_path / "config.json").write_text(json.dumps({"model_type": "jamba", "num_hidden_layers": 4}))
    assert "Cannot size config.json" in panel.set("config", path).message

    panel = app.open().follow(link.partition("#")[2]).panel("size")
    panel.card("verdict").get_by_text("Your model keeps 1 GiB").wait_for()
    path.write_text(json.dumps({"model_type": "mamba2", "num_hidden_layers": 4}))
    assert "any context fits" in panel.settle().set("config", path).takeaway("memory")


@pytest.mark.parametrize("recording", ["decide", "decide_model"])
def test_the_table_fits_a_plain_embed(app, blank, recording):
    blank.set_viewport_size({"width": 960, "height": 540})
    blank.goto(f"{app.url}embed/{recording}/verdict?style=plain")
    table, note = (blank.locator(part).bounding_box() for part in (".decide table", "figcaption"))
    assert table["x"] + table["width"] <= 960
    assert table["y"] + table["height"] <= note["y"] and note["y"] + note["height"] <= 540
    overflowing = "cells => cells.filter(each => each.scrollWidth > each.clientWidth).length"
    assert blank.locator(".ll-view, td, th").evaluate_all(overflowing) == 0


@pytest.mark.parametrize(
    ("rows", "least_pixels"), [(3, 18), pytest.param(6, 14, marks=pytest.mark.thorough), (8, 11)]
)
def test_a_table_fills_a_slide_in_type_that_can_be_read(app, blank, rows, least_pixels):
    names = ["elu", "delta", "gla", "gated_deltanet", "kda", "elu_gated", "identity"][: rows - 2]
    result = linlens.run("decide", mechanisms=names, dim=8, context=2**22, device="cpu")
    blank.set_viewport_size({"width": 1280, "height": 720})
    blank.goto(f"{app.url}linlens/page.js")
    blank.set_content(documents.page([card(result, "verdict")], Style(slide=True), plotly_at="plotly.js"))
    cells, note = (
        blank.locator(".annotation-text:visible"),
        blank.locator("figcaption").bounding_box(),
    )
    cells.first.wait_for()
    boxes = [each.bounding_box() for each in cells.all()]
    assert all(box["x"] + box["width"] <= 1280 and box["y"] + box["height"] <= note["y"] for box in boxes)
    assert cells.first.evaluate("cell => parseFloat(cell.style.fontSize)") >= least_pixels
    assert note["y"] + note["height"] <= 720


def test_the_tables_png_is_a_slide(app, tmp_path):
    panel = app.open("Decide").panel("size")
    assert Image.open(panel.download("verdict", "png", tmp_path)).size == (2560, 1440)
