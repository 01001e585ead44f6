import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kbb import mdp
from kbb.errors import InputError
from tests.mdp.helpers import solve, values

# In state 0, staying earns 1, and moving earns 0 and leads to state 1, which earns 3 for ever.
COLUMNS = {"state": [0, 0, 1], "action": [0, 1, 0], "next_state": [0, 1, 1], "probability": [1, 1, 1]}
COLUMNS |= {"reward": [1, 0, 3]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
PAIRS = {"R": [1, 0, 3], "Q": [[1, 0], [0, 1], [0, 1]], "s_indices": [0, 0, 1], "a_indices": [0, 1, 0]}
ARRAYS = {
    "entries": COLUMNS,
    "pairs": PAIRS,
    "product": {"R": [[1, 0], [3, -np.inf]], "Q": [[[1, 0], [0, 1]], [[0, 1], [0, 0]]], "beta": 0.9},
    "toolbox": {"P": [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], "R": [[1, 0], [3, 2]]},
}
GYM = {0: {0: [[1, 0, 1, False]], 1: [[1, 1, 0, False]]}, 1: {0: [[1, 1, 3, False]]}}
TEXTS = {
    "plain.csv": "state,action,next_state,probability,reward\n0,0,0,1,1\n0,1,1,1,0\n1,0,1,1,3\n",
    "excel.csv": "\ufeffState;Action;Next State;Prob;R\r\n0;0;0;0,5;1\r\n0;0;0;0,5;1\r\n0;1;1;1;0\r\n1;0;1;1;3\r\n",
    "rows.json": json.dumps(ROWS),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "spec.json": json.dumps({"kind": "tabular", **COLUMNS}),
    "gym.json": "\ufeff" + json.dumps(GYM),
    "gym_without_suffix": json.dumps({"P": GYM}),
    **{f"{name}.json": json.dumps(arrays) for name, arrays in ARRAYS.items()},
}


def imported(folder, name, text):
    (folder / "upload").write_bytes(text.encode())
    return mdp.import_file(folder / "upload", name)


def assert_right(source):
    assert values(solve(source, 0.9), [0, 1]) == pytest.approx([27, 30])


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(tmp_path, name):
    assert_right(imported(tmp_path, name, TEXTS[name]))


@pytest.mark.parametrize("name", ARRAYS)
def test_npz_files(tmp_path, name):
    np.savez(tmp_path / "model.npz", **ARRAYS[name])
    assert_right(mdp.import_file(tmp_path / "model.npz"))


def test_parquet_with_a_column_that_is_not_used(tmp_path):
    pq.write_table(pa.table(COLUMNS | {"is_final": [0, 0, 0]}), tmp_path / "model.parquet")
    source = mdp.import_file(tmp_path / "model.parquet")
    assert_right(source)
    assert "is_final" in source.info.warnings[0]


def test_an_ending_needs_no_next_state(tmp_path):
    source = imported(tmp_path, "m.csv", "state,next_state,probability,reward,done\nA,A,0.5,1,no\nA,,0.5,1,yes\n")
    assert values(solve(source, 1), "A") == pytest.approx([2])


def test_rewards_by_state_alone(tmp_path):
    assert values(solve(imported(tmp_path, "m.json", json.dumps(ARRAYS["toolbox"] | {"R": [1, 3]})), 0.9), [0]) == (
        pytest.approx([28])
    )


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (PAIRS | {"s_indices": [0, 1, 1], "a_indices": [0, 0, 0]}, r"pair \(1, 0\)"),
        (PAIRS | {"s_indices": [0, 0, 10**12]}, "`s_indices` has 1e"),
        (PAIRS | {"a_indices": [0, -1, 0]}, "`a_indices` has -1"),
        (PAIRS | {"a_indices": [0, 1]}, "`a_indices` has shape"),
        (PAIRS | {"R": [1, 0, -np.inf]}, "State '1' has no allowed action"),
        (PAIRS | {"Q": [[1, 0], [0, 0], [0, 1]]}, "state '0', action '1' sum to 0"),
        (PAIRS | {"Q": [[1, 0], [1], [0, 1]]}, "equal length"),
        ({"P": np.full((3, 2, 3), 1 / 3).tolist(), "R": [1, 2, 3]}, r"must be \[A, S, S\]"),
        ({"state": [0], "reward": [1]}, "no 'next_state'"),
        (COLUMNS | {"next_state": [0, None, 1]}, "'next_state' is empty in row 2"),
        (COLUMNS | {"reward": [1, None, 3]}, "row 2 .* is missing"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, document, named):
    with pytest.raises(InputError, match=named):
        imported(tmp_path, "model.json", json.dumps(document))
