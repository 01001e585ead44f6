"""The column names that suggest a role. Within a role, earlier names win."""

STATE_NAMES = ("state", "states", "observation", "observations", "obs")

# In Gym's idiom, `done` is true wherever an episode stops, even if it was only truncated.
DONE_NAMES = ("done", "dones", "is_done")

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
    "weight": ("sample_weight", "row_weight", "weight"),
    "duration": ("step_duration", "duration"),
    "propensity": ("propensity", "propensities", "action_prob", "action_probability", "pscore"),
}

# A patient has a weight and a call has a duration, so a column of one of these names may be no more than that.
ATTRIBUTES = ("weight", "duration")

# A state of one of these names is an ending, if no step leaves it.
ENDINGS = ("end", "ended", "terminal", "terminated", "done", "churn", "churned", "dead", "exit")

# In a log, rows of two of these must never be joined into one episode.
ENTITIES = (
    *("customer", "user", "patient"),
    *("customer_id", "user_id", "patient_id", "subscriber_id", "account_id", "client_id", "member_id", "session_id"),
)

# Names that often order a log, but may also go round or count down, so that rows are never sorted by them unasked.
CLOCKS = (*NAMES["time"], "datetime", "period", "year", "quarter", "month", "week", "day", "hour")
