"""Logs from a simulated problem, as a user would bring them, and true values by rollouts."""

import numpy as np
import pyarrow as pa

import kbb
from benchmarks.problems import mostly


def act(problem, choices, rng):
    """Draw an action from each row of what a policy gave."""
    if problem.continuous:
        return rng.normal(*choices.T)
    return (choices.cumsum(1) < rng.random((len(choices), 1))).sum(1).clip(max=choices.shape[1] - 1)


def state_columns(problem, x, prefix=""):
    columns = {
        name: x[:, i].astype(int if name in problem.categorical else float) for i, name in enumerate(problem.columns)
    }
    if problem.continuous:
        columns["planned"] = problem.target(x)[:, 0]
    else:
        columns |= {f"p{action}": chances for action, chances in enumerate(problem.target(x).T)}
    return {prefix + name: column for name, column in columns.items()}


def state_table(problem, x):
    """What a log shows of states, with the target's probabilities or its continuous action beside them."""
    return pa.table(state_columns(problem, x))


def states_of(problem, table, prefix=""):
    return np.column_stack([table[prefix + name] for name in problem.columns]).astype(float)


def simulate_pairs(problem, rows, rng):
    x = problem.start(rows, rng).astype(float)
    action = act(problem, problem.logged(x), rng)
    reward, after, ended = problem.step(x, action, rng)
    outcome = {"action": action, "reward": reward.astype(float), "terminal": ended}
    return pa.table(state_columns(problem, x) | outcome | state_columns(problem, after, "next_"))


def simulate(problem, rows, seed):
    """A log of about `rows` rows. An episode that reaches its length is cut off, in a last row with no reward."""
    rng, length = np.random.default_rng(seed), min(problem.episode_length, rows)
    if problem.pairs:
        return simulate_pairs(problem, rows, rng)
    pieces, count, opened = [], 0, 0
    while count < 0.98 * rows:
        episode = opened + np.arange(max(1, (rows - count) // length))
        x, opened = problem.start(len(episode), rng).astype(float), episode[-1] + 1
        for step in range(length):
            action = act(problem, problem.logged(x), rng)
            reward, after, ended = problem.step(x, action, rng)
            pieces.append((x, episode, np.full(len(x), step), action, reward.astype(float), ended))
            count, x, episode = count + len(x), after[~ended], episode[~ended]
            if not len(x):
                break
        else:
            blanks = (np.zeros(len(x), kind) for kind in (int, float, bool))
            pieces.append((x, episode, np.full(len(x), length), *blanks))
    x, episode, step, *outcome = map(np.concatenate, zip(*pieces, strict=True))
    outcome = zip(("action", "reward", "terminal"), outcome, strict=True)
    outcome = {name: pa.array(column, mask=step == length) for name, column in outcome}
    return pa.table(state_columns(problem, x) | {"episode": episode, "step": step} | outcome)


def request(problem, policy):
    """The roles, and the policy for "logged", "target" or "optimal", as a job has them."""
    roles = {"state": list(problem.columns), "categorical": list(problem.categorical)}
    roles |= {"next_state": [f"next_{name}" for name in problem.columns]} if problem.pairs else {"time": "step"}
    if policy != "target":
        return {"columns": roles, "policy": {"kind": policy}}
    if problem.continuous:
        return {"columns": roles, "policy": {"kind": "columns", "action": "planned"}}
    chances = {str(action): f"p{action}" for action in range(problem.n_actions)}
    return {"columns": roles, "policy": {"kind": "columns", "probabilities": chances}}


def evaluate(problem, log, policy="logged", **settings):
    asked = request(problem, policy)
    return kbb.evaluate(
        log, problem.gamma, policy=asked["policy"] if policy == "target" else policy, **asked["columns"], **settings
    )


def horizon(problem, share):
    """The steps after which the discount is down to `share`. With no discount, every episode ends by its length."""
    return problem.episode_length if problem.gamma == 1 else int(np.log(share) / np.log(problem.gamma))


def rollouts(problem, x, policy, rng):
    """One return from each state, to where the discount is 0.1%."""
    returns, alive = np.zeros(len(x)), np.arange(len(x))
    for step in range(horizon(problem, 1e-3)):
        reward, x, ended = problem.step(x, act(problem, policy(x), rng), rng)
        returns[alive] += problem.gamma**step * reward
        x, alive = x[~ended], alive[~ended]
        if not len(x):
            break
    return returns


def mean_return(problem, policy, starts=2000):
    rng = np.random.default_rng(0)
    return rollouts(problem, problem.start(starts, rng).astype(float), policy, rng).mean()


def earned(problem, choose):
    """The mean return of always taking the action that `choose` gives for a state."""
    return mean_return(problem, lambda x: mostly(choose(x), problem.n_actions, 0), starts=500)


class Truth:
    """Values at states that a fresh log visits or, where the log hides part of the state, at the start of episodes."""

    def __init__(self, problem, policy, states=200, repeats=500):
        rng = np.random.default_rng(101)
        if problem.hidden:
            self.x = problem.start(states, rng).astype(float)
            starts = problem.restart(self.x.repeat(repeats, axis=0), rng)
        else:
            log = simulate(problem, 10_000, seed=100)
            self.x = states_of(problem, log)[rng.choice(len(log), states)]
            starts = self.x.repeat(repeats, axis=0)
        self.table = state_table(problem, self.x)
        if hasattr(problem, "exact"):
            self.values, self.noise = problem.exact(self.x), 0.0
            return
        returns = rollouts(problem, starts, getattr(problem, policy), rng).reshape(states, repeats)
        self.values, self.noise = returns.mean(1), returns.var(1).mean() / repeats

    def error(self, values):
        """The root mean squared error, less the rollouts' own, in percent of the values' root mean square."""
        squared = max(np.mean((np.asarray(values) - self.values) ** 2) - self.noise, self.noise / 10)
        return 100 * np.sqrt(squared / np.mean(self.values**2))

    def error_of(self, model):
        return self.error(model.predict(self.table).values)
