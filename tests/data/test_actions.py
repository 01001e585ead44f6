import numpy as np
import pytest

from tests.data.helpers import cell, columns_of, prepared, refusal


def log(**extra):
    rows = [("A", 0, 1, 0), ("B", 1, 2, 0), ("A", 2, 3, 1)]
    return columns_of("state action reward terminal", *rows) | extra


def target(table, policy, **roles):
    data = prepared(table, policy=policy, **roles).transitions
    return data.target[data.state_index]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"kind": "uniform"}, [[1 / 3] * 3] * 3),
        ({"kind": "constant", "action": "1.0"}, [[0, 1, 0]] * 3),
        ({"kind": "columns", "action": "pick"}, [[0, 0, 1], [1, 0, 0], [0, 0, 1]]),
        ({"kind": "columns", "probabilities": {2: "p", 0: "q", 9: "zero"}}, [[0.8, 0, 0.2], [0, 0, 1], [0.5, 0, 0.5]]),
        (
            {"kind": "table", "probabilities": {"A": {0: 0.2, 1: 0.8}, "B": {2: 1}, "END": {}, "Z": {7: 1}}},
            [[0.2, 0.8, 0], [0, 0, 1], [0.2, 0.8, 0]],
        ),
    ],
)
def test_each_kind_of_policy(policy, expected):
    table = log(pick=[2, 0, 2], p=[0.2, 1, 0.5], q=[0.8, 0, 0.5], zero=[0, 0, 0])
    np.testing.assert_allclose(target(table, policy), expected)


def test_the_logged_policy_ignores_the_action_column():
    assert prepared(log(action=[None, "x", None], propensity=[-1, -1, -1])).transitions.action is None


def test_a_table_by_several_columns():
    policy = {"kind": "table", "probabilities": {"A|1": {0: 1}, "B|1": {1: 1}, "A|2.5": {2: 1}}}
    np.testing.assert_array_equal(target(log(x=[1, 1, 2.5]), policy, state=["state", "x"]), np.eye(3))


def test_rounded_probabilities_are_rescaled():
    policy = {"kind": "columns", "probabilities": {0: "p", 1: "p", 2: "p"}}
    np.testing.assert_allclose(target(log(p=[0.33] * 3), policy), 1 / 3)


@pytest.mark.parametrize(
    ("extra", "policy", "named"),
    [
        ({"p": [0.5, 0.4, 0.5]}, {"kind": "columns", "probabilities": {0: "p", 1: "p"}}, "row 2 .* sum to 0.8"),
        ({"p": [1, None, 1]}, {"kind": "columns", "probabilities": {0: "p"}}, "row 2 .* 'p'"),
        ({"p": [1, 1, 1]}, {"kind": "columns", "probabilities": {"call": "p"}}, "action 'call'"),
        ({"pick": [0, None, 0]}, {"kind": "columns", "action": "pick"}, "row 2 has no 'pick'"),
        ({"pick": [0, 5, 0]}, {"kind": "columns", "action": "pick"}, "action '5'"),
        ({}, {"kind": "table", "probabilities": {"A": {0: 1}}}, "state 'B'"),
        ({}, {"kind": "table", "probabilities": {"A": {0: 1}, "B": {5: 1}}}, "action '5'"),
        ({}, {"kind": "constant", "action": [1.0, 2.0]}, "vector"),
        ({}, {"kind": "model", "model": "m"}, "'m'"),
        ({"action": [0, None, 1]}, {"kind": "uniform"}, "row 2 has no 'action'"),
        ({"propensity": [0.5, 0, 0.5]}, {"kind": "uniform"}, "row 2 .* 'propensity'"),
        ({"sample_weight": [1, 0, 1]}, {"kind": "constant", "action": 1}, "action '1'"),
    ],
)
def test_bad_policies_are_named(extra, policy, named):
    with pytest.raises(ValueError, match=named):
        prepared(log(**extra), policy=policy)


def test_pairs_need_the_policy_at_the_next_state_unless_all_end():
    table = columns_of("state action reward next_state terminal pick", ("A", 0, 1, "A", 0, 0))
    policy = {"kind": "columns", "action": "pick"}
    assert "'next_pick'" in refusal(table, policy=policy)
    assert target(table | {"terminal": [1]}, policy).tolist() == [[1]]


def test_allowed_actions():
    table, allowed = log(may=[True, False, True]), {1: "may"}
    np.testing.assert_allclose(target(table, {"kind": "uniform"}, allowed=allowed)[1], [0.5, 0, 0.5])
    data = prepared(table, policy={"kind": "optimal"}, allowed=allowed).transitions
    assert data.target is None and data.allowed[:, 1].tolist() == [True, False, True]
    assert "row 2 does not allow" in refusal(table, policy={"kind": "constant", "action": 1}, allowed=allowed)
    assert "row 2 allows no" in refusal(table, policy={"kind": "optimal"}, allowed=dict.fromkeys("012", "may"))
    assert "action '7'" in refusal(table, policy={"kind": "uniform"}, allowed={7: "may"})


def doses():
    return {"state": np.arange(40.0), "action": np.linspace(0, 1, 40), "reward": np.ones(40), "new": np.full(40, 0.25)}


@pytest.mark.parametrize("policy", [{"kind": "constant", "action": 0.25}, {"kind": "columns", "action": "new"}])
def test_a_continuous_action_joins_the_state(policy):
    ready = prepared(doses(), policy=policy)
    data, (dose,) = ready.transitions, ready.encoding.controls
    assert data.action is None and ready.logged.states.shape[1] == 1
    np.testing.assert_allclose(
        [dose.decode(code) for code in data.states[data.state_index, 1]], doses()["action"][:-1], 1e-4
    )
    assert {dose.decode(code) for code in data.states[[*data.next_index, *data.start], 1]} == {0.25}
    assert [cell(ready, index) for index in data.next_index] == list(range(1, 40))


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ({"kind": "optimal"}, "continuous"),
        ({"kind": "constant", "action": 3}, "outside the logged range"),
        ({"kind": "constant", "action": "high"}, "one number"),
        ({"kind": "constant", "action": [0.1, 0.2]}, "one number"),
    ],
)
def test_bad_policies_over_continuous_actions(policy, named):
    assert named in refusal(doses(), policy=policy)


def test_the_action_is_no_part_of_the_state_of_another_policy():
    both = {"state": ["state", "action"], "action": "action"}
    assert "'action' is also the action" in refusal(log(), policy={"kind": "uniform"}, **both)
    assert prepared(log(), **both).usage.transitions == 3
    assert prepared(log(), policy={"kind": "uniform"}, confirmed=["action"], **both).usage.transitions == 3
