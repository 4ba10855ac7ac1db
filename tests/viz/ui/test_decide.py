import pytest

from linlens.core.runs import recorded

pytestmark = pytest.mark.browser


def cell(panel, mechanism, heading):
    row = panel.card("verdict").locator("tbody tr", has_text=mechanism).last
    return " ".join(row.locator(f'[data-heading="{heading}"]').inner_text().split())


def test_a_preset_and_then_a_budget(app):
    panel = app.open("Decide").panel("decide")
    assert "cache of 16 GiB is over the budget of 8 GiB" in panel.takeaway("verdict")
    panel.example("GPT-2")
    assert "cache of 36 MiB fits" in panel.takeaway("verdict")
    assert cell(panel, "Delta rule", "Cache or state") == "2.25 MiB calculated"
    panel.set("budget", 0.01).run()
    assert "and the budget after 291." in panel.takeaway("memory")

    panel.set("kv_heads", 5).run()
    assert "multiple of kv_heads" in panel.message
    assert panel.config["kv_heads"] == 12


def test_an_uploaded_run_at_the_same_shape_is_measured(app):
    row = recorded.load("throughput").rows[0]
    panel = app.open("Decide").panel("decide")
    panel.set("batch", row["batch"]).set("heads", row["heads"]).set("kv_heads", 1).set("dim", row["dim"])
    panel.set("context", 1024).set("file", recorded.FOLDER / "throughput.json").run()
    assert cell(panel, "elu+1", "Prefill speed at this context").endswith("softmax measured")
    assert cell(panel, "Delta rule", "Prefill speed at this context") == "Not timed"
