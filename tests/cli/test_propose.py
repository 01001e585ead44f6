import json
import shlex
from pathlib import Path

import pytest

import kbb as library

# Of 40 customers who pay 10 a month, half leave after one month and the others are still there after three.
CUSTOMERS = "customer_id;months;fee;plan, as sold;active\n" + "".join(
    f"c{who};{1 if who % 2 else 3};10;{'basic' if who % 4 < 2 else 'plus'};{'no' if who % 2 else 'yes'}\n"
    for who in range(40)
)


def test_the_printed_command_asks_what_python_and_the_api_propose(kbb, server):
    Path("my customers.csv").write_text(CUSTOMERS)
    command = kbb("propose 'my customers.csv' --read delimiter=;").stdout
    assert shlex.split(command)[-2:] == ["--read", "delimiter=;"]
    answer = json.loads(kbb(f"{command.removeprefix('kbb')} --horizon 2 --json").stdout)
    assert answer["state"] == ["plan, as sold", "months"]
    assert answer["policy_value"]["estimate"] == pytest.approx(10 + 5 / 1.1 ** (1 / 12))

    guess = library.propose("my customers.csv")
    model = library.evaluate("my customers.csv", horizon=2, **guess)
    assert model.policy_value.estimate == pytest.approx(answer["policy_value"]["estimate"])

    path = f"/datasets/{server.upload('customers.csv', CUSTOMERS)['id']}/proposal"
    served = server.call("GET", path)
    assert {name: (served | served["columns"])[name] for name in guess} == guess
    assert server.call("GET", path, params={"layout": "events"})["columns"]["layout"] == "events"


def test_a_table_that_shows_no_layout_is_given_one(kbb):
    Path("trial.csv").write_text("week,arrest,age\n20,1,27\n52,0,18\n52,0,31\n")
    assert "--layout" in kbb("propose trial.csv", code=1).stderr
    assert "--length week" in kbb("propose trial.csv --layout spells").stdout


def test_a_refusal_names_the_flag(either):
    assert "Set --state to" in either("evaluate log.csv --gamma 0.5", code=1).stderr
