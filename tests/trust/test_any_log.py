"""Whatever a small log holds, a study ends in finite numbers or a refusal."""

from dataclasses import replace

import numpy as np
import orjson
import pytest

from kbb.errors import InputError
from tests.trust.logs import END, at, run, transitions

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def any_log(seed, question):
    rng = np.random.default_rng(seed)
    n, states, actions = rng.choice([1, 2, 5, 20, 150]), rng.choice([1, 3, 9, 60]), rng.integers(1, 4)
    path = rng.integers(states, size=n + 1)
    ends = rng.random(n) < rng.choice([0, 0.2, 1])
    reward = rng.choice([0, 1, -1], n, p=rng.dirichlet([0.3] * 3))
    rows = np.column_stack([path[:-1], rng.integers(actions, size=n), reward, np.where(ends, END, path[1:])])
    episode = np.append(0, np.cumsum(ends | (rng.random(n) < rng.choice([0, 0.2, 1])))[:-1])
    asked = {
        "logged": {},
        "target": {"target": rng.multinomial(2, np.ones(actions) / actions, states) / 2, "propensity": np.full(n, 0.5)},
        "optimal": {"actions": actions},
    }
    return transitions(
        rows, rng.choice([0, 0.9, 1]), episode=episode, weight=rng.exponential(size=n), **asked[question]
    )


@pytest.mark.parametrize("question", ["logged", "target", "optimal"])
@pytest.mark.parametrize("seed", range(20))
def test_findings_are_finite_and_scale_with_the_rewards(seed, question):
    data = any_log(seed, question)
    try:
        result, found = run(data, optimal=question == "optimal")
    except InputError as refusal:
        assert refusal.code in {"endless_reward", "unsupported_action", "unknown_future"}
        return
    numbers = found.model_dump(exclude_none=True)
    assert b"null" not in orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), "NaN and infinity become null"
    assert np.isfinite(result.value.std_errors(at(0, np.nan), np.full((2, data.n_actions), 1 / data.n_actions))).all()
    scaled = run(replace(data, reward=data.reward * 2.0**-30), optimal=question == "optimal")[1]
    assert scaled.policy_value.low * 2.0**30 == pytest.approx(found.policy_value.low, abs=1e-6)
    assert len(scaled.warnings) == len(found.warnings)
