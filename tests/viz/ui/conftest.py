import asyncio
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from linlens.viz.ui.host import Host
from linlens.viz.ui.page import Page
from tests.viz.ui.driver import App, Server, launch


@pytest.fixture(scope="session")
def page():
    return Page(Host())


@pytest.fixture(scope="session")
def server():
    with Server("--plugin", "examples/plugin.py") as running:
        yield running


@contextmanager
def running(loop):
    """Playwright leaves its event loop marked as running, which keeps other tests from starting their own."""
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def chromium(server):
    """One browser and one visitor for all tests, since the page takes seconds to load."""
    with running(None):
        playwright = sync_playwright().start()
        loop, visitor = asyncio.get_running_loop(), App(launch(playwright), server.url)
    yield loop, visitor
    with running(loop):
        visitor.context.browser.close()
        playwright.stop()


@pytest.fixture
def app(chromium):
    loop, visitor = chromium
    with running(loop):
        yield visitor
        assert visitor.tidy() == []


@pytest.fixture
def other(app):
    """A second visitor, with a blank page."""
    visitor = App(app.context.browser, app.url)
    yield visitor
    visitor.context.close()
    assert visitor.errors == []


@pytest.fixture
def blank(app):
    """Another page of the same visitor, which finds the scripts in the browser's cache."""
    return app.context.new_page()


@pytest.fixture
def offline(other):
    """A page for exported files."""
    other.context.set_offline(True)
    return other.page
