"""From a dropped file to its question and its answer, in a browser."""

import io
import json

import pyarrow.csv
import pytest
from playwright.sync_api import expect

from kbb import examples
from tests.dashboard.conftest import assert_fits_a_phone, downloaded, drop, press

# Of 40 customers who pay 10 a month, half leave after one month and the others are still there after three.
CUSTOMERS = "customer_id,months,fee,plan,churned\n" + "".join(
    f"c{who},{1 if who % 2 else 3},10,{'basic' if who % 4 < 2 else 'plus'},{who % 2}\n" for who in range(40)
)
# At gamma 0.5, `work` earns 4 for ever, which makes 8.
SPEC = {"state": ["A", "A"], "action": ["work", "rest"], "next_state": ["A", "A"], "probability": [1, 1]}
SPEC["reward"] = [4, 1]


def test_orders_become_a_file_of_customers(open_page, server):
    orders, file = examples.orders(120), io.BytesIO()
    pyarrow.csv.write_csv(orders, file)
    page = open_page(server)
    drop(page, "orders.csv", file.getvalue().decode())
    expect(page.locator(".reading")).to_contain_text("Each row is an event of one customer, ordered by date")
    expect(page.locator(".reading")).to_contain_text("the next 12 months, discounted by 10% a year")
    press(page, "Estimate the value")

    expect(page.locator("#horizon circle")).to_have_count(12)
    expect(page.locator("#backtest")).to_contain_text("Actual")
    model = server.call("GET", f"/models/{page.url.rpartition('/')[2]}")
    assert model["gamma"] ** 12 == pytest.approx(1 / 1.1)
    assert_fits_a_phone(page)
    name, rows = downloaded(page, "Download current values")
    assert name == "orders-values.csv"
    assert sorted(int(row["customer"]) for row in rows) == sorted(set(orders["customer"].to_pylist()))

    page.get_by_role("link", name="Change the question").click()
    expect(page.locator(".reading")).to_contain_text("the next 12 months, discounted by 10% a year")
    page.get_by_text("More roles").click()
    page.fill("[name=period]", "14d")
    expect(page.locator("#check")).to_contain_text("“A step is” says otherwise")


def test_a_customer_list_is_corrected_at_the_field_and_survives_a_reload(open_page, server):
    page = open_page(server)
    drop(page, "customers.csv", CUSTOMERS)
    expect(page.locator(".reading")).to_contain_text("as long as its months. It earns fee")
    page.select_option("[name=reward]", label="plan")
    expect(page.locator(".field:has([name=reward]) + [role=alert]")).to_contain_text("“What was earned?” needs numbers")
    press(page, "1 for each step")
    page.fill("[name=horizon]", "2")
    page.fill("[name=yearly]", "0")
    page.reload()
    expect(page.locator(".reading")).to_contain_text("the next 2 months, undiscounted")
    press(page, "Estimate the value")

    expect(page.locator("#value .big")).to_have_text("1.500")
    assert {row["customer_id"] for row in downloaded(page, "Download current")[1]} == {f"c{n}" for n in range(0, 40, 2)}


def test_a_role_by_name_is_in_sight_and_a_refusal_offers_its_settings(open_page, server):
    rows = [(who, step, step % 2, 1, 1) for who in range(60) for step in range(2 + who % 6)]
    page = open_page(server)
    drop(page, "log.csv", "episode,step,state,reward,sample_weight\n" + "\n".join(str(row)[1:-1] for row in rows))
    expect(page.get_by_role("alert")).to_contain_text("Set “Last rows without a flag are” to")
    page.get_by_role("alert").get_by_role("button", name="endings", exact=True).click()
    expect(page.locator("#check .facts")).to_contain_text("Ended60")

    weight = page.locator("#fields > section > .fields [name=weight]")
    expect(weight).not_to_contain_text("Choose…")
    weight.select_option(label="No such column")
    expect(page.locator("#check pre")).to_contain_text('"weight": ""')

    page.select_option("[name=layout]", "spells")
    expect(page.get_by_label("How long has it lasted?")).to_be_visible()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("spec.json", json.dumps(SPEC | {"kind": "tabular"})),
        ("spec.csv", "\n".join(",".join(map(str, row)) for row in [SPEC, *zip(*SPEC.values(), strict=True)])),
    ],
    ids=["json", "csv"],
)
def test_a_dropped_spec_is_solved_exactly(open_page, server, name, content):
    page = open_page(server)
    drop(page, name, content)
    expect(page.locator(".heading")).to_contain_text("Read as a spec")
    page.wait_for_load_state()
    page.fill("[name=gamma]", "0.5")
    page.reload()
    expect(page.locator(".reading")).to_contain_text("at gamma 0.5")
    press(page, "Estimate the value")
    expect(page.locator("#value .big")).to_have_text("8")
    expect(page.locator("#policy td")).to_have_text(["A", "work", "8"])
    assert name not in [dataset["name"] for dataset in server.call("GET", "/datasets")["data"]]


def test_the_api_docs_upload_a_file_whole(open_page, server):
    page = open_page(server)
    page.goto(f"{server.url}/docs#/datasets/create_dataset")
    press(page, "Try it out")
    page.set_input_files("[type=file]", {"name": "a.csv", "mimeType": "text/csv", "buffer": CUSTOMERS.encode()})
    with page.expect_response("**/v1/datasets") as answer:
        press(page, "Execute")
    assert (answer.value.status, answer.value.json().get("rows")) == (201, 40)
