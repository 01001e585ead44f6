"""Policies built, explained and compared in a browser. At gamma 0.5, `bold` first is worth 5, `safe` -1, the log 2."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import MARKUP, assert_fits_a_phone, downloaded, drop, press


def run_of(server, job, policy):
    return server.run(**job["request"] | {"policy": policy})


def test_rules_are_built_from_the_table_and_compared_with_alternatives(open_page, server, job):
    page = open_page(server)
    page.goto(f"{server.url}/datasets/{job['request']['dataset']}?like={job['id']}")
    page.get_by_label("Rules of my own").check()
    page.select_option("[name=rule_column]", label=MARKUP)
    page.get_by_label("The value", exact=True).select_option("<b>A</b>")
    page.get_by_label("Then", exact=True).select_option(label="then bold")
    page.select_option("[name=otherwise]", "safe")
    page.get_by_label("always safe").check()
    assert_fits_a_phone(page)
    press(page, "Estimate the value")

    expect(page.locator("#value .big")).to_have_text("5")
    expect(page.locator(".rules li")).to_have_text([f"If {MARKUP} is <b>A</b>bold", "Otherwisesafe"])
    against_safe = page.locator("#comparisons tr", has_text="the rules").filter(has_text="always “safe”")
    expect(against_safe.locator("td b")).to_have_text(["+6", "Better"])
    assert_fits_a_phone(page)


def test_a_best_policy_is_drawn_and_turned_into_rules(open_page, server):
    """Selling earns x, and holding 0.5."""
    rows = [(n / 400, *(("sell", n / 400) if n % 2 else ("hold", 0.5)), True) for n in range(400)]
    log = "x,action,reward,terminal\n" + "\n".join(",".join(map(str, row)) for row in rows)
    asked = {"gamma": 0, "columns": {"state": ["x"]}, "policy": {"kind": "optimal"}}
    model = server.run(dataset=server.upload("log.csv", log)["id"], **asked)["model"]
    page = open_page(server)
    page.goto(f"{server.url}/models/{model}")
    expect(page.locator("#policy polyline")).to_have_count(2)
    page.select_option("[name=depth]", "1")
    press(page, "Find simple rules")
    expect(page.locator(".rules b")).to_have_text(["hold", "sell"])
    shares = page.locator("#policy .bars dd:not(:has(svg))").all_inner_texts()
    assert [float(share.rstrip("%")) for share in shares] == pytest.approx([50, 50], abs=5)


def test_runs_are_compared_by_their_difference(open_page, server, job):
    best, safe = run_of(server, job, {"kind": "optimal"}), run_of(server, job, {"kind": "constant", "action": "safe"})
    page = open_page(server)
    page.goto(f"{server.url}/models/{best['model']}")
    expect(page.locator("#policy td b")).to_have_text(["bold", "safe"])
    lift = page.locator("#lift p").all_inner_texts()[:2]

    page.goto(f"{server.url}/jobs/compare?job={best['id']}&job={job['id']}")
    expect(page.locator("#differences p")).to_contain_text([*lift, "Better"])
    assert float(lift[0]) == pytest.approx(3)

    page.goto(f"{server.url}/jobs/compare?job={best['id']}&job={safe['id']}")
    expect(page.locator("#differences p")).to_contain_text(["-6", "Worse"])
    press(page, "Compare them in one fit")
    expect(page.locator("#comparisons .verdict")).to_contain_text("Best: the best policy found")


def test_a_trial_without_ids_is_read_by_hand_and_its_rows_come_back_with_their_values(open_page, server):
    """Those with aid are all still there after two weeks, and the others leave in the first."""
    rows = "".join(f"{1 + n % 2},{1 - n % 2},{n % 2},site {n // 2 % 2}\n" for n in range(12))
    page = open_page(server)
    drop(page, "trial.csv", f"week,arrest,aid,site\n{rows}")
    expect(page.locator("#fields")).to_contain_text("Nothing is proposed")
    page.wait_for_load_state()
    page.select_option("[name=layout]", "spells")
    expect(page.get_by_role("alert")).to_contain_text("Set “What marks an ending?”")
    expect(page.get_by_role("alert")).not_to_contain_text("The columns are")
    page.select_option("[name=terminal]", label="arrest")
    page.locator(".field:has([name=state])").get_by_label("aid").check()
    page.get_by_text("More roles").click()
    page.select_option("[name=action]", label="aid")
    page.get_by_label("Always the same action").check()
    page.select_option("select[name=policy_action]", "1")
    page.fill("[name=horizon]", "2")
    page.fill("[name=yearly]", "0")
    press(page, "Leave out aid")
    expect(page.locator(".reading")).to_contain_text("depends on site.")
    press(page, "Estimate the value")

    expect(page.locator("#lift")).to_be_visible()
    assert [float(text) for text in page.locator(".answer .big").all_inner_texts()] == [2, 0.5]
    values = downloaded(page, "Download current values")[1]
    assert [(row["row"], row["site"], row["week"]) for row in values[:2]] == [
        ("2", "site 0", "2"),
        ("4", "site 1", "2"),
    ]
