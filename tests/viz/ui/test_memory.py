import pytest
from playwright.sync_api import expect

from linlens.core.runs import recorded

pytestmark = pytest.mark.browser


def curve(panel, figure, mechanism):
    return next(t["y"] for t in panel.traces(figure) if t.get("meta", {}).get("mechanism") == mechanism)


def test_the_gate_moves_what_is_kept(app):
    panel = app.open("Memory").panel("forgets")
    band = 5  # ages 64 to 127
    assert curve(panel, "age", "gated")[band] == pytest.approx(0.15, abs=0.06)
    panel.set("gamma", 0.995)
    assert curve(panel, "age", "gated")[band] == pytest.approx(0.69, abs=0.06)
    assert panel.provenance("age").startswith("Live")


def test_a_failed_read_shows_what_came_back_and_what_leaked(app):
    panel = app.open("Memory").panel("facts")
    panel.set("text", "\n".join(f"<b>key {i}</b>: value {i}" for i in range(20))).run().set("dim", 8)
    assert panel.config["dim"] == 8
    row = panel.card("reads").locator("tbody tr:has(td:last-child .wrong)").nth(2)
    key, value = row.locator("th").inner_text().split(": ")
    returned = row.locator("button").last.inner_text().removeprefix("✗ ")
    with panel.updating():
        row.locator("button").last.click()
    assert key.startswith("<b>key") and returned != value
    assert panel.takeaway("leaks").startswith(
        f"Asked for “{key}”, the delta rule returned “{returned}”, not “{value}”"
    )
    assert row.locator("button").last.get_attribute("aria-pressed") == "true"
    pushes = panel.traces("leaks")[0]["x"]
    assert len(pushes) == 10 and sum(pushes) > 0

    app.page.keyboard.press("ArrowLeft")
    with panel.updating():
        app.page.keyboard.press("Enter")
    assert f"“{key}”, linear attention (identity)" in panel.takeaway("leaks")


def test_scrubbing_shows_the_state_at_that_moment(app):
    panel = app.open("Memory").panel("facts")
    full = panel.traces("state")[0]["z"]
    panel.card("state").get_by_role("slider").press("Home")
    panel.plot("state").get_by_text("effective rank 1.0, 100% recalled").first.wait_for()
    assert panel.traces("state")[0]["z"] != full


def test_an_upload_is_read_and_a_bad_line_keeps_the_result(app, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_bytes("My list;\r\n;\r\npin;1234\r\ndoor;Zoë\r\npin;9876\r\n".encode("utf-8-sig"))
    panel = app.open("Memory").panel("facts")
    panel.set("text", "a: 1\nb: 2\nc").run()
    assert "Line 3" in panel.message and "32 against" in panel.takeaway("reads")
    panel.set("file", path)
    expect(panel.root.locator(".ll-reading")).to_contain_text("From mine.csv: “pin” → “1234”; “door” → “Zoë”")
    assert "pin: 9876 replaces line 3" in " ".join(panel.card("reads").inner_text().split())
    with panel.updating():
        panel.card("reads").locator("tbody button").first.click()
    assert panel.takeaway("leaks").startswith("Asked for “door”, softmax")
    with panel.updating():
        panel.control("file").get_by_role("button", name="Clear").click()
    assert panel.config["file"] == "mine.csv" and "Line 3" in panel.message  # the box is read again


def test_a_model_trains_in_the_page(app):
    panel = app.open("Memory").panel("train")
    panel.set("steps", 60).set("mechanism", "Softmax").run()
    losses = curve(panel, "loss", "softmax")
    assert len(losses) == 60 and losses[-1] < losses[0] / 2
    assert "trained" in panel.provenance("recall")
    bars, marks = panel.traces("runs")
    sweep = {
        row["mechanism"]: row["accuracy"]
        for row in recorded.load("sweep").rows
        if (row["dim"], row["task"]) == (16, "plain")
    }
    assert len(bars["x"]) == 2 and marks["x"] == [sweep["selective"], sweep["softmax"]]


def test_a_model_learns_parity_in_the_page(app):
    assert app.open("Memory").panel("tracking").figures == ["tracking", "tracking-cups"]
    panel = app.panel("train").set("mechanism", "DeltaNet").set("task", "parity").set("max_beta", 1)
    config = panel.set("steps", 5).run().config
    assert (config["max_beta"], config["length"], config["pairs"]) == (1, 32, None)
    assert panel.takeaway("tracking").startswith("This model does not keep track of parity")


def test_the_table_of_facts_fits_a_laptop(app):
    table = app.open("Memory", width=1280, height=800).panel("facts").card("reads").locator(".facts")
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")


def test_beta_is_a_control_that_each_recording_sets_and_each_figure_prints(app):
    pairs = app.open("Memory").panel("fits")
    for label, beta in (("β = 0.1", "0.1"), ("β = 1", "1")):
        assert f"{label} " in pairs.example(label).provenance("pairs")
        expect(pairs.control("beta").locator("input[type=number]")).to_have_value(beta)
    update = app.panel("forgets", "A few updates")
    assert "The delta rule does best at changing" in update.takeaway("update")
    assert "Nothing here is good at changing" in update.set("beta", 0.05).takeaway("update")


def test_facts_in_a_twins_prompt(app):
    panel = app.open("Memory").panel("facts").example("In the twins")
    assert panel.figures == ["count", "position", "answers"] and "Recorded" in panel.provenance("count")
    panel.set("text", "cat: Pepper\ndog: Rufus\nowl: <b>Milo").set("model", "Twin: Hybrid").set(
        "reads", 3
    ).run()
    assert panel.takeaway("count").startswith("From the longest list drawn, the hybrid recalls")
    assert "owl: <b>Milo" in panel.card("answers").inner_text()


def test_a_probe_has_its_own_controls_and_is_found_as_it_was_left(app):
    panel = app.open("Memory").panel("forgets", "Overwritten keys").set("writes", [1, 2])
    assert curve(panel, "overwrite", "delta") and not panel.root.locator("#forgets--filler").is_visible()
    app.panel("forgets", "A needle").set("lengths", [64])
    assert panel.state == "stale" and panel.provenance("needle").startswith("Recorded")
    assert panel.run().config["lengths"] == [64] and not panel.root.locator("#forgets--pairs").is_visible()
    assert app.panel("forgets", "Overwritten keys").config["writes"] == [1, 2]
    expect(panel.control("writes").locator("textarea")).to_have_value("1, 2")
