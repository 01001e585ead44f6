"""From a table and a question to the transitions that answer it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.transitions import Transitions
from kbb.data.actions import (
    logged_actions,
    note_unseen_values,
    permissions_for,
    propensities,
    rule_for,
    usable_actions,
    with_target,
)
from kbb.data.controls import control_for, is_continuous, with_controls
from kbb.data.counts import repeated
from kbb.data.meaning import read_roles, steps_of
from kbb.data.reading import Reading
from kbb.data.resolution import resolve
from kbb.data.roles import as_list
from kbb.data.segments import Segmentation, segmentation
from kbb.data.spans import unit_of
from kbb.data.states import ending_labels
from kbb.data.steps import Notes, Steps
from kbb.data.usage import Usage, roles_in_words
from kbb.errors import InputError
from kbb.functions.encoding import Encoding, Feature, fit_features
from kbb.functions.policies import Control, Permissions, Rule
from kbb.functions.predictor import Predictor
from kbb.functions.sources import Rows, refuse_any
from kbb.question import Columns, ColumnsPolicy, ModelPolicy, Question, RulesPolicy, naming_alternative
from kbb.report import Caveat
from kbb.tables import Table

LARGEST = 1e30  # sums of squares of returns must stay finite


@dataclass(frozen=True)
class Prepared:
    transitions: Transitions
    encoding: Encoding
    question: Question
    usage: Usage
    weights: tuple[float, float]  # the sums of the user's own, over the transitions and over the start states
    policy: Rule | Control | None = None  # None for the logged policy, and for one that is yet to be learned
    permissions: Permissions | None = None
    endings: list[str] = field(default_factory=list)  # with one state column: the states that are worth 0
    logged: Transitions | None = None  # with continuous actions, the same rows without them
    taken: tuple[list[str], Ints] | None = None  # for the logged policy: the actions' labels, and each step's code
    chosen_by: Predictor | None = None  # the model behind a `model` policy, if it learned from these same rows
    alternatives: dict[str, Prepared] = field(default_factory=dict)  # the same rows, for other policies
    outcomes: dict[str, Floats] = field(default_factory=dict)  # (n,) each, to be totalled as the reward is
    segments: list[Segmentation] = field(default_factory=list)


def prepare(
    table: Table,
    question: Question,
    policy_model: Predictor | None = None,
    settled: bool = False,
    features: list[Feature] | None = None,
) -> Prepared:
    """Every row becomes part of a transition, or is refused, or is listed in the usage with the reason.

    For a shard of a larger table, the roles are `settled` and need no checks, and the state's `features` may be too.
    """
    given, question = question.columns, resolve(table.info, question)
    earlier = _earlier_predictor(question, policy_model)
    rows, layout = table.rows, question.columns.layout
    read_by_policies = tuple(_policy_columns(question, earlier))
    asked = table, given, question.columns, question.gamma, read_by_policies, question.options.horizon
    reading, roles = (Reading(*asked), given) if settled else read_roles(*asked)
    table, columns, notes = reading.table, reading.columns, Notes(reading.table)
    steps = steps_of(reading, notes)
    _check_steps(steps, reading, notes)
    if columns.count:
        steps = repeated(steps, _counts(steps.leaving, columns.count))

    if features is None:
        features, states = fit_features(steps.states, columns.state or [], columns.categorical or [])
    else:
        states = Encoding(features).encode(steps.states)
    encoding = Encoding(features)
    weight = _weights(steps, columns, notes)
    totals = float(weight.sum()), float(np.where(steps.start_row >= 0, weight[steps.start_row], weight.mean()).sum())
    weight = weight / weight.mean()
    stands_for = (weight > 0) * (1 if steps.count is None else steps.count)
    usage = Usage(
        layout=layout or ("pairs" if columns.next_state else "log"),
        rows=rows,
        transitions=round(stands_for.sum()),
        episodes=steps.episodes,
        terminals=round(stands_for[steps.ended].sum()),
        cut_offs=steps.cut_offs,
        roles=roles_in_words(roles),
        value_of="an episode, from its first state" if steps.first_states else "the state of an average row",
    )
    data = _transitions(steps, states, encoding, weight, columns, question.gamma)
    if columns.time:
        data = replace(
            data, time=table.times(columns.time)[steps.leaving.rows] * (-1) ** (columns.order == "descending")
        )
    prepared = Prepared(data, encoding, question.model_copy(update={"columns": columns}), usage, totals)
    alternatives = {name: _alternative(name, prepared, steps, notes) for name in question.alternatives}
    if question.policy and question.policy.kind != "logged":
        prepared = _with_policy(prepared, steps, earlier, notes)
    else:
        prepared = replace(prepared, taken=usable_actions(steps.leaving, columns, weight > 0))
    prepared = replace(
        prepared,
        alternatives=alternatives,
        outcomes={
            name: _outcome(steps, name, columns, question.gamma) for name in question.outcomes if name != columns.reward
        },
        segments=[segmentation(steps, data.start, name) for name in question.segments],
    )
    labelled = [*(columns.categorical or []), *(as_list(columns.action) if prepared.encoding.actions else [])]
    slips = [warning for name in labelled if (warning := table.info.column(name).warning)]
    usage.unused = notes.unused
    usage.warn(*notes.caveats, *(Caveat("mixed_cells", text) for text in slips))
    prepared = replace(prepared, endings=ending_labels(table, steps, columns, features[0]))
    roles = roles.model_copy(update={"continuous_action": prepared.question.columns.continuous_action})
    prepared = replace(prepared, question=question.model_copy(update={"columns": roles}))
    return prepared if weight.all() else _only(prepared, weight > 0)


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
    """The columns that the policies read at each state."""
    policies = [policy for policy in question.policies if policy.kind != "logged"]
    names = list((question.columns.allowed or {}).values()) if policies else []
    for policy in policies:
        if isinstance(policy, ColumnsPolicy):
            names += [*(policy.probabilities or {}).values(), *as_list(policy.action)]
        elif isinstance(policy, RulesPolicy):
            names += policy.columns
    return names + (earlier.encoding.names if earlier else [])


def _alternative(name: str, logged: Prepared, steps: Steps, notes: Notes) -> Prepared:
    policy = logged.question.alternatives[name]
    asked = replace(logged, question=logged.question.model_copy(update={"policy": policy}))
    with naming_alternative(name):
        if isinstance(policy, ModelPolicy):
            remedy = "Make it the job's own `policy`, or score the table with it and use a `columns` policy."
            raise InputError("bad_policy", f"It cannot be a `model` policy. {remedy}")
        return asked if policy.kind == "logged" else _with_policy(asked, steps, None, notes)


def _outcome(steps: Steps, name: str, columns: Columns, gamma: float) -> Floats:
    """(n,) read as the reward is. The terminal column counts endings, however it marks them."""
    if name == columns.terminal and gamma:  # at gamma 0, steps with no next state pass for endings
        return steps.ended.astype(float)
    return _amounts(Rows(steps.states.table, steps.reward_rows), name, -LARGEST, "the step's outcome, as 0 if none")


def _check_steps(steps: Steps, reading: Reading, notes: Notes) -> None:
    columns = reading.columns
    if not len(steps.state_index):
        raise InputError(
            "no_transitions",
            "No row has a next state. In a log, an episode needs two rows or a terminal one, so check "
            "`columns.episode` and `columns.terminal`. For pairs, set `columns.next_state`.",
        )
    if reading.truncated.any() and reading.flagged[reading.truncated].all() and not columns.after_end:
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
    weight = _row_weights(steps.leaving, columns, steps.count)
    if not weight.any():
        name = columns.weight or columns.count
        raise InputError("no_transitions", f"Column {name!r} is 0 in every row. Give some row a weight.")
    notes.leave_out(steps.leaving.rows[weight == 0], f"The row's {'weight' if columns.weight else 'count'} is 0.")
    return weight


def _row_weights(rows: Rows, columns: Columns, counts: Floats | None) -> Floats:
    weight = _amounts(rows, columns.weight, 0, "a weight of 0 or more") if columns.weight else np.ones(len(rows))
    return weight if counts is None else weight * counts


def _counts(rows: Rows, name: str) -> Floats:
    counts = _amounts(rows, name, 0, "a count of 0 or more")
    problem = f"has a {name!r} that is not whole. Correct it or, if it is a share, make it `columns.weight` instead."
    refuse_any(counts % 1 != 0, rows, "bad_value", problem)
    return counts


def _transitions(
    steps: Steps, states: Floats, encoding: Encoding, weight: Floats, columns: Columns, gamma: float
) -> Transitions:
    """The question about the logged policy."""
    table = steps.states.table
    wanted = "what the step earned, as 0 if nothing"
    if columns.terminal and columns.terminal_row == "last_step":
        wanted += ", or if terminal rows only show an ending, set `columns.terminal_row` to 'own_row'"
    if isinstance(columns.reward, str):
        reward = _amounts(Rows(table, steps.reward_rows), columns.reward, -LARGEST, wanted)
    else:
        reward = np.full(len(steps.state_index), columns.reward, float)
    discount = np.where(steps.ended, 0.0, gamma)
    if columns.duration:
        discount[~steps.ended] **= _durations(steps, columns.duration, columns)
    start_weight = np.where(steps.start_row >= 0, weight[steps.start_row], 1.0)
    if columns.count and steps.count is not None:  # an episode of one row has no step, and its count all the same
        starts = Rows(table, steps.states.rows[steps.start])
        counts = np.where(steps.start_row >= 0, steps.count[steps.start_row], _counts(starts, columns.count))
        start_weight = _row_weights(starts, columns, counts)
    if not start_weight.any():
        raise InputError("no_start", "Every episode's first row has a weight of 0. Give some a weight.")
    counted = start_weight > 0
    if steps.matched_share is not None:
        weight = weight * steps.matched_share / np.mean(weight * steps.matched_share)
    return Transitions(
        states=states,
        levels=encoding.levels,
        state_index=steps.state_index,
        next_index=steps.next_index,
        reward=reward,
        discount=discount,
        weight=weight,
        episode=steps.episode,
        start=steps.start[counted],
        start_weight=start_weight[counted] / start_weight.sum(),
        start_row=steps.start_row[counted],
        unmatched=steps.unmatched,
        count=steps.count,
    )


def _durations(steps: Steps, name: str, columns: Columns) -> Floats:
    """The lengths of the steps that are no endings."""
    table, going = steps.states.table, ~steps.ended
    if name != columns.time:
        return _amounts(Rows(table, steps.leaving.rows[going]), name, 0, "the step's length, 0 or more")
    times = table.times(name)[steps.states.rows]
    return np.abs(times[steps.next_index[going]] - times[steps.state_index[going]]) / unit_of(
        table, name, columns.period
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
    rule = rule_for(policy, columns, encoding, earlier, leaving.table)
    note_unseen_values(rule, steps.states, notes)
    data = with_target(data, steps.states, rule, columns, encoding)
    return replace(
        asked, transitions=data, encoding=encoding, policy=rule, permissions=permissions_for(columns, actions)
    )


def _only(prepared: Prepared, keep: Flags) -> Prepared:
    logged = None if prepared.logged is None else prepared.logged.subset(keep)
    return replace(
        prepared,
        transitions=prepared.transitions.subset(keep),
        logged=logged,
        alternatives={name: _only(each, keep) for name, each in prepared.alternatives.items()},
        outcomes={name: amounts[keep] for name, amounts in prepared.outcomes.items()},
    )
