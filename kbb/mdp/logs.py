"""A spec sampled into a table, as a log of it would look."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kbb.arrays import Floats, Ints
from kbb.errors import InputError
from kbb.mdp.base import Mdp
from kbb.mdp.control import optimise
from kbb.mdp.exact import DEFAULT
from kbb.mdp.finite import FiniteMdp, choose
from kbb.mdp.policy import check_kind, policy_table
from kbb.mdp.solving import naming_endless
from kbb.mdp.system import QuadraticSystem
from kbb.question import OptimalPolicy, Policy, UniformPolicy

if TYPE_CHECKING:
    from kbb.models.model import Model

EPISODE_STEPS = 100


def sample_table(
    mdp: Mdp,
    policy: Policy | None = None,
    rows: int = 10_000,
    seed: int = 0,
    *,
    gamma: float | None = None,
    explore: float = 0.0,
    episode_steps: int = EPISODE_STEPS,
    policy_model: Model | None = None,
) -> pa.Table:
    """`rows` transitions, in columns whose names give their roles. The default policy is `uniform`.

    The paper's families give independent stationary pairs. Other specs give episodes from their start distribution,
    cut off after `episode_steps`. With probability `explore` a step takes any allowed action in place of the policy's.
    `gamma` is the discount for which the `optimal` policy is optimal.
    """
    if rows < 1 or episode_steps < 1 or not 0 <= explore <= 1:
        raise InputError("bad_sample", "`rows` and `episode_steps` must be at least 1, and `explore` from 0 to 1.")
    policy, rng = policy or UniformPolicy(), np.random.default_rng(seed)
    check_kind(mdp, policy)
    if isinstance(mdp, QuadraticSystem):
        states, reward, after = mdp.draw(rows, rng)
        names = mdp.info.state_columns
        return pa.table([*states.T, reward, *after.T], [*names, "reward", *(f"next_{name}" for name in names)])

    assert isinstance(mdp, FiniteMdp)
    if mdp.stationary is not None:
        here = rng.choice(len(mdp.states), rows, p=mdp.stationary)
        return pa.table(_moves(mdp, here, mdp.draw(here, np.zeros_like(here), rng)))
    table = _optimal(mdp, gamma) if isinstance(policy, OptimalPolicy) else policy_table(mdp, policy, policy_model)
    table = (1 - explore) * table + explore * mdp.allowed / mdp.allowed.sum(axis=0)
    return _episode_table(mdp, table, _episodes(mdp, table, rows, episode_steps, rng))


def _optimal(mdp: FiniteMdp, gamma: float | None) -> Floats:
    if gamma is None or not 0 <= gamma <= 1:
        raise InputError("bad_sample", "Which policy is `optimal` depends on the discount. Give `gamma`, from 0 to 1.")
    with naming_endless(mdp):
        best = optimise(mdp.bellman(gamma), DEFAULT.tolerance, DEFAULT.rounds)
    return (np.arange(len(mdp.allowed))[:, None] == best.actions).astype(float)


def _episodes(mdp: FiniteMdp, policy: Floats, rows: int, longest: int, rng: np.random.Generator) -> Ints:
    """(5, rows) each transition's episode, step, state, action and entry. Batches of episodes run side by side."""
    longest = min(longest, rows)
    steps: list[Ints] = []
    started = drawn = 0
    while drawn < rows:
        batch = 1 + int((rows - drawn) / (drawn / started if started else longest))
        episode = np.arange(started, started + batch)
        here: Ints = rng.choice(len(mdp.states), batch, p=mdp.start)
        started += batch
        for step in range(longest):
            action = choose(policy, here, rng)
            entry = mdp.draw(here, action, rng)
            steps.append(np.stack([episode, np.full_like(here, step), here, action, entry], dtype=np.int32))
            drawn += len(here)
            going_on = ~mdp.ends_episode[entry]
            episode, here = episode[going_on], mdp.next_state[entry[going_on]]
            if not len(here):
                break
    log = np.hstack(steps)
    return log[:, np.argsort(log[0], kind="stable")[:rows]]


def _episode_table(mdp: FiniteMdp, policy: Floats, log: Ints) -> pa.Table:
    episode, step, here, action, entry = log
    terminal = mdp.ends_episode[entry]
    columns = {"episode": episode, "step": step, **_moves(mdp, here, entry)}
    if mdp.info.actions:
        columns |= {"action": pa.array(mdp.info.actions).take(action), "propensity": policy[action, here]}
    last = np.append(episode[1:] != episode[:-1], True)
    return pa.table(columns | {"terminal": terminal, "truncated": last & ~terminal})


def _moves(mdp: FiniteMdp, here: Ints, entry: Ints) -> dict[str, pa.Array]:
    """States are dictionary-encoded, which marks them as categories although they may look like numbers."""
    labels = pa.array(mdp.states)
    return {
        "state": pa.DictionaryArray.from_arrays(here, labels),
        "reward": pa.array(mdp.reward[entry]),
        "next_state": pa.DictionaryArray.from_arrays(mdp.next_state[entry], labels),
    }
