import json

import h5py
import numpy as np
import pytest

from kbb.errors import InputError
from tests.tables.values import values


def d4rl(tmp_path, **arrays):
    """Seven steps: an episode that ends after two, one cut off after three, and one that the file stops in."""
    log = {
        "observations": np.arange(7.0),
        "actions": np.zeros(7),
        "rewards": np.ones(7),
        "terminals": np.arange(7) == 1,
    }
    with h5py.File(tmp_path / "log.hdf5", "w") as file:
        file.update(log | arrays)
    return tmp_path / "log.hdf5"


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"timeouts": np.arange(7) == 4}, {}),
        ({"episode_terminals": np.isin(np.arange(7), [1, 4]).astype("f4")}, {}),
        ({}, {"max_episode_steps": 3}),
        ({"next_observations": np.array([1, 9, 3, 4, 9, 6, 7.0])}, {}),
    ],
)
@pytest.mark.parametrize("batch_bytes", [160, 2**20])
def test_d4rl_episodes_stop_at_time_outs(load, tmp_path, monkeypatch, arrays, options, batch_bytes):
    monkeypatch.setattr("kbb.tables.readers.d4rl.BATCH_BYTES", batch_bytes)
    table = load(d4rl(tmp_path, **arrays), **options)
    assert values(table, "episode") == [0, 0, 1, 1, 1, 2, 2]
    assert values(table, "step") == [0, 1, 0, 1, 2, 0, 1]
    assert values(table, "truncated") == [0, 0, 0, 0, 1, 0, 0]
    assert set(table.labels("action").to_pylist()) == {"0"}


def test_d4rl_without_time_outs_needs_the_limit_or_its_absence(load, tmp_path):
    with pytest.raises(InputError, match="max_episode_steps"):
        load(d4rl(tmp_path))
    assert values(load(d4rl(tmp_path), max_episode_steps=0), "episode") == [0, 0, 1, 1, 1, 1, 1]


def test_arrays_of_unequal_length_are_named(load, tmp_path):
    with pytest.raises(InputError, match="'rewards': 6"):
        load(d4rl(tmp_path, rewards=np.ones(6)), max_episode_steps=0)


@pytest.mark.parametrize(
    ("actions", "chance", "hinted"),
    [(np.ones(7), 0.5, True), (np.ones(7), 1.0, False), (np.full(7, 0.3), 0.5, False), (np.ones((7, 2)), 0.5, False)],
)
def test_only_real_probabilities_are_propensities(load, tmp_path, actions, chance, hinted):
    path = d4rl(tmp_path, actions=actions, **{"infos/action_log_probs": np.full(7, np.log(chance))})
    hints = load(path, max_episode_steps=0).info.hints
    assert ("propensity" in hints) == hinted
    assert hints["action"] == ("action" if actions.ndim == 1 else ["action_0", "action_1"])


def test_minari_dict_observations_and_episode_order(load, tmp_path):
    with h5py.File(tmp_path / "main_data.hdf5", "w") as file:
        for number in (10, 2):
            group = file.create_group(f"episode_{number}")
            group.update({"observations/goal": [number, number + 1], "observations/position": np.eye(2)})
            group.update(actions=[0], rewards=[1], terminations=[True], truncations=[False])
    table = load(tmp_path / "main_data.hdf5")
    assert table.info.hints["state"] == ["obs.goal", "obs.position_0", "obs.position_1"]
    assert (values(table, "obs.goal"), values(table, "next_obs.goal")) == ([2, 10], [3, 11])


BATCH = {"obs": [0, 1], "new_obs": [1, 0], "actions": [0, 1], "rewards": [0, 1], "dones": [False, True]}


def test_rllib_agents_have_their_own_episodes(load):
    line = {**BATCH, "eps_id": [2**60 + 1] * 2, "agent_index": [0, 1], "type": "SampleBatch"}
    table = load(json.dumps(line))
    assert values(table, "episode") == [f"{2**60 + 1}/0", f"{2**60 + 1}/1"]
    assert list(table.flags(table.info.hints["terminal"])) == [False, True]


def test_rllib_policies_are_not_mixed(load):
    with pytest.raises(InputError, match="'cat', 'mouse'"):
        load(json.dumps({"type": "MultiAgentBatch", "policy_batches": {"cat": BATCH, "mouse": BATCH}}))
