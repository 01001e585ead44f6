"""Numbers and terms as a reader would say them. These are the templates' filters."""

from __future__ import annotations

from datetime import datetime

from markupsafe import Markup, escape

from kbb.data.usage import roles_in_words
from kbb.question import ColumnsPolicy, ConstantPolicy, OptimalPolicy, Policy, RulesPolicy
from service.dashboard.figures import figures, largest, number
from service.database import now

POLICIES = {
    "logged": "the logged policy",
    "uniform": "acting at random",
    "optimal": "the best policy found",
    "table": "the policy in the table",
    "model": "an earlier model's policy",
    "function": "the policy in a function",
    "columns": "the policy scored into the log",
}
STOP_REASONS = {
    "converged": "The values stopped changing.",
    "noise_floor": "It stopped where more rounds would only have fitted noise.",
    "solved": "The equations were solved directly.",
    "policy_stable": "The policy stopped changing.",
    "iteration_limit": "It ran out of iterations before it converged.",
}


def policy(chosen: Policy | None) -> str:
    match chosen:
        case None:
            return "the policy"
        case ConstantPolicy():
            return f"always “{chosen.action}”"
        case ColumnsPolicy(action=str()):
            return f"the policy in “{chosen.action}”"
        case RulesPolicy():
            return f"the rules on {', '.join(chosen.columns)}" if chosen.columns else f"always “{chosen.otherwise}”"
        case OptimalPolicy() if chosen.depth or chosen.budget:
            return f"the best {'rules' if chosen.depth else 'policy'} {'within budget' if chosen.budget else 'found'}"
    return POLICIES[chosen.kind]


def title(chosen: Policy | None, of_spec: bool) -> str:
    """A spec has no log, and its `logged` policy only says that there is nothing to choose."""
    return "Value of the process" if of_spec and chosen and chosen.kind == "logged" else f"Value of {policy(chosen)}"


def cell(value: object) -> object:
    """A preview's cell, without a fraction's last digits."""
    if isinstance(value, float):
        return f"{value:.7g}" if abs(value) < 1e5 else value
    return "" if value is None else value


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def ago(time: datetime) -> str:
    seconds = (now() - time).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(seconds // length, unit)} ago"
    return "just now"


def prose(message: str) -> Markup:
    """A message of the API, with what it puts in backticks set as code. All of it is escaped."""
    parts = message.split("`")
    if len(parts) % 2 == 0:
        return escape(message)
    return Markup().join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))


FILTERS = {
    "ago": ago,
    "cell": cell,
    "counted": counted,
    "figures": figures,
    "largest": largest,
    "number": number,
    "percent": "{:.0%}".format,
    "policy": policy,
    "prose": prose,
    "roles": roles_in_words,
    "run_title": title,
    "stop_reason": STOP_REASONS.__getitem__,
}
