import numpy as np
import pytest

import kbb
from kbb import mdp
from kbb.errors import InputError
from kbb.functions.specs import bend
from tests.mdp.helpers import solve, values

SYSTEMS = ["lqr", "nonlinear", "arch"]
FAMILIES = ["random_tabular", "circle", *SYSTEMS]


def states_of(table, prefix=""):
    names = [name for name in table.column_names if name.startswith(("x", "state"))]
    return table.select([prefix + name for name in names]).rename_columns(names)


@pytest.mark.parametrize("kind", FAMILIES)
def test_exact_values_balance_sampled_transitions(kind):
    """TD errors have mean 0 whatever the state, and next states are distributed as states are."""
    source = mdp.load(mdp.build({"kind": kind, "seed": 3}).to_bytes())
    model, table = kbb.load(solve(source, 0.9).to_bytes()), mdp.sample_table(source, rows=40_000)
    here, after = (model.predict(states_of(table, prefix)).values for prefix in ("", "next_"))
    errors = table["reward"].to_numpy() + 0.9 * after - here
    for sample in (errors, errors * (here > np.median(here)), after - here, here - model.policy_value.estimate):
        assert abs(sample.mean()) < 4 * sample.std() / np.sqrt(len(sample))


@pytest.mark.parametrize("kind", FAMILIES)
def test_value_iteration_reaches_the_closed_form(kind):
    model = solve({"kind": kind}, 0.8, "vi")
    assert model.summary.stop_reason == "converged"
    assert model.policy_value.estimate == pytest.approx(solve({"kind": kind}, 0.8).policy_value.estimate, abs=1e-8)
    assert model.history[9].true_error == pytest.approx(0.8**10, rel=0.7)


def test_a_regulator_from_the_users_matrices():
    spec = {"kind": "lqr", "A": [[1.5]], "B": [[2]], "K": [[-0.5]], "Q": [[1]], "R": [[4]], "Sigma": [[0.25]]}
    form = (1 + 4 * 0.5**2) / (1 - 0.9 * 0.5**2)
    assert solve(spec, 0.9).predict({"x0": 3}).values == pytest.approx([9 * form + 0.9 / 0.1 * 0.25 * form])
    assert solve(spec, 1, horizon=2).predict({"x0": 3}).values == pytest.approx([2 * 9 + 2 * (1.5**2 + 0.25)])


def test_arch_from_the_users_matrices():
    spec = {"kind": "arch", "A": [[0.5]], "Q": [[0.3]], "q": 2, "noise": 1}
    form = 1 / (1 - 0.9 * (0.5**2 + 0.3))
    assert solve(spec, 0.9).predict({"x0": 1}).values == pytest.approx([form + 0.9 / 0.1 * 2 * form])


def test_the_nonlinear_system_is_a_regulator_in_other_coordinates():
    z = np.array([[0.5, -1, 2]])
    bent, plain = (solve({"kind": kind, "A": (0.5 * np.eye(3)).tolist(), "noise": 1}, 0.9) for kind in SYSTEMS[1::-1])
    assert bend(z).tolist() == [[1.5, -1, 4.25]]
    assert (
        bent.predict({"x0": 1.5, "x1": -1, "x2": 4.25}).values == plain.predict({"x0": 0.5, "x1": -1, "x2": 2}).values
    )


def test_chains_from_the_users_numbers():
    spec = {"kind": "random_tabular", "P": [[0.9, 0.1], [0.3, 0.7]], "reward": [1, 0]}
    assert mdp.build(spec).stationary == pytest.approx([0.75, 0.25])
    assert values(solve(spec, 0.5), [0, 1]) == pytest.approx(np.linalg.solve([[0.55, -0.05], [-0.15, 0.65]], [1, 0]))
    ahead = values(solve({"kind": "circle", "reward": [6, 0, 0, 0, 0, 0]}, 1, horizon=2), range(6))
    assert ahead == pytest.approx([8, 1, 1, 0, 1, 1])


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"kind": "lqr", "A": [[0.5]], "B": [[1]], "K": [[0.6]]}, r"A \+ B K is 1.1"),
        ({"kind": "arch", "A": [[0.5]], "Q": [[1]], "noise": 1}, "unstable"),
        ({"kind": "lqr", "A": [[0.5]], "B": [[1]]}, "`K`"),
        ({"kind": "lqr", "Q": [[1]]}, "without `A`"),
        ({"kind": "lqr", "A": [[0.5, 0]]}, "`A` has shape"),
        ({"kind": "lqr", "A": [[0.5]], "Sigma": [[-1]]}, "negative eigenvalue"),
        ({"kind": "nonlinear", "dimensions": 2}, "3 dimensions"),
        ({"kind": "random_tabular", "P": [[0.5, 0.4], [0, 1]]}, "state '0' sum to 0.9"),
    ],
)
def test_a_bad_family_is_refused(spec, named):
    with pytest.raises(InputError, match=named):
        mdp.build(spec)


@pytest.mark.parametrize("kind", ["circle", "lqr"])
def test_no_family_has_a_value_at_gamma_1(kind):
    with pytest.raises(InputError, match="no finite value"):
        solve({"kind": kind}, 1)
