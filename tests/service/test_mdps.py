import pytest

from tests.mdp.helpers import tabular
from tests.service.helpers import CHAIN_SPEC, problem

# In A, staying earns 1 for ever, which is worth 10; leaving earns 2 once. B allows only `stay`.
STAY_OR_LEAVE = tabular(("A", "stay", "A", 1, 1), ("A", "leave", "B", 1, 2), ("B", "stay", "B", 1, 0))


def test_a_spec_is_stored_listed_solved_and_deleted(server):
    mdp = server.call("POST", "/mdps", json=STAY_OR_LEAVE)
    assert (mdp["kind"], mdp["states"], sorted(mdp["actions"])) == ("tabular", 2, ["leave", "stay"])
    assert server.call("GET", f"/mdps/{mdp['id']}") == server.call("GET", "/mdps")["data"][0] == mdp

    model = server.run(mdp=mdp["id"], gamma=0.9, method="exact")["model"]
    server.call("DELETE", f"/mdps/{mdp['id']}")
    problem(server.http.get(f"/v1/mdps/{mdp['id']}"), 404)
    answer = server.predict(model, [{"state": "A"}, {"state": "B"}], include=["q"])
    assert answer["values"] == pytest.approx([10, 0])
    assert dict(zip(mdp["actions"], answer["q"][1], strict=True)) == {"stay": 0, "leave": None}


def test_a_table_of_entries_is_imported_with_its_fields(server):
    entries = "state;next_state;probability;reward\nA;A;1;1,500\n"
    mdp = server.upload("entries.csv", entries, to="/mdps/import", decimal=",")
    model = server.run(mdp=mdp["id"], gamma=0.5, method="vi")["model"]
    assert server.predict(model, [{"state": "A"}])["values"] == pytest.approx([3])


@pytest.mark.parametrize(
    ("change", "named"),
    [({"probability": [0.5, 1]}, "0.5"), ({"reward": [0, "one"]}, "reward.1"), ({"kind": "maze"}, "'tabular'")],
)
def test_a_bad_spec_is_refused_by_name(server, change, named):
    assert named in problem(server.http.post("/v1/mdps", json=CHAIN_SPEC | change), 422)


def test_a_sample_is_a_dataset_that_gives_the_specs_values(server):
    mdp = server.call("POST", "/mdps", json=STAY_OR_LEAVE)["id"]
    best = {"kind": "model", "model": server.run(mdp=mdp, gamma=0.9, method="exact")["model"]}
    dataset = server.call("POST", f"/mdps/{mdp}/sample", json={"rows": 500, "policy": best, "episode_steps": 10})
    assert dataset["rows"] == 500
    model = server.run(dataset=dataset["id"], gamma=0.9)["model"]
    assert server.predict(model, [{"state": "A"}])["values"] == pytest.approx([10])
    assert "gamma" in problem(server.http.post(f"/v1/mdps/{mdp}/sample", json={"policy": {"kind": "optimal"}}), 422)
