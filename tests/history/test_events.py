"""Orders become periods, and a forecast for each customer."""

from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import kbb
from kbb.data import prepare
from kbb.functions.purchases import Kinds, Record
from kbb.history.fitting import remembering
from kbb.question import Question
from kbb.tables import read

ROLES = {"layout": "events", "period": "7d", "episode": "who", "time": "day", "reward": "paid"}
FIRST = np.datetime64("2025-01-01")


def prepared(table, **roles):
    return prepare(read(table), Question(gamma=0.9, columns=ROLES | roles))


def periods(table, **roles):
    """Each episode's rewards."""
    data = prepared(table, **roles).transitions
    return [data.reward[data.episode == episode].tolist() for episode in np.unique(data.episode)]


def steady_shop(customers=1500, days=364, seed=0, rise=0.0):
    """Even customers order on 2% of days and odd ones on 10%, for 40 on average. The last quarter may `rise`."""
    rng = np.random.default_rng(seed)
    chance = np.outer(np.resize([0.02, 0.1], customers), 1 + rise * (np.arange(days) > 0.75 * days))
    chance[:, 0] = 1
    who, day = np.nonzero(rng.random(chance.shape) < chance)
    return pa.table({"who": who, "day": FIRST + day, "paid": rng.gamma(4, 10, len(who))})


def latest(model, table, **request):
    return pa.Table.from_batches(model.score(table, rows="latest", **request))


@pytest.fixture(scope="module")
def shop():
    orders = steady_shop()
    return orders, kbb.load(kbb.evaluate(orders, 1, horizon=13, **ROLES).to_bytes())


@pytest.mark.parametrize("seed", range(5))
def test_periods_match_a_loop_over_the_events(seed):
    rng = np.random.default_rng(seed)
    who, day, paid = rng.integers(0, 9, 60), rng.integers(0, 90, 60), rng.integers(-5, 20, 60) * 1.0
    expected = []
    for customer in np.unique(who):
        ago = (day.max() - day[who == customer]) // 7
        expected.append([paid[who == customer][ago == back].sum() for back in range(ago.max(), -1, -1)])
    assert periods({"who": who, "day": FIRST + day, "paid": paid}) == expected
    assert periods({"who": who, "day": day / 10, "paid": paid}, period="0.7") == expected
    digits = [int(str(each).replace("-", "")) for each in FIRST + day]
    assert periods({"who": who, "day": digits, "paid": paid}) == expected


def test_months_are_those_of_the_calendar():
    days = [date(2025, 1, 31), date(2025, 2, 1), date(2025, 2, 28), date(2025, 3, 1), date(2025, 3, 31)]
    table = {"who": [1] * 5, "day": days, "paid": [1, 2, 4, 8, 16]}
    assert periods(table, period="1mo", until="2025-04-30") == [[1, 6, 24, 0]]
    assert periods(table, period="1mo", until="2025-04-01") == [[3, 12, 16]]


def test_the_day_of_the_export_counts_to_its_end():
    table = {"who": [1, 1], "day": [datetime(2025, 1, 1, 9), datetime(2025, 1, 3, 18)], "paid": [1, 2]}
    assert periods(table, period="1d", until="2025-01-03") == [[1, 0, 2]]


def test_a_number_is_earned_by_each_event_and_a_terminal_one_ends_the_episode():
    table = {"who": [1, 1, 1, 2], "day": [0, 0, 1, 3], "closed": [False, False, True, False], "weight": [9, 8, 7, 6]}
    assert periods(table, period="1", reward=1) == [[2, 1, 0, 0], [1]]
    assert periods(table, period="1", reward=1, terminal="closed") == [[2, 1], [1]]


@pytest.mark.parametrize("seed", range(5))
def test_nothing_from_a_periods_future_reaches_its_state(seed):
    rng = np.random.default_rng(seed)
    who = np.append(np.arange(20), rng.integers(0, 20, 200))
    day, cut = np.append(np.zeros(20), rng.integers(0, 30, 200)), int(rng.integers(1, 29))
    columns = {"who": who, "day": day, "paid": rng.gamma(2, 9, 220), "tier": rng.choice(["a", "b"], 220)}
    changed = {"paid": 100 - columns["paid"], "tier": rng.choice(["a", "b"], 220), "day": rng.integers(cut, 30, 220)}
    other = columns | {name: np.where(day >= cut, cells, columns[name]) for name, cells in changed.items()}
    one, two = (prepared(table, period="1", until=29, state=["tier"]) for table in (columns, other))
    memory, known = remembering(one, 29).recall.memory, np.arange(20 * 31) % 31 <= cut
    first, second = (np.hstack([each.transitions.states, memory(each.transitions, None)]) for each in (one, two))
    assert np.array_equal(first[known], second[known])
    assert not np.array_equal(first[~known], second[~known])


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"period": "1s"}, "longer period"),
        ({"period": "2y"}, "shorter"),
        ({"period": None}, "columns.period"),
        ({"period": "weekly"}, "7d"),
        ({"until": "2025-01-05"}, "after `columns.until`"),
        ({"until": "soon"}, "a date such as"),
        ({"policy": "optimal"}, "does not apply to events"),
        ({"gamma": 1}, "horizon"),
    ],
)
def test_what_cannot_be_answered_is_refused(roles, cause):
    with pytest.raises(kbb.InputError, match=cause):
        kbb.evaluate(steady_shop(50), **{"gamma": 0.9} | ROLES | roles)


def test_each_customer_is_forecast_from_their_own_orders(shop):
    orders, model = shop
    scored = latest(model, orders)
    assert scored["who"].to_pylist() == list(range(1500))
    assert scored["value"].to_numpy().reshape(-1, 2).mean(0) == pytest.approx([72.8, 364], rel=0.12)
    assert scored["std_error"].to_numpy().min() > 0
    assert latest(model, orders, steps_left=4)["value"].to_numpy().mean() == pytest.approx(67.2, rel=0.05)
    assert model.policy_value.low < 40 + 90 * 2.4 < model.policy_value.high
    assert sum(model.summary.reward_by_step) == pytest.approx(model.policy_value.estimate)


def test_a_freak_order_is_shared_out_and_the_unit_does_not_matter(shop):
    orders, model = shop
    paid, values = orders["paid"].to_numpy().copy(), latest(model, orders)["value"].to_numpy()
    paid[5] += 0.1 * paid.sum()
    freak = orders.set_column(2, "paid", [-1e12 * paid])
    ratios = latest(kbb.evaluate(freak, 1, horizon=13, **ROLES), freak)["value"].to_numpy() / values / -1e12
    assert np.quantile(ratios, [0.05, 0.95]) == pytest.approx(1.1, abs=0.08)


def test_without_a_horizon_the_value_is_the_discounted_sum():
    value = kbb.evaluate(steady_shop(), 0.9, **ROLES).policy_value
    assert value.low < 40 - 2.4 + 16.8 / 0.1 < value.high


def test_one_customers_orders_are_silent_up_to_the_export_and_a_newer_export_moves_on(shop):
    orders, model = shop
    values, own = latest(model, orders)["value"].to_numpy(), orders.filter(orders["who"].to_numpy() == 2)
    assert latest(model, own)["value"].to_pylist() == pytest.approx(values[2:3])
    for shift in (-700, 700):
        moved = orders.set_column(1, "day", [[day + timedelta(shift) for day in orders["day"].to_pylist()]])
        assert latest(model, moved)["value"].to_numpy() == pytest.approx(values)


def test_the_backtest_forecasts_the_last_weeks(shop):
    orders, model = shop
    test, day, paid = model.summary.backtest, (orders["day"].to_numpy() - FIRST).astype(int), orders["paid"].to_numpy()
    assert (test.steps, test.episodes, test.miss) == (13, 1500, 0)
    assert test.actual == pytest.approx(paid[day >= 273].sum())
    assert test.naive == pytest.approx(paid[(day >= 182) & (day < 273)].sum())
    assert test.forecast.low < test.actual < test.forecast.high
    assert test.error < test.naive_error
    assert sum(tenth.forecast * tenth.episodes for tenth in test.deciles) == pytest.approx(test.forecast.estimate)


def test_a_missed_backtest_widens_the_intervals():
    orders = steady_shop(rise=0.5)
    model = kbb.evaluate(orders, 1, horizon=13, **ROLES)
    value, scored = model.policy_value, latest(model, orders)
    assert model.summary.backtest.miss == pytest.approx(0.5, abs=0.12)
    assert value.high >= 1.35 * value.estimate
    assert "backtest_missed" in model.summary.warning_codes
    assert (scored["std_error"].to_numpy() >= 0.18 * scored["value"].to_numpy()).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_chance_of_a_purchase_matches_a_forward_filter(seed):
    rng = np.random.default_rng(seed)
    kinds = Kinds(rng.random(4), np.array([0, 0.1, 0.4]), rng.dirichlet(np.ones(4)), rng.dirichlet(np.ones(3)))
    bought, chance = np.append(rng.random(8) < 0.5, [True, False, False]), kinds.buying[:, None]
    there, gone = np.outer(kinds.buying_shares, kinds.leaving_shares), 0.0
    for buys in bought:
        gone = 0.0 if buys else gone + (there * kinds.leaving).sum()
        there = there * (1 - kinds.leaving) * (chance if buys else 1 - chance)
    record = Record.of(np.array([[1 + len(bought), bought.sum(), 2, 0, 0, 0, 0]]))
    expected = (there * (1 - kinds.leaving) * chance).sum(0) / (there.sum() + gone)
    assert kinds.posteriors(record)[2][0] == pytest.approx(expected)
