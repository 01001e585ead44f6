import math

import pyarrow as pa
import pytest

import kbb
from service.models.predictions import ARROW
from tests.service.helpers import CHAIN, problem

STATES = [{"x": 0.5, "plan": "gold"}, {"x": -0.5, "plan": "basic"}]


def arrow_stream(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_a_model_shows_its_answer_and_its_data(server, chain_model):
    model = server.call("GET", f"/models/{chain_model}")
    assert model["policy_value"]["low"] <= model["policy_value"]["estimate"] <= model["policy_value"]["high"]
    assert (model["data"]["transitions"], model["data"]["terminals"], model["state"]) == (2, 1, ["state"])
    assert server.call("GET", f"/jobs/{model['job']}")["model"] == chain_model


def test_predictions_keep_their_order_and_mark_the_unknown(server, chain_model):
    answer = server.predict(chain_model, [{"state": "B"}, {"state": "A"}, {"state": "Z"}])
    assert answer["values"][:2] == pytest.approx([1, 0.9])
    assert answer["in_support"] == [True, True, False]
    assert set(answer) == {"values", "in_support"}
    assert server.predict(chain_model, []) == {"values": [], "in_support": []}


def test_an_optimal_policy_adds_actions_and_what_is_included(server, choice_model):
    answer = server.predict(choice_model, STATES, include=["q", "std_errors"])
    actions = server.call("GET", f"/models/{choice_model}")["actions"]
    assert answer["actions"] == ["up", "down"]
    assert dict(zip(actions, answer["q"][0], strict=True)) == pytest.approx({"up": 0.5, "down": -0.5}, abs=0.05)
    assert all(0 <= error < 0.1 for error in answer["std_errors"])


@pytest.mark.parametrize("copies", [500, 45_000], ids=["in a thread", "in a helper process"])
def test_a_batch_answers_as_single_states_do(server, choice_model, copies):
    alone, together = server.predict(choice_model, STATES), server.predict(choice_model, STATES * copies)
    assert together["values"] == pytest.approx(alone["values"] * copies, abs=1e-4)
    assert together["actions"] == alone["actions"] * copies
    response = server.http.post(f"/v1/models/{choice_model}/predict", json={"states": [*STATES * copies, {"x": 1}]})
    assert "'plan'" in problem(response, 422)


def test_arrow_in_and_out(server, choice_model):
    expected, url = server.predict(choice_model, STATES, include=["q"]), f"/v1/models/{choice_model}/predict?include=q"
    body = arrow_stream(pa.Table.from_pylist(STATES))
    response = server.http.post(url, content=body, headers={"Content-Type": ARROW, "Accept": ARROW})
    assert response.headers["content-type"] == ARROW, response.text
    answer = pa.ipc.open_stream(response.content).read_all().to_pydict()
    assert answer["value"] == pytest.approx(expected["values"])
    assert answer["action"] == expected["actions"]
    assert answer["q_up"] == pytest.approx([0.5, -0.5], abs=0.05)
    assert server.http.post(url, content=body, headers={"Content-Type": ARROW}).json() == expected
    problem(server.http.post(url, content=body[:-60], headers={"Content-Type": ARROW}), 422)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"states": [{"x": 1}]}', "'plan'"),
        ('{"states": [{"x": "much", "plan": "gold"}]}', "much"),
        ('{"states": [{"x": NaN, "plan": "gold"}]}', "null"),
        ('{"states": [{"x": 1e999, "plan": "gold"}]}', "JSON"),
        ('{"states": [{"x": 1, "plan": "\\ud800"}]}', "surrogate"),
        ('{"states": [[1, "gold"]]}', "`states.0`"),
        ('{"states": {"x": 1}}', "`states`"),
        ('{"states": [], "include": ["variance"]}', "variance"),
        ('{"state": []}', "`states`"),
        ("[]", "The body"),
        ("", "JSON"),
    ],
)
def test_a_bad_prediction_is_refused_by_name(server, choice_model, body, named):
    assert named in problem(server.http.post(f"/v1/models/{choice_model}/predict", content=body), 422)


def test_odd_cells_are_answered_and_marked(server, choice_model):
    answer = server.predict(choice_model, [{"x": 1e300, "plan": "gold"}, {"x": 0, "plan": "\0"}])
    assert answer["in_support"] == [False, False]
    assert None not in answer["values"]


def test_a_profile_follows_the_value(server, choice_model):
    points = server.call("GET", f"/models/{choice_model}/profile", params={"column": "x"})["points"]
    assert all(0.5 < point["value"] < abs(point["at"]) + 0.1 for point in (points[0], points[-1]))
    points = points[1:-1]  # at the edges of the log the policy keeps to the logged probabilities, and earns less
    assert [point["value"] for point in points] == pytest.approx([abs(point["at"]) for point in points], abs=0.1)
    assert "'plan'" in problem(server.http.get(f"/v1/models/{choice_model}/profile?column=y"), 422)


def test_an_artifact_predicts_without_the_server_and_can_be_served_again(server, choice_model):
    artifact, expected = (
        server.http.get(f"/v1/models/{choice_model}/artifact").content,
        server.predict(choice_model, STATES),
    )
    assert kbb.load(artifact).predict(STATES).values.tolist() == pytest.approx(expected["values"])

    copy = server.upload("saved.kbb", artifact, to="/models")
    assert copy["job"] is None
    assert server.call("GET", "/models")["data"][0] == copy
    assert server.predict(copy["id"], STATES) == expected

    server.call("DELETE", f"/models/{copy['id']}")
    problem(server.http.post(f"/v1/models/{copy['id']}/predict", json={"states": STATES}), 404)
    problem(server.http.get(f"/v1/models/{copy['id']}/artifact"), 404)


def test_only_a_whole_model_can_be_uploaded(server, chain_artifact):
    for content in (CHAIN, chain_artifact[:-40], b""):
        assert "not a kbb model" in problem(server.http.post("/v1/models", files={"file": ("m.kbb", content)}), 422)


def test_a_model_that_could_not_be_shown_is_not_stored(server, chain_artifact):
    model = kbb.load(chain_artifact)
    model.summary.policy_value.high = math.inf
    response = server.http.post("/v1/models", files={"file": ("m.kbb", model.to_bytes())})
    assert "policy_value.high" in problem(response, 422)


def test_a_model_outlives_its_dataset(server):
    dataset = server.upload("chain.csv", CHAIN)["id"]
    model = server.run(dataset=dataset, gamma=0.5)["model"]
    server.call("DELETE", f"/datasets/{dataset}")
    assert server.predict(model, [{"state": "A"}])["values"] == pytest.approx([0.5])


def test_a_prediction_for_the_steps_left(server):
    log = {"state": ["A", "A"], "action": ["wait", "cash"], "reward": [1, 3], "next_state": ["A", "A"]}
    model = kbb.evaluate(log | {"terminal": [False, True]}, 1, policy="optimal", horizon=4)
    served = server.upload("cash.kbb", model.to_bytes(), to="/models")["id"]
    answer = server.predict(served, [{"state": "A"}], steps_left=1, include=["probabilities"])
    assert (answer["values"], answer["actions"], answer["keeps_to_log"]) == ([3], ["cash"], [False])
    assert answer["probabilities"] == [[1.0 * (action == "cash") for action in model.summary.actions]]
    assert server.call("POST", f"/models/{served}/predict?steps_left=2", json={"states": [{"state": "A"}]})[
        "values"
    ] == [4]
