import numpy as np
import pyarrow as pa
import pytest

from tests.data.helpers import columns_of, prepared, refusal, starts, steps


def walk(rows, seed=0):
    path = np.cumsum(np.random.default_rng(seed).choice([-1, 0, 1], rows + 1)) % 7
    return pa.table({"state": path[:-1], "reward": np.ones(rows), "next_state": path[1:]})


def test_a_path_is_linked_and_every_row_is_still_a_start():
    data = prepared(walk(300)).transitions
    assert data.continues[:-1].all()
    assert (data.episode.max(), len(data.start), len(data.states)) == (0, 300, 301)


def test_shuffled_or_sorted_rows_are_not_a_path():
    sticky = pa.concat_tables([walk(100), *[pa.table({"state": [3], "reward": [1.0], "next_state": [3]})] * 900])
    for table in (walk(300).take(np.random.default_rng(1).permutation(300)), sticky.sort_by("state")):
        ready = prepared(table)
        assert not ready.transitions.continues.any()
        assert ready.usage.episodes == 0


def test_a_time_column_restores_a_shuffled_path():
    table = walk(300).append_column("step", [np.arange(300)]).take(np.random.default_rng(1).permutation(300))
    assert steps(prepared(table)) == steps(prepared(walk(300)))


def test_order_and_units_change_nothing():
    rng = np.random.default_rng(0)
    table = {name: rng.integers(0, 4, 200) * 1.0 for name in ("x", "y", "next_x", "next_y", "reward")}
    order = rng.permutation(200)
    other = {name: cells[order] * 1e-3 + 5 if name.endswith("x") else cells[order] for name, cells in table.items()}
    first, second = prepared(table).transitions, prepared(other).transitions
    np.testing.assert_allclose(first.states, second.states, atol=1e-6)
    assert (first.reward == second.reward).all() and (first.next_index == second.next_index).all()


def test_rows_are_not_linked_where_the_policy_differs():
    table = columns_of(
        "episode state action reward next_state pick next_pick", (1, "A", 0, 1, "A", 0, 1), (1, "A", 1, 1, "A", 0, 0)
    )
    data = prepared(table, policy={"kind": "columns", "action": "pick"}).transitions
    assert data.target[data.next_index].tolist() == [[0, 1], [1, 0]]


def test_an_empty_next_state_is_a_cut_off_if_endings_are_marked():
    table = columns_of("state reward next_state terminal", ("A", 1, "B", 0), ("B", 2, None, 0), ("B", 3, None, 1))
    ready = prepared(table)
    assert sorted(steps(ready)) == [("A", 1, "B"), ("B", 3, None)]
    assert ready.usage.unused[0].examples == ["row 2"]
    del table["terminal"]
    assert "row 2 has no next state" in refusal(table)


@pytest.mark.parametrize("roles", [{"terminal": "over"}, {"terminal_states": ["END"]}])
def test_numbered_states_may_end_in_a_word(roles):
    rows = [(1, 0, "2", 0)] * 50 + [(2, 1, "END", 1)]
    ready = prepared(columns_of("state reward next_state over", *rows), **roles)
    assert set(steps(ready)) == {("1", 0, "2"), ("2", 1, None)}


def test_a_stray_word_among_numbers_names_its_row():
    rows = [(1.5, 0, "2.5")] * 50 + [(2.5, 1, "oops")]
    assert "row 51" in refusal(columns_of("state reward next_state", *rows))


def test_episodes_start_at_their_first_rows():
    table = columns_of("episode state reward next_state", (1, "A", 1, "B"), (1, "B", 1, "A"), (2, "B", 1, "B"))
    ready = prepared(table)
    assert starts(ready) == ["A", "B"]
    assert ready.usage.cut_offs == 2


@pytest.mark.parametrize(("first", "second"), ["AB", "12"])
def test_a_state_called_end_is_an_ending_if_no_step_leaves_it(first, second):
    rows = [(first, 0, second)] * 3 + [(second, 1, "END")]
    table = columns_of("state reward next_state", *rows)
    assert set(steps(prepared(table))) == {(first, 0, second), (second, 1, None)}
    assert prepared(table, terminal_states=[]).usage.terminals == 0


def test_a_state_called_end_that_a_step_leaves_is_no_ending():
    assert prepared(columns_of("state reward next_state", ("A", 1, "END"), ("END", 0, "A"))).usage.terminals == 0
