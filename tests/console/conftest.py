import pytest

from tests.console.browsing import CHROMIUM, Console, chromium


@pytest.fixture
def console(repo, agent):
    with Console("--no-open") as console:
        yield console


# For one module only: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, console):
    """Fails the test on a script's error, a breach of the content security policy, or a request elsewhere."""
    page = browser.new_page(viewport={"width": 1360, "height": 860})
    faults = []

    def note_error(message):
        if message.type == "error" and "status of 400" not in message.text:
            faults.append(message.text)

    def note_request_elsewhere(request):
        if not request.url.startswith((console.origin, "file:")):
            faults.append(request.url)

    page.on("console", note_error)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", note_request_elsewhere)
    yield page
    page.close()
    assert not faults
