"""From the form on a dataset's page to a job's request.

The form names a column by its position, so that no name, however odd, has to survive a browser unchanged.
"""

from __future__ import annotations

from typing import Any

from starlette.datastructures import QueryParams

from kbb.data.roles import SINGLE_ROLES
from kbb.errors import InputError
from kbb.question import Columns, Question
from service.jobs.schemas import JobRequest

NO_COLUMN = "none"  # an empty choice leaves the role to the columns' names
ONE_COLUMN = (*SINGLE_ROLES, "action")
AS_TYPED = ("layout", "period", "until", "reward_on", "terminal_row", "stops", "after_end", "order")
LISTS = ("next_state", "terminal_states", "terminal_values", "confirmed")


def job_request(form: QueryParams, dataset: str, names: list[str]) -> JobRequest:
    by_position = {str(position): name for position, name in enumerate(names)} | {NO_COLUMN: ""}

    def chosen(field: str) -> list[str]:
        try:
            return [by_position[value] for value in form.getlist(field) if value]
        except KeyError:
            raise InputError("invalid_request", f"`{field}` is not a column of this dataset.") from None

    columns: dict[str, Any] = {"state": chosen("state")}
    columns |= {role: name for role in ONE_COLUMN for name in chosen(role)}
    _require(
        columns["state"] or form.get("layout") in ("events", "spells"), "Tick the columns that the value depends on."
    )
    _require(columns.get("reward"), "Choose the column of what each step earned.")
    columns["categorical"] = [name for name in chosen("categorical") if name in columns["state"]]
    columns |= {field: form[field] for field in AS_TYPED if form.get(field)}
    columns |= {field: _listed(form[field]) for field in LISTS if form.get(field)}

    request = {field: form[field] for field in ("gamma", "method", "seed") if form.get(field)}
    policy = _policy(form, chosen("policy_column"))
    return JobRequest.model_validate({"dataset": dataset, **request, "columns": columns, "policy": policy})


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _policy(form: QueryParams, column: list[str]) -> dict[str, str]:
    kind = _require(form.get("policy"), "Choose a policy.")
    if kind == "constant":
        return {"kind": kind, "action": _require(form.get("policy_action"), "Type the action that is always taken.")}
    if kind == "columns":
        return {"kind": kind, "action": _require(column, "Choose the column that holds your policy.")[0]}
    return {"kind": kind}


def _require(answer: Any, prompt: str) -> Any:
    """A form that is not filled in yet gets a prompt in its own words, where the API would name a field."""
    if not answer:
        raise InputError("unanswered", prompt)
    return answer


def beyond_the_form(question: Question, suggested: Columns) -> list[str]:
    """The parts of an earlier question that the form has no field for, and that asking again would lose."""
    columns = question.columns
    parts = {
        "`options`": question.options.model_dump(exclude_defaults=True),
        "a wide layout": columns.layout == "wide",
        "a number as the reward": isinstance(columns.reward, float),
        "`columns.allowed`": columns.allowed,
        "`columns.continuous_action`": columns.continuous_action,
        "a vector of actions": isinstance(columns.action, list) and columns.action not in ([], suggested.action),
    }
    return [name for name, is_set in parts.items() if is_set]


def request_body(request: JobRequest) -> dict[str, Any]:
    """The request as one would type it: the source first, and no defaults."""
    body = request.model_dump(mode="json", exclude_defaults=True)
    if request.policy:
        body["policy"] = request.policy.model_dump(mode="json", exclude_none=True)
    source = {field: body.pop(field) for field in ("dataset", "mdp") if field in body}
    return source | {field: value for field, value in body.items() if value != {}}
