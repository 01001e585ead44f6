import numpy as np
import pytest

import kbb
from kbb.functions.support import fit_support
from tests.data.helpers import columns_of


def ring(rng, n):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack([np.cos(angle), np.sin(angle)]) * rng.normal(1.4, 0.05, (n, 1))


def correlated(rng, n):
    return rng.normal(size=(n, 1)) + 0.1 * rng.normal(size=(n, 4))


def with_holes(rng, n):
    return np.where(rng.random((n, 4)) < 0.3, np.nan, correlated(rng, n))


CLOUDS = {
    "ring": ring,
    "correlated": correlated,
    "with holes": with_holes,
    "line": lambda rng, n: rng.normal(size=(n, 1)),
    "wide": lambda rng, n: rng.normal(size=(n, 60)),
    "heavy tails": lambda rng, n: rng.standard_t(2, (n, 3)),
    "rare events": lambda rng, n: (rng.random((n, 3)) < 0.02) * rng.exponential(size=(n, 3)),
}


def region(draw, rows):
    states = draw(np.random.default_rng(0), rows).astype(np.float32)
    return fit_support(states, np.zeros(states.shape[1], int))


@pytest.mark.parametrize(("rows", "alarms"), [(300, 0.04), (20_000, 0.003)])
@pytest.mark.parametrize("name", CLOUDS)
def test_states_like_the_data_are_in_support(name, rows, alarms):
    fresh = CLOUDS[name](np.random.default_rng(1), 5000).astype(np.float32)
    assert 1 - region(CLOUDS[name], rows).contains(fresh).mean() <= alarms


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("ring", [0, 0]),
        ("correlated", [1, -1, 1, -1]),
        ("with holes", [1, -1, 1, -1]),
        ("line", [8]),
        ("line", [np.nan]),
        ("wide", [1e15] + [0] * 59),
    ],
)
def test_states_off_the_data_are_not(name, state):
    assert not region(CLOUDS[name], 5000).contains(np.array([state], np.float32))[0]


@pytest.mark.parametrize("name", CLOUDS)
def test_the_data_itself_is_in_support(name):
    states = CLOUDS[name](np.random.default_rng(0), 20_000).astype(np.float32)
    assert region(CLOUDS[name], 20_000).contains(states).all()


def test_a_finite_model_supports_only_the_states_that_it_saw_left():
    rows = [("a", 1, 1), ("b", 2, 1), ("a", 1, 1), ("c", 3, 1)]
    model = kbb.evaluate(columns_of("plan level reward", *rows), 0.5, state=["plan", "level"])
    asked = columns_of("plan level", ("a", 1), ("b", 2), ("a", 2), ("c", 3), ("z", 1), ("a", 1.5))
    prediction = model.predict([dict(zip(asked, cells, strict=True)) for cells in zip(*asked.values(), strict=True)])
    assert prediction.in_support.tolist() == [True, True, False, False, False, False]
    assert np.isfinite(prediction.values).all()


def test_a_label_that_is_only_reached_is_not_supported():
    model = kbb.evaluate({"state": list("ACACB"), "reward": [1] * 5}, 0.5)
    assert model.predict([{"state": text} for text in "ABCZ"]).in_support.tolist() == [True, False, True, False]
