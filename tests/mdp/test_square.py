import numpy as np
import pandas as pd
import pytest

import kbb
from kbb import mdp

P = np.array([[0.8, 0.15, 0.05], [0.1, 0.6, 0.3], [0, 0, 1]])
NAMES = ["well", "ill", "gone"]


def solved(reward):
    return np.linalg.solve(np.eye(3) - 0.9 * P, reward)


def values(source, states=range(3), **fields):
    return kbb.evaluate(source, 0.9, method="exact", **fields).predict({"state": list(states)}).values


def test_an_array_or_a_frame_is_a_spec():
    assert values(P, reward=np.array([2, 1, 5])) == pytest.approx(solved([2, 1, 5]))
    for source in (P.tolist(), 100 * P):
        assert values(source) == pytest.approx(solved([1, 1, 0]))
    frame = pd.DataFrame(P, NAMES, NAMES)
    assert values(frame, NAMES, reward={"ill": 3}, start="ill") == pytest.approx(solved([0, 3, 0]))
    assert values(frame, NAMES, terminal_states=["ill"]) == pytest.approx([1 / 0.28, 0, 0])


@pytest.mark.parametrize(
    ("text", "states", "reward"),
    [
        (pd.DataFrame(P, NAMES, NAMES).to_csv(), NAMES, [1, 1, 0]),
        (pd.DataFrame(P, columns=NAMES).to_csv(index=False), NAMES, [1, 1, 0]),
        (pd.DataFrame(P).to_csv(), range(3), [1, 1, 0]),
        (pd.DataFrame(P).to_csv(index=False), range(3), [1, 1, 0]),
        (pd.DataFrame(P).to_csv(index=False, header=False, sep=" "), range(3), [1, 1, 0]),
        ("gone,ill,well,from\n.05,.15,.8,WELL\n.3,.6,.1,Ill\n", NAMES, [1, 1, 0]),
        ("from;well;ill;gone;Reward\nill;10%;60%;30%;0,5\nwell;80%;15%;5%;2\n", NAMES, [2, 0.5, 0]),
    ],
)
def test_a_matrix_in_a_file(text, states, reward, tmp_path):
    (path := tmp_path / "chain.csv").write_text(text)
    assert values(mdp.import_file(path), states) == pytest.approx(solved(reward))
    if text.count("well") == 2:
        assert values(path, states) == pytest.approx(solved(reward))


@pytest.mark.parametrize(("matrix", "named"), [(P.T, "Transpose"), (P[:2], "shape"), (P * 0.9, "sum to 0.9")])
def test_a_bad_matrix_is_refused(matrix, named):
    with pytest.raises(kbb.InputError, match=named):
        values(matrix)


@pytest.mark.parametrize("places", [3, 4, 5])
def test_the_tolerance_grows_with_the_rounded_entries(places):
    moves = np.random.default_rng(0).dirichlet(np.full(15, 5), 15).round(places)
    assert values(moves) == pytest.approx(10)
    moves[0, 0] -= 0.02
    with pytest.raises(kbb.InputError, match="state '0'"):
        values(moves)
