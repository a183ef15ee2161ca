import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.executables import require_executable

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before other tests use the ORM
def browser():
    path = require_executable("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content security policy blocks."""
    context = browser.new_context(viewport={"width": 1366, "height": 800})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    context.close()
    assert not errors
