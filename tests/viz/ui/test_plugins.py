"""A registered mechanism in the page."""

import pytest
from playwright.sync_api import expect

from linlens.viz.figures import theme
from tests.viz.ui.driver import App, Server

pytestmark = pytest.mark.browser


def test_a_plugin_is_picked_and_drawn_in_its_colour_and_its_result_opens_without_it(browser, app, tmp_path):
    with Server("--plugin", "examples/plugin.py") as own:
        student = App(browser, own.url)
        weights = student.open().panel("weights")
        with weights.updating():
            student.pick("softplus")
        bar = weights.traces("row")[-1]
        assert (bar["name"], bar["marker"]["color"]) == ("Linear, softplus", theme.look("softplus").colour)
        saved = weights.download("row", "json", tmp_path)
        student.context.close()
        assert student.errors == []

    app.open().page.get_by_label("A saved result").set_input_files(saved)
    expect(app.page.locator("#panel-weights [data-origin=opened]").first).to_be_visible()
    assert app.panel("weights").traces("row")[-1] == bar | {"name": "softplus"}
