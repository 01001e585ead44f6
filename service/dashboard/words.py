"""Numbers and terms as a reader would say them. These are the templates' filters."""

from __future__ import annotations

import math
from datetime import datetime

from markupsafe import Markup, escape

from kbb.models.summary import figures
from kbb.question import ColumnsPolicy, ConstantPolicy, Policy
from service.database import now

POLICIES = {
    "logged": "the logged policy",
    "uniform": "acting at random",
    "optimal": "the best policy found",
    "table": "the policy in the table",
    "model": "an earlier model's policy",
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
    return POLICIES[chosen.kind]


def number(value: float | None) -> str:
    """Four significant digits, and all those before the point."""
    if value is None or not math.isfinite(value):
        return "none"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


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
    "number": number,
    "percent": "{:.0%}".format,
    "policy": policy,
    "prose": prose,
    "stop_reason": STOP_REASONS.__getitem__,
}
