"""From a question to the contents of the form that would ask it. `question` goes the other way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from starlette.datastructures import QueryParams

from kbb.data.proposal import STEPS, YEARLY_PERCENT
from kbb.data.roles import as_list
from kbb.question import Columns, ColumnsPolicy, ConstantPolicy, OptimalPolicy, Policy, Question, RulesPolicy
from kbb.tables import ColumnInfo, label
from service.dashboard.fields import EACH_STEP, EMPTY_LIST, LAYOUTS, NO_COLUMN, roles_of
from service.dashboard.question import AND, DO, RULE_PARTS

Entries = Iterator[tuple[str, Any]]


def filled(question: Question, columns: list[ColumnInfo], step: str | None = None) -> QueryParams:
    """`step` is the span of the calendar that a step takes, if that is known."""
    places = {column.name: place for place, column in enumerate(columns)}
    entries = [
        *_roles(question.columns, places, step),
        *_discount(question, step),
        *_policies(question, places),
        *((field, places.get(name)) for field in ("outcomes", "segments") for name in getattr(question, field)),
        *((field, getattr(question, field)) for field in ("method", "seed", "goal")),
        ("horizon", question.options.horizon),
    ]
    return QueryParams([(field, label(value)) for field, value in entries if value is not None])


def _roles(roles: Columns, places: dict[str, int], step: str | None) -> Entries:
    layout = roles.layout if roles.layout in LAYOUTS else "log"
    yield "layout", layout
    for role, field in roles_of(layout).items():
        value = getattr(roles, role)
        if value is None or (role == "period" and value == step):
            continue
        if field.kind == "columns":
            yield from ((role, places.get(name)) for name in value)
        elif field.kind == "list":
            follows = role == "next_state" and value == [f"next_{name}" for name in roles.state or []]
            yield role, None if follows else ", ".join(map(label, value)) or EMPTY_LIST
        elif field.kind != "column":
            yield role, value
        elif len(names := as_list(value)) < 2:  # a vector of actions is left to its names
            yield role, places.get(names[0]) if names else EACH_STEP if value == 1 else NO_COLUMN


def _discount(question: Question, step: str | None) -> Entries:
    """As a yearly rate, unless it was given as a gamma."""
    yield "gamma", question.gamma
    yearly = 100 * (question.gamma ** (-1 / STEPS[step]) - 1) if step and question.gamma > 0.5 else None
    if yearly is not None and abs(yearly - round(yearly, 2)) < 1e-5:
        yield from (("step", step), ("yearly", round(yearly, 2)))
    else:
        yield from (("yearly", YEARLY_PERCENT), ("period", question.columns.period))


def _policies(question: Question, places: dict[str, int]) -> Entries:
    yield "policy", question.policy.kind if question.policy else None
    if question.policy:
        yield from _details(question.policy, places)
    for other in question.alternatives.values():
        if isinstance(other, ConstantPolicy):
            yield "versus", DO + label(other.action)
        elif _fits(other, question):
            yield "versus", other.kind
            yield from _details(other, places)


def _details(policy: Policy, places: dict[str, int]) -> Entries:
    match policy:
        case ConstantPolicy():
            yield "policy_action", policy.action
        case ColumnsPolicy(action=str(name)):
            yield "policy_column", places.get(name)
        case OptimalPolicy():
            yield "depth", policy.depth
            for action, share in (policy.budget or {}).items():
                yield from (("budget_action", action), ("budget", round(100 * share, 8)))
        case RulesPolicy() if _is_simple(policy):
            yield "otherwise", policy.otherwise
            for rule in policy.rules:
                lines = [
                    (places.get(name, ""), *part)
                    for name, test in rule.when.items()
                    for part in ([("is", test[0])] if isinstance(test, list) else test.items())
                ]
                for at, line in enumerate(lines, 1):
                    yield from zip(
                        RULE_PARTS, (*line, AND if at < len(lines) else DO + label(rule.action)), strict=True
                    )


def _is_simple(policy: Policy | None) -> bool:
    """Whether the form can hold it: a line of a rule tests for one label, and there is one budget."""
    if isinstance(policy, RulesPolicy):
        lists = [test for rule in policy.rules for test in rule.when.values() if isinstance(test, list)]
        return all(rule.when for rule in policy.rules) and all(len(test) == 1 and None not in test for test in lists)
    return len(getattr(policy, "budget", None) or {}) < 2


def _fits(other: Policy, question: Question) -> bool:
    """The form has one place for the details of each kind of policy."""
    kinds = [each.kind for each in (question.policy, *question.alternatives.values()) if each]
    is_alone = other.kind in ("uniform", "optimal", "rules") and kinds.count(other.kind) == 1
    return other.kind == "constant" or (is_alone and _is_simple(other))


def beyond_the_form(question: Question, suggested: Columns | None = None) -> list[str]:
    """The parts of an earlier question that the form has no field for, and that asking again would lose."""
    columns, policy = question.columns, question.policy
    unasked = {"horizon"} if suggested else {"horizon", "cautious", "samples"}  # a spec fills these in
    parts = {
        "`options`": question.options.model_dump(exclude_defaults=True, exclude=unasked),
        "a number as the reward": isinstance(columns.reward, float) and columns.reward != 1,
        "`columns.allowed`": columns.allowed,
        "`columns.continuous_action`": columns.continuous_action,
        "a vector of actions": suggested and len(as_list(columns.action)) > 1 and columns.action != suggested.action,
        "its policy": getattr(policy, "probabilities", None) or hasattr(policy, "model") or not _is_simple(policy),
        "further alternatives": not all(_fits(other, question) for other in question.alternatives.values()),
    }
    return [name for name, is_set in parts.items() if is_set]
