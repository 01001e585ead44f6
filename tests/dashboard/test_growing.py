"""A dataset that comes in parts and grows, and a fit that goes shard by shard, in a browser."""

from playwright.sync_api import expect

from kbb.report import Headway
from service.context import Context
from service.jobs.tables import JobRow
from service.settings import Settings
from service.worker.attempt import Attempt, Backlog
from tests.dashboard.conftest import assert_fits_a_phone, press
from tests.jobs.helpers import quick, submit


def part(first, reward):
    """Twenty episodes of one step."""
    rows = "".join(f"{episode},1,A,{reward},true\n" for episode in range(first, first + 20))
    content = f"episode,step,state,reward,terminal\n{rows}"
    return {"name": f"from-{first}.csv", "mimeType": "text/csv", "buffer": content.encode()}


def choose(page, *files):
    page.wait_for_load_state()
    page.set_input_files("[type=file]", files)


def test_rows_are_added_and_the_question_is_asked_again(open_page, server):
    page = open_page(server)
    choose(page, part(0, 1), part(20, 1))
    expect(page.locator(".heading")).to_contain_text("40 rows")
    choose(page, part(40, 1))
    expect(page.locator(".heading")).to_contain_text("60 rows")
    press(page, "Estimate the value")
    expect(page.locator("#value .big")).to_have_text("1")

    before = server.call("GET", "/datasets")
    choose(page, part(60, ""))
    expect(page.get_by_role("alert")).to_contain_text("has no 'reward'")
    assert server.call("GET", "/datasets") == before

    choose(page, part(60, 9))
    expect(page.locator("#moved")).to_contain_text("outside the earlier interval")
    expect(page.locator("#moved td:nth-child(2)")).to_have_text(["60", "80"])
    assert [float(text) for text in page.locator("#moved b").all_inner_texts()] == [1, 3]
    assert_fits_a_phone(page)
    page.get_by_role("link", name="The earlier run").click()
    expect(page.locator("#value .big")).to_have_text("1")


def test_a_sharded_fit_shows_how_far_it_has_come(open_page, api):
    """The test stands in for the worker, so that no stage goes by unseen."""
    job, context = submit(api, quick(api))["id"], Context(Settings(**api.settings))
    page = open_page(api)
    page.goto(f"{api.url}/jobs/{job}")
    attempt, backlog = Attempt(context, job, 1, "this test"), Backlog()
    assert isinstance(attempt.claim(), JobRow)
    for stage, done, total, words in [
        ("grouping", 5000, 48_000, "Grouping: 5,000 of 48,000 rows"),
        ("fitting", 3, 12, "Fitting: 3 of 12 shards"),
    ]:
        backlog.add(Headway(stage=stage, done=done, total=total))
        attempt.record(backlog)
        expect(page.locator("[data-live] h2")).to_have_text(words)
        assert page.get_by_role("progressbar").evaluate("bar => bar.position") == done / total
    press(page, "Cancel")
    expect(page.locator(".status")).to_have_text("Cancelled")
    expect(page.get_by_role("progressbar")).to_have_count(0)
