import tracemalloc

import pytest
from pydantic import ValidationError

from kbb import mdp
from kbb.errors import InputError
from kbb.mdp.building import SPEC
from kbb.question import Question

MANY = range(10_000)
UNKNOWN = {f"field{number}": 1 for number in MANY}


@pytest.mark.parametrize(
    "fields",
    [
        {"columns": {"state": list(MANY)}},
        {"columns": {"action": list(MANY)}},
        {"policy": {"kind": "table", "probabilities": {state: {"a": 40, "b": 60} for state in MANY}}},
        {"columns": UNKNOWN},
        {"options": UNKNOWN},
        UNKNOWN,
    ],
)
def test_a_mistake_that_is_repeated_is_not_reported_each_time(fields):
    with pytest.raises(ValidationError) as refusal:
        Question.model_validate(fields | {"gamma": 0.5})
    assert refusal.value.error_count() <= 100
    assert "missing" not in {error["type"] for error in refusal.value.errors()}


def test_nor_is_one_in_a_spec():
    with pytest.raises(ValidationError) as refusal:
        SPEC.validate_python({"kind": "gymnasium", "P": {state: {0: [["x", 0, "y", 2]]} for state in MANY}})
    assert refusal.value.error_count() == 1


@pytest.mark.parametrize(("kind", "states"), [("circle", 5_000_000), ("random_tabular", 7000)])
def test_a_large_spec_is_checked_before_it_is_built(kind, states):
    tracemalloc.start()
    with pytest.raises(InputError, match="`reward` has shape"):
        mdp.build({"kind": kind, "states": states, "reward": [1, 2]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
