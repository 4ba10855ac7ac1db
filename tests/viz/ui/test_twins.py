import pytest

import linlens
from linlens.core.experiments.model_options import HYBRID_MODEL
from linlens.core.runs.errors import InputError
from linlens.viz.ui.host import Host


@pytest.mark.browser
def test_own_text_then_a_token_then_the_slider(app):
    panel = app.open("Twins").panel("compare")
    assert panel.figures == ["remembers", "distance", "loss", "cost"]
    panel.set("text", "Her boat was the Heron. Then she sold the Heron at last").run()
    assert "“last”" in panel.takeaway("remembers") and "Live run" in panel.provenance("loss")
    with panel.updating():
        panel.card("loss").get_by_role("button", name="Her", exact=True).last.click()
    token = panel.config["token"]
    panel.set("distance", 320)
    assert (panel.config["token"], panel.config["distance"]) == (token, 320)
    wanted = linlens.run("compare", **panel.config).extra["twins"]
    assert panel.traces("remembers")[0]["x"] == pytest.approx(
        [r["probability"] for r in wanted if r["mechanism"] in panel.picked], rel=2e-3
    )
    panel.example("A list")
    assert panel.config["token"] is None and "“map”" in panel.takeaway("remembers")
    panel.set("text", " ").root.locator(".ll-run").click()
    assert "The text is empty" in panel.settle().message


@pytest.mark.browser
def test_a_half_life_opens_its_head_and_another_twin_has_no_gates(app):
    panel = app.open("Twins").panel("inside")
    bars = panel.traces("half_life")[0]
    longest = max(range(12), key=bars["y"].__getitem__)
    panel.click_point("half_life", x=longest, y=bars["y"][longest] / 2)
    assert (panel.config["layer"], panel.config["head"]) == divmod(longest, 3)
    panel.set("model", "Sliding window").run()
    assert panel.figures == ["tokens", "weights", "heads"] and "twins/window" in panel.provenance("tokens")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("compare", {"own": ["runs"]}, "cannot be set through a link"),
        ("sharpness", {"model": "twins/../twins/elu"}, "model must be one of"),
        ("pretrain", {}, "use the command line"),
        ("evaluate", {}, "use the command line"),
    ],
)
def test_a_visitor_reaches_no_folder_of_the_hosts(name, options, cause):
    with pytest.raises(InputError, match=cause):
        Host().admit(name, options)


def test_the_real_hybrid_states_its_download_and_waits_for_the_button(page):
    offering = [each for each in page.panels.values() if HYBRID_MODEL in each.form.choices.get("model", ())]
    assert [each.name for each in offering] == ["weights", "facts", "inside"]
    for panel in offering:
        assert panel.form.choices["model"][HYBRID_MODEL] == "Qwen3.5-0.8B: 1.8 GB download"
        rules = page.specs[panel.name]
        assert "model" not in rules["live"] or HYBRID_MODEL in rules["slow"]["model"]
