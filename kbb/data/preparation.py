"""From a table and a question to the transitions that answer it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.data.actions import logged_actions, permissions_for, propensities, rule_for, usable_actions, with_target
from kbb.data.controls import control_for, is_continuous, with_controls
from kbb.data.doubts import refuse_attributes
from kbb.data.layouts import adapted
from kbb.data.logs import log_steps, terminal_row_of
from kbb.data.pairs import pair_steps
from kbb.data.resolution import resolve
from kbb.data.roles import as_list
from kbb.data.states import ending_labels, evident_endings, with_label_state
from kbb.data.steps import Notes, Steps, flags_of, terminal_flags
from kbb.data.usage import Usage
from kbb.errors import InputError
from kbb.functions.encoding import Encoding, fit_features
from kbb.functions.policies import Control, Permissions, Rule
from kbb.functions.predictor import Predictor
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns, ColumnsPolicy, ModelPolicy, Question
from kbb.report import Caveat
from kbb.tables import Table

LARGEST = 1e30  # sums of squares of returns must stay finite


@dataclass(frozen=True)
class Prepared:
    transitions: Transitions
    encoding: Encoding
    question: Question
    usage: Usage
    policy: Rule | Control | None = None  # None for the logged policy, and for one that is yet to be learned
    permissions: Permissions | None = None
    endings: list[str] = field(default_factory=list)  # with one state column: the states that are worth 0
    logged: Transitions | None = None  # with continuous actions, the same rows without them
    taken: tuple[list[str], Ints] | None = None  # for the logged policy: the actions' labels, and each step's code


def prepare(table: Table, question: Question, policy_model: Predictor | None = None) -> Prepared:
    """Every row becomes part of a transition, or is refused, or is listed in the usage with the reason."""
    given, question = question.columns, resolve(table.info, question)
    refuse_attributes(table, given, question.columns, question.gamma)
    earlier = _earlier_predictor(question, policy_model)
    rows, asked = table.rows, question.columns
    table, columns = adapted(table, asked)
    is_adapted = columns is not asked
    columns, policy_columns = with_label_state(table, columns), _policy_columns(question, earlier)
    steps, columns, notes = _steps(table, columns, policy_columns)
    if endings := evident_endings(steps, columns):
        steps, columns, notes = _steps(table, columns.model_copy(update={"terminal_states": endings}), policy_columns)
    _check_steps(steps, columns, notes)

    features, states = fit_features(steps.states, columns.state or [], columns.categorical or [])
    encoding = Encoding(features)
    weight = _weights(steps, columns, notes)
    usage = Usage(
        layout=asked.layout or ("pairs" if columns.next_state else "log"),
        rows=rows,
        transitions=int(np.count_nonzero(weight)),
        episodes=steps.episodes,
        terminals=int(np.count_nonzero(weight[steps.ended])),
        cut_offs=steps.cut_offs,
    )
    data = _transitions(steps, states, encoding, weight, columns, question.gamma)
    prepared = Prepared(data, encoding, question.model_copy(update={"columns": columns}), usage)
    if question.policy and question.policy.kind != "logged":
        prepared = _with_policy(prepared, steps, earlier, notes)
    else:
        prepared = replace(prepared, taken=usable_actions(steps.leaving, columns, weight > 0))
    labelled = [*(columns.categorical or []), *(as_list(columns.action) if prepared.encoding.actions else [])]
    slips = [warning for name in labelled if (warning := table.info.column(name).warning)]
    usage.unused = notes.unused
    usage.warn(*notes.caveats, *(Caveat("mixed_cells", text) for text in slips))
    prepared = replace(prepared, endings=ending_labels(table, steps, columns, features[0]))
    if is_adapted:  # the model keeps the roles of the user's own table
        prepared = replace(prepared, question=question)
    return prepared if weight.all() else _only(prepared, weight > 0)


def _steps(table: Table, columns: Columns, policy_columns: list[str]) -> tuple[Steps, Columns, Notes]:
    """The steps of either layout, and the roles with what the cells have settled."""
    notes = Notes(table)
    if columns.next_state:
        return pair_steps(table, columns, policy_columns, notes), columns, notes
    columns = columns.model_copy(update={"terminal_row": columns.terminal_row or terminal_row_of(table, columns)})
    return log_steps(table, columns, notes), columns, notes


def _earlier_predictor(question: Question, policy_model: Predictor | None) -> Predictor | None:
    if not isinstance(question.policy, ModelPolicy):
        return None
    if policy_model is None:
        raise InputError("bad_policy", f"The `model` policy needs model {question.policy.model!r}. Pass it along.")
    if not policy_model.encoding.actions:
        raise InputError(
            "bad_policy",
            f"Model {question.policy.model!r} has no values of labelled actions to be greedy in. "
            "Use one that was fitted with `columns.action` set to a column that labels every step.",
        )
    return policy_model


def _policy_columns(question: Question, earlier: Predictor | None) -> list[str]:
    """The columns that the policy reads at each state."""
    policy = question.policy
    if policy is None or policy.kind == "logged":
        return []
    names = list((question.columns.allowed or {}).values())
    if isinstance(policy, ColumnsPolicy):
        names += [*(policy.probabilities or {}).values(), *as_list(policy.action)]
    return names + (earlier.encoding.names if earlier else [])


def _check_steps(steps: Steps, columns: Columns, notes: Notes) -> None:
    if not len(steps.here):
        raise InputError(
            "no_transitions",
            "No row has a next state. In a log, an episode needs two rows or a terminal one, so check "
            "`columns.episode` and `columns.terminal`. For pairs, set `columns.next_state`.",
        )
    truncated = flags_of(notes.table, columns.truncated)
    if truncated.any() and terminal_flags(notes.table, columns)[truncated].all():
        notes.warn(
            "truncated_is_terminal",
            f"Every row that is {columns.truncated!r} is also {columns.terminal!r}, and so counts as an ending. "
            f"If those episodes were only cut off, make {columns.terminal!r} false there.",
        )


def _amounts(rows: Rows, name: str, least: float, wanted: str) -> Floats:
    values = rows.numbers([name])[:, 0]
    refuse_any(np.isnan(values), rows, "missing_value", f"has no {name!r}. Give {wanted}.")
    problem = f"has a {name!r} outside the range from {least:g} to {LARGEST:g}. Correct it."
    refuse_any((values < least) | (values > LARGEST), rows, "bad_value", problem)
    return values


def _weights(steps: Steps, columns: Columns, notes: Notes) -> Floats:
    """(n,) with 0 for a row to leave out."""
    if not columns.weight:
        return np.ones(len(steps.here))
    leaving = steps.leaving
    weight = _amounts(leaving, columns.weight, 0, "a weight of 0 or more")
    if not weight.any():
        raise InputError("no_transitions", f"Column {columns.weight!r} is 0 in every row. Give some row a weight.")
    notes.leave_out(leaving.rows[weight == 0], "The row's weight is 0.")
    return weight / weight.mean()


def _transitions(
    steps: Steps, states: Floats, encoding: Encoding, weight: Floats, columns: Columns, gamma: float
) -> Transitions:
    """The question about the logged policy."""
    table = steps.states.table
    wanted = "what the step earned, as 0 if nothing"
    if columns.terminal and columns.terminal_row == "last_step":
        wanted += ", or if terminal rows only show an ending, set `columns.terminal_row` to 'own_row'"
    reward = _amounts(Rows(table, steps.reward_rows), columns.reward or "", -LARGEST, wanted)
    discount = np.where(steps.ended, 0.0, gamma)
    if columns.duration:
        going = Rows(table, steps.leaving.rows[~steps.ended])
        discount[~steps.ended] **= _amounts(going, columns.duration, 0, "the step's length, 0 or more")
    start_weight = np.where(steps.start_row >= 0, weight[steps.start_row], 1.0)
    if not start_weight.any():
        raise InputError("no_start", f"Every episode's first row has {columns.weight!r} 0. Give some a weight.")
    counted = start_weight > 0
    return Transitions(
        states=states,
        levels=encoding.levels,
        here=steps.here,
        after=steps.after,
        reward=reward,
        discount=discount,
        weight=weight,
        episode=steps.episode,
        start=steps.start[counted],
        start_weight=start_weight[counted] / start_weight.sum(),
        start_row=steps.start_row[counted],
        unmatched=steps.unmatched,
    )


def _with_policy(logged: Prepared, steps: Steps, earlier: Predictor | None, notes: Notes) -> Prepared:
    """Turn the question about the logged policy into the one that was asked."""
    data, policy, leaving = logged.transitions, logged.question.policy, steps.leaving
    assert policy is not None
    columns = logged.question.columns
    columns = columns.model_copy(update={"continuous_action": is_continuous(leaving, columns)})
    asked = replace(logged, question=logged.question.model_copy(update={"columns": columns}))
    names = as_list(columns.action)
    if columns.continuous_action:
        control = control_for(policy, names)
        controlled, encoding = with_controls(data, steps, logged.encoding, names, control, notes)
        return replace(asked, transitions=controlled, encoding=encoding, policy=control, logged=data)

    actions, codes = logged_actions(leaving, names[0], data.weight > 0)
    encoding = replace(logged.encoding, actions=actions)
    chances = propensities(leaving, columns.propensity, len(actions)) if columns.propensity else None
    data = replace(data, action=codes, n_actions=len(actions), propensity=chances)
    rule = rule_for(policy, columns, encoding, earlier)
    data = with_target(data, steps.states, rule, columns, encoding)
    return replace(
        asked, transitions=data, encoding=encoding, policy=rule, permissions=permissions_for(columns, actions)
    )


def _only(prepared: Prepared, keep: Flags) -> Prepared:
    logged = None if prepared.logged is None else prepared.logged.subset(keep)
    return replace(prepared, transitions=prepared.transitions.subset(keep), logged=logged)
