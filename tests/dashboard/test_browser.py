"""The dashboard as someone who has never read the API uses it."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import COLUMNS, LOG, MARKUP, assert_fits_a_phone, drop, press
from tests.tools import environment, tool


def test_from_a_dropped_file_to_a_prediction(open_page, server):
    page = open_page(server)
    drop(page, "<i>log<i>.csv", LOG)
    expect(page.locator("h1")).to_have_text("<i>log<i>.csv")
    expect(page.locator("th").nth(1)).to_contain_text(MARKUP)
    expect(page.locator("#fields")).to_contain_text("Nothing is proposed")
    expect(page.locator("#check")).to_contain_text("Tick the columns")

    page.get_by_role("checkbox", name=MARKUP).first.check()
    expect(page.locator("#check")).to_contain_text("Choose the column of what was earned")
    for role in ("reward", "episode", "terminal", "action"):
        page.select_option(f"[name={role}]", label=COLUMNS[role])
    page.get_by_label("Always the same action").check()
    page.fill("[name=gamma]", "0.5")
    expect(page.locator("[name=policy_action] option")).to_have_text(["Choose…", "bold", "safe"])
    press(page, "Estimate the value")
    expect(page.locator("#check")).to_contain_text("Choose the action")

    page.get_by_label("A policy in a column").check()
    page.select_option("[name=policy_column]", label="plan")
    expect(page.locator("#check .facts")).to_contain_text("400")
    assert_fits_a_phone(page)
    press(page, "Estimate the value")

    expect(page.locator("#lift")).to_contain_text("It earns more")
    assert [float(text) for text in page.locator(".answer .big").all_inner_texts()] == [5, 3]
    page.get_by_label(MARKUP).first.select_option("B")
    page.locator("[name=cell]").last.select_option("safe")
    expect(page.locator("#prediction output")).to_have_text("2")
    assert_fits_a_phone(page)

    tool("curl")
    call = page.locator("#prediction pre").text_content()
    answer = subprocess.check_output(["sh", "-c", call], env=environment(KBB_TOKEN=server.token))
    assert json.loads(answer)["values"] == pytest.approx([2])


def test_a_slow_refusal_gives_way_to_the_corrected_question(open_page, server):
    page = open_page(server)
    dataset = server.upload("log.csv", "state,action,reward,terminal\n" + "A,go,1,true\n" * 40)["id"]
    page.goto(f"{server.url}/datasets/{dataset}")
    page.get_by_label("Always the same action").check()
    expect(page.locator("#check")).to_contain_text("Choose the action")

    held = []
    page.route("**/jobs", lambda route: held.append(route), times=1)
    press(page, "Estimate the value")
    page.get_by_label("What we did").check()
    expect(page.locator("#check .facts")).to_contain_text("40")
    press(page, "Estimate the value")
    held[0].continue_()
    expect(page.locator("#value .big")).to_have_text("1")


def test_the_example_needs_two_clicks(open_page, server):
    page = open_page(server)
    press(page, "Try the example")
    press(page, "Estimate the value")
    expect(page.locator("#trust")).to_contain_text("The fit converged")
    expect(page.locator("#calibration circle").first).to_be_visible()
    expect(page.locator("#importance dt").first).to_have_text("plan")
    page.wait_for_load_state()
    page.select_option("#column", "engagement")
    expect(page.get_by_role("img", name="Mean value against engagement")).to_be_visible()

    page.get_by_label("engagement", exact=True).fill("50")
    page.keyboard.press("Enter")
    expect(page.locator("#prediction")).to_contain_text("a guess")


def test_a_refused_file_can_be_read_another_way(open_page, server):
    page = open_page(server)
    ragged = b"state,reward\n" + b"A,1\n" * 20 + b"Total,20,of,20\n"
    page.set_input_files("[name=file]", {"name": "log.csv", "mimeType": "text/csv", "buffer": ragged})
    expect(page.get_by_role("alert")).to_contain_text("22")
    page.get_by_text("How to read the file").click()
    page.fill("[name=footer_rows]", "1")
    page.locator("details").get_by_role("button", name="Upload").click()
    expect(page.locator(".heading")).to_contain_text("20 rows")


def test_a_job_is_watched_live_and_cancelled(open_page, server):
    page = open_page(server)
    mdp = server.call("POST", "/mdps", json={"kind": "lqr"})["id"]
    options = {"textbook": True, "rounds": 1000, "samples": 20_000}
    job = server.call("POST", "/jobs", json={"mdp": mdp, "gamma": 0.99, "method": "fvi", "options": options})
    try:
        page.goto(f"{server.url}/jobs/{job['id']}")
        expect(page.get_by_role("img", name="True error against Iteration")).to_be_visible()
        progress = page.locator("[data-live] h2")
        expect(progress).not_to_have_text(progress.inner_text())
        page.context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(page.locator(".status")).to_be_hidden()
        page.context.set_offline(False)
        expect(page.locator(".status")).to_be_visible()
        press(page, "Cancel")
        expect(page.locator(".status")).to_have_text("Cancelled")
    finally:
        server.call("DELETE", f"/jobs/{job['id']}")


def test_methods_are_overlaid(open_page, server):
    job = server.run(dataset=server.upload("log.csv", LOG)["id"], gamma=0.5, columns=COLUMNS)
    page = open_page(server)
    page.locator(f"a[href='/jobs/{job['id']}']").click()
    press(page, "Compare methods")
    expect(page.locator(".rows .figure b")).to_have_count(3)
    expect(page.locator(".rows a")).to_contain_text(["KBB", "FVI", "BRM"])
    expect(page.locator(".chart").first.locator("polyline")).to_have_count(3)
    expect(page.locator("#differences .verdict")).to_have_count(2)
    assert_fits_a_phone(page)

    compared = set(re.findall(r"job_\w+", page.url))
    page.locator(".rows a").nth(1).click()
    press(page, "Compare methods")
    page.wait_for_url("**/compare?*")
    assert set(re.findall(r"job_\w+", page.url)) == compared

    page.goto(server.url)
    for box in page.get_by_label("Compare").all()[:2]:
        box.check()
    press(page, "Compare ticked")
    expect(page.locator(".rows a")).to_contain_text(["BRM", "FVI"])
