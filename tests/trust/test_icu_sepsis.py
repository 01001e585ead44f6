import numpy as np
import pytest

from tests.shared import shared
from tests.trust.logs import holds, icu_sepsis, run

FOLDER = shared("data/icu_sepsis")


@pytest.fixture(scope="module")
def sepsis():
    return icu_sepsis(FOLDER)


@pytest.mark.parametrize(("policy", "exact"), [("random", 0.780071), ("optimal", 0.875142)])
def test_intervals_from_the_experts_logs_hold_the_exact_value(sepsis, policy, exact):
    world, expert = sepsis
    best = np.eye(25)[np.load(FOLDER / "truth.npz")["optimal_action"][: len(expert)]]
    target = best if policy == "optimal" else world.uniform()
    assert world.value(target) == pytest.approx(exact, abs=1e-5)
    intervals = [run(world.log(expert, 2000, 300, seed, target=target))[1].policy_value for seed in range(10)]
    assert sum(holds(interval, exact) for interval in intervals) >= 8
    assert np.median([interval.high - interval.low for interval in intervals]) < 0.125
