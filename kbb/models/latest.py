"""Today's episodes: what each one that is still going will earn from the end of a table on, given its history."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kbb.arrays import Floats, Ints
from kbb.core.estimates import Z
from kbb.core.transitions import Transitions
from kbb.data.header import Header
from kbb.data.layouts.events import end_of, with_dates
from kbb.data.meaning import steps_of, stored_reading
from kbb.data.order import closes_run, times_of
from kbb.data.reading import Reading
from kbb.data.roles import as_list
from kbb.data.steps import Notes, Steps
from kbb.errors import InputError
from kbb.functions.encoding import Feature
from kbb.functions.history import Given, Recall, onward_inputs
from kbb.functions.predictor import Prediction, Predictor
from kbb.functions.purchases import Purchases
from kbb.functions.sources import Rows, refuse_any
from kbb.models.summary import ModelSummary
from kbb.question import Columns
from kbb.tables import Table

BUSY = 20  # events in a stretch, after which an equal stretch with none is no accident


@dataclass(frozen=True)
class Latest:
    table: Table  # as a log
    episode: str
    rows: Ints  # each running episode's last
    prediction: Prediction


def latest(
    table: Table, summary: ModelSummary, predictor: Predictor, include: set[str], steps_left: int | None
) -> Latest:
    reading = _reading(table, summary, predictor)
    steps = steps_of(reading, Notes(reading.table))
    states, last = steps.states, reading.order.rows[closes_run(reading.order.opens)]
    running = np.isin(np.append(states.rows, states.next_rows), last)
    running[steps.state_index] = False
    own, following = np.split(running, [len(states.rows)])
    source = replace(states, rows=states.rows[own], next_rows=states.next_rows[following])

    served, histories = predictor.with_steps_left(steps_left), np.zeros((len(source), 0), np.float32)
    if history := predictor.history:
        histories = _histories(history.recall, predictor, reading, steps)[running]
        value = history.stages.at(steps_left)[0] if history.stages and steps_left else history.value
        served = replace(served, value=Given(value, histories))
    answer = served.predict_at_once(source, include | {"std_errors"})
    assert answer.values is not None and answer.std_errors is not None
    values = answer.values
    if predictor.onward and reading.is_log and isinstance(reading.columns.reward, str):
        earned = reading.rewards[source.rows]
        inputs = onward_inputs(predictor.encoding.encode(source), histories, earned)
        share = steps_left / (summary.question.options.horizon or steps_left) if steps_left else 1
        values = values + share * np.where(np.isnan(earned), 0, predictor.onward(inputs)[:, 0])
    miss = summary.backtest.miss if summary.backtest else 0.0
    q = None if answer.q is None else answer.q + (values - answer.values)[:, None]
    answer = replace(answer, values=values, q=q, std_errors=np.hypot(answer.std_errors, miss / Z * values))
    return Latest(reading.table, reading.columns.episode or "", np.append(source.rows, source.next_rows), answer)


def _reading(table: Table, summary: ModelSummary, predictor: Predictor) -> Reading:
    columns = summary.question.columns
    if summary.data is None or not (columns.episode or columns.layout in ("spells", "wide", "paths")):
        raise InputError(
            "no_episodes",
            "`rows` 'latest' needs a model that was fitted on a table with `columns.episode`. For each row's own "
            "state, leave `rows` out.",
        )
    memory = predictor.history.recall.memory if predictor.history else None
    if columns.layout == "events":
        until = _until(table, columns, memory.until if isinstance(memory, Purchases) else None)
        columns = columns.model_copy(update={"until": until})
    if not (predictor.history and predictor.history.recall.actions):
        columns = columns.model_copy(update={"action": None})
    return replace(stored_reading(table, columns), policy_columns=tuple(summary.policy_columns))


def _until(table: Table, columns: Columns, fitted: float | None) -> str | float | None:
    """A newer export stops at its own last event, and so does an older one. A few episodes stop where the fit's did."""
    name = Header(table.info).one(columns.time or "", "columns.time")
    table = with_dates(table, name)
    times = times_of(table, name)
    end = end_of(table, columns) if columns.until is not None else fitted
    if end is None or end <= times.max():
        return None
    older = np.count_nonzero(times > 2 * times.max() - end) >= BUSY
    if older and (columns.until is None or (fitted is not None and times.max() < fitted)):
        return None
    return str(np.datetime64(round(end * 1e3), "ms")) if table.kind(name) == "time" else end


def _histories(recall: Recall, predictor: Predictor, reading: Reading, steps: Steps) -> Floats:
    """(m, c) at each of the states of `steps`."""
    columns, leaving, count = reading.columns, steps.leaving, len(steps.state_index)
    rewards = Rows(reading.table, steps.reward_rows)
    reward = (
        np.full(count, columns.reward, float)
        if not isinstance(columns.reward, str)
        else rewards.numbers([columns.reward])[:, 0]
    )
    refuse_any(np.isnan(reward), rewards, "missing_value", f"has no {columns.reward!r}. Give 0 if it earned nothing.")
    actions = np.zeros(count, np.intp)
    if recall.actions:
        distinct, indices = leaving.labels(as_list(columns.action)[0])
        actions = np.nan_to_num(Feature("action", list(recall.actions)).codes(distinct)).astype(np.intp)[indices]
    states, none = predictor.encoding.encode(steps.states), np.zeros(0, np.intp)
    data = Transitions(
        *(
            states,
            predictor.encoding.levels[: states.shape[1]],
            steps.state_index,
            steps.next_index,
            reward,
            1.0 - steps.ended,
        ),
        *(np.ones(count), steps.episode, none, np.zeros(0), none),
        time=None if reading.times is None else reading.times[leaving.rows],
    )
    return recall.encode(recall.memory(data, actions))
