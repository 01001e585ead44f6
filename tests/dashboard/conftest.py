import pytest
from playwright.sync_api import expect, sync_playwright

from service.keys.keyring import make_ticket
from tests.tools import tool

PATIENCE_MS = 45_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

MARKUP = """<img src=x onerror="alert('x')"> & `$HOME`"""
QUOTED = '"' + MARKUP.replace('"', '""') + '"'

# At gamma 0.5 an episode is worth 2, and 5 to those who take `bold` first.
LOG = f"who,{QUOTED},move,earned,over,plan\n" + "".join(
    f"{who},<b>A</b>,{move},{earned},no,bold\n{who},B,safe,2,yes,safe\n"
    for who, (move, earned) in enumerate([("safe", -2), ("bold", 4)] * 100)
)
COLUMNS = {"state": [MARKUP], "reward": "earned", "episode": "who", "terminal": "over", "action": "move"}


@pytest.fixture(scope="module")
def browser():
    program = tool("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser):
    """Opens a server's dashboard by its link. Afterwards, no script may have failed, been blocked or been injected."""
    troubles = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)

        def sign_in(server):
            page = context.new_page()
            page.on("pageerror", lambda error: troubles.append(error.message))
            page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(server.url) or troubles.append(sent.url))
            page.on("request", lambda sent: sent.url.endswith("/x") and troubles.append("markup was run"))
            page.goto(f"{server.url}/sign-in?ticket={make_ticket(server.token, 60)}")
            return page

        yield sign_in
    assert troubles == []
