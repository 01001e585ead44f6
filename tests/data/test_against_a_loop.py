"""Table to transitions, against loops that follow the manual's words."""

from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.data.helpers import prepared

GAMMA = 0.5
POLICY = {"kind": "columns", "action": "proposed"}

row = st.fixed_dictionaries(
    {
        "plan": st.sampled_from(["a", "b", None]),
        "level": st.sampled_from([-1.5, 0.0, 2.0, 40.0, None]),
        "reward": st.integers(-3, 3).map(float),
        "action": st.sampled_from(["stay", "go"]),
        "proposed": st.sampled_from(["stay", "go"]),
        "length": st.integers(1, 3),
    }
)
episodes = st.lists(st.tuples(st.lists(row, min_size=1, max_size=4), st.booleans()), min_size=1, max_size=5)
examples = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def state_of(row):
    return row["plan"], row["level"], row["proposed"]


def by_loop(episodes, arrival=False):
    """Each transition as (state, action, reward, discount, next state)."""
    found = []
    for rows, ends in episodes:
        for at, row in enumerate(rows):
            if at + 1 < len(rows):
                reward = rows[at + arrival]["reward"]
                arrives_at_end = arrival and ends and at + 2 == len(rows)
                onward = (0.0, None) if arrives_at_end else (GAMMA ** row["length"], state_of(rows[at + 1]))
                found.append((state_of(row), row["action"], reward, *onward))
            elif ends and not arrival:
                found.append((state_of(row), row["action"], row["reward"], 0.0, None))
    return found


def is_answerable(expected):
    return {step[1] for step in expected} == {"stay", "go"}


def decoded(ready):
    data, encoding = ready.transitions, ready.encoding

    def state(index):
        plan, level = (
            feature.decode(code) for feature, code in zip(encoding.features, data.states[index], strict=True)
        )
        return plan, level and round(level, 2), encoding.actions[data.target[index].argmax()]

    rows = zip(data.state_index, data.action, data.reward, data.discount, data.next_index, strict=True)
    found = [(state(i), encoding.actions[a], r, d, state(j) if d else None) for i, a, r, d, j in rows]
    return found, [state(index) for index in data.start]


def log_rows(episodes):
    return [
        row | {"who": f"{number}", "when": 10 + at, "end": ends and at + 1 == len(rows)}
        for number, (rows, ends) in enumerate(episodes)
        for at, row in enumerate(rows)
    ]


def pair_rows(episodes):
    rows = log_rows(episodes)
    return [
        row | {f"next_{name}": after[name] for name in ("plan", "level", "proposed")}
        for row, after in zip(rows, rows[1:] + rows[:1], strict=True)
        if row["end"] or (after["who"], after["when"]) == (row["who"], row["when"] + 1)
    ]


def ready_from(rows, **roles):
    roles = {"state": ["plan", "level"], "categorical": ["plan"], "terminal": "end", "duration": "length"} | roles
    return prepared(pa.Table.from_pylist(rows), GAMMA, POLICY, confirmed=["plan", "level"], **roles)


@examples
@given(episodes, st.booleans(), st.randoms())
def test_a_shuffled_log(episodes, arrival, random):
    expected = by_loop(episodes, arrival)
    assume(is_answerable(expected))
    rows = log_rows(episodes)
    random.shuffle(rows)
    ready = ready_from(rows, episode="who", time="when", reward_on="arrival" if arrival else "leaving")
    first = [state_of(rows[0]) for rows, ends in episodes if not (arrival and ends and len(rows) == 1)]
    assert decoded(ready) == (expected, first)
    assert ready.usage.cut_offs == sum(not ends for _, ends in episodes)
    assert ready.usage.terminals == sum(step[3] == 0 for step in expected)


@examples
@given(episodes)
def test_a_log_whose_flags_divide_it(episodes):
    expected = by_loop(episodes)
    assume(is_answerable(expected))
    rows = log_rows(episodes)
    lasts = np.cumsum([len(rows) for rows, _ in episodes]) - 1
    rows = [row | {"truncated": at in lasts and not row["end"]} for at, row in enumerate(rows)]
    assert decoded(ready_from(rows)) == (expected, [state_of(rows[0]) for rows, _ in episodes])


@examples
@given(episodes, st.booleans(), st.randoms())
def test_shuffled_pairs(episodes, named, random):
    expected = by_loop(episodes)
    assume(is_answerable(expected) and all(step[4] is None or step[4][:2] != (None, None) for step in expected))
    rows = pair_rows(episodes)
    random.shuffle(rows)
    ready = ready_from(rows, **({"episode": "who", "time": "when"} if named else {}))
    found, first = decoded(ready)
    if named:
        assert found == expected
        assert first == [state_of(rows[0]) for rows, ends in episodes if ends or len(rows) > 1]
        assert ready.transitions.continues.sum() == len(expected) - len(first)
    else:
        assert Counter(found) == Counter(expected)
        assert Counter(first) == Counter(step[0] for step in expected)
