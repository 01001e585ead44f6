"""Small logs with known answers, built straight into transitions."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from kbb.core.results import Log
from kbb.core.transitions import Transitions
from kbb.functions.encoding import Encoding, Feature
from kbb.question import Question
from kbb.trust.study import study

END = -1


def transitions(rows, gamma, *, episode=None, target=None, actions=0, numeric=False, weight=None, **more):
    """From (state, action, reward, next state) rows. `target` is a table by state. By default rows are pairs."""
    state, action, reward, following = np.asarray(rows, float).T
    n = len(state)
    episode = np.arange(n) if episode is None else np.asarray(episode)
    first = np.flatnonzero(np.diff(episode, prepend=-1))
    linked = np.append(episode[1:] == episode[:-1], False)
    labels = np.append(state, following[~linked].clip(min=0))
    after = np.where(linked, np.arange(n) + 1, n + np.cumsum(~linked) - 1)
    actions = actions if target is None else np.shape(target)[1]
    return Transitions(
        states=labels[:, None].astype(np.float32),
        levels=np.array([0 if numeric else int(labels.max()) + 1]),
        state_index=np.arange(n),
        next_index=after,
        reward=reward,
        discount=gamma * (following != END).astype(float),
        weight=np.ones(n) if weight is None else weight / np.mean(weight),
        episode=episode,
        start=first,
        start_weight=np.full(len(first), 1 / len(first)),
        start_row=first,
        action=action.astype(int) if actions else None,
        n_actions=actions or 1,
        target=None if target is None else np.asarray(target, float)[labels.astype(int)],
        **more,
    )


def run(data, method="kbb", optimal=False, **options):
    """The evaluation, with the study's `chooser` and the log's `history` beside its own fields, and the findings."""
    assert optimal == (data.action is not None and data.target is None)
    labels = [f"s{code}" for code in range(data.levels[0])] or None
    features = [Feature(f"x{i}", labels if i == 0 else None) for i in range(data.states.shape[1])]
    encoding, log = Encoding(features, [f"a{i}" for i in range(data.n_actions)]), Log()
    found = study(data, Question(gamma=0, method=method, options=options), encoding, np.random.default_rng(0), log)
    return SimpleNamespace(**vars(found.evaluation), chooser=found.chooser, history=log.rows), found.findings


def at(*labels):
    return np.array(labels, np.float32)[:, None]


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@dataclass
class World:
    """A finite MDP. What the probabilities in `moves`, (S, A, S), leave over is the chance of ending."""

    moves: np.ndarray
    reward: np.ndarray  # (S, A, S + 1), by the state reached; the last is the ending
    start: np.ndarray
    gamma: float
    noise: float = 0.0

    def __post_init__(self):
        self.outcomes = np.concatenate([self.moves, 1 - self.moves.sum(axis=2, keepdims=True)], axis=2)
        self.mean_reward = (self.outcomes * self.reward).sum(axis=2)
        self.cumulative = self.outcomes.cumsum(axis=2)

    def values(self, policy):
        chain = self.gamma * np.einsum("sa,sat->st", policy, self.moves)
        return np.linalg.solve(np.eye(len(chain)) - chain, (policy * self.mean_reward).sum(axis=1))

    def value(self, policy):
        return self.start @ self.values(policy)

    def best(self):
        policy = self.uniform()
        for _ in range(30):
            q = self.mean_reward + self.gamma * self.moves @ self.values(policy)
            policy = np.eye(q.shape[1])[q.argmax(axis=1)]
        return policy

    def uniform(self):
        return np.full(self.mean_reward.shape, 1 / self.mean_reward.shape[1])

    def log(self, policy, episodes, length, seed, propensities=False, **asked):
        """Episodes that are cut off after `length` steps."""
        rng, size = np.random.default_rng(seed), len(self.start)
        state, alive, steps = rng.choice(size, episodes, p=self.start), np.arange(episodes), []
        while len(alive) and len(steps) < length:
            action = draw(policy[state].cumsum(axis=1), rng)
            reached = draw(self.cumulative[state, action], rng)
            reward = self.reward[state, action, reached] + self.noise * rng.normal(size=len(alive))
            steps.append(np.column_stack([alive, state, action, reward, np.where(reached == size, END, reached)]))
            state, alive = reached[reached < size], alive[reached < size]
        table = np.concatenate(steps)
        table = table[np.argsort(table[:, 0], kind="stable")]
        if propensities:
            asked["propensity"] = policy[table[:, 1].astype(int), table[:, 2].astype(int)]
        return transitions(table[:, 1:], self.gamma, episode=table[:, 0].astype(int), **asked)


def draw(cumulative, rng):
    return (rng.random((len(cumulative), 1)) > cumulative[:, :-1]).sum(axis=1)


def random_world(seed, states=8, actions=3, gamma=0.9, ending=0.05, spread=1.0):
    rng = np.random.default_rng(seed)
    moves = (1 - ending) * rng.dirichlet(np.full(states, 0.5), (states, actions))
    reward = rng.normal(size=(states, 1, 1)) + spread * rng.normal(size=(states, actions, 1)) + np.zeros(states + 1)
    return World(moves, reward, np.full(states, 1 / states), gamma, noise=1.0)


def chain_walk(states=20):
    """Left or right, slipping one time in ten, with a reward at both ends."""
    moves, reward = np.zeros((states, 2, states)), np.zeros((states, 2, states + 1))
    for state in range(states):
        for action, step in enumerate((-1, 1)):
            moves[state, action, np.clip(state + step, 0, states - 1)] += 0.9
            moves[state, action, np.clip(state - step, 0, states - 1)] += 0.1
    reward[[0, -1]] = 1
    return World(moves, reward, np.full(states, 1 / states), 0.9)


def icu_sepsis(folder):
    """The ICU-Sepsis MDP, with its three final states as the ending, and the expert's policy."""
    model, size = np.load(folder / "model.npz"), 713
    state, action, reached = model["state"], model["action"], model["next_state"].clip(max=size)
    live = state < size
    index = state[live], action[live], reached[live]
    outcomes, earned = np.zeros((2, size, 25, size + 1))
    np.add.at(outcomes, index, model["prob"][live])
    np.add.at(earned, index, (model["prob"] * model["reward"])[live])
    world = World(outcomes[..., :size], earned / outcomes.clip(min=1e-300), model["d0"][:size], 1.0)
    return world, model["expert_policy"][:size]
