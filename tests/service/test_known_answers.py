"""Outside data with known answers, from upload to prediction."""

import csv

import numpy as np
import pytest

from tests.mdp.helpers import tabular
from tests.mdp.test_published import MANIFEST, MODELS, TEXTBOOK, table_policy
from tests.service.helpers import problem
from tests.shared import shared

REFUSED = {
    "d4rl_no_timeouts.hdf5": "max_episode_steps",
    "rllib_default_compressed.json": "output_compress_columns=[]",
    "rllib_columns_compressed.parquet": "output_compress_columns=[]",
    "rllib_default_episodes.parquet": "msgpack",
}
LOGS = [name for name, about in MANIFEST.items() if "reference" in about and (name not in REFUSED or "needs" in about)]


def upload(server, path, **more):
    return server.upload(path.name, path.read_bytes(), **more)["id"]


def values(server, job, states):
    return server.predict(job["model"], [{"state": state} for state in states])["values"]


@pytest.fixture(scope="module")
def baseball(server):
    return upload(server, shared("data/baseball/transitions_2016.csv.gz"))


@pytest.mark.parametrize("method", ["kbb", "fvi", "brm", "lstd"])
def test_baseball_run_expectancy(server, baseball, method):
    table = csv.DictReader(shared("data/baseball/run_expectancy_2016.csv").read_text().splitlines())
    truth = {row["state"]: float(row["markov_all_rows"]) for row in table}
    job = server.run(dataset=baseball, gamma=1, method=method, columns={"reward": "runs"})
    assert len(truth) == 24
    assert values(server, job, truth) == pytest.approx(list(truth.values()), abs=0.001)


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_its_counts_with_only_gamma(server, name):
    about = MANIFEST[name]
    dataset = upload(server, shared(f"formats/{name}"), **({"max_episode_steps": 20} if "needs" in about else {}))
    used = server.call("POST", "/jobs/check", json={"dataset": dataset, "gamma": 0.9})["data"]
    counts = [used[count] for count in ("episodes", "transitions", "terminals", "cut_offs")]
    assert counts == [about[count] for count in ("episodes", "transitions", "terminals", "truncations")]


@pytest.mark.parametrize("name", REFUSED)
def test_a_log_that_cannot_be_read_says_why(server, name):
    response = server.http.post("/v1/datasets", files={"file": (name, shared(f"formats/{name}").read_bytes())})
    assert REFUSED[name] in problem(response, 422)


@pytest.mark.parametrize("name", MODELS)
def test_other_tools_models(server, name):
    about, mdp = MANIFEST[name], upload(server, shared(f"formats/{name}"), to="/mdps/import")
    job = server.run(mdp=mdp, gamma=about["gamma"], method="exact", policy={"kind": "optimal"})
    assert values(server, job, range(len(about["V_optimal"]))) == pytest.approx(about["V_optimal"], abs=1e-6)


@pytest.mark.parametrize("case", TEXTBOOK, ids=lambda case: case["id"])
def test_textbook_values(server, case):
    spec = tabular(*((s, a, to, p, case["reward_s_a"][s][a]) for s, a, to, p in case["transitions_s_a_next_prob"]))
    policy = {"kind": case["policy"]} if isinstance(case["policy"], str) else table_policy(case["policy"])
    question = {
        "gamma": case["gamma"],
        "method": "exact",
        "policy": policy,
        "options": {"horizon": case.get("horizon")},
    }
    job = server.run(mdp=server.call("POST", "/mdps", json=spec)["id"], **question)
    assert values(server, job, range(case["n_states"])) == pytest.approx(case["exact_V"], abs=1e-6)


def test_icu_sepsis(server):
    truth, file = np.load(shared("data/icu_sepsis/truth.npz")), shared("data/icu_sepsis/model.npz")
    mdp, expert = upload(server, file, to="/mdps/import"), table_policy(np.load(file)["expert_policy"].tolist())
    for name, policy in {"random": {"kind": "uniform"}, "expert": expert, "optimal": {"kind": "optimal"}}.items():
        job = server.run(mdp=mdp, gamma=1, method="exact", policy=policy)
        assert values(server, job, range(716)) == pytest.approx(truth[f"V_{name}"], abs=1e-6)
