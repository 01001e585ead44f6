import pytest

from kbb.data import resolve, suggest_roles
from kbb.errors import InputError
from kbb.question import Question
from kbb.tables import read


def info_of(names):
    return read({name: [1, 2] for name in names.split(",")}).info


def roles(names, policy=None, **given):
    question = resolve(info_of(names), Question(gamma=0.9, columns=given, policy=policy))
    assert resolve(info_of(names), Question.model_validate(question.model_dump())) == question
    return question.columns


def refusal(names, **given):
    with pytest.raises(InputError) as caught:
        roles(names, **given)
    return caught.value.detail


def test_conventional_names_in_any_case():
    found = suggest_roles(info_of("Episode ID,Step,State,Action,Reward,Next State,Done,Terminated,other"))
    assert (found.episode, found.time, found.terminal) == ("Episode ID", "Step", "Terminated")
    assert (found.state, found.next_state, found.action) == (["State"], ["Next State"], "Action")


def test_patterns_lists_and_numbered_columns():
    assert roles("obs_0,obs_1,next_obs_0,next_obs_1,reward").next_state == ["next_obs_0", "next_obs_1"]
    assert roles("f_a,f_b,f_a_next,f_b_next,reward", state="f_*").state == ["f_a", "f_b"]
    assert roles("bill,next_bill,reward", state=["bill", "next_bill"]).state == ["bill", "next_bill"]
    vectors = read({"observation": [[1, 2], [3, 4]], "action": [[0.1, 0.2], [0.3, 0.4]], "reward": [1, 2]})
    found = suggest_roles(vectors.info)
    assert (found.state, found.action) == (["observation_0", "observation_1"], ["action_0", "action_1"])


def test_columns_with_a_next_value_are_the_state_unless_the_policy_reads_them():
    policy = {"kind": "columns", "probabilities": {0: "p"}}
    assert roles("x,p,action,reward,next_x,next_p,next_action,leak", policy).state == ["x"]


@pytest.mark.parametrize("role", ["action", "terminal", "truncated", "episode", "time", "weight", "duration"])
def test_a_state_column_takes_no_role_by_its_name(role):
    assert getattr(roles(f"{role},reward", state=[role]), role) is None


def test_a_state_column_is_the_reward_only_on_request():
    assert "columns.reward" in refusal("reward,revenue", state=["reward"])
    assert roles("reward,revenue", state=["reward"], reward="reward").reward == "reward"


@pytest.mark.parametrize("name", ["new_state", "nextState", "state'", "state_prime"])
def test_other_spellings_of_the_next_state(name):
    assert roles(f"state,reward,{name}").next_state == [name]
    assert roles("users,reward,new_users", state="users").next_state is None


def test_customers_are_never_joined_for_want_of_a_role():
    assert roles("customer_id,state,reward").episode == "customer_id"
    assert "'session_id'" in refusal("user,session_id,state,reward")
    assert roles("customer_id,state,reward,next_state").episode is None


def test_half_a_next_state_is_refused():
    assert "'next_y'" in refusal("x,y,next_x,reward", state=["x", "y"])
    assert roles("x,y,next_x,reward", state=["x", "y"], next_state=[]).next_state == []


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"state": ["nope"]}, "'nope'"),
        ({"state": ["x"], "reward": "*"}, "one column"),
        ({"state": ["x"], "next_state": ["x", "y"]}, "columns.next_state"),
        ({"state": ["x"], "terminal_values": [1]}, "columns.terminal"),
        ({"state": ["x"], "layout": "pairs"}, "columns.next_state"),
        ({"state": ["x"], "policy": {"kind": "uniform"}}, "columns.action"),
    ],
)
def test_bad_roles_are_named(given, named):
    assert named in refusal("x,y,reward", **given)


@pytest.mark.parametrize("fields", [{"method": "exact"}, {"options": {"textbook": True}}])
def test_what_needs_a_spec_is_refused(fields):
    with pytest.raises(InputError, match="spec"):
        resolve(info_of("state,reward"), Question(gamma=0.9, **fields))
