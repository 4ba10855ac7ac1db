"""What a visitor typed stays theirs, and the answer to what they did comes into sight."""

import signal
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from linlens.cli import main
from tests.test_stored import SHARED
from tests.viz.ui.driver import Server

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("shared", SHARED, ids=lambda each: each["panel"])
def test_a_link_and_an_embed_of_the_second_release_open(app, shared):
    panel = app.open(url=app.url + shared["link"]).panel(shared["panel"])
    expect(panel.card(shared["figure"])).to_contain_text(shared["question"])
    assert panel.state == "done" and panel.config.items() >= shared["config"].items()
    app.page.goto(app.url + shared["embed"])
    expect(app.page.locator(".ll-card")).to_contain_text(shared["question"])


def test_on_a_phone_the_answer_is_in_sight_and_the_text_in_no_request(app):
    addresses = []
    app.page.on("request", lambda sent: addresses.append(sent.url + sent.headers.get("referer", "")))
    panel = app.open(width=390, height=700).panel("start-name")
    panel.set("text", "His dog was named Milo. He called the dog named Max").run()
    expect(panel.card("remembers").locator(".ll-takeaway")).to_be_in_viewport(ratio=1)
    assert "“Max” is new" in panel.takeaway("remembers")
    app.page.wait_for_url("**/#*Milo*")
    panel.root.get_by_role("link", name="More in Twins").click()
    assert "“Max” is new" in app.panel("compare").takeaway("remembers")
    assert "named Max" in app.reload().panel("inside").config["text"]
    assert not any("Milo" in each.partition("#")[0] for each in addresses)


def test_a_clicked_read_is_explained_in_sight_and_each_download_has_its_own_name(app, tmp_path):
    panel = app.open("Memory", height=700).panel("facts")
    files = [panel.download("reads", "csv", tmp_path)]
    app.page.keyboard.press("Escape")
    with panel.updating():
        panel.card("reads").locator("button[data-set]").nth(3).click()
    expect(panel.card("leaks").locator(".ll-takeaway")).to_be_in_viewport(ratio=1)
    for text in ("a: b\nc: d", "a: b\nc: e"):
        files.append(panel.set("text", text).run().download("reads", "csv", tmp_path))
    assert len({*files, panel.download("leaks", "csv", tmp_path)}) == 4


def test_a_slider_in_the_deck_keeps_its_arrow_keys(app, tmp_path):
    assert main(["deck", "--slides", "regrouping", "summary", "--out", str(tmp_path / "deck.html")]) == 0
    app.page.goto((tmp_path / "deck.html").as_uri())
    slider = app.page.locator("input[type=range]")
    before = slider.input_value()
    slider.press("ArrowRight")
    assert slider.input_value() != before and slider.is_visible()
    slider.press("PageDown")
    expect(slider).to_be_hidden()


def test_uploads_are_removed_when_the_server_is_stopped():
    with Server() as server:
        sent = httpx.post(
            f"{server.url}gradio_api/upload", files={"files": ("a.txt", b"a: b")}, trust_env=False
        )
        upload = Path(sent.json()[0])
        assert upload.exists()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0 and not upload.exists()
