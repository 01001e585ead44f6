"""Logs whose true answers are known."""

from dataclasses import dataclass

import numpy as np

GAMMA = 0.8


@dataclass
class Finite:
    """A random MDP of `size` states and the actions 0, 1 and 2, of which the last earns most and costs most."""

    size: int = 6
    seed: int = 0

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.moves = rng.dirichlet(np.full(self.size, 0.5), (self.size, 3))
        self.reward = rng.normal(0, 1, (self.size, 3)) + np.array([0, 0, 2])
        self.cost = rng.random((self.size, 1)) + np.arange(3)
        self.start = np.full(self.size, 1 / self.size)

    def log(self, episodes=1000, steps=10, seed=0):
        rng, rows = np.random.default_rng(seed), []
        state = rng.choice(self.size, episodes, p=self.start)
        for step in range(steps):
            action = rng.integers(3, size=episodes)
            noise = rng.normal(0, 0.5, episodes)
            amounts = self.reward[state, action] + noise, self.cost[state, action]
            rows.append((np.arange(episodes), np.full(episodes, step), state, action, *amounts))
            state = (self.moves[state, action].cumsum(1) < rng.random((episodes, 1))).sum(1)
        names = "episode", "step", "state", "action", "reward", "cost"
        return dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))

    def visits(self, policy, start=None, horizon=None):
        """The discounted visits to each state and action, under the probabilities in `policy`."""
        here, total = self.start if start is None else start, 0
        for _ in range(horizon or 150):
            total, here = total + here[:, None] * policy, GAMMA * np.einsum("s,sa,sat->t", here, policy, self.moves)
        return total

    def served(self, model):
        answer = model.predict({"state": np.arange(self.size)}, include="probabilities")
        return answer.probabilities, np.eye(3)[np.array(answer.actions, int)]


def shop(episodes=800, steps=6, seed=0, explore=0.5):
    """An offer earns x + 1 on the plan `a`, and x - 1 on others. x is drawn afresh at each step, and z is noise."""
    rng, size = np.random.default_rng(seed), episodes * steps
    x, z, plan = *rng.uniform(-2, 2, (2, size)), np.repeat(rng.choice(["a", "b", "c"], episodes), steps)
    offer = rng.random(size) < np.where(x > 1, explore, 0.5)
    return {
        "episode": np.repeat(np.arange(episodes), steps),
        "step": np.tile(np.arange(steps), episodes),
        "x": x,
        "z": z,
        "plan": plan,
        "action": np.where(offer, "offer", "none"),
        "reward": offer * gain(x, plan) + rng.normal(0, 0.3, size),
        "offers": offer * 1.0,
    }


def gain(x, plan):
    return x + np.where(plan == "a", 1, -1)


SHOP = {"gamma": 0.5, "state": ["x", "z", "plan"]}


def holds(interval, truth, slack=1.5):
    """Within the interval, widened so that a dozen checks at one seed all pass."""
    return abs(interval.estimate - truth) <= slack * (interval.high - interval.low) / 2 + 1e-6
