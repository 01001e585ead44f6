"""Outside models with known answers."""

import json

import numpy as np
import pytest

from kbb import mdp
from tests.mdp.helpers import predict, solve, tabular, values
from tests.shared import shared

TEXTBOOK = json.loads(shared("data/textbook_mdps.json").read_text())
MANIFEST = json.loads(shared("formats/manifest.json").read_text())["files"]
MODELS = [name for name, about in MANIFEST.items() if "V_optimal" in about]


def table_policy(rows):
    return {"kind": "table", "probabilities": {state: dict(enumerate(row)) for state, row in enumerate(rows)}}


@pytest.mark.parametrize("method", ["exact", "vi"])
@pytest.mark.parametrize("case", TEXTBOOK, ids=lambda case: case["id"])
def test_textbook_values(case, method):
    spec = tabular(*((s, a, to, p, case["reward_s_a"][s][a]) for s, a, to, p in case["transitions_s_a_next_prob"]))
    policy = case["policy"] if isinstance(case["policy"], str) else table_policy(case["policy"])
    model = solve(spec, case["gamma"], method, policy, horizon=case.get("horizon"))
    prediction = predict(model, range(case["n_states"]), "actions")
    assert np.abs(prediction.values - case["exact_V"]).max() - 1e-12 <= model.summary.error_bound < 2e-8
    for action, best in zip(prediction.actions, case.get("optimal_action_sets", []), strict=False):
        assert int(action) in best


@pytest.mark.parametrize("name", MODELS)
def test_other_tools_files(name):
    about, source = MANIFEST[name], mdp.import_file(shared(f"formats/{name}"))
    assert (source.info.entries, source.info.terminals) == (about["transitions"], about["terminals"])
    prediction = predict(solve(source, about["gamma"]), range(source.info.states))
    assert prediction.values == pytest.approx(about["V_optimal"], abs=1e-7)
    if "policy" in about:
        assert list(map(int, prediction.actions)) == about["policy"]
    if "V_uniform" in about:
        model = solve(source, about["gamma"], policy="uniform")
        assert values(model, range(source.info.states)) == pytest.approx(about["V_uniform"], abs=1e-7)


def test_an_iteration_limit_does_not_pass_for_convergence():
    source, truth = mdp.import_file(shared("formats/mdptoolbox_small.json")), [392.2991, 386.1607]
    assert values(solve(source, 0.99, "vi"), [0, 1]) == pytest.approx(truth, abs=1e-4)
    assert solve(source, 0.99, "vi", rounds=50).summary.stop_reason == "iteration_limit"


@pytest.fixture(scope="module")
def sepsis():
    return mdp.load(mdp.import_file(shared("data/icu_sepsis/model.npz")).to_bytes())


@pytest.mark.parametrize(("name", "value"), [("random", 0.780071), ("expert", 0.781845), ("optimal", 0.875142)])
def test_icu_sepsis(sepsis, name, value):
    truth, expert = (np.load(shared(f"data/icu_sepsis/{file}.npz")) for file in ("truth", "model"))
    policy = {"random": "uniform", "expert": table_policy(expert["expert_policy"].tolist()), "optimal": "optimal"}[name]
    model = solve(sepsis, 1, policy=policy)
    prediction = predict(model, range(716), "q")
    assert model.policy_value.estimate == pytest.approx(value, abs=1e-6)
    assert model.summary.error_bound < 1e-8
    assert np.abs(prediction.values - truth[f"V_{name}"]).max() < 1e-8
    assert np.abs(prediction.q - truth[f"Q_{name}"]).max() < 1e-8
