import datetime as dt

import numpy as np
import pytest

from tests.data.helpers import columns_of, prepared, refusal, starts, steps


def test_a_cut_off_row_needs_no_reward():
    ready = prepared(columns_of("episode state reward", (1, "A", 1), (1, "B", None), (2, "B", 2), (2, "A", None)))
    assert steps(ready) == [("A", 1, "B"), ("B", 2, "A")]
    assert (ready.usage.episodes, ready.usage.cut_offs, ready.usage.unused) == (2, 2, [])


def test_without_episodes_every_row_is_a_start():
    assert starts(prepared(columns_of("state reward", ("A", 1), ("B", 2), ("A", 1)))) == ["A", "B", "A"]


@pytest.mark.parametrize("bad", [None, float("nan"), float("inf"), 1e300])
def test_a_bad_reward_names_its_row(bad):
    assert "row 2" in refusal(columns_of("state reward", ("A", 1.0), ("B", bad), ("A", 1.0)))


def test_a_lone_row_is_reported_and_still_a_start():
    ready = prepared(columns_of("episode state reward", (1, "A", 1), (1, "A", 1), (2, "B", 5)))
    assert starts(ready) == ["A", "B"]
    assert [(rows.count, rows.examples) for rows in ready.usage.unused] == [(1, ["row 3"])]


def test_a_repeated_time_is_refused_by_name():
    detail = refusal(columns_of("episode step state reward", ("c7", 1, "A", 1), ("c7", 2, "B", 1), ("c7", 2, "A", 1)))
    assert "'c7'" in detail and "row 2 and row 3" in detail and "'step' 2" in detail


def test_repeated_times_without_episodes_ask_for_the_episode_column():
    table = columns_of("shop step state reward", (1, 1, "A", 1), (1, 2, "B", 1), (2, 1, "A", 1), (2, 2, "B", 1))
    assert "columns.episode" in refusal(table)


def test_a_clock_may_restart_after_each_ending():
    table = columns_of("step state reward done", (0, "A", 1, 0), (1, "B", 2, 1), (0, "B", 3, 0), (1, "A", 4, 1))
    assert steps(prepared(table)) == [("A", 1, "B"), ("B", 2, None), ("B", 3, "A"), ("A", 4, None)]


@pytest.mark.parametrize("role", ["episode", "step"])
def test_a_row_without_its_place_is_refused(role):
    table = columns_of("episode step state reward", (1, 1, "A", 1), (1, 2, "B", 1), (1, 3, "A", 1))
    table[role][1] = None
    assert f"row 2 has no '{role}'" in refusal(table)


def test_rows_out_of_the_order_of_an_unnamed_clock_are_refused():
    table = columns_of("episode month state reward", (1, 2, "B", 2), (1, 1, "A", 1), (1, 3, "C", 3))
    assert "'month'" in refusal(table)
    assert steps(prepared(table, time="month")) == [("A", 1, "B"), ("B", 2, "C")]
    assert steps(prepared(table, time="")) == [("B", 2, "A"), ("A", 1, "C")]


def test_gaps_in_time_are_reported_but_months_are_no_gaps():
    def warnings(months):
        dates = [dt.date(2024, month, 1) for month in months]
        return prepared({"date": dates, "state": ["A"] * 5, "reward": [1] * 5}).usage.warnings

    assert warnings([1, 2, 3, 4, 5]) == []
    assert "Row 4 came after a gap in 'date'" in warnings([1, 2, 3, 6, 7])[0]


def test_a_duration_is_a_power_of_gamma():
    table = columns_of("state reward step_duration terminal", ("A", 1, 2, 0), ("B", 1, 0.5, 0), ("C", 1, None, 1))
    assert prepared(table, gamma=0.25).transitions.discount.tolist() == [0.0625, 0.5, 0]
    table["step_duration"][0] = -1
    assert "row 1" in refusal(table)


@pytest.mark.parametrize(
    ("action", "reward", "roles"),
    [("x", None, {}), (None, 0, {}), ("x", 0, {"terminal_row": "own_row"}), ("x", 0, {"terminal_states": ["END"]})],
)
def test_an_ending_as_its_own_row(action, reward, roles):
    rows = [("A", "x", 1, 0), ("B", "x", 2, 0), ("END", action, reward, 1)]
    ready = prepared(columns_of("state action reward terminal", *rows * 2), **roles)
    assert steps(ready) == [("A", 1, "B"), ("B", 2, None)] * 2
    assert ready.endings == ["END"]


def test_one_terminal_row_without_a_reward_may_be_a_slip():
    assert "row 2" in refusal(columns_of("state reward terminal", ("A", 1, 0), ("B", None, 1)))


def test_blocks_of_an_unnamed_id_are_not_joined():
    table = {"shop_id": [1, 1, 2, 2], "row_id": [1, 2, 3, 4], "state": list("ABCD"), "reward": [1] * 4}
    assert "'shop_id'" in refusal(table)
    assert prepared(table, episode="").usage.transitions == 3
    assert prepared(table | {"terminal": [0, 1, 0, 1]}).usage.episodes == 2


def test_a_reward_that_no_step_earns_suggests_arrival():
    assert "arrival" in refusal(columns_of("state reward", ("A", 2), ("END", 1)), terminal_states=["END"])


def test_padding_after_an_ending_is_reported():
    table = columns_of("episode state reward done", (1, "A", 1, 0), (1, "B", 2, 1), (1, "B", 0, 1), (1, "B", 0, 1))
    ready = prepared(table)
    assert steps(ready) == [("A", 1, "B"), ("B", 2, None)]
    assert ready.usage.unused[0].examples == ["row 3", "row 4"]


def test_a_customer_who_comes_back_begins_a_new_episode():
    table = columns_of("episode state reward done", (1, "A", 1, 1), (1, "B", 2, 0), (1, "C", 3, 1))
    ready = prepared(table)
    assert steps(ready) == [("A", 1, None), ("B", 2, "C"), ("C", 3, None)]
    assert starts(ready) == ["A", "B"]
    assert "Row 2" in ready.usage.warnings[0]


def test_a_final_status_is_not_taken_for_a_terminal_flag():
    table = columns_of("episode state reward done", (1, "A", 1, 1), (1, "B", 2, 1), (2, "A", 1, 0), (2, "B", 2, 0))
    assert "final status" in refusal(table)


def test_both_flags_make_an_ending():
    ready = prepared(columns_of("state reward terminal truncated", ("A", 1, 0, 0), ("B", 2, 1, 1)))
    assert steps(ready) == [("A", 1, "B"), ("B", 2, None)]


def test_weights_count_rows_and_starts():
    table = columns_of("state reward terminal sample_weight", ("A", 1, 1, 3), ("B", 2, 1, 0), ("C", 3, 1, 1))
    ready = prepared(table)
    assert steps(ready) == [("A", 1, None), ("C", 3, None)]
    np.testing.assert_allclose(ready.transitions.weight, [1.5, 0.5])
    np.testing.assert_allclose(ready.transitions.start_weight, [0.75, 0.25])
    assert ready.usage.unused[0].examples == ["row 2"]


def test_long_ids_stay_apart():
    ids = [2**60, 2**60, 2**60 + 1, 2**60 + 1]
    assert prepared({"episode": ids, "state": list("ABAB"), "reward": [1] * 4}).usage.episodes == 2


def test_a_table_without_a_transition_is_refused():
    assert "No row has a next state" in refusal(columns_of("episode state reward", (1, "A", 1), (2, "B", 1)))
    assert "No row has a next state" in refusal(columns_of("state reward", ("END", 0)), terminal_states=["END"])


def test_done_that_covers_every_truncated_row_is_no_ending_there():
    rows = [("A", 1, 0, 0), ("B", 2, 1, 1), ("A", 3, 1, 0)]
    ready = prepared(columns_of("state reward done truncated", *rows))
    assert steps(ready) == [("A", 1, "B"), ("A", 3, None)]
    assert ready.usage.cut_offs == 1


def test_churned_is_an_ending():
    table = columns_of("customer state reward churned", (1, "A", 1, "no"), (1, "B", 2, "yes"))
    assert steps(prepared(table)) == [("A", 1, "B"), ("B", 2, None)]


def test_a_last_state_called_end_is_an_ending():
    ready = prepared(columns_of("state reward", ("A", 0), ("B", 0), ("END", 1)), reward_on="arrival")
    assert steps(ready) == [("A", 0, "B"), ("B", 1, None)]
