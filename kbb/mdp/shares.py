"""How often a policy takes each action of a finite MDP."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kbb.arrays import Floats
from kbb.core.chain import evaluate_chain
from kbb.mdp.finite_task import FiniteTask
from kbb.mdp.task import Answer

DAMPING = 1 - 1e-7  # at gamma 1, a policy may go on for ever where it earns nothing
TOLERANCE = 1e-6


def action_shares(task: FiniteTask, answer: Answer, horizon: int | None) -> dict[str, float]:
    """Each action's share of the discounted steps from the start states until the episode ends."""
    if horizon and answer.chooser and not answer.stages:  # the policy of the later steps was too large to keep
        return {}
    mdp, size = task.mdp, len(task.mdp.states)
    action, state = np.divmod(np.repeat(np.arange(mdp.allowed.size), np.diff(mdp.first)), size)
    going = min(task.gamma, DAMPING) * mdp.probability * ~mdp.ends_episode

    def policy_and_moves(steps_left: int | None) -> tuple[Floats, csr_array]:
        chooser = answer.stages.at(steps_left)[1] if answer.stages and steps_left else answer.chooser
        policy = chooser.decide(task.probe[0], mdp.allowed.T).probabilities.T if chooser else task.policy
        assert policy is not None
        policy = np.pad(policy, ((0, len(mdp.allowed) - len(policy)), (0, 0)))  # a chooser omits the last, unused ones
        chances = going * policy[action, state]
        used = chances > 0
        return policy, csr_array((chances[used], (mdp.next_state[used], state[used])), (size, size))

    policy, moves = policy_and_moves(horizon)
    if horizon:
        changes = set(answer.stages.steps) if answer.stages and answer.chooser else set()
        here, steps = mdp.start, np.zeros(len(policy))
        for left in range(horizon, 0, -1):
            policy, moves = policy_and_moves(left) if left in changes else (policy, moves)
            here, steps = moves @ here, steps + policy @ here
            if here.sum() * left < TOLERANCE:
                break
    else:
        steps = policy @ evaluate_chain(moves, mdp.start, TOLERANCE).values.clip(min=0)
    return dict(zip(mdp.info.actions, (steps / steps.sum()).tolist(), strict=True))
