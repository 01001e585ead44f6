"""A question made complete for a table, or refused, before any cell is read."""

from __future__ import annotations

from kbb.data.conventions import ENTITIES
from kbb.data.header import Header
from kbb.data.layouts import as_asked
from kbb.data.roles import NOT_FOR_EVENTS, as_list, unclaimed, with_conventions
from kbb.errors import InputError
from kbb.question import Columns, ColumnsPolicy, LoggedPolicy, Policy, Question, RulesPolicy, naming_alternative
from kbb.tables import TableInfo


def resolve(info: TableInfo, question: Question) -> Question:
    """The question with every default filled in and every name as the table spells it. Resolving twice is harmless."""
    if question.method in ("vi", "exact"):
        raise InputError("needs_spec", f"`method` {question.method!r} needs a spec. For a dataset, use 'kbb'.")
    if getattr(question.options, "textbook", False):
        raise InputError("needs_spec", "`options.textbook` draws fresh samples, so it needs a spec. Leave it out.")
    header = Header(as_asked(info, question.columns))
    policy, policy_columns = _spelled_policy(header, question.policy or LoggedPolicy())
    alternatives = {}
    for name, alternative in question.alternatives.items():
        with naming_alternative(name):
            alternatives[name], read = _spelled_policy(header, alternative)
        policy_columns += read
    columns = with_conventions(header, question.columns, policy_columns)
    needs_action = any(each.kind != "logged" for each in (policy, *alternatives.values()))
    _check_complete(header, columns, needs_action)
    if needs_action:
        _check_action_is_free(columns)
    _check_layout(header, columns, question.gamma)
    _check_consistent(columns)
    split = {
        field: list(dict.fromkeys(header.expand(getattr(question, field), field))) for field in ("outcomes", "segments")
    }
    if columns.layout == "events":
        _check_events(columns, **split)
    return question.model_copy(update={"columns": columns, "policy": policy, "alternatives": alternatives, **split})


def _check_events(columns: Columns, outcomes: list[str], segments: list[str]) -> None:
    if outcomes:
        raise InputError("bad_role", "`outcomes` does not apply to events. Ask again with each as `columns.reward`.")
    if unknown := [name for name in segments if name not in (columns.state or [])]:
        raise InputError("bad_role", f"For events, a segment is a state column. Add {unknown[0]!r} to `columns.state`.")


def _spelled_policy(header: Header, policy: Policy) -> tuple[Policy, list[str]]:
    """Also the columns that the policy was scored into, which no other role takes by convention."""
    if isinstance(policy, RulesPolicy):
        rules = [
            rule.model_copy(
                update={"when": {header.one(name, "policy.rules"): test for name, test in rule.when.items()}}
            )
            for rule in policy.rules
        ]
        return policy.model_copy(update={"rules": rules}), []
    if not isinstance(policy, ColumnsPolicy):
        return policy, []
    if policy.probabilities:
        columns = {action: header.one(name, "policy.probabilities") for action, name in policy.probabilities.items()}
        return policy.model_copy(update={"probabilities": columns}), list(columns.values())
    names = header.expand(policy.action or [], "policy.action")
    return policy.model_copy(update={"action": names if len(names) > 1 else names[0]}), names


def _check_complete(header: Header, columns: Columns, needs_action: bool) -> None:
    needed = {"state": "the columns that the value depends on", "reward": "what each step earned"}
    if columns.layout in ("events", "spells"):  # these make state columns of their own
        del needed["state"]
    if columns.layout == "events":
        needed |= {"episode": "the column of whose event it is", "time": "the column of when it happened"}
        needed["period"] = "the length of a step, such as 7d or 1mo"
        if (
            unfit := [f"columns.{role}" for role in NOT_FOR_EVENTS if getattr(columns, role)]
            + ["policy"] * needs_action
        ):
            remedy = "Leave it out, or give a log with a row for every period."
            raise InputError("bad_role", f"`{unfit[0]}` does not apply to events. {remedy}")
    if columns.layout == "spells":
        needed["length"] = "the column of the steps that each episode has lasted"
        if columns.terminal is None:
            needed["terminal"] = 'the column that says whether the episode then ended, or to "" if none did'
    if needs_action:
        needed["action"] = "the column of the logged action, which any policy but `logged` needs"
    is_square = 0 <= len(header.names) - header.info.rows <= 2 and header.info.rows > 1 and not columns.state
    hint = " If the table is a matrix of probabilities, import it as a spec." if is_square else ""
    for role, meaning in needed.items():
        if not getattr(columns, role):
            raise InputError(
                "missing_role", f"Set `columns.{role}` to {meaning}. The columns are {header.listing()}.{hint}"
            )


def _check_action_is_free(columns: Columns) -> None:
    """A state that holds the action is only ever seen with that action, so nothing could be learned of another."""
    for name in as_list(columns.action):
        if name in (columns.state or []) and name not in (columns.confirmed or []):
            raise InputError(
                "state_leaks",
                f"The state column {name!r} is also the action, so no state shows what another action would do. Leave "
                "it out of `columns.state`. To keep it, list it in `columns.confirmed`.",
            )


def _check_layout(header: Header, columns: Columns, gamma: float) -> None:
    """A table without next states is a log. Refuse one that is half in pairs, or whose episodes are unclear."""
    if columns.next_state is not None or columns.layout not in (None, "log", "pairs"):
        return
    state = columns.state or []
    if columns.layout is None and (paired := [name for name in state if header.next_of(name) not in (None, *state)]):
        lacking = next(name for name in state if name not in paired)
        raise InputError(
            "ambiguous_role",
            f"The table has {header.next_of(paired[0])!r} but no 'next_{lacking}'. For pairs, add it or set "
            f"`columns.next_state` (which may repeat {lacking!r} if that never changes). For a log, set it to [].",
        )
    if gamma and columns.episode is None and (entities := unclaimed(header, columns.model_dump(), ENTITIES)):
        raise InputError(
            "ambiguous_role",
            f'Any of {entities} may tell episodes apart. Set `columns.episode` to one, or to "" for none.',
        )


def _check_consistent(columns: Columns) -> None:
    state = columns.state or []
    if columns.next_state and len(columns.next_state) != len(state):
        raise InputError(
            "bad_role",
            f"`columns.next_state` has {len(columns.next_state)} columns and `columns.state` has {len(state)}. "
            "Give one for each, in the same order.",
        )
    if columns.layout == "pairs" and not columns.next_state:
        raise InputError("missing_role", "Pairs need `columns.next_state`: a column for each one of the state.")
    if columns.layout not in (None, "pairs") and columns.next_state:
        raise InputError("bad_role", f"The layout {columns.layout!r} has no `columns.next_state`. Leave one out.")
    if columns.carried and (columns.next_state or not set(columns.carried) <= set(state)):
        raise InputError("bad_role", "`columns.carried` names state columns of a log. Leave out any others.")
    if not columns.terminal and (columns.terminal_values or columns.stops == "final_status"):
        field = "terminal_values" if columns.terminal_values else "stops"
        raise InputError("missing_role", f"`columns.{field}` speaks of the terminal column. Set `columns.terminal`.")
    if columns.next_state and columns.duration and columns.duration == columns.time:
        raise InputError("bad_role", "In pairs, give `columns.duration` as a column of each step's own length.")
    if columns.reward_on == "arrival" and columns.terminal_row == "last_step":
        raise InputError(
            "bad_role", "With rewards on arrival a terminal row is the ending itself. Leave out `columns.terminal_row`."
        )
