"""Logs from a simulated problem, as a user would bring them, and true values by rollouts."""

import numpy as np
import pyarrow as pa

import kbb


def act(probabilities, rng):
    return (probabilities.cumsum(1) < rng.random((len(probabilities), 1))).sum(1).clip(max=probabilities.shape[1] - 1)


def state_table(problem, x):
    """States by column, with the target's probabilities beside them."""
    columns = {
        name: x[:, i].astype(int if name in problem.categorical else float) for i, name in enumerate(problem.columns)
    }
    return pa.table(columns | {f"p{action}": chances for action, chances in enumerate(problem.target(x).T)})


def simulate(problem, rows, seed):
    """A log of about `rows` rows. An episode that reaches its length is cut off, in a last row with no reward."""
    rng, length = np.random.default_rng(seed), min(problem.episode_length, rows)
    pieces, count, opened = [], 0, 0
    while count < 0.98 * rows:
        episode = opened + np.arange(max(1, (rows - count) // length))
        x, opened = problem.start(len(episode), rng).astype(float), episode[-1] + 1
        for step in range(length + 1):
            piece = {"episode": episode, "step": np.full(len(x), step)}
            states = state_table(problem, x)
            if step < length:
                action = act(problem.logged(x), rng)
                reward, x, ended = problem.step(x, action, rng)
                piece |= {"action": action, "reward": reward.astype(float), "terminal": ended}
                count, x, episode = count + len(x), x[~ended], episode[~ended]
            pieces.append(pa.table(dict(zip(states.column_names, states.columns, strict=True)) | piece))
            if not len(x):
                break
    return pa.concat_tables(pieces, promote_options="default")


def evaluate(problem, log, policy="logged", **settings):
    """`policy` is "logged", "target" or "optimal"."""
    if policy == "target":
        policy = {"kind": "columns", "probabilities": {str(a): f"p{a}" for a in range(problem.n_actions)}}
    roles = {"state": list(problem.columns), "categorical": list(problem.categorical), "time": "step"}
    return kbb.evaluate(log, problem.gamma, policy=policy, **roles, **settings)


def rollouts(problem, x, policy, rng):
    """One return from each state, to where the discount is 0.1%. `policy` gives the actions' probabilities."""
    returns, alive = np.zeros(len(x)), np.arange(len(x))
    for step in range(int(np.log(1e-3) / np.log(problem.gamma))):
        reward, x, ended = problem.step(x, act(policy(x), rng), rng)
        returns[alive] += problem.gamma**step * reward
        x, alive = x[~ended], alive[~ended]
        if not len(x):
            break
    return returns


def mean_return(problem, policy, starts=2000):
    rng = np.random.default_rng(0)
    return rollouts(problem, problem.start(starts, rng).astype(float), policy, rng).mean()


class Truth:
    """Values at states that a fresh log visits."""

    def __init__(self, problem, policy, states=200, repeats=500):
        rng, log = np.random.default_rng(101), simulate(problem, 10_000, seed=100)
        self.x = np.column_stack([log[name] for name in problem.columns])[rng.choice(len(log), states)].astype(float)
        self.table = state_table(problem, self.x)
        if hasattr(problem, "exact"):
            self.values, self.noise = problem.exact(self.x), 0.0
            return
        starts = self.x.repeat(repeats, axis=0)
        returns = rollouts(problem, starts, getattr(problem, policy), rng).reshape(states, repeats)
        self.values, self.noise = returns.mean(1), returns.var(1).mean() / repeats

    def error(self, values):
        """The root mean squared error, less the rollouts' own, in percent of the values' root mean square."""
        squared = max(np.mean((np.asarray(values) - self.values) ** 2) - self.noise, self.noise / 10)
        return 100 * np.sqrt(squared / np.mean(self.values**2))

    def error_of(self, model):
        return self.error(model.predict(self.table).values)
