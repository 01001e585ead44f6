"""What names suggest. They never have the last word: `kbb.data.checks` tests each suggestion against the rows."""

import re

from kbb.tables import name_key

STATE_NAMES = ("state", "states", "observation", "observations", "obs")

# In Gym's idiom, `done` is true wherever an episode stops, even if it was only truncated.
DONE_NAMES = ("done", "dones", "is_done")

# Whole names that suggest a role. Within a role, earlier names win.
NAMES = {
    "reward": ("reward", "rewards"),
    "action": ("action", "actions"),
    "terminal": (
        *("terminal", "terminals", "terminated", "terminateds", "termination", "terminations", "is_terminal"),
        *("is_terminated", *DONE_NAMES, "ended", "churned", "is_churned"),
    ),
    "truncated": (
        *("truncated", "truncateds", "truncation", "truncations", "is_truncated"),
        *("timeout", "timeouts", "timelimit.truncated"),
    ),
    "episode": ("episode", "episode_id", "eps_id", "trajectory", "trajectory_id", "traj_id"),
    "time": ("step", "timestep", "time_step", "t", "timestamp", "time", "date"),
    "weight": ("sample_weight", "row_weight"),
    "duration": ("step_duration",),
    "propensity": ("propensity", "propensities", "action_prob", "action_probability", "pscore"),
}

# A state of one of these names is an ending, if no step leaves it.
ENDINGS = ("end", "ended", "terminal", "terminated", "done", "churn", "churned", "dead", "exit")

# A state of one of these names may only hide the real one.
BLANKS = ("na", "n/a", "nan", "null", "unknown", "missing", "?", "-", ".")

# In a log, rows of two of these must never be joined into one episode.
ENTITIES = (
    *("customer", "user", "patient"),
    *("customer_id", "user_id", "patient_id", "subscriber_id", "account_id", "client_id", "member_id", "session_id"),
)

# Words within a name or a label.
HINTS = {
    "ending": r"churn\w*|cancel\w*|terminal|terminat\w+|died|dead|death|deceased|lapsed?|attrit\w+|game over"
    r"|unsubscribed|defaulted|exited",
    "cut_off": r"trunc\w+|censor\w+|time ?outs?|timed out|time ?limit|cut ?off|lost to \w+|ltfu",
    "negation": r"not?|non|never",
    "opening": r"first|start|reset|new",
    "owner": r"cust\w*|user|patient|client|member|account|subscri\w+|employee|subject|person|loan|player"
    r"|household|shopper|buyer|donor|visitor",
    "id": r"id",
    "status": r"status|outcome",
    "step": r"step|timestep",
    "calendar": r"date\w*|time\w*|period|years?|yr|quarter|months?|weeks?|days?|hours?",
    "rising": r"step|timestep|t|date\w*|timestamp|period|year|quarter|month|week|day|tenure|age|visit|wave|turn|round",
    "progress": r"tenure|step|timestep|turn|visit|round|wave",
    "serial": r"row|index|line|event|log|record",
    "falling": r"^time$|clock|left|remain\w*|countdown|ago|until|to go",
    "count": r"^(n|counts?|cnt|freq|frequency|n obs|nobs)$",
    "share": r"^(weights?|wt|p|prob|probability)$",
    # These only serve a proposal, which a person confirms.
    "reward": r"rewards?|revenue|profit|margin|amount|sales|spen[dt]|charges?|fees?|mrr|payments?|paid|dollars|value",
    "price": r"price|total|costs?|premium|income",
    "sum": r"total|cum\w*|lifetime|ltv|clv|final|last",
    "action": r"actions?|offers?|treat\w*|decision|intervention|campaign|promo\w*",
    "length": r"tenure|duration|dur|lifetime|length|futime|survival|t",
    "event": r"event|observed|left|ended|failed|failure|delta|e",
    "going": r"active|alive|retained|censored",
    "moment": r"date\w*|^(year|quarter|month|period)$",
    "series": r"states?|status|stage|t|time|step|wave|visit|period|years?|yr|quarter|months?|weeks?|wk|days?",
    "1d": r"days?|daily",
    "7d": r"weeks?|weekly",
    "1mo": r"months?|monthly|mrr",
    "3mo": r"quarters?|quarterly",
    "1y": r"years?|yr",
}


def suggests(name: str | None, hint: str) -> bool:
    """Whether a name has one of the hint's words, however they are joined: `custID` has an owner and an id."""
    words = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or "")).replace("_", " ")
    return bool(re.search(rf"\b({HINTS[hint]})\b", words))
