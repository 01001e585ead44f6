import csv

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


def press(page, name):
    page.wait_for_load_state()  # until its script has run, a page is not listening
    page.get_by_role("button", name=name).click()


def drop(page, name, content):
    files = page.evaluate_handle(
        "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }",
        [name, content],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": files})


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.suggested_filename, list(csv.DictReader(download.value.path().read_text().splitlines()))


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.fixture
def job(server):
    return server.run(dataset=server.upload("log.csv", LOG)["id"], gamma=0.5, columns=COLUMNS)


@pytest.fixture(scope="package")
def browser():
    """The headless shell opens a page with a fraction of the full browser's work."""
    program = tool("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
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
