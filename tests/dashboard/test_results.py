"""A result, and the way to it, when the browser goes back, comes from elsewhere or loses the server."""

import subprocess
import sys

from playwright.sync_api import expect

from tests.dashboard.conftest import PATIENCE_MS, press
from tests.tools import environment


def test_a_state_is_tried_through_a_network_cut(open_page, server):
    names = [f"the_number_of_times_that_the_customer_did_thing_{n}" for n in range(40)]
    rows = [",".join([str(n % 2)] * 40 + [str(3e10 * (1 + n % 2)), "true"]) for n in range(40)]
    dataset = server.upload("wide.csv", "\n".join([",".join([*names, "reward", "terminal"]), *rows]))["id"]
    model = server.run(dataset=dataset, gamma=0.5, columns={"state": names})["model"]
    page = open_page(server)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{server.url}/models/{model}")
    expect(page.locator("#value .big")).to_have_text("45.00B")
    expect(page.locator("#prediction output")).to_be_visible()
    assert page.locator(".cells").evaluate("cells => cells.scrollHeight <= cells.clientHeight")

    held = []
    page.locator("#prediction summary").click()
    page.route("**/predict", lambda route: held.append(route), times=1)
    with page.expect_request("**/predict"):
        page.locator("[name=cell]").last.fill("12345")
    expect(page.locator("#prediction output")).to_be_hidden()
    page.locator("#prediction [data-copy]").click()
    held[0].continue_()
    page.wait_for_function("() => getSelection().toString().includes('12345')")
    assert "12345" in page.evaluate("navigator.clipboard.readText()")

    page.context.set_offline(True)
    press(page, "Predict")
    expect(page.locator("#prediction")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("#prediction output")).to_be_visible()

    page.select_option("#column", names[7])
    expect(page.locator("#profile")).to_contain_text(names[7])
    page.get_by_role("link", name="kbb").click()
    page.wait_for_url(f"{server.url}/")
    page.go_back()
    expect(page.locator("#profile")).to_contain_text(page.locator("#column").input_value())


def test_a_link_signs_in_from_another_site_and_a_token_returns_to_the_page(browser, server, job):
    command = [sys.executable, "-m", "service.cli", "link", "--data-dir", server.data_dir]
    link = subprocess.check_output(command, env=environment(KBB_TOKEN=server.token), text=True).strip()
    assert link.startswith(f"{server.url}/")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"data:text/html,<a href='{link}'>Open</a>")
        page.get_by_role("link").click(timeout=PATIENCE_MS)
        expect(page.locator("h1")).to_have_text("What is your policy worth?")

        context.clear_cookies()
        page.goto(f"{server.url}/models/{job['model']}", timeout=PATIENCE_MS)
        page.fill("[name=token]", server.token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Value of the logged policy")


def test_a_result_is_deleted_once_that_is_confirmed(open_page, server, job):
    page = open_page(server)
    listed = page.locator(f"a[href='/jobs/{job['id']}']")
    listed.click()
    page.wait_for_url("**/models/*")
    result = page.url
    page.once("dialog", lambda question: question.dismiss())
    press(page, "Delete")
    page.reload()
    expect(page.locator("#value")).to_be_visible()

    page.once("dialog", lambda question: question.accept())
    press(page, "Delete")
    expect(page.locator("h1")).to_have_text("What is your policy worth?")
    expect(listed).to_have_count(0)
    page.goto(result)
    expect(page.locator("h1")).to_have_text("Nothing here")
