"""Tables as people hold them. Each is read as its clean form is, or refused with a setting that makes it so."""

import numpy as np
import pandas as pd
import pytest

import kbb
from kbb.data import prepare
from kbb.tables import read
from tests.data.helpers import prepared, refusal

RNG = np.random.default_rng(0)
ROLES = {"state": ["usage"], "reward": "spend", "episode": "who", "time": "period"}
CLEAN = ROLES | {"terminal": "gone"}
NO_IDS = {"state": ["usage"], "reward": "spend"}


def members(count=500, periods=20, hazard=0.1, staggered=True, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for who in range(count):
        usage, joined = rng.normal(), rng.integers(periods - 1) * staggered
        for period in range(joined, periods):
            gone = rng.random() < hazard
            rows.append((who, period, usage, 10 + usage, gone))
            usage = 0.8 * usage + 0.6 * rng.normal()
            if gone:
                break
    return pd.DataFrame(rows, columns=["who", "period", "usage", "spend", "gone"])


def games(count=300, numeric=False, seed=0):
    """Pairs, in order, of walks from 0 to a goal."""
    rng, rows = np.random.default_rng(seed), []
    for game in range(count):
        at, turn = rng.normal(0, 0.1) * numeric, 0
        while at < 4:
            to = max(0, at + (rng.normal(0.5, 0.4) if numeric else rng.choice([-1, 1, 1])))
            rows.append((game, turn, at, float(to >= 4), to, to >= 4))
            at, turn = to, turn + 1
    return pd.DataFrame(rows, columns=["game", "turn", "state", "reward", "next_state", "terminal"])


def noise(table, *choices):
    return np.random.default_rng(len(choices)).choice(choices, len(table))


def shuffle(table):
    return table.sample(frac=1, random_state=0)


def dates(periods, unit="M"):
    return (np.datetime64("2021-01") + np.asarray(periods).astype(f"m8[{unit}]")).astype("M8[s]")


def gist(ready):
    """What an estimate depends on, in no order."""
    data = ready.transitions
    cells = np.array([ready.encoding.features[0].decode(code) for code in data.states[:, 0]], float).round(2)
    reached = np.where(data.discount > 0, cells[data.next_index], 0)
    return [
        len(data),
        data.reward.sum(),
        data.discount.sum(),
        cells[data.state_index] @ reached,
        cells[data.start].mean(),
    ]


def same(table, roles, clean, clean_roles):
    ready = prepared(table, **roles)
    assert gist(ready) == pytest.approx(gist(prepared(clean, **clean_roles)), rel=2e-3, abs=1e-3)
    again = prepare(read(table), ready.question)  # as a job does, with the roles that its check stored
    assert (again.question, again.usage, gist(again)) == (ready.question, ready.usage, gist(ready))


LOG, PANEL = members(), members(150, 8, hazard=0, staggered=False)
BARE, ENDLESS = LOG.drop(columns="gone"), PANEL.drop(columns="gone")
LEFT = LOG.groupby("who").gone.transform("max")
LAST = LOG.who != LOG.who.shift(-1)
PATH = members(1, 3000, hazard=0, staggered=False).drop(columns=["who", "period", "gone"])
GAMES, WALKS = games(), games(numeric=True)
PAIR_COLUMNS = ["state", "reward", "next_state", "terminal"]


@pytest.mark.parametrize(
    "marks",
    [
        {"HasCancelled": np.where(LOG.gone, "Yes", "No")},
        {"died": LOG.gone * 1},
        {"account": np.where(LOG.gone, "lapsed", noise(LOG, "trial", "paying"))},
        {"cancel_date": pd.Series(dates(LOG.period)).where(LOG.gone)},
    ],
    ids=lambda marks: next(iter(marks)),
)
def test_a_mark_that_name_and_rows_agree_on_is_the_ending(marks):
    same(shuffle(BARE.assign(**marks)), ROLES, LOG, CLEAN)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x7", LOG.gone, ["true"]),
        ("alive", np.where(LOG.gone, "No", "Yes"), [False]),
        ("not_cancelled", ~LOG.gone, [False]),
        ("mask", 1.0 - LOG.gone, [0]),
        ("lage", np.where(LOG.gone, noise(LOG, "weg", "tot"), "da"), ["weg", "tot"]),
        ("reason", np.where(LOG.gone, noise(LOG, "price", "moved"), None), ["price", "moved"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_mark_on_last_rows_is_asked_about(name, cells, values):
    table = BARE.assign(**{name: cells})
    assert f"`columns.terminal` to {name!r}" in refusal(table, **ROLES)
    same(table, ROLES | {"terminal": name, "terminal_values": values}, LOG, CLEAN)
    assert prepared(table, **ROLES, stops="cut_offs").usage.terminals == 0


def test_a_flag_that_says_the_opposite_is_refused():
    assert "[false]" in refusal(BARE.assign(active=~LOG.gone), **ROLES, terminal="active")


def test_a_second_ending_is_not_taken_for_a_cut_off():
    first = noise(LOG, True, False)
    assert "'moved'" in refusal(BARE.assign(churned=LOG.gone & first, moved=LOG.gone & ~first), **ROLES)
    assert prepared(BARE.assign(churned=LOG.gone & first, censored=LOG.gone & ~first), **ROLES).usage.terminals


def test_a_flag_called_done_that_ends_nothing_is_refused():
    assert "'done'" in refusal(ENDLESS.assign(done=noise(ENDLESS, 0, 0, 0, 1)), **ROLES)


def test_done_at_a_time_limit_is_asked_about():
    log = members(300, 12, staggered=False)
    table = log.assign(done=log.gone | (log.period == 11)).drop(columns="gone")
    assert "time limit" in refusal(table, **ROLES)
    same(table, ROLES | {"stops": "early_endings"}, log.assign(gone=log.gone & (log.period < 11)), CLEAN)


@pytest.mark.parametrize("time", [LOG.period, dates(LOG.period), dates(LOG.period) + (LOG.who.to_numpy() % 28) * 86400])
def test_episodes_that_stop_early_with_no_flag_are_asked_about(time):
    table = BARE.assign(period=time)
    assert "stop before the log does" in refusal(table, **ROLES)
    found = prepared(table, **ROLES, stops="early_endings").usage.terminals
    assert found == pytest.approx((LOG.gone & (LOG.period < 19)).sum(), rel=0.03)


def test_a_final_status_marks_last_rows_on_request():
    table = BARE.assign(closed_on=pd.Series(dates(LOG.groupby("who").period.transform("max"))).where(LEFT))
    assert "'closed_on'" in refusal(table, **ROLES)
    same(table, ROLES | {"terminal": "closed_on", "stops": "final_status"}, LOG, CLEAN)


@pytest.mark.parametrize(
    "spare",
    [
        {"complained": noise(LOG, *[False] * 20, True), "cancel_page_seen": noise(LOG, 0, 0, 1)},
        {"is_last_row": LAST, "final_status": LEFT, "n_rows": LOG.groupby("who").who.transform("size")},
        {"weight": 70.0 + LOG.who % 7, "count": noise(LOG, 1, 2, 3)},
        {"duration": 12 + 12 * (LOG.who % 2)},
        {"days_left": 400 - 30 * LOG.period, "last_login": dates(noise(LOG, *range(900)), "D"), "nothing": None},
        {"row_id": np.arange(len(LOG)), "region_id": LOG.who // 100, "month": LOG.period % 12},
    ],
    ids=lambda spare: ",".join(spare),
)
@pytest.mark.parametrize("named", [True, False])
def test_harmless_columns_change_nothing(spare, named):
    table = LOG.assign(**spare).rename(columns={"gone": "churned", "who": "customer"})
    same(table, NO_IDS | ({"episode": "customer", "time": "period"} if named else {}), LOG, CLEAN)


def test_logs_that_never_end_are_answered():
    staggered = members(200, hazard=0).drop(columns="gone")
    by_age = staggered.assign(month=staggered.period, period=staggered.groupby("who").cumcount())
    for table in (staggered, by_age, ENDLESS.assign(is_last=ENDLESS.period == 7), ENDLESS[:-3]):
        assert prepared(table, **ROLES).usage.terminals == 0


def test_one_long_path_is_not_cut_at_its_calendar():
    tick = np.arange(len(PATH))
    table = PATH.assign(hour=tick % 24, day=tick // 24, batch_id=tick // 50, line=tick, sale=noise(PATH, 0, 0, 0, 1))
    table = table.assign(usage=table.usage + 2 * np.sin(tick * np.pi / 12), band=(5 * PATH.usage).round())
    for state in (["usage"], ["usage", "hour"]):
        usage = prepared(table.assign(high=table.usage > 2), state=state, reward="spend").usage
        assert (usage.transitions, usage.value_of) == (len(PATH) - 1, "the state of an average row")


@pytest.mark.parametrize(
    ("table", "name", "setting"),
    [
        (ENDLESS.drop(columns="period"), "who", {"episode": "who"}),
        (ENDLESS.drop(columns="who"), "period", {"time": "period"}),
        (ENDLESS.sort_values(["period", "who"]), "who", {"episode": "who"}),
        (
            shuffle(ENDLESS).rename(columns={"who": "PatientNo"}),
            "PatientNo",
            {"episode": "PatientNo", "time": "period"},
        ),
        (ENDLESS.assign(z=ENDLESS.period == 7).drop(columns=["who", "period"]), "z", {"truncated": "z"}),
    ],
)
def test_people_are_not_joined(table, name, setting):
    assert repr(name) in refusal(table, **NO_IDS)
    same(table, NO_IDS | setting, ENDLESS, ROLES)


def test_an_id_that_name_and_rows_agree_on_is_the_episode():
    same(ENDLESS.drop(columns="period").rename(columns={"who": "UnitID"}), NO_IDS, ENDLESS, ROLES)


@pytest.mark.parametrize("ids", [{}, {"MemberNo": np.arange(500)}])
def test_one_row_for_each_customer_is_no_log(ids):
    table = LOG[LAST].drop(columns=["who", "period"]).rename(columns={"gone": "churned"}).assign(**ids)
    assert "spells" in refusal(table.sort_values("usage") if ids else table, **NO_IDS)
    assert prepared(table, gamma=0, **NO_IDS).usage.transitions == 500


@pytest.mark.parametrize("pairs", [GAMES, WALKS])
def test_pairs_that_chain_are_valued_from_their_first_states(pairs):
    named = shuffle(pairs).rename(columns={"game": "user_id", "turn": "step"})
    for table in (pairs[PAIR_COLUMNS], pairs[PAIR_COLUMNS][::-1], named):
        same(table, {}, pairs, {"episode": "game"})
    same(pairs[::-1].drop(columns="turn"), {"episode": "game"}, pairs, {"episode": "game"})
    same(shuffle(pairs), {"episode": "game"}, pairs, {"episode": "game"})
    assert "first state is unknown" in refusal(shuffle(pairs).drop(columns="turn"), episode="game")
    assert prepared(shuffle(pairs)[PAIR_COLUMNS]).usage.value_of == "the state of an average row"
    assert "'fin'" in refusal(WALKS[PAIR_COLUMNS].rename(columns={"terminal": "fin"}))


@pytest.mark.parametrize("pairs", [GAMES, WALKS])
@pytest.mark.parametrize("unused", [["game", "turn"], ["game", "turn", "next_state"], ["turn"]])
def test_dummy_steps_at_resets_are_asked_about(pairs, unused):
    ends = pairs[pairs.terminal][:-1]
    dummies = ends.assign(state=ends.next_state, next_state=pairs.state[ends.index + 1].to_numpy())
    dummies = dummies.assign(reward=0.0, terminal=False, game=ends.game + 1)
    table = pd.concat([pairs, dummies]).sort_index(kind="stable").drop(columns=unused)
    assert "reset" in refusal(table)
    same(table, {"after_end": "reset"}, pairs.drop(columns=unused), {})


@pytest.mark.parametrize("pairs", [GAMES, WALKS])
def test_an_ending_whose_next_state_is_the_new_start_has_no_dummy_step(pairs):
    table = pairs[PAIR_COLUMNS].assign(next_state=pairs.state.shift(-1, fill_value=0))
    same(table, {}, pairs, {"episode": "game"})


@pytest.mark.parametrize("pairs", [GAMES, WALKS])
def test_runs_of_terminal_rows_are_asked_about(pairs):
    log = pairs[["state", "reward", "terminal"]]
    table = log.loc[log.index.repeat(1 + 5 * log.terminal)]
    assert "'padding'" in refusal(table)
    same(table, {"after_end": "padding"}, log, {})


def test_many_episodes_of_one_step_are_no_run():
    bounces = pd.DataFrame({"state": 0, "reward": 0.0, "terminal": True}, GAMES.index[GAMES.terminal].repeat(4))
    table = pd.concat([GAMES[["state", "reward", "terminal"]], bounces]).sort_index(kind="stable")
    assert prepared(table).usage.episodes == 1500


def test_time_runs_towards_the_ending():
    same(shuffle(LOG.assign(period=100 - LOG.period)), CLEAN, LOG, CLEAN)
    same(LOG[::-1], CLEAN, LOG, CLEAN)
    same(LOG[::-1].drop(columns="period"), CLEAN | {"time": None}, LOG, CLEAN)
    same(shuffle(LOG.rename(columns={"period": "k"})), CLEAN | {"time": None}, LOG, CLEAN)
    clock = WALKS.assign(time=900 - 7 * WALKS.turn - RNG.random(len(WALKS)))[["time", "state", "reward", "terminal"]]
    same(clock, {}, WALKS, {"episode": "game"})


def test_a_direction_that_the_rows_leave_open_is_asked_about():
    countdown, roles = ENDLESS.assign(secs_left=70 - ENDLESS.period).drop(columns="period"), ROLES | {"time": None}
    assert "columns.order" in refusal(countdown, **roles | {"time": "secs_left"})
    same(countdown, roles | {"time": "secs_left", "order": "descending"}, ENDLESS, ROLES)
    same(countdown, roles, ENDLESS, ROLES)
    assert "'billed'" in refusal(ENDLESS.assign(billed=dates(ENDLESS.period)).drop(columns="period")[::-1], **roles)
    assert "'k'" in refusal(shuffle(ENDLESS.rename(columns={"period": "k"})), **roles)
    log = WALKS[["state", "reward", "terminal"]]
    assert "columns.order" in refusal(log[::-1])
    same(log[::-1], {"order": "descending"}, log, {})


@pytest.mark.parametrize(("name", "time"), [("period", "period"), ("SurveyYear", None), ("q", None)])
def test_uneven_gaps_are_asked_about(name, time):
    table = ENDLESS[ENDLESS.period.isin([0, 1, 4, 6])].rename(columns={"period": name})
    assert f"`columns.duration` to {name!r}" in refusal(table, **ROLES | {"time": time})
    by_gaps = prepared(table, **ROLES | {"time": name, "duration": name}).transitions.discount
    assert by_gaps[:3] == pytest.approx([0.9, 0.9**3, 0.9**2])
    assert set(prepared(table, **ROLES | {"time": time, "duration": ""}).transitions.discount) == {0.9}


def test_gaps_between_dates_count_in_periods():
    table = {"date": dates([0, 7, 21], "D"), "state": list("ABA"), "reward": [1] * 3}
    assert prepared(table, duration="date", period="7d").transitions.discount == pytest.approx([0.9, 0.81])
    assert "columns.period" in refusal(table, duration="date", period="weekly")


def test_calendars_and_clicks_are_no_gaps():
    working_days = np.busday_offset("2021-01-04", ENDLESS.period).astype("M8[s]")
    clicks = dates(np.cumsum(RNG.integers(1, 500, len(ENDLESS))), "s")
    for time in (working_days, clicks, dates(ENDLESS.period)):
        same(ENDLESS.assign(period=time), ROLES, ENDLESS, ROLES)


def test_a_duration_is_taken_only_where_it_is_the_gap():
    same(LOG.assign(duration=noise(LOG, 30.5, 200, 41)), CLEAN, LOG, CLEAN)
    spans = noise(ENDLESS, 1, 2, 4)
    table = ENDLESS.assign(duration=spans, period=np.cumsum(spans) - spans)
    assert prepared(table, **ROLES).question.columns.duration == "duration"
    assert "columns.duration" in refusal(table.drop(columns="period"), **ROLES | {"time": None})


def test_a_weight_that_matters_is_asked_about():
    table = LOG.assign(weight=np.exp(LOG.usage))
    assert "`columns.weight` to 'weight'" in refusal(table, **CLEAN)
    same(table, CLEAN | {"weight": ""}, LOG, CLEAN)


def test_tables_of_counts_and_probabilities():
    tally = GAMES[PAIR_COLUMNS].value_counts(sort=False).rename("Freq").reset_index()
    assert prepared(tally).question.columns.count == "Freq"
    assert "`columns.count` to 'games'" in refusal(tally.rename(columns={"Freq": "games"}))
    shares = tally.assign(Freq=tally.Freq / tally.groupby("state").Freq.transform("sum"))
    assert "spec" in refusal(shares.rename(columns={"Freq": "chance"}))
    raw = shuffle(GAMES[PAIR_COLUMNS].assign(count=GAMES.state + 1))
    assert prepared(raw).question.columns.count is None


def test_states_that_are_never_left_are_endings_and_their_rewards_are_earned():
    ends = GAMES[GAMES.terminal].assign(state=noise(GAMES[GAMES.terminal], "won", "lost"))
    log = pd.concat([GAMES.astype({"state": str}), ends]).sort_index(kind="stable")
    log = log.assign(reward=(log.state == "won") * 1.0, plan="a")[["game", "plan", "state", "reward"]]
    for roles in (
        {},
        {"terminal_states": ["won", "lost"]},
        {"terminal_states": ["won", "lost"], "state": ["plan", "state"]},
    ):
        ready = prepared(log, episode="game", **roles)
        assert (ready.usage.terminals, ready.transitions.reward.sum()) == (300, log.reward.sum())
    assert "never left" in refusal(shuffle(GAMES[["state", "reward", "next_state"]]))


def test_rewards_on_last_rows_are_not_lost():
    table = ENDLESS.assign(spend=np.where(ENDLESS.period == 7, 50, -1))
    assert "last rows" in refusal(table, **ROLES)
    assert prepared(table, **ROLES, stops="endings").transitions.reward.sum() == table.spend.sum()


def test_at_gamma_zero_every_row_counts_in_any_order():
    for table, roles in ((BARE.assign(period=0), ROLES), (BARE.assign(time=BARE.period), NO_IDS)):
        assert prepared(table, gamma=0, **roles).transitions.reward.sum() == pytest.approx(LOG.spend.sum())


@pytest.mark.parametrize(
    "leak",
    [
        LOG.gone * 1,
        np.where(LOG.gone, "cancelled", noise(LOG, "trial", "paying")),
        np.where(LEFT, np.where(LOG.who % 2, "price", "moved"), None),
        np.where(LEFT, LOG.who, np.nan),
        LOG.groupby("who").who.transform("size"),
        LOG.groupby("who").cumcount(ascending=False),
        LOG.groupby("who").spend.transform("sum").round(2),
        np.nan,
    ],
    ids=["flag", "word", "final reason", "final number", "length", "rows left", "total", "empty"],
)
def test_a_state_that_tells_the_outcome_or_nothing_is_refused(leak):
    table, roles = LOG.assign(z=leak), CLEAN | {"state": ["usage", "z"]}
    assert "'z'" in refusal(table, **roles)
    same(table, roles | {"confirmed": "z"}, LOG, CLEAN)


def test_a_state_may_know_its_term_its_plan_and_its_last_stage():
    terms = PANEL[PANEL.period < 3 + PANEL.who % 5].assign(left=lambda rows: 3 + rows.who % 5 - rows.period)
    terms = terms.assign(gone=terms.left == 1, term=3 + terms.who % 5)
    assert prepared(terms, **CLEAN | {"state": ["usage", "left", "term"]}).usage.terminals == 150
    plans = pd.concat([LOG.assign(plan="monthly"), PANEL.assign(plan="for life", who=PANEL.who + 1000)])
    assert prepared(plans, **CLEAN | {"state": ["usage", "plan"]}).usage.episodes == 650
    assert prepared(LOG.assign(usage=LOG.usage.where(noise(LOG, True, True, False))), **CLEAN).usage.episodes == 500


def test_a_blank_is_a_state_unless_it_hides_one():
    log = games(600)[["game", "state", "reward", "terminal"]]
    hidden = log.assign(state=log.state.where(noise(log, *[True] * 5, False)))
    assert "blank" in refusal(hidden, episode="game")
    assert prepared(log.assign(state=log.state.where(log.state != 0)), episode="game").usage.episodes == 600


def test_a_word_for_blank_hides_a_state_beside_a_trait():
    log = games(600)[["game", "state", "reward", "terminal"]].assign(side=lambda rows: rows.game % 2)
    log["state"] = ("s" + log.state.astype(str)).where(noise(log, *[True] * 5, False), "Unknown")
    assert "blank" in refusal(log, episode="game", state=["state", "side"])


def test_a_path_outlives_missing_rows_and_flags_that_end_nothing():
    pairs = PATH.assign(next_usage=PATH.usage.shift(-1))[:-1]
    assert prepared(pairs[noise(pairs, *[True] * 9, False)], reward="spend").usage.value_of.endswith("average row")
    table = PATH.assign(cancelled=noise(PATH, *[0] * 9, 1), customer_no=np.arange(len(PATH)))
    assert prepared(table, **NO_IDS).usage.terminals == 0


def test_a_result_states_its_reading():
    text = str(kbb.evaluate(GAMES[PAIR_COLUMNS].rename(columns={"terminal": "game_over"}), 0.9, categorical=["state"]))
    assert "an episode, from its first state" in text and "reward: reward; terminal: game_over" in text


def test_a_measurement_that_was_not_taken_is_carried_forward():
    holed = LOG.assign(usage=LOG.usage.where(noise(LOG, True, True, False)))
    filled = holed.assign(usage=holed.groupby("who").usage.ffill())
    found, clean = (prepared(table, **CLEAN) for table in (holed.sample(frac=1, random_state=0), filled))
    assert (found.question.columns.carried, clean.question.columns.carried) == (["usage"], None)
    np.testing.assert_array_equal(*(np.sort(each.transitions.states[:, 0]) for each in (found, clean)))
    assert np.isnan(prepared(holed, **CLEAN, carried=[]).transitions.states).sum() == holed.usage.isna().sum()
    assert "state columns" in refusal(holed, **CLEAN, carried=["spend"])

    models = (kbb.evaluate(table, 0.9, method="lstd", options={"features": 10}, **CLEAN) for table in (holed, filled))
    today = [
        next(model.score(table, rows="latest"))["value"] for model, table in zip(models, (holed, filled), strict=True)
    ]
    assert today[0].to_pylist() == pytest.approx(today[1].to_pylist())


def test_a_blank_that_tells_of_the_reward_stays():
    away = noise(LOG, False, False, True)
    table = LOG.assign(usage=LOG.usage.where(~away), spend=LOG.spend * ~away)
    assert prepared(table, **CLEAN).question.columns.carried is None


def test_a_hidden_state_is_carried_on_request():
    table = {"episode": [1, 1, 1, 2, 2], "state": ["A", "unknown", "B", None, "B"], "reward": [1] * 5}
    found = prepared(table, carried=["state"])
    assert [found.encoding.describe(row) for row in found.transitions.states] == ["'A'", "'A'", "'B'", "None", "'B'"]


def test_undiscounted_gaps_are_asked_about_where_they_change_the_answer():
    def check(table, **more):
        return kbb.check(table, 1, **CLEAN | more)

    thinned = LOG[noise(LOG, True, True, False) | LOG.gone]
    with pytest.raises(kbb.InputError, match="without a row would be lost"):
        check(thinned)
    until_next = -thinned.groupby("who").period.diff(-1).fillna(-1)
    at_odd_times = LOG.assign(period=np.random.default_rng(0).exponential(size=len(LOG)).cumsum())
    for table in (
        thinned.assign(spend=thinned.spend * until_next),
        thinned.assign(spend=thinned.gone * 1),
        at_odd_times,
    ):
        assert check(table).transitions
        with pytest.raises(kbb.InputError, match="horizon counts rows"):
            check(table, horizon=5)
    assert check(thinned, duration="", horizon=5).transitions
