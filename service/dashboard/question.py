"""From the form on a dataset's page to a job's request.

The form names a column by its position, so that no name, however odd, has to survive a browser unchanged.
"""

from __future__ import annotations

from typing import Any

from starlette.datastructures import QueryParams

from kbb.errors import InputError
from service.jobs.schemas import JobRequest

NO_COLUMN = "none"  # an empty choice leaves the role to the columns' names
ONE_COLUMN = ("reward", "episode", "time", "terminal", "action", "truncated", "weight", "duration", "propensity")


def job_request(form: QueryParams, dataset: str, names: list[str]) -> JobRequest:
    by_position = {str(position): name for position, name in enumerate(names)} | {NO_COLUMN: ""}

    def chosen(field: str) -> list[str]:
        try:
            return [by_position[value] for value in form.getlist(field) if value]
        except KeyError:
            raise InputError("invalid_request", f"`{field}` is not a column of this dataset.") from None

    columns: dict[str, Any] = {"state": chosen("state")}
    columns |= {role: name for role in ONE_COLUMN for name in chosen(role)}
    if categorical := [name for name in chosen("categorical") if name in columns["state"]]:
        columns["categorical"] = categorical
    columns |= {field: form[field] for field in ("reward_on", "terminal_row") if form.get(field)}
    columns |= {field: _listed(form[field]) for field in ("next_state", "terminal_states") if form.get(field)}

    request = {field: form[field] for field in ("gamma", "method", "seed") if form.get(field)}
    policy = _policy(form, chosen("policy_column"))
    return JobRequest.model_validate({"dataset": dataset, **request, "columns": columns, "policy": policy})


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _policy(form: QueryParams, column: list[str]) -> dict[str, str]:
    kind = form.get("policy", "logged")
    if kind not in ("constant", "columns"):
        return {"kind": kind}
    action = form.get("policy_action") if kind == "constant" else next(iter(column), None)
    if not action:
        missing = "Type the action to take" if kind == "constant" else "Choose the column that holds your policy"
        raise InputError("invalid_request", f"{missing}.")
    return {"kind": kind, "action": action}


def request_body(request: JobRequest) -> dict[str, Any]:
    """The request as one would type it: the source first, and no defaults."""
    body = request.model_dump(mode="json", exclude_defaults=True)
    if request.policy:
        body["policy"] = request.policy.model_dump(mode="json", exclude_none=True)
    source = {field: body.pop(field) for field in ("dataset", "mdp") if field in body}
    return source | {field: value for field, value in body.items() if value != {}}
