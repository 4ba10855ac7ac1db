import pytest
from playwright.sync_api import sync_playwright

from tests.viz.ui.driver import App, Server, launch


@pytest.fixture(scope="session")
def server():
    with Server("--plugin", "examples/plugin.py") as running:
        yield running


# Not for the session: while Playwright runs, its event loop keeps other tests from starting their own.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def visitor(browser, server):
    """One for a module, so that its tests find the page's scripts in the browser's cache."""
    return App(browser, server.url)


@pytest.fixture
def app(visitor):
    yield visitor
    assert visitor.start_afresh() == []


@pytest.fixture(scope="module")
def opened(browser, server, request):
    visitor = App(browser, server.url)
    yield visitor.open(request.module.TAB)
    visitor.context.close()


@pytest.fixture
def tab(opened):
    """The module's `TAB`, loaded once, since that takes seconds. A test sets all that it depends on."""
    yield opened
    errors, opened.errors[:] = list(opened.errors), []
    assert errors == []
