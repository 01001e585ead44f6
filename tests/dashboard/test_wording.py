"""Numbers, refusals and questions as the pages put them. These need no server."""

import pytest

from kbb import tables
from kbb.errors import InputError
from kbb.question import Question
from kbb.report import Interval
from service.dashboard.charts import Axis, LogAxis
from service.dashboard.faults import fault_of
from service.dashboard.figures import figures, number
from service.dashboard.filling import beyond_the_form, filled
from service.dashboard.question import job_request

INFO = tables.read({"who": ["a"], "x": [0.5], "it's `odd`": ["u"], "move": ["go"], "paid": [1.0], "over": [True]}).info
ROLES = {"state": ["x", "it's `odd`"], "categorical": [], "reward": "paid", "action": "move", "episode": "who"}
RULES = [
    {"when": {"x": {"at_least": 0.1, "below": 0.3}, "it's `odd`": ["u"]}, "action": "go"},
    {"when": {"x": {"below": 2.0}}, "action": "and"},
]


def test_numbers_keep_one_notation_and_only_the_digits_that_they_deserve():
    assert figures(Interval(estimate=10_722_366_559, low=9.2e9, high=12.27e9)) == ("10.72B", "9.20B", "12.27B")
    assert figures(Interval(estimate=2.5e-7, low=1e-7, high=4e-7)) == ("2.50e-7", "1.00e-7", "4.00e-7")
    assert figures(Interval(estimate=-2.1e8, low=-8e8, high=4e8), 2e9) == ("-0.21B", "-0.80B", "0.40B")
    assert [number(value, [2e-4, 5e-5]) for value in (2e-4, 5e-5)] == ["0.0002", "0.00005"]
    assert [text for _, text in Axis("", [2019, 2021], whole=True).marks] == ["2019", "2020", "2021"]
    assert [text for _, text in Axis("", [0, 2e-4]).marks] == ["0", "0.00005", "0.0001", "0.00015", "0.0002"]
    assert [text for _, text in LogAxis("", [1e-6, 1e-3]).marks] == ["1e-6", "1e-5", "1e-4", "1e-3"]


@pytest.mark.parametrize(
    "asked",
    [
        {"policy": {"kind": "rules", "rules": RULES, "otherwise": "go"}, "options": {"horizon": 4}},
        {"policy": {"kind": "optimal", "depth": 2, "budget": {"go": 0.25}}, "goal": "minimise", "segments": ["x"]},
        {"policy": {"kind": "logged"}, "alternatives": {"always “go”": {"kind": "constant", "action": "go"}}},
        {"columns": ROLES | {"terminal": "", "terminal_states": [], "stops": "cut_offs", "reward": 1}},
        {"columns": ROLES | {"layout": "events", "action": None, "time": "x", "period": "7d"}},
    ],
)
@pytest.mark.parametrize("gamma", [0.5, 0.9, round(1.05 ** (-7 / 365.25), 10)])
def test_a_question_comes_back_from_the_form_unchanged(asked, gamma):
    question = Question.model_validate({"gamma": gamma, "columns": ROLES} | asked)
    assert job_request(filled(question, INFO.columns, "7d"), "ds", INFO).question.model_dump() == question.model_dump()
    assert beyond_the_form(question, question.columns) == []


@pytest.mark.parametrize(
    ("detail", "at", "fixes"),
    [
        ("Set `columns.episode` to 'who', or to \"\" for none.", "episode", [{"episode": "0"}, {"episode": "none"}]),
        ("Set `columns.time` and `columns.duration` to 'x'.", "time", [{"time": "1", "duration": "1"}]),
        (
            "`columns.terminal` to 'over' and `columns.terminal_values` to [false], or `columns.stops` to 'endings'.",
            "terminal",
            [{"terminal": "5", "terminal_values": "false"}, {"stops": "endings"}],
        ),
        (
            '"it\'s `odd`" leaks. To keep it, list it in `columns.confirmed`.',
            "state",
            [{"state": "2"}, {"confirmed": "2"}],
        ),
        ("Column 'paid', row 3: 'n.a' is not a number.", "reward", []),
    ],
)
def test_a_refusal_is_put_at_its_field_with_its_settings(detail, at, fixes):
    form = filled(Question.model_validate({"gamma": 0.5, "columns": ROLES}), INFO.columns)
    fault = fault_of(InputError("any", detail), form, INFO.columns)
    assert (fault.at, list(fault.fixes.values())) == (at, fixes)
    assert "columns." not in fault.text and '""' not in fault.text


def test_the_likeliest_rewards_are_offered_first():
    info = tables.read({name: [1] for name in ["who", *"abcdefg", "revenue"]} | {"plan": ["basic"]}).info
    form = filled(Question(gamma=0.5, columns={"episode": "who", "reward": "plan"}), info.columns)
    fault = fault_of(InputError("not_numbers", "`columns.reward` needs numbers."), form, info.columns)
    assert list(fault.fixes)[:3] == ["1 for each step", "revenue", "a"]
