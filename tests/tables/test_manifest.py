"""Files that the RL tools themselves wrote, against the counts and steps that come with them."""

import json

import numpy as np
import pytest

from kbb.data import prepare
from kbb.errors import InputError
from kbb.question import Question
from tests.shared import shared

FORMATS = shared("formats")
MANIFEST = json.loads((FORMATS / "manifest.json").read_text())["files"]
REFUSALS = {
    "rllib_default_compressed.json": r"pickle.*output_compress_columns=\[\]",
    "rllib_columns_compressed.parquet": r"pickle.*output_compress_columns=\[\]",
    "rllib_default_episodes.parquet": "msgpack",
    "d4rl_no_timeouts.hdf5": "max_episode_steps",
}
LOGS = [name for name, facts in MANIFEST.items() if "reference" in facts and (name not in REFUSALS or "needs" in facts)]


@pytest.mark.parametrize("name", LOGS)
def test_a_log_needs_only_gamma(load, name):
    facts = MANIFEST[name]
    table = load(FORMATS / name, name=name, max_episode_steps=20 if "needs" in facts else None)
    prepared = prepare(table, Question(gamma=0.9))
    usage = prepared.usage
    counts = (usage.episodes, usage.transitions, usage.terminals, usage.cut_offs)
    assert counts == (facts["episodes"], facts["transitions"], facts["terminals"], facts["truncations"])
    assert prepared.transitions.reward.sum() == facts["reward_sum"]

    steps, hints = json.loads((FORMATS / facts["reference"]).read_text()), table.info.hints
    assert table.labels(hints["action"]).to_pylist() == [str(step["action"]) for step in steps]
    for role, key in {"state": "obs", "next_state": "next_obs"}.items():
        if role in hints:
            read = np.column_stack([table.numbers(column) for column in hints[role]])
            np.testing.assert_allclose(read, np.reshape([step[key] for step in steps], read.shape), atol=1e-6)
    assert hints.get("categorical") == (None if "cartpole" in facts["reference"] else hints["state"])


@pytest.mark.parametrize("name", REFUSALS)
def test_a_log_that_cannot_be_read_says_why(load, name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        load(FORMATS / name, name=name)
