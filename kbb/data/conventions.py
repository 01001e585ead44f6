"""The column names that suggest a role. Within a role, earlier names win."""

STATE_NAMES = ("state", "states", "observation", "observations", "obs")

NAMES = {
    "reward": ("reward", "rewards"),
    "action": ("action", "actions"),
    "terminal": (
        *("terminal", "terminals", "terminated", "terminateds", "termination", "terminations", "is_terminal"),
        *("done", "dones", "is_done"),
    ),
    "truncated": ("truncated", "truncateds", "truncation", "truncations", "is_truncated", "timeout", "timeouts"),
    "episode": ("episode", "episode_id", "eps_id", "trajectory", "trajectory_id", "traj_id"),
    "time": ("step", "timestep", "time_step", "t", "timestamp", "time", "date"),
    "weight": ("sample_weight", "row_weight"),
    "duration": ("step_duration",),
    "propensity": ("propensity", "propensities", "action_prob", "action_probability", "pscore"),
}

# A patient has a weight and a call has a duration, so these names alone do not settle a role.
AMBIGUOUS = {"weight": "how much each row counts", "duration": "the power of gamma that discounts each step"}

# In a log, rows of two of these must never be joined into one episode.
ENTITIES = (
    *("customer", "user", "patient"),
    *("customer_id", "user_id", "patient_id", "subscriber_id", "account_id", "client_id", "member_id", "session_id"),
)

# Names that often order a log, but may also go round or count down, so that rows are never sorted by them unasked.
CLOCKS = (*NAMES["time"], "datetime", "period", "year", "quarter", "month", "week", "day", "hour")
